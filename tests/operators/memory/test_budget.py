"""The budget says when to spill."""

import mmap

from flowmr.config.options import Options
from flowmr.operators.context import Context
from flowmr.operators.memory.budget import Account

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
