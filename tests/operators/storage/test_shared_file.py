"""A file that has no name is appended to, read and mapped by the driver and by its workers."""

import fcntl
import os
import pickle
import time

import pytest
from support.crashes import wait_until

import flowmr as fm
from flowmr.operators.storage.shared_file import SharedFile


@pytest.fixture(params=["temporary", "in memory"])
def file(request, tmp_path):
    on_disk = request.param == "temporary"
    return SharedFile.temporary(str(tmp_path)) if on_disk else SharedFile.in_memory()


def in_workers(function, items):
    with fm.options(engine="local", parallelism=2):
        return fm.from_iterable(items).map(function).collect()


def test_what_workers_append_at_once_is_whole(file, tmp_path):
    def append(n):
        return file.append(b"%4d" % n, bytes([n % 256]) * 5000)

    offsets = in_workers(append, range(600))
    assert sorted(offsets) == list(range(0, 600 * 5004, 5004))
    for n, offset in enumerate(offsets):
        assert file.read(offset, 5004) == b"%4d" % n + bytes([n % 256]) * 5000
    assert not os.listdir(tmp_path)


def test_threads_of_several_workers_take_turns_at_each_file():
    files = SharedFile.in_memory(), SharedFile.in_memory()

    def count_up(n):
        with files[n % 2].locked():
            size = files[n % 2].size
            time.sleep(0.002)
            os.ftruncate(files[n % 2].fileno(), size + 1)

    with fm.options(engine="local", parallelism=2):
        fm.from_iterable(range(200)).map(count_up, concurrency=8).count()
    assert [each.size for each in files] == [100, 100]


def test_workers_read_and_map_what_the_driver_wrote(file):
    file.append(b"-" * 70_001)
    at = file.append(b"abc")
    found = in_workers(lambda n: (file.read(at, n), bytes(file.map(at, n))), range(4))
    assert found == [(b"abc"[:n],) * 2 for n in range(4)]


def test_a_handle_is_small_and_gives_its_owner_the_same_object(file):
    file.append(b"x" * 10_000)
    assert len(handle := pickle.dumps(file)) < 200
    assert pickle.loads(handle) is file


def test_a_file_that_the_owner_cannot_open_is_an_error_and_no_hang():
    file = SharedFile.temporary("missing")
    with pytest.raises(fm.StepError, match="has closed a shared file"):
        in_workers(lambda _: file.size, [0])


def test_a_file_that_its_owner_has_closed_is_an_error(file):
    handle = pickle.dumps(file)
    file.close()
    with pytest.raises(fm.StepError, match="has closed a shared file"):
        in_workers(lambda _: pickle.loads(handle).size, [0])


def test_no_process_keeps_a_large_file_that_its_owner_has_dropped(tmp_path):
    in_workers(abs, [0])
    file = SharedFile.of((tmp_path / "large").open("w+b", buffering=0))
    os.ftruncate(file.fileno(), 1 << 30)
    # This lock lasts until the last copy of the descriptor is closed.
    fcntl.flock(file.fileno(), fcntl.LOCK_EX)
    assert in_workers(lambda handle: handle.size, [file]) == [1 << 30]
    file.close()
    with (tmp_path / "large").open() as other:
        wait_until(lambda: is_unlocked(other))


def is_unlocked(file):
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
