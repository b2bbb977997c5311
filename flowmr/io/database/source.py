"""The source of `read_database`: one query that the driver streams, or ranges for the workers.

A query need not give its rows in the same order twice. So a streamed one is never run again after
a worker's death, and a range is always read whole.
"""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise
from queue import SimpleQueue
from typing import Any

from flowmr.batch import Batch, Records
from flowmr.block import Block
from flowmr.config.options import Options
from flowmr.errors import ConfigError, FlowError, InputError, format_error
from flowmr.io.database.connection import (
    Connect,
    Database,
    Fetch,
    Parameters,
    check_connect,
    check_query,
    open_database,
)
from flowmr.io.database.rows import to_records
from flowmr.io.protocols import Cursor, Source, Split
from flowmr.io.splits import MemorySplit
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context
from flowmr.operators.keys.encoding import encode_any
from flowmr.operators.records import objects
from flowmr.pushdown import Pushdown

# A fetch is small until the width of the rows is known, and then at most this large.
_FIRST_ROWS = 16
_MAX_ROWS = 8192
_MAX_BYTES = 2 << 20
# Without an index, each range costs the database a whole scan, so there are only a few.
_RANGES_PER_MAPPER = 2
# Epochs come only between ranges, so a checkpoint needs more.
_CHECKPOINTED_RANGES = 16


class DatabaseSource(Source):
    def __init__(
        self, connect: Connect, query: str, params: Parameters, partition_by: str | None
    ) -> None:
        check_connect("read_database", connect)
        check_query("read_database", query, params)
        if not isinstance(partition_by, str | None):
            raise ConfigError(f"partition_by must be one column's name, not {partition_by!r:.200}")
        self._query = _SourceQuery(
            Function.bind(connect, Label.here("read_database", connect)),
            query.rstrip("; \t\r\n"),
            dict(params) if isinstance(params, Mapping) else tuple(params),
            partition_by,
        )
        self.functions = (self._query.connect,)
        self.rewinds = partition_by is not None
        self.ordered = partition_by is None

    def open(self, options: Options) -> Cursor:
        return (_KeyRangeCursor if self.rewinds else _StreamCursor)(self._query, options)

    def fingerprint(self) -> str:
        return self._query.fingerprint()


@dataclass(frozen=True)
class _SourceQuery:
    connect: Function
    text: str
    params: Parameters
    # The column of `partition_by`.
    key: str | None

    def fingerprint(self) -> str:
        """The rest of the query, and its parameters, count through the cursor's `identity`."""
        partitioned = "" if self.key is None else f", partition_by={self.key!r}"
        return f"read_database({' '.join(self.text.split())!r:.200}{partitioned})"

    def __str__(self) -> str:
        return self.fingerprint()

    @contextmanager
    def connect_database(self) -> Iterator[Database]:
        try:
            with open_database(self.connect.load()) as database:
                yield database
        except (FlowError, MemoryError):
            raise
        except Exception as error:
            raise InputError(f"{self} failed\n  {format_error(error)}") from error

    def select_from(self, database: Database, select: str, where: str = "") -> Fetch:
        """Run this as a subquery. In both clauses, {0} stands for the partition column."""
        assert self.key is not None
        # SQLite takes a quoted name that it does not know for text, unless it is qualified.
        key = "q." + database.quote(self.key)
        key = database.escape(key) if self.params else key
        text = f"SELECT {select.format(key)} FROM (\n{self.text}\n) q {where.format(key)}"
        return database.select(text, self.params)


class _StreamCursor(Cursor):
    """Streams one query. Sizes are in rows. One thread opens, uses and closes the connection."""

    def __init__(self, query: _SourceQuery, options: Options) -> None:
        self.max_split_size = _FIRST_ROWS
        self._query = query
        self._max_bytes = min(options.chunk_size, _MAX_BYTES, options.memory // 64)
        self._digest = hashlib.sha256() if options.checkpoint else None
        self._taken = 0
        self._requests: SimpleQueue[int | None] = SimpleQueue()
        self._replies: SimpleQueue[Records | BaseException] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="flowmr", daemon=True)
        self._busy: Database | None = None

    def take(self, size: int) -> Split | None:
        position, records = self._taken, self._fetch(size)
        if not len(records):
            return None
        block = Block.of(Batch(records))
        self.max_split_size = _count_fitting_rows(block, self._max_bytes)
        return MemorySplit((block,), position)

    def position(self) -> tuple[int, str]:
        return self._taken, self._digest.hexdigest() if self._digest else ""

    def seek(self, position: tuple[int, str]) -> None:
        while self._taken < position[0] and self.take(
            min(position[0] - self._taken, self.max_split_size)
        ):
            pass
        if self.position() != position:
            raise ConfigError(
                f"{self._query} does not begin with the rows that it gave when the checkpoint was "
                "made. Delete the checkpoint to start again. A query can be taken up if it has an "
                "ORDER BY that puts new rows last, or with partition_by."
            )

    def identity(self) -> Any:
        return self._query

    def close(self) -> None:
        self._requests.put(None)
        if database := self._busy:
            database.interrupt()

    def _fetch(self, size: int) -> Records:
        if self._thread.ident is None:
            self._thread.start()
        self._requests.put(size)
        reply = self._replies.get()
        if isinstance(reply, BaseException):
            raise reply
        self._taken += len(reply)
        if self._digest:
            self._digest.update(b"".join(map(encode_any, objects(reply))))
        return reply

    def _serve(self) -> None:
        try:
            with self._query.connect_database() as database:
                fetch = None
                for size in iter(self._requests.get, None):
                    self._busy = database
                    fetch = fetch or database.select(self._query.text, self._query.params)
                    records, self._busy = to_records(*fetch(size)), None
                    if not len(records):
                        break
                    self._replies.put(records)
        except BaseException as error:
            self._busy = None
            self._replies.put(error)
        else:
            self._replies.put([])


class _KeyRangeCursor(Cursor):
    """One split for each range of keys. Its position is the ranges left; None means NULL keys."""

    max_split_size = 1

    def __init__(self, query: _SourceQuery, options: Options) -> None:
        self._query = query
        each = _CHECKPOINTED_RANGES if options.checkpoint else _RANGES_PER_MAPPER
        self._count = each * options.mappers
        self._left: list[tuple[int, int] | None] | None = None

    def take(self, size: int) -> Split | None:
        if self._left is None:
            self._left = [*self._find_ranges(), None]
        return _KeyRangeSplit(self._query, self._left.pop(0)) if self._left else None

    def position(self) -> Any:
        return list(self._left or ())

    def seek(self, position: Any) -> None:
        self._left = list(position)

    def identity(self) -> Any:
        return self._query

    def _find_ranges(self) -> list[tuple[int, int]]:
        with self._query.connect_database() as database:
            _, [bounds] = self._query.select_from(database, "MIN({0}) AS low, MAX({0}) AS high")(2)
        if bounds[0] is None:
            return []
        for bound in bounds:
            if not isinstance(bound, int | Decimal) or bound % 1:
                raise InputError(
                    f"{self._query}: partition_by needs a column of integers, but this one holds "
                    f"{bound!r:.80}. Choose another column, or leave it out."
                )
        low, span = int(bounds[0]), int(bounds[1]) + 1 - int(bounds[0])
        return list(
            pairwise(sorted({low + span * n // self._count for n in range(self._count + 1)}))
        )


@dataclass
class _KeyRangeSplit(Split):
    query: _SourceQuery
    keys: tuple[int, int] | None
    size: int = 1

    def __str__(self) -> str:
        return f"{self.query}, {self._format_condition().format(self.query.key)}"

    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        size, max_bytes = _FIRST_ROWS, min(_MAX_BYTES, context.memory // 16)
        with self.query.connect_database() as database:
            fetch = self.query.select_from(database, "*", self._format_condition())
            while len(records := to_records(*fetch(size))):
                batch = Batch(records)
                sample = Block.of(batch.slice(0, _FIRST_ROWS))
                size = min(size * 8, _count_fitting_rows(sample, max_bytes))
                yield batch

    def _format_condition(self) -> str:
        if self.keys is None:
            return "WHERE {0} IS NULL"
        return f"WHERE {{0}} >= {self.keys[0]} AND {{0}} < {self.keys[1]}"


def _count_fitting_rows(sample: Block, room: int) -> int:
    """How many rows like those of `sample` to fetch at once."""
    return max(1, min(_MAX_ROWS, sample.count * room // len(sample.data)))
