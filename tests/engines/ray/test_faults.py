"""A worker or a whole node dies, and the result is still that of the local engine."""

import os
import random
import threading
import time

import pytest

import flowmr as fm

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("cluster")]

LINES = 120_000


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    path, draw = tmp_path_factory.mktemp("input") / "words.txt", random.Random(7).randrange
    path.write_text("".join(f"{n} w{draw(60_000)} w{draw(50)}\n" for n in range(LINES)))
    return path


def noted(lines, directory):
    """Count the lines. Each task leaves a file, and waits until both nodes have had one."""

    def note(line):
        if not begun:
            begun.append(directory / f"{os.getppid()}-{line.split()[0]}")
            begun[0].touch()
            while len({name.split("-")[0] for name in os.listdir(directory)}) < 2:
                time.sleep(0.02)
        fm.increment("lines")
        return line

    begun = []
    return lines.map(note)


def word_count(lines):
    words = lines.flat_map(lambda line: line.split(" "))
    return words.map(lambda word: (word, 1)).reduce_by_key(lambda a, b: a + b)


def join(lines):
    names = fm.from_iterable([(f"w{n}", n) for n in range(0, 70_000, 2)])
    return lines.key_by(lambda line: line.split()[1]).join(names, how="outer")


def sort(lines):
    return lines.sort_by(lambda line: line.split()[2])


def collected_losing_a_node(flow, cluster, directory):
    """The records and the stats. A node dies when the first reducers have their input.

    The next reducer takes the one CPU that is left before Ray knows of the loss, and that CPU is
    needed to make its outputs again.
    """

    def wait(record):
        if not state:
            (directory / "waiting").touch()
            while not (directory / "killed").exists():
                time.sleep(0.02)
            state.append("passed")
        return record

    def kill():
        while not (directory / "waiting").exists():
            if ended.wait(0.02):
                return
        try:
            cluster.kill_other()
        finally:
            (directory / "killed").touch()

    state, ended = [], threading.Event()
    (killer := threading.Thread(target=kill, daemon=True)).start()
    try:
        with fm.options(reducers=3):
            return flow.map(wait).collect(), fm.last_run()
    finally:
        ended.set()
        killer.join()


@pytest.mark.parametrize("job", [word_count, join, sort])
def test_two_nodes_give_the_local_result_even_if_one_dies_mid_shuffle(job, cluster, text, tmp_path):
    arranged = list if job is sort else lambda records: sorted(records, key=repr)
    with fm.options(engine="local"):
        expected = arranged(job(fm.read_text(text)).collect())
    assert arranged(job(fm.read_text(text)).collect()) == expected

    (reads := tmp_path / "reads").mkdir()
    flow = job(noted(fm.read_text(text), reads))
    result, stats = collected_losing_a_node(flow, cluster, tmp_path)
    assert arranged(result) == expected
    assert stats.counters == {"lines": LINES}
    # Ray made the lost outputs again, and the run did not have to start over.
    first_lines = [name.split("-")[1] for name in os.listdir(reads)]
    # A sort's second stage may have left copies of all that was lost.
    assert len(first_lines) > len(set(first_lines)) or job is sort
    assert stats.retries == 0


def test_random_keys_lose_no_record_when_a_node_dies(cluster, text, tmp_path):
    (reads := tmp_path / "reads").mkdir()
    salted = noted(fm.read_text(text), reads).key_by(lambda _: os.urandom(1)).group_by_key()
    groups, stats = collected_losing_a_node(salted, cluster, tmp_path)
    lines = [line for _, group in groups for line in group]
    assert sorted(lines) == sorted(text.read_text().splitlines())
    assert (stats.counters, stats.retries) == ({"lines": LINES}, 1)


class Scatter(fm.Job):
    async def partition(self, inbox, outs):
        async for line in inbox:
            # With `random.choice`, a task that Ray runs again would draw the same numbers.
            await outs[os.urandom(1)[0] % len(outs)].send(line)


def test_a_job_with_a_random_partitioner_loses_no_record_when_a_node_dies(cluster, text, tmp_path):
    (reads := tmp_path / "reads").mkdir()
    scattered = noted(fm.read_text(text), reads).through(Scatter())
    lines, stats = collected_losing_a_node(scattered, cluster, tmp_path)
    assert sorted(lines) == sorted(text.read_text().splitlines())
    assert (stats.counters, stats.retries) == ({"lines": LINES}, 1)


def test_a_worker_that_dies_once_leaves_counts_and_letters_exact(tmp_path):
    def fragile(n):
        fm.increment("seen")
        if n == 70 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return 1 // (n % 10)

    letters = fm.dead_letter(tmp_path / "letters.jsonl")
    with pytest.warns(RuntimeWarning, match="skipped 10 records"):
        assert fm.from_iterable(range(100)).map(fragile, on_error=letters).sum() == 10
    assert fm.last_run().counters == {"seen": 100}
    assert len((tmp_path / "letters.jsonl").read_text().splitlines()) == 10


def test_a_record_that_always_kills_its_worker_is_an_error_that_names_the_split(tmp_path):
    flow = fm.from_iterable(range(4)).map(lambda n: os._exit(1) if n == 2 else n)
    with fm.options(worker_retries=1), pytest.raises(fm.WorkerError, match="split: records 3 to 3"):
        flow.write_jsonl(tmp_path / "out.jsonl")
    assert os.listdir(tmp_path) == []
