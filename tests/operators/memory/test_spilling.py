"""The budget says when to spill, and spill files give back what they took."""

import mmap
import resource

import pytest

from flowmr.config.options import Options
from flowmr.errors import OutputError
from flowmr.operators.context import Context
from flowmr.operators.memory.budget import Account
from flowmr.operators.memory.spill import Spill

MB = 1 << 20


def fresh_pages(size):
    """The allocator might instead hand back memory that the process already holds."""
    pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    pages.write(b"x" * size)
    return pages


def test_accounts_share_one_limit():
    context = Context(Options(memory=8 * MB))
    first, second = Account(context), Account(context)
    first.native = second.native = context.memory // 2
    assert not second.full()
    second.native += 1
    assert second.full()
    del first
    assert not second.full()


def test_python_state_is_measured_when_its_estimate_is_too_low():
    account = Account(Context(Options(memory=16 * MB)))
    account.python = 1
    assert not account.full()
    state = fresh_pages(40 * MB)
    assert account.full()
    del state


def test_memory_that_cannot_be_freed_does_not_make_runs_tiny():
    context = Context(Options(memory=16 * MB))
    account = Account(context)
    model = fresh_pages(40 * MB)
    account.clear()
    account.python = context.memory // 5
    assert not account.full()
    account.python = context.memory // 3
    assert account.full()
    del model


async def test_spills_keep_their_own_items_and_leave_nothing(tmp_path):
    context = Context(Options(temp_dir=str(tmp_path)))
    async with context.exits:
        spills = [Spill(context) for _ in range(3)]
        for number in range(30):
            spills[number % 3].append(number)
        assert list(spills[1]) == list(spills[1].drain()) == list(range(1, 30, 3))
        assert not spills[1]
        assert context.counters.spilled_bytes == sum(spill.nbytes for spill in spills)
        assert not list(tmp_path.iterdir())


def test_a_disk_that_takes_no_more_is_an_output_error(tmp_path):
    spill = Spill(Context(Options(temp_dir=str(tmp_path))))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MB, limits[1]))
    try:
        with pytest.raises(OutputError, match="temp_dir"):
            spill.append(bytes(2 * MB))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
