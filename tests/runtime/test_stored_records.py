"""Workers write and read caches, relays and saved state. The driver moves only descriptions."""

import errno
import gc
import operator
import os
import resource
import signal
import tempfile
from pathlib import Path

import psutil
import pytest
from support.crashes import hurry_epochs, wait_until

import flowmr as fm
from flowmr.runtime.driver.worker_group import WorkerGroup

linux = pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="it looks in /proc")

COUNT, COPIES = 48, 20
# About 4 MB in all, from a source that is tiny.
RECORDS = [f"{n}:{copy}".ljust(4000, "x") for n in range(COUNT) for copy in range(COPIES)]


def records(count=COUNT):
    numbers = fm.from_iterable(range(count))
    return numbers.flat_map(lambda n: [f"{n}:{copy}".ljust(4000, "x") for copy in range(COPIES)])


def names(flow):
    return flow.map(lambda text: text.rstrip("x")).collect()


NAMES = [text.rstrip("x") for text in RECORDS]


def twice(flow):
    return flow.union(flow)


@pytest.fixture(autouse=True)
def two_workers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("temp").mkdir()
    with fm.options(parallelism=2, temp_dir=tmp_path / "temp"):
        yield


@pytest.fixture
def received(monkeypatch):
    """The size of each part that reaches the driver."""
    sizes, run = [], WorkerGroup.run

    async def noting(workers, task, deliver):
        return await run(workers, task, lambda part: sizes.append(len(part.data)) or deliver(part))

    monkeypatch.setattr(WorkerGroup, "run", noting)
    return sizes


def open_files():
    """The files of records that this process and its workers have open."""
    found = []
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        for link in Path(f"/proc/{process.pid}/fd").glob("*"):
            target = os.path.realpath(link)
            if "flowmr-shared" in target or target.startswith(str(Path.cwd())):
                found.append((process.pid, os.stat(link).st_ino if link.exists() else 0))
    return set(found)


PLANS = {
    "cache": (lambda: records().cache(), NAMES),
    "used twice": (lambda: twice(records()), NAMES * 2),
    "limit": (lambda: records().limit(901), NAMES[:901]),
    "numbered": (lambda: records().sample(1.0), NAMES),
}


@pytest.mark.parametrize("checkpoint", [None, "saved"])
@pytest.mark.parametrize("plan", PLANS)
def test_records_stay_off_the_driver(received, plan, checkpoint):
    make, expected = PLANS[plan]
    with fm.options(checkpoint=checkpoint):
        assert names(make()) == expected
    assert sum(received) < 200_000


def test_a_table_stays_off_the_driver_until_it_is_scanned(received):
    table = records().map(lambda text: {"text": text, **({"n": 1} if "47:" in text else {})})
    rows = fm.sql("select sum(len(text)) size, count(n) n from t", {"t": table}).collect()
    assert rows == [{"size": 4000 * len(RECORDS), "n": COPIES}]
    assert sum(received) < 200_000


@pytest.mark.parametrize("plan", PLANS)
def test_what_outgrows_memory_is_whole(plan):
    make, expected = PLANS[plan]
    with fm.options(memory="8MB"):
        assert names(make()) == expected


@pytest.fixture
def full_disk(monkeypatch):
    def refuse(**_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)


@linux
def test_what_fits_in_memory_needs_no_disk(full_disk):
    assert names(twice(records().cache())) == NAMES * 2
    assert fm.last_run().spilled_bytes == 0


@linux
def test_a_full_disk_is_an_error_that_says_so(full_disk):
    with fm.options(memory="8MB"), pytest.raises(fm.OutputError, match=r"temp: No space left"):
        records().cache().count()


def die_once(text):
    if text.startswith("30:7x") and not os.path.exists("died"):
        Path("died").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return text


def test_a_cache_outlives_its_pool_and_its_engine():
    cache = records().map(lambda text: fm.increment("made") or text).cache()
    assert cache.count() == len(RECORDS)
    assert names(cache.map(die_once)) == NAMES
    assert (fm.last_run().retries, fm.last_run().counters) == (1, {})
    for options in {"parallelism": 1}, {"engine": "inline"}:
        with fm.options(**options):
            assert (names(cache), fm.last_run().counters) == (NAMES, {})
    with fm.options(engine="inline"):
        assert (cache := cache.cache()).count() == len(RECORDS)
    assert names(cache) == NAMES


@pytest.mark.parametrize("resumes", [False, True], ids=["retried", "resumed"])
def test_saved_state_and_a_half_filled_cache_are_taken_up(monkeypatch, received, resumes):
    hurry_epochs(monkeypatch)
    cache = records().map(lambda text: fm.increment("made") or text).map(die_once).cache()
    sums = cache.map(lambda text: (text, 1)).reduce_by_key(operator.add)
    with fm.options(checkpoint="saved"):
        if resumes:
            with fm.options(worker_retries=0), pytest.raises(fm.WorkerError):
                sums.count()
        monkeypatch.setattr("flowmr.runtime.checkpoint.epochs._SPACING", 1e6)
        assert sums.count() == len(RECORDS)
    assert fm.last_run().counters == {"made": len(RECORDS)}
    assert names(cache) == NAMES
    assert not os.listdir("saved")


@linux
@pytest.mark.parametrize("memory", ["8MB", "1GB"])
def test_files_go_with_their_flow(memory):
    gc.collect()
    before = open_files()
    with fm.options(memory=memory):
        cache = records().cache()
        assert names(twice(cache.sample(1.0)).limit(1000)) == (NAMES * 2)[:1000]
        with pytest.raises(fm.StepError):
            cache.map(lambda _: 1 / 0).count()
    gc.collect()
    assert {pid for pid, _ in open_files() - before} == {os.getpid()}
    del cache
    gc.collect()
    wait_until(lambda: open_files() <= before)
    assert not os.listdir("temp")


@linux
@pytest.mark.parametrize("memory", ["256KB", "1GB"], ids=["on disk", "in memory"])
def test_many_caches_need_few_descriptors(monkeypatch, memory):
    before = open_files()
    monkeypatch.setattr(resource, "getrlimit", lambda _: (40, 40))
    with fm.options(engine="inline", memory=memory):
        caches = [records(1).cache() for _ in range(30)]
        assert [cache.count() for cache in caches] == [COPIES] * 30
        assert len(open_files() - before) <= 6
        assert all(names(cache) == NAMES[:COPIES] for cache in caches)


@linux
def test_a_relay_frees_what_has_been_read():
    def stored_bytes(_):
        links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
        ours = [link for link in links if os.stat(link).st_nlink == 0 and link.is_file()]
        return sum(os.stat(link).st_size for link in ours)

    before = stored_bytes(None)
    with fm.options(engine="inline", memory="64MB", chunk_size=16, mappers=1):
        flow = records(400).sample(1.0).filter(lambda text: ":0x" in text).map(stored_bytes)
        # The tasks in flight hold about a quarter.
        assert max(flow.collect()) - before < 400 * COPIES * 4000 / 2
