"""One run of one query, in a DuckDB of its own that can read the query's tables and nothing else.

`interrupt` may be called from any thread. The other methods are called on one, and block.
"""

from __future__ import annotations

import os
import re
import tempfile
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, cast

from flowmr.batch import Batch, Records
from flowmr.block import Block
from flowmr.config.options import Options
from flowmr.errors import FlowError, InputError, PlanError, StepError
from flowmr.extras import require
from flowmr.io.database.builtin_values import convert_parameters
from flowmr.io.database.connection import Parameters
from flowmr.io.database.quoting import quote_list, quote_name
from flowmr.io.protocols import DirectTable
from flowmr.query.csv_types import TypeInference
from flowmr.query.names import make_column_test

if TYPE_CHECKING:
    from flowmr.query.tables import StoredTable

# With less than this for each thread, DuckDB fails instead of spilling.
_THREAD_BYTES = 48 << 20
_MISSING_COLUMN = re.compile(
    r'(?:Referenced column|a column named|Column|Referenced table) "(.+?)"'
    r"(?: not found| does not exist| in EXCLUDE|$)",
    re.MULTILINE,
)
# A view needs a column, so a table that has none is given this one. Results leave it out.
_NO_COLUMN = "flowmr_no_column"
_OVERLOADS = re.compile(r"\n\tCandidate functions:(\n\t.*)*")
_ORDER_BY = re.compile(rb"order\s+by\b", re.IGNORECASE)
# DESCRIBE and SUMMARIZE count as SELECT, and PIVOT as MULTI.
_QUERIES = ("SELECT", "MULTI", "EXPLAIN")
_PLAN_ERRORS = ("Parser Error", "Binder Error", "Catalog Error", "Permission Error")
_ADVICE = {
    "Permission Error": (
        "A query reads only the tables that it is given, and writes no file. To read a file as the "
        'table t, give fm.sql {"t": fm.read_parquet(PATH)} or another reader, or give flowmr sql '
        "--table t=PATH."
    ),
    "Out of Memory Error": "Raise flowmr's memory option, or lower parallelism.",
}


@dataclass(frozen=True)
class Statement:
    text: str
    params: Parameters = ()
    # How to infer the column types of each table whose cells are all text.
    inference: Mapping[str, TypeInference] = field(default_factory=dict)
    # Called with the result's column names, which a result with no rows would not show.
    on_columns: Callable[[list[str]], None] | None = None

    def has_order(self) -> bool:
        """Whether it has an ORDER BY outside all brackets."""
        text, depth = self.text.encode(errors="replace"), 0
        for start, _ in require("duckdb", "sql").tokenize(text.decode()):
            depth += text.startswith(b"(", start) - text.startswith(b")", start)
            if not depth and _ORDER_BY.match(text, start):
                return True
        return False


class QuerySession:
    def __init__(self, statement: Statement, label: str, options: Options) -> None:
        self._statement, self._label, self._options = statement, label, options
        self._exits = ExitStack()
        self._connection: Any = None
        self._stored: dict[str, StoredTable] = {}
        self._direct: list[DirectTable] = []
        # How many more blocks may be passed on before the files' versions are checked again.
        self._unchecked_blocks = 0
        # The tables that have no records, each with the columns that the query has asked for.
        self._empty: dict[str, list[str]] = {}
        self._results: Iterator[Records] = iter(())
        self._interrupted = False

    def open(self) -> None:
        """Connect, and find the mistakes that show without any table."""
        duckdb, options = require("duckdb", "sql"), self._options
        memory = max(options.memory * 3 // 4, _THREAD_BYTES)
        with self._translate_errors():
            if options.temp_dir:
                os.makedirs(options.temp_dir, exist_ok=True)
            spill = tempfile.TemporaryDirectory(prefix="flowmr-sql-", dir=options.temp_dir)
            settings = {
                "threads": min(options.parallelism, memory // _THREAD_BYTES),
                "memory_limit": f"{memory}B",
                "temp_directory": self._exits.enter_context(spill),
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
            }
            self._connection = self._exits.enter_context(duckdb.connect(config=settings))
            self._connection.execute("SET enable_progress_bar = false")
            found = self._connection.extract_statements(self._statement.text)
            if len(found) != 1:
                raise PlanError(f"it needs one statement, not {len(found)}. Name steps with WITH.")
            if found[0].type.name not in _QUERIES:
                raise PlanError("this statement is no query. Use one such as SELECT.")

    def start(self, tables: Mapping[str, DirectTable | StoredTable]) -> None:
        from flowmr.query.results import fetch_records
        from flowmr.query.tables import StoredTable

        paths: list[str] = []
        for number, (table, content) in enumerate(tables.items()):
            with self._translate_errors(reading=table):
                if isinstance(content, StoredTable):
                    self._add_stored(table, content, f"flowmr_{number}")
                else:
                    self._add_direct(table, content, f"flowmr_{number}")
                    paths += content.paths
        with self._translate_errors():
            self._connection.execute(
                f"SET allowed_paths = {quote_list(paths)}; SET enable_external_access = false; "
                "SET lock_configuration = true"
            )
            relation = self._bind()
            self._check_pages()
            columns = [column for column in relation.columns if column != _NO_COLUMN]
            if self._statement.on_columns:
                self._statement.on_columns(columns)
            results = cast(Generator[Records, None, None], fetch_records(relation, columns))
            self._results = self._exits.enter_context(closing(results))

    def next_block(self) -> Block | None:
        self._stop_if_interrupted()
        with self._translate_errors():
            records = next(self._results, None)
            self._unchecked_blocks -= 1
            if records is None or self._unchecked_blocks <= 0:
                self._check_versions()
            return None if records is None else Block.of(Batch(records))

    def interrupt(self) -> None:
        self._interrupted = True
        if self._connection is not None:
            self._connection.interrupt()

    def close(self) -> None:
        self._exits.close()

    def _stop_if_interrupted(self) -> None:
        if self._interrupted:
            raise FlowError(f"{self._label} was interrupted.")

    @cached_property
    def _column_test(self) -> Callable[[str], bool]:
        return make_column_test(self._connection, self._statement.text)

    def _is_read(self, column: str) -> bool:
        """Most tables never ask, so the query is parsed only on the first call."""
        return self._column_test(column)

    def _check_pages(self) -> None:
        for table in self._direct:
            with closing(table.check_pages(self._is_read, self._options.parallelism)) as steps:
                for _ in steps:
                    self._stop_if_interrupted()

    def _check_versions(self) -> None:
        """DuckDB reads whatever a path holds. On average, this looks at one file for each block."""
        for table in self._direct:
            table.check_versions()
        self._unchecked_blocks = sum(len(table.paths) for table in self._direct)

    def _create_view(self, table: str, select: str) -> None:
        self._connection.execute(f"CREATE OR REPLACE VIEW {quote_name(table)} AS {select}")

    def _add_direct(self, table: str, content: DirectTable, prefix: str) -> None:
        self._direct.append(content)
        self._create_view(table, content.select(self._connection, prefix, self._is_read))

    def _add_stored(self, table: str, content: StoredTable, alias: str) -> None:
        if not content.schema.names:
            self._empty[table] = []
            self._create_view(table, f"SELECT NULL AS {_NO_COLUMN} WHERE false")
            return
        self._stored[table] = content
        inference, text = self._statement.inference.get(table), self._statement.text
        is_unsigned = [kind == "uint64" for kind in content.schema.types]
        known_as = alias if inference or any(is_unsigned) else table
        self._connection.register(known_as, content)
        # DuckDB renames a column that has no name, or whose name repeats one in another case.
        columns = self._connection.sql(f"FROM {quote_name(known_as)}").columns
        for given, kept in zip(content.schema.names, columns, strict=True):
            if given and given != kept:
                message = f"SQL ignores case, so column {given!r} of {table!r} is called {kept!r}."
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        if inference:
            self._create_view(table, inference.select(self._connection, alias, columns, text))
        elif unsigned := list(map(quote_name, compress(columns, is_unsigned))):
            # Arithmetic on a UBIGINT could not go below zero.
            casts = ", ".join(f"CAST({name} AS HUGEINT) AS {name}" for name in unsigned)
            self._create_view(table, f"SELECT * REPLACE ({casts}) FROM {alias}")

    def _bind(self) -> Any:
        """Plan the query. An empty table's columns are unknown, so it gets any that are missing."""
        while True:
            try:
                params = convert_parameters(self._statement.params) or None
                return self._connection.sql(self._statement.text, params=params)
            except Exception as error:
                missing = _MISSING_COLUMN.search(str(error))
                if not missing or not self._add_column(missing[1]):
                    raise

    def _add_column(self, column: str) -> bool:
        for table, columns in self._empty.items():
            if column not in columns:
                columns.append(column)
                nulls = ", ".join(f"NULL AS {quote_name(each)}" for each in columns)
                self._create_view(table, f"SELECT {nulls} WHERE false")
                return True
        return False

    @contextmanager
    def _translate_errors(self, reading: str | None = None) -> Iterator[None]:
        try:
            yield
        except PlanError as error:
            raise PlanError(f"{self._label} cannot run: {error}") from None
        except (FlowError, MemoryError):
            raise
        except Exception as error:
            self._check_versions()
            raise self._make_error(str(error).strip(), reading) from None

    def _make_error(self, message: str, reading: str | None) -> Exception:
        for table, content in self._stored.items():
            if content.failure:
                return type(content.failure)(f"{self._label}, table {table!r}: {content.failure}")
        # After the first rows, errors come through Arrow, and only their text tells their kind.
        kind = message.partition(":")[0]
        message = _OVERLOADS.sub("", message)
        if kind in _ADVICE:
            message = f"{message.splitlines()[0]}\n{_ADVICE[kind]}"
        if kind == "Binder Error" and self._empty:
            message += f"\nThere are no records to give the types of {', '.join(self._empty)}."
        message = "".join(f"\n  {line}".rstrip() for line in message.splitlines())
        if reading is not None:
            return InputError(f"{self._label} cannot read table {reading!r}{message}")
        if kind in _PLAN_ERRORS:
            return PlanError(f"{self._label} cannot run{message}")
        return StepError(f"{self._label} failed{message}", self._label)
