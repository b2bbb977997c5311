"""The actions. Each picks a sink, and runs the flow into it."""

from __future__ import annotations

# uvloop needs this module, which cannot be imported once the main thread has ended.
import concurrent.futures.thread  # noqa: F401
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any

from flowmr.api.base import FlowBase, T_co, bind, bind_optional, check_count
from flowmr.api.early_start import import_without_gc
from flowmr.config.precedence import current_options
from flowmr.operators.calls.function import Label
from flowmr.operators.protocols import Sink
from flowmr.planning.logical.nodes import Limit
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.runtime.driver.caller_sinks import Collect

if TYPE_CHECKING:
    from flowmr.formats.protocols import FileOutput
    from flowmr.formats.sinks import Names, Path
    from flowmr.io.files.storage_options import StorageArgument


class Actions(FlowBase[T_co]):
    __slots__ = ()

    def _run(self, sink: Sink) -> Any:
        from flowmr.api.runner import results

        return results.compute(self._node, sink)

    def _write(
        self,
        output: FileOutput,
        path: Path,
        partition_by: Names = None,
        storage_options: StorageArgument = None,
    ) -> Any:
        import_without_gc("flowmr.formats.sinks")
        from flowmr.formats.sinks import make_sink

        return self._run(
            make_sink(output, path, partition_by=partition_by, storage_options=storage_options)
        )

    def collect(self) -> list[T_co]:
        """`list(flow)`"""
        return self._run(Collect())

    def take(self, n: int) -> list[T_co]:
        """`list(itertools.islice(flow, n))`. The work stops once there are `n` records."""
        return self._then(Limit(self._node, check_count("take", n))).collect()

    def count(self) -> int:
        """`sum(1 for _ in flow)`"""
        from flowmr.operators.aggregate.totals import Count

        return self._run(Count())

    def sum(self) -> T_co:
        """`sum(flow)`"""
        from flowmr.operators.aggregate.totals import Sum

        return self._run(Sum(Label.here("sum")))

    def reduce(self, fn: Callable[[T_co, T_co], T_co]) -> T_co:
        """`functools.reduce(fn, flow)`, for an associative `fn`. An empty flow is an error."""
        from flowmr.operators.aggregate.totals import Reduce

        return self._run(Reduce(*bind("reduce", fn)))

    def top(self, n: int, key: Callable[[T_co], Any] | None = None) -> list[T_co]:
        """`heapq.nlargest(n, flow, key=key)`. NaN is least.

        >>> import flowmr as fm
        >>> fm.from_iterable(["fig", "quince", "plum"]).top(2, key=len)
        ['quince', 'plum']
        """
        from flowmr.operators.aggregate.top import Top

        label, function = bind_optional("top", key)
        return self._run(Top(label, check_count("top", n), function))

    def to_arrow(self) -> Any:
        """A pyarrow Table of the records, which are dicts. It needs `flowmr[arrow]`."""
        from flowmr.formats.arrow.writer import ArrowSink

        return self._run(ArrowSink())

    def write_text(
        self, path: Path, *, partition_by: Names = None, storage_options: StorageArgument = None
    ) -> int:
        """Write each record as a line, and give the number of records.

        For every writer, `path` names a file; or, ending in "/", a directory of parts; or, as "-",
        standard output. The output appears whole or not at all. `partition_by` names the columns
        that become `name=value` directories. `storage_options` go to fsspec, if `path` is a URL.

        >>> import flowmr as fm
        >>> fm.from_iterable(["one", "two"]).write_text("lines.txt.gz")
        2
        """
        from flowmr.formats.text.writer import TextOutput

        return self._write(TextOutput(), path, partition_by, storage_options)

    def write_jsonl(
        self, path: Path, *, partition_by: Names = None, storage_options: StorageArgument = None
    ) -> int:
        """Write each record as a line of JSON. The arguments are as in `write_text`."""
        from flowmr.formats.json.writer import JsonOutput

        return self._write(JsonOutput(), path, partition_by, storage_options)

    def write_csv(
        self,
        path: Path,
        *,
        names: Names = None,
        delimiter: str = ",",
        escape_formulas: bool = False,
        partition_by: Names = None,
        storage_options: StorageArgument = None,
    ) -> int:
        """Write dicts, or tuples under `names`, as CSV. See also `write_text`.

        With `escape_formulas`, text that a spreadsheet would run as a formula stays text.
        """
        from flowmr.formats.csv.writer import CsvOutput

        output = CsvOutput(names=names, delimiter=delimiter, escape_formulas=escape_formulas)
        return self._write(output, path, partition_by, storage_options)

    def write_parquet(
        self,
        path: Path,
        *,
        schema: Any = None,
        partition_by: Names = None,
        storage_options: StorageArgument = None,
    ) -> int:
        """Write dicts as Parquet, under a pyarrow `schema` if given. See also `write_text`."""
        from flowmr.formats.parquet.writer import ParquetOutput

        return self._write(ParquetOutput(schema=schema), path, partition_by, storage_options)

    def write_database(self, connect: Callable[[], Any], table: str) -> int:
        """Insert dicts into a table in one transaction. `connect` gives a DB-API connection."""
        from flowmr.io.database.sink import DatabaseSink

        return self._run(DatabaseSink(connect, table))

    def explain(self) -> str:
        """The plan as text: its stages, and how each step will run. Nothing is run."""
        from flowmr.planning.explain import explain
        from flowmr.planning.physical.planner import plan_physical

        return explain(plan_physical(LogicalPlan(self._node), [None], current_options()))

    def __iter__(self) -> Iterator[T_co]:
        from flowmr.api.runner import results

        return results.iterate(self._node)

    def __aiter__(self) -> AsyncIterator[T_co]:
        from flowmr.api.runner import results

        return results.iterate_async(self._node)
