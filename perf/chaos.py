"""Kill workers, their parent and the driver at random moments, and check every result.

examples:
  python -m perf.chaos --kills 500
  python -m perf.chaos --kills 20 --seed 7 --job sort

Each round runs one job until it succeeds. Its output and counters must be those of an undisturbed
run, no part of its output may ever show, and no process or file may be left. The seed fixes each
round's options, victims and moments; where a moment falls in the job depends on the machine.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from perf.chaos_jobs import JOBS, write_input
from perf.process import ROOT

_HANG_SECONDS = 60
_MOST_KILLS_IN_A_ROUND = 10


class BrokenGuarantee(Exception):
    """The job's output, counters or clean-up were wrong."""


@dataclass
class Round:
    job: str
    source: Path
    directory: Path
    options: dict[str, object]
    kills: Counter[str] = field(default_factory=Counter)
    resumed: int = 0
    descendants: set[psutil.Process] = field(default_factory=set)

    def start(self, parallelism: int) -> subprocess.Popen[str]:
        """Start the job, and return when its script has reached the action."""
        self.resumed += (self.directory / "saved/manifest").exists()
        (self.directory / "temp").mkdir(parents=True, exist_ok=True)
        # Naming the engine keeps these small jobs on workers.
        fixed = {"engine": "local", "parallelism": parallelism, "temp_dir": "temp"}
        options = {**self.options, **fixed}
        variables = {f"FLOWMR_{name.upper()}": str(value) for name, value in options.items()}
        driver = subprocess.Popen(
            [sys.executable, "-m", "perf.chaos_jobs", self.job, str(self.source)],
            cwd=self.directory,
            env={**os.environ, **variables, "PYTHONPATH": str(ROOT)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        assert driver.stdout
        driver.stdout.readline()
        return driver

    def kill_one(self, driver: subprocess.Popen[str], victim: str, rng: random.Random) -> bool:
        """Kill one process of this kind. False if none was alive."""
        with suppress(psutil.NoSuchProcess):
            root = psutil.Process(driver.pid)
            parents = root.children()
            workers = [worker for parent in parents for worker in parent.children()]
            self.descendants |= {*parents, *workers}
            candidates = {"driver": [root], "fork server": parents, "worker": workers}[victim]
            if living := [each for each in candidates if _is_alive(each)]:
                rng.choice(living).kill()
                self.kills[victim] += 1
                return True
        return False

    def wait(self, driver: subprocess.Popen[str]) -> str:
        """What the driver printed. The pipe closes only once the workers have exited too."""
        try:
            printed, errors = driver.communicate(timeout=_HANG_SECONDS)
        except subprocess.TimeoutExpired:
            driver.kill()
            raise BrokenGuarantee("it hung, or left a process") from None
        if errors or driver.returncode not in (0, -9):
            raise BrokenGuarantee(f"it ended with status {driver.returncode}:\n{errors}")
        return printed

    def output(self) -> list[str] | None:
        path = self.directory / "out"
        if not path.exists():
            return None
        parts = sorted(path.glob("part-*")) if path.is_dir() else [path]
        lines = [line for part in parts for line in part.read_text().splitlines()]
        return lines if self.job == "sort" else sorted(lines)

    def check_nothing_is_left(self) -> None:
        left = {str(path.relative_to(self.directory)) for path in self.directory.rglob("*")}
        if files := {name for name in left if not name.startswith("out")} - {"temp", "saved"}:
            raise BrokenGuarantee(f"it left files: {sorted(files)}")
        deadline = time.monotonic() + _HANG_SECONDS
        while any(map(_is_alive, self.descendants)):
            if time.monotonic() > deadline:
                raise BrokenGuarantee("it left a process")
            time.sleep(0.01)


@dataclass(frozen=True)
class Reference:
    lines: list[str] | None
    summary: object
    seconds: float


def run_undisturbed(job: str, source: Path, directory: Path) -> Reference:
    round = Round(job, source, directory, {})
    driver, started = round.start(parallelism=2), time.monotonic()
    summary = json.loads(round.wait(driver))
    return Reference(round.output(), summary, time.monotonic() - started)


def play_round(round: Round, reference: Reference, rng: random.Random) -> None:
    planned, printed = rng.randint(1, _MOST_KILLS_IN_A_ROUND), ""
    while not printed:
        driver = round.start(parallelism=rng.choice([1, 2, 2, 3]))
        while round.kills.total() < planned:
            with suppress(subprocess.TimeoutExpired):
                driver.wait(rng.uniform(0, 0.7 * reference.seconds))
                break
            victim = rng.choices(["worker", "driver", "fork server"], [5, 4, 1])[0]
            if round.kill_one(driver, victim, rng) and victim == "driver":
                break
        printed = round.wait(driver)
        if round.output() not in (None, reference.lines):
            raise BrokenGuarantee("its output is partial or wrong")
    if (json.loads(printed), round.output()) != (reference.summary, reference.lines):
        raise BrokenGuarantee(f"it gave {printed.strip()}, and not {reference.summary}")
    round.check_nothing_is_left()


def options_for(rng: random.Random) -> dict[str, object]:
    options: dict[str, object] = {
        "worker_retries": _MOST_KILLS_IN_A_ROUND,
        "chunk_size": rng.choice(["16KB", "128KB"]),
        "memory": rng.choice(["8MB", "1GB"]),
        "native": rng.choice([True, False]),
        "reader": rng.choice(["parallel", "multiplex"]),
    }
    return options | ({"checkpoint": "saved"} if rng.random() < 0.8 else {})


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m perf.chaos", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--kills", type=int, default=500, help="at least so many (default: 500)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--job", choices=JOBS, action="append", help="(default: all)")
    parser.add_argument("--lines", type=int, default=10_000, help="of input (default: 10000)")
    args = parser.parse_args()
    jobs, kills, rounds, resumed = args.job or list(JOBS), Counter[str](), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "input")
        write_input(source, args.lines)
        references = {job: run_undisturbed(job, source, Path(scratch, job)) for job in jobs}
        while kills.total() < args.kills:
            rng, job = random.Random(f"{args.seed} {rounds}"), jobs[rounds % len(jobs)]
            with tempfile.TemporaryDirectory(dir=scratch) as directory:
                round = Round(job, source, Path(directory), options_for(rng))
                try:
                    play_round(round, references[job], rng)
                except BrokenGuarantee as fault:
                    print(f"round {rounds}, {job}, {round.options}, {dict(round.kills)}: {fault}")
                    return 1
            print(
                f"round {rounds}, {job}: {dict(round.kills)}, {round.resumed} resumed", flush=True
            )
            kills, rounds, resumed = kills + round.kills, rounds + 1, resumed + round.resumed
    print(f"{kills.total()} kills {dict(kills)} in {rounds} rounds: no fault")
    print(f"{resumed} runs went on from a checkpoint")
    return 0


if __name__ == "__main__":
    sys.exit(main())
