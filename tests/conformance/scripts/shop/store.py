"""A module with state that each process must keep to itself."""

import os
import sqlite3
import threading

PID, LOCK, DESCRIPTOR = os.getpid(), threading.Lock(), os.open(__file__, os.O_RDONLY)
OUTPUT = f"{PID}.txt"
_connection, _is_open = None, False
_memo = {}


class Counted:
    pickled = 0

    def __init__(self, rows):
        self.rows = rows

    def __getstate__(self):
        Counted.pickled += 1
        return vars(self)


class Proxy:
    """Like a web framework's `request`, which cannot be looked at outside a request."""

    @property
    def __class__(self):
        raise RuntimeError("there is no request")


REQUEST = Proxy()
TABLE = {n: n for n in range(20_000)}
MODEL, UNREAD = Counted([[f"{n:100}"] for n in range(3000)]), Counted([])


def query():
    global _connection, _is_open
    with LOCK:
        if not _is_open:
            _connection, _is_open = sqlite3.connect(":memory:", check_same_thread=False), True
    (one,) = _connection.execute("select 1").fetchone()
    return one, os.getpid() == PID, os.pread(DESCRIPTOR, 4, 0)


def count_calls():
    _memo["calls"] = _memo.get("calls", 0) + 1
    return _memo["calls"]
