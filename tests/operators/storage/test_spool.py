"""A spool gives back its blocks from memory, from a temporary file, or from a checkpoint's file."""

import pytest

from flowmr.block import Block
from flowmr.operators.storage.shared_file import SharedFile
from flowmr.operators.storage.spool import Spool, SpoolQuota

BLOCKS = [Block(b"a" * 100, 3, None), Block(b"b" * 10, 1, 0), Block(b"c" * 200, 2, 5)]


def filled(spool, blocks=BLOCKS):
    for block in blocks:
        spool.append(block)
    return spool


@pytest.fixture
def path(tmp_path):
    (tmp_path / "spool").touch()
    return tmp_path / "spool"


def spool_at(path):
    return Spool(SpoolQuota(0, None), SharedFile.of(path.open("r+b", buffering=0)))


@pytest.mark.parametrize("memory", [0, 50, 1000])
def test_blocks_are_whole_when_the_system_moves_a_few_bytes_at_a_time(
    short_reads_and_writes, memory
):
    quota = SpoolQuota(memory, None)
    spool = filled(Spool(quota))
    assert list(spool) == BLOCKS
    assert quota.spilled_bytes + memory - quota.left == 310
    spool.truncate(1)
    assert list(filled(spool)) == BLOCKS[:1] + BLOCKS
    spool.close()
    assert quota.left == memory


def test_a_reopened_file_goes_on_after_the_blocks_that_are_kept(short_reads_and_writes, path):
    filled(spool_at(path)).close()
    spool = spool_at(path)
    assert spool.reopen(2)
    offsets = filled(spool).sync()
    spool = spool_at(path)
    assert spool.reopen(offsets)
    assert list(spool) == BLOCKS[:2] + BLOCKS


def test_only_appended_blocks_count_and_in_the_order_of_appending(path):
    spool = spool_at(path)
    first = spool.writer(2).write(BLOCKS[:1])
    with path.open("ab") as dying_worker:
        dying_worker.write(b"half a block")
    spool.writer(2).write(BLOCKS)
    spool.extend(spool.writer(2).write(BLOCKS[1:]) + first)
    reopened = spool_at(path)
    assert reopened.reopen(spool.sync())
    assert list(reopened) == BLOCKS[1:] + BLOCKS[:1]


@pytest.mark.parametrize("workers", [1, 64])
def test_writers_keep_within_the_quota(workers):
    quota = SpoolQuota(4000, None)
    spool = Spool(quota)
    writers = [spool.writer(workers) for _ in range(50)]
    spool.extend([block for writer in writers for block in writer.write(BLOCKS)])
    assert list(spool) == BLOCKS * 50
    assert 2000 < spool.memory_bytes <= 4000
    assert quota.spilled_bytes == 50 * 310 - spool.memory_bytes
    kept = spool.lend()
    spool.close()
    assert (quota.left, list(kept)) == (4000, BLOCKS * 50)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-1], lambda data: data[:-1] + b"x", lambda data: b"\xff" * 8 + data[8:]],
    ids=["cut short", "a changed byte", "a huge size"],
)
def test_a_damaged_file_is_refused_and_left_alone(path, damage):
    filled(spool_at(path)).close()
    path.write_bytes(damaged := damage(path.read_bytes()))
    assert not spool_at(path).reopen(3)
    assert path.read_bytes() == damaged
