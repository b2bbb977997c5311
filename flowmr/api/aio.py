"""`flow.aio`: the same actions, for a caller that awaits. Only the signatures are repeated."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, Generic

from flowmr.api.actions import Actions
from flowmr.api.base import T_co
from flowmr.operators.protocols import Sink


class _AsyncActions(Actions[Any]):
    __slots__ = ()

    def _run(self, sink: Sink) -> Coroutine[Any, Any, Any]:
        from flowmr.api.runner import results

        return results.compute_async(self._node, sink)

    async def explain(self) -> str:  # type: ignore[override]
        return super().explain()


if TYPE_CHECKING:
    from flowmr.formats.sinks import Names, Path
    from flowmr.io.files.storage_options import StorageArgument

    class Aio(Generic[T_co]):
        def __init__(self, node: object) -> None: ...
        async def collect(self) -> list[T_co]: ...
        async def take(self, n: int) -> list[T_co]: ...
        async def count(self) -> int: ...
        async def sum(self) -> T_co: ...
        async def reduce(self, fn: Callable[[T_co, T_co], T_co]) -> T_co: ...
        async def top(self, n: int, key: Callable[[T_co], Any] | None = None) -> list[T_co]: ...
        async def to_arrow(self) -> Any: ...
        async def explain(self) -> str: ...
        async def write_text(
            self, path: Path, *, partition_by: Names = None, storage_options: StorageArgument = None
        ) -> int: ...
        async def write_jsonl(
            self, path: Path, *, partition_by: Names = None, storage_options: StorageArgument = None
        ) -> int: ...
        async def write_csv(
            self,
            path: Path,
            *,
            names: Names = None,
            delimiter: str = ",",
            escape_formulas: bool = False,
            partition_by: Names = None,
            storage_options: StorageArgument = None,
        ) -> int: ...
        async def write_parquet(
            self,
            path: Path,
            *,
            schema: Any = None,
            partition_by: Names = None,
            storage_options: StorageArgument = None,
        ) -> int: ...
        async def write_database(self, connect: Callable[[], Any], table: str) -> int: ...

else:
    Aio = _AsyncActions
