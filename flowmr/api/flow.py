"""`Flow`: the families of verbs in one class, and the verbs that concern a flow as a whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from inspect import isasyncgenfunction, isgeneratorfunction
from os import PathLike
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from flowmr.api.actions import Actions
from flowmr.api.aio import Aio
from flowmr.api.base import T_co, bind_optional, check_count, node_of
from flowmr.api.elementwise import ElementVerbs
from flowmr.api.iterable_source import from_iterable as from_iterable  # Pickles name it here.
from flowmr.api.keyed import KeyedVerbs
from flowmr.api.streams import StreamVerbs
from flowmr.errors import PlanError
from flowmr.io.protocols import Source
from flowmr.operators.calls.function import Function, Label
from flowmr.planning.logical import nodes
from flowmr.runtime.worker.job import Job

U = TypeVar("U")


class Flow(ElementVerbs[T_co], KeyedVerbs[T_co], StreamVerbs[T_co], Actions[T_co]):
    """A plan for making records. It is lazy and immutable, and each action runs it."""

    __module__ = "flowmr"
    __slots__ = ()

    @classmethod
    def _read(cls, source: Source) -> Flow[Any]:
        return cls(nodes.Read(source))

    @property
    def aio(self) -> Aio[T_co]:
        """The actions, awaitable and cancellable: `await flow.aio.collect()`."""
        return Aio(self._node)

    def sort_by(
        self, key: Callable[[T_co], Any] | None = None, *, reverse: bool = False
    ) -> Flow[T_co]:
        """`sorted(flow, key=key, reverse=reverse)`, with NaN last.

        >>> import flowmr as fm
        >>> fm.from_iterable(["plum", "fig", "pear"]).sort_by(len).collect()
        ['fig', 'plum', 'pear']
        """
        from flowmr.operators.sort.exchange import SortBy

        label, function = bind_optional("sort_by", key)
        call, sort = ("sort_by", function, bool(reverse)), SortBy(label, function, bool(reverse))
        return self._then(nodes.Sorted(call, self._node, label, sort))

    def limit(self, n: int) -> Flow[T_co]:
        """`itertools.islice(flow, n)`. The work upstream stops once there are `n` records."""
        return self._then(nodes.Limit(self._node, check_count("limit", n)))

    def union(self, *others: Flow[U]) -> Flow[T_co | U]:
        """`itertools.chain(flow, *others)`"""
        return self._then(nodes.Union(self._node, *(node_of("union", each) for each in others)))

    def cache(self) -> Flow[T_co]:
        """The same records, kept from the first complete pass for as long as the new Flow lives.

        What does not fit in memory spills to `temp_dir`.
        """
        return self._then(nodes.Cache(self._node))

    def pipe(self, command: Sequence[str | PathLike[str]], *, processes: int = 1) -> Flow[str]:
        """The lines that a program writes when it reads `str(x)`, a line for each `x` in the flow.

        As in a shell's pipeline, one process sees the whole flow, in order. With more `processes`,
        each sees some of the lines, and the order is unspecified. Any exit status but 0 is a
        `StepError`, which holds the end of the program's stderr.

        >>> import flowmr as fm
        >>> fm.from_iterable([10, 9, 100]).pipe(["sort", "-n"]).collect()
        ['9', '10', '100']
        """
        from flowmr.operators.elementwise.pipe import PipeCommand

        return self._then(nodes.Piped(self._node, PipeCommand.of(command, processes)))

    def through(self, job: Job) -> Flow[Any]:
        """The records that a `Job`'s reducers send, when its mappers are given this flow."""
        if not isinstance(job, Job):
            is_class = isinstance(job, type)
            hint = f"Write through({job.__name__}())." if is_class else "Subclass fm.Job."
            raise PlanError(f"through needs an instance of a Job, not {job!r}. {hint}")
        label = Label.here("through", job)
        for name in ("map", "partition", "reduce"):
            actor = getattr(job, name)
            if isasyncgenfunction(actor) or isgeneratorfunction(actor):
                raise PlanError(
                    f"{label}: {name} yields, but an actor is an `async def` that passes its "
                    "records on with `await out.send(record)`."
                )
        return self._then(nodes.Through(self._node, label, Function.freeze(job, label)))

    if not TYPE_CHECKING:

        def __getitem__(self, index):
            # `dict(flow)` comes here too: it takes anything that has `keys` for a mapping.
            raise TypeError(
                "a Flow is no list or mapping. Write dict(flow.collect()), flow.collect()[i] "
                "or flow.take(n)."
            )

    def __repr__(self) -> str:
        from flowmr.planning.explain import outline

        return f"<Flow {outline(self._node)}>"

    def __copy__(self) -> Flow[T_co]:
        return self

    def __deepcopy__(self, memo: object) -> Flow[T_co]:
        return self

    def __reduce__(self) -> NoReturn:
        raise PlanError("A Flow cannot be used inside a function: join it, or collect() it first.")
