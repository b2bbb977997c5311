"""One worker's memory, shared by its operators. Each keeps an account, and spills when it is full.

Native state is counted. Python state is estimated, and checked against the memory that the process
really holds, since no estimate sees everything. That measure also includes memory that was freed
but not returned, and memory that is not ours to free. So an account is never full until it holds
a fair part of the limit itself: pressure from elsewhere shortens its runs, but never to nothing.
"""

from __future__ import annotations

import mmap
import sys
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any
from weakref import WeakSet

from flowmr.batch import Records
from flowmr.operators.context import Context

# Together, the accounts are sure of one part in this many, whatever else fills the memory.
_GUARANTEED_PART = 4
_SAMPLE = 8
_DEPTH = 4
_POINTER = 8
_ATOMS = frozenset({str, bytes, int, float, bool, type(None)})


class Budget:
    """What all the accounts of one worker and run may hold together."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.accounts: WeakSet[Account] = WeakSet()
        # A worker outlives its runs, so only growth since this run began is held against it.
        self._baseline = self._resident = resident_bytes()

    def measure(self) -> int:
        """Look at the process's memory, and give its growth since the last look."""
        before, self._resident = self._resident, resident_bytes()
        return self._resident - before

    def used(self) -> int:
        declared = sum(account.native + account.python for account in self.accounts)
        if any(account.python for account in self.accounts):
            return max(declared, self._resident - self._baseline)
        return declared

    def guarantee(self) -> int:
        """The bytes that one account may always hold."""
        holders = sum(1 for account in self.accounts if account.native or account.python)
        return self.limit // (_GUARANTEED_PART * max(holders, 1))


class Account:
    """The state of one operator. It either calls `charge`, or sets `native` and `python` itself.

    After each batch the operator asks `full`; if so, it spills or flushes, and calls `clear`.
    An account that is dropped is closed.
    """

    def __init__(self, context: Context) -> None:
        self.budget = context.cached(Budget, lambda: Budget(context.memory))
        self.budget.accounts.add(self)
        # Exact bytes of native state.
        self.native = 0
        # Estimated bytes of Python state. Too low will do: anything but 0 turns measuring on.
        self.python = 0
        self._growth = 0

    def charge(self, records: Records) -> int:
        """Count records that are being kept. Gives their weight."""
        weight = estimate_bytes(records)
        if isinstance(records, list):
            self.python += weight
        else:
            self.native += weight
        return weight

    def refund(self, records: Records, weight: int) -> None:
        """Stop counting records that `charge` gave this weight for."""
        if isinstance(records, list):
            self.python -= weight
        else:
            self.native -= weight

    def full(self) -> bool:
        """Whether this state must go now. It takes some microseconds: ask once for a batch."""
        budget = self.budget
        if self.python:
            self._growth = max(self._growth + budget.measure(), 0)
        held = max(self.native + self.python, self._growth)
        return budget.used() > budget.limit and held > budget.guarantee()

    def clear(self) -> None:
        """The state has been let go."""
        self.native = self.python = self._growth = 0
        self.budget.measure()


def resident_bytes() -> int:
    """The process's memory; on Linux, without mapped files and rings."""
    if sys.platform == "linux":
        with open("/proc/self/statm", "rb", buffering=0) as statm:
            _, resident, shared, *_ = statm.read(256).split()
        return (int(resident) - int(shared)) * mmap.PAGESIZE
    else:  # noqa: RET505 (mypy skips only a branch)
        import psutil

        return int(psutil.Process().memory_info().rss)


def estimate_bytes(records: Records) -> int:
    """The bytes that records take in memory: counted for a vector, sampled for a list."""
    return _weigh_items(records, _DEPTH) if isinstance(records, list) else records.nbytes


def _weigh_items(items: Collection[Any], depth: int) -> int:
    if not items:
        return 0
    weights = [_weigh_object(item, depth) for item in _sample(items)]
    return len(items) * (_POINTER + sum(weights) // len(weights))


def _sample(items: Collection[Any]) -> Iterator[Any]:
    if isinstance(items, list | tuple):
        # An odd stride does not fall into step with records that alternate.
        return iter(items[:: len(items) // _SAMPLE | 1])
    return islice(items, _SAMPLE)


def _weigh_object(value: Any, depth: int) -> int:
    own = sys.getsizeof(value, 0)
    if type(value) in _ATOMS or not depth:
        return own
    if isinstance(value, list | tuple | set | frozenset):
        return own + _weigh_items(value, depth - 1)
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    if isinstance(fields, dict):
        return own + _weigh_items(fields.values(), depth - 1)
    return own
