"""The targets of endless flows that are no race with a peer: `python -m perf.endless [NAME...]`."""

import argparse
import itertools
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import psutil

import flowmr as fm

RATE = 100


class Figure(NamedTuple):
    title: str
    value: float
    limit: float


def ticks() -> Iterator[float]:
    began = time.monotonic()
    for n in itertools.count():
        time.sleep(max(0.0, began + n / RATE - time.monotonic()))
        yield time.monotonic()


def processes() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def latency_p99(title: str, made_at: fm.Flow[float], seconds: float) -> Figure:
    """The first second is not counted, since it includes the start of the workers."""
    with closing(iter(made_at)) as records:  # type: ignore[type-var]
        counted = itertools.islice(records, RATE, RATE + round(RATE * seconds))
        delays = [1000 * (time.monotonic() - made) for made in counted]
    return Figure(
        f"{title}, ms within which 99% arrive", statistics.quantiles(delays, n=100)[-1], 20
    )


def trickle(log: Path, seconds: float = 5) -> Iterator[Figure]:
    yield latency_p99("from_iterable", fm.from_iterable(ticks()).map(float), seconds)

    def write() -> None:
        with log.open("a") as file:
            for made in itertools.takewhile(lambda _: not done.is_set(), ticks()):
                print(made, file=file, flush=True)

    done, writer = threading.Event(), threading.Thread(target=write)
    writer.start()
    try:
        yield latency_p99("follow", fm.follow(log).map(float), seconds)
    finally:
        done.set()
        writer.join()


def idle(log: Path, seconds: float = 10) -> Iterator[Figure]:
    def used() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in processes())

    log.write_text("0\n60\n")
    counts = fm.follow(log).key_by(len).window(60, time=int).count_by_key()
    with closing(iter(counts)) as records:  # type: ignore[type-var]
        next(records)
        time.sleep(2)
        before = used()
        time.sleep(seconds)
        yield Figure("% of a core, over all processes", 100 * (used() - before) / seconds, 1)


def memory(log: Path, seconds: float = 600) -> Iterator[Figure]:
    """An endless generator, with state and windows, into a consumer that mostly sleeps."""
    source = fm.from_iterable((n % 1000, n) for n in itertools.count())
    states: fm.Flow[Any] = source.map_with_state(lambda state, n: (n, n))
    counts = states.window(2000, time=lambda n: n).count_by_key()
    began, samples = time.monotonic(), []
    with closing(iter(counts)) as records:  # type: ignore[type-var]
        while time.monotonic() - began < seconds:
            for _ in itertools.islice(records, 2000):
                pass
            time.sleep(0.5)
            samples.append(sum(each.memory_info().rss for each in processes()))
    fifth = max(1, len(samples) // 5)
    early, late = max(samples[: 2 * fifth]), max(samples[-fifth:])
    yield Figure(
        f"the peak of the last fifth over that of the first two ({early >> 20} MB)",
        late / early,
        1.1,
    )


MEASURES: dict[str, Callable[..., Iterator[Figure]]] = {
    each.__name__: each for each in (trickle, idle, memory)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(MEASURES)} (default: all)")
    parser.add_argument("--seconds", type=float, help="how long each is watched")
    arguments, missed = parser.parse_args(), False
    if unknown := set(arguments.names) - MEASURES.keys():
        parser.error(f"there is no {', '.join(unknown)}")
    for name in arguments.names or MEASURES:
        with tempfile.NamedTemporaryFile() as log:
            for figure in MEASURES[name](Path(log.name), *filter(None, [arguments.seconds])):
                verdict = "met" if figure.value <= figure.limit else "MISSED"
                target = f"[target at most {figure.limit}: {verdict}]"
                print(f"{name}: {figure.title}: {figure.value:.2f} {target}")
                missed |= figure.value > figure.limit
    return missed


if __name__ == "__main__":
    sys.exit(main())
