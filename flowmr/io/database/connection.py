"""One DB-API connection, and how its driver writes statements and begins transactions.

A connection is opened, used and closed on one thread, since SQLite allows nothing else.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache, partial
from itertools import islice
from typing import Any, TypeAlias

from flowmr.errors import ConfigError, InputError
from flowmr.io.database.builtin_values import convert_parameters, list_library_classes
from flowmr.io.database.drivers import (
    PLACEHOLDERS,
    format_class,
    has_user_adapter,
    identify_driver,
    open_cursor,
)

Connect: TypeAlias = Callable[[], Any]
Parameters: TypeAlias = Sequence[Any] | Mapping[str, Any]
# Takes a count. Gives the names of the columns, and at most that many more rows.
Fetch: TypeAlias = Callable[[int], tuple[list[str], list[Sequence[Any]]]]

_BACKTICKS = {"pymysql", "MySQLdb", "mysql.connector", "mariadb"}
_POSTGRESQL = {"psycopg", "psycopg2"}
# These drivers need an explicit BEGIN, at least under some settings.
_EXPLICIT_BEGIN = {"sqlite3", "duckdb"}
# These have "%s" for a parameter, but would keep both signs of a "%%" in a name.
_LITERAL_PERCENT = {"mysql.connector", "pg8000"}
# How many rows psycopg receives at a time.
_STREAM_ROWS = 256


def check_connect(verb: str, connect: object) -> None:
    if not callable(connect) or hasattr(connect, "cursor"):
        raise ConfigError(
            f"{verb} needs a function that opens a new connection, not a "
            f'{type(connect).__name__}. For example: lambda: sqlite3.connect("shop.db")'
        )


def check_query(verb: str, query: object, params: object) -> None:
    if not isinstance(query, str) or not query.strip():
        raise ConfigError(f"{verb} needs the text of a query, not {query!r:.200}")
    if isinstance(params, str | bytes) or not isinstance(params, Sequence | Mapping):
        raise ConfigError(
            f"{verb}: params must be a list or a dict, as in params=[{params!r:.80}], "
            f"not a {type(params).__name__}"
        )


@contextmanager
def open_database(connect: Connect) -> Iterator[Database]:
    """What has not been committed when the block ends is rolled back."""
    connection = connect()
    if not hasattr(connection, "cursor"):
        raise ConfigError(f"connect gave a {type(connection).__name__}, not a DB-API connection")
    with ExitStack() as exits:
        exits.callback(_release, connection)
        yield Database(connection, exits)


def _release(connection: Any) -> None:
    """A broken connection must not hide the error that broke it."""
    for end in connection.rollback, connection.close:
        with suppress(Exception):
            end()


class Database:
    def __init__(self, connection: Any, exits: ExitStack) -> None:
        self._connection, self._exits = connection, exits
        self.cursor = open_cursor(connection)
        self.driver, self._style = identify_driver(self.cursor, connection)
        # Whether the user has registered how the driver is to send the values of a class.
        self.has_user_adapter: Callable[[type], bool] = cache(
            partial(has_user_adapter, self.driver, self.cursor)
        )
        if callable(getattr(connection, "autocommit", None)):
            connection.autocommit(False)
        elif getattr(connection, "autocommit", None) is True:
            connection.autocommit = False

    @property
    def is_postgresql(self) -> bool:
        return self.driver in _POSTGRESQL

    def quote(self, *parts: str) -> str:
        mark = "`" if self.driver in _BACKTICKS else '"'
        return ".".join(mark + part.replace(mark, mark * 2) + mark for part in parts)

    def escape(self, text: str) -> str:
        """`text` as it has to be written in a statement that has parameters."""
        doubles = self._style in ("format", "pyformat") and self.driver not in _LITERAL_PERCENT
        return text.replace("%", "%%") if doubles else text

    def find_kept_classes(self) -> frozenset[str]:
        """The classes of NumPy and pandas whose values the driver must be given as they are."""
        adapted = filter(self.has_user_adapter, list_library_classes())
        # psycopg sends this as a `real`, which a cast to `numeric` or `text` gives fewer digits.
        knows_numpy = self.driver == "psycopg" and "psycopg.types.numpy" in sys.modules
        return frozenset([*map(format_class, adapted), *["numpy.float32"] * knows_numpy])

    def select(self, query: str, params: Parameters) -> Fetch:
        """Begin a query, whose rows stay in the database until they are wanted."""
        cursor = self.cursor
        params = params and convert_parameters(params, self.find_kept_classes())
        # Without parameters, drivers take "%" literally.
        arguments = (query, params) if params else (query,)
        if self.is_postgresql:
            # Otherwise a scan would begin where an abandoned one stopped, and give another order.
            cursor.execute("SET LOCAL synchronize_seqscans = off")
            if _streams_in_chunks(self.driver):
                # Twice as fast as a server-side cursor, since the server works ahead.
                rows = self._exits.enter_context(
                    closing(cursor.stream(*arguments, size=_STREAM_ROWS))
                )
                return lambda count: _with_column_names(cursor, list(islice(rows, count)))
            cursor = self._connection.cursor("flowmr")
        cursor.execute(*arguments)
        if cursor is self.cursor and cursor.description is None:
            raise InputError("read_database needs a query that gives rows, such as a SELECT")
        return lambda count: _with_column_names(cursor, cursor.fetchmany(count))

    def interrupt(self) -> None:
        """Stop the running statement, if the driver can. Any thread may call this."""
        with suppress(Exception):
            if self.is_postgresql:
                self._connection.cancel()
            else:
                getattr(self.cursor, "connection", self.cursor).interrupt()

    def run(self, *pieces: str | tuple[Any]) -> list[Sequence[Any]]:
        """Execute the statement that these pieces make. A one-item tuple is a parameter."""
        values = [piece[0] for piece in pieces if isinstance(piece, tuple)]
        placeholders = iter(self._make_placeholders(len(values)))
        if values:
            words = (
                self.escape(each) if isinstance(each, str) else next(placeholders)
                for each in pieces
            )
            self.cursor.execute(" ".join(words), next(self._bind([values])))
        else:
            self.cursor.execute(" ".join(map(str, pieces)))
        return _to_sequences(self.cursor.fetchall()) if self.cursor.description else []

    def columns(self, table: str) -> dict[str, Any]:
        """The names of a quoted table's columns, and the driver's codes for their types."""
        self.run(f"SELECT * FROM {table} WHERE 1 = 0")
        return {column[0]: column[1] for column in self.cursor.description}

    @contextmanager
    def transaction(self) -> Iterator[None]:
        explicit = self.driver in _EXPLICIT_BEGIN
        if explicit and not self._is_in_transaction():
            # SQLite waits for another writer only if the transaction has not read yet.
            self.run("BEGIN IMMEDIATE" if self.driver == "sqlite3" else "BEGIN")
        yield
        self.run("COMMIT") if explicit else self._connection.commit()

    def rollback(self) -> None:
        with suppress(Exception):
            self._connection.rollback()

    def insert(self, target: str, width: int, batches: Iterable[Iterable[Sequence[Any]]]) -> None:
        """`target` is a quoted table, and `width` of its columns in brackets."""
        placeholders = ", ".join(self._make_placeholders(width))
        statement = f"INSERT INTO {self.escape(target)} VALUES ({placeholders})"
        for rows in batches:
            self.cursor.executemany(statement, list(self._bind(rows)))

    def _is_in_transaction(self) -> bool:
        if self.driver == "duckdb":
            return self.run("SELECT txid_current()") == self.run("SELECT txid_current()")
        return bool(getattr(self._connection, "in_transaction", False))

    def _make_placeholders(self, count: int) -> list[str]:
        return [PLACEHOLDERS[self._style].format(number + 1) for number in range(count)]

    def _bind(self, rows: Iterable[Sequence[Any]]) -> Iterator[Parameters]:
        if self._style != "named":
            return map(tuple, rows)
        return ({f"p{number}": value for number, value in enumerate(row, 1)} for row in rows)


def _streams_in_chunks(driver: str) -> bool:
    """Chunked streaming needs psycopg 3.2 and libpq 17."""
    capabilities = getattr(importlib.import_module(driver), "capabilities", None)
    return capabilities is not None and capabilities.has_stream_chunked()


def _with_column_names(cursor: Any, rows: Sequence[Any]) -> tuple[list[str], list[Sequence[Any]]]:
    return [column[0] for column in cursor.description or ()], _to_sequences(rows)


def _to_sequences(rows: Sequence[Any]) -> list[Sequence[Any]]:
    """Fetched rows as sequences, whatever row factory the connection has."""
    by_name = bool(rows) and isinstance(rows[0], Mapping)
    return [tuple(row.values()) for row in rows] if by_name else list(rows)
