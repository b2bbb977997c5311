"""What an operator offers to the planner and the runtime.

Steps, exchanges and collectors are descriptions: the driver builds them, and each worker gets a
pickled copy. The objects that a worker makes from them hold the state, and stay in that worker.
"""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, TypeVar

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.operators.calls.function import Label
from flowmr.operators.calls.on_error import OnError
from flowmr.operators.context import Context

if TYPE_CHECKING:
    from flowmr.operators.memory.materialize import Summary

T_co = TypeVar("T_co", covariant=True)

# The calls in flight of an async step that sets no `concurrency`.
DEFAULT_CONCURRENCY = 64


class Operator(Protocol[T_co]):
    """The synchronous core of a step or a collector: batches in, and batches or parts out.

    It needs no event loop, and keeps order. Subclass this, to get the defaults.
    """

    # A collector's operator sets this when it wants no more input.
    done: bool = False

    def process(self, batch: Batch) -> Iterable[T_co]:
        """Take a batch. If a row fails, give the output of the earlier rows before raising.

        A step's operator that works for long without output gives an empty batch now and then,
        so that whoever drives it can let other work run.
        """

    def flush(self) -> Iterable[T_co]:
        """The split has ended: give what is held back. A step is also flushed after a failure."""
        return ()

    def for_split(self) -> Operator[T_co]:
        """The operator for one split. Override this to give a new one, if it holds rows back."""
        return self


# A step as the runtime runs it. It is called once for each split, and for several splits at a time.
# It keeps order. If a row fails, it yields what the earlier rows gave before it raises.
Transform: TypeAlias = Callable[[AsyncIterator[Batch]], AsyncIterator[Batch]]


class Step(Protocol):
    """An element-wise verb. Every step subclasses this; most do so through `SyncStep`.

    A dataclass that requires a label must declare `label: Label = field()`. With a bare annotation,
    it would inherit None as the default.
    """

    # The user's call. A step that flowmr adds by itself may have none.
    label: Label | None = None
    on_error: OnError = "raise"
    # Caps for the whole job: calls in flight, and calls a second.
    concurrency: int | None = None
    rate: float | None = None

    @property
    def waits(self) -> bool:
        """Whether it spends its time waiting, so that a mapper should run several splits at once.

        In a worker this may turn true, when a plain function returns something to await.
        """
        return False

    def open(self, context: Context) -> Transform:
        """Called once for each worker and run."""

    def explain(self, options: Options) -> str:
        """One line: the verb, and whether it runs natively or what keeps it in Python."""
        return str(self.label)


class Combiner(Protocol):
    """A keyed verb's work before the shuffle: it checks records, and may combine them."""

    def add(self, batch: Batch) -> Iterable[Batch]:
        """Take a batch, and give whatever should go to the reducers now."""

    def flush(self) -> Iterable[Batch]:
        """Give all that is held back. More batches may follow."""
        return ()


class Route(Protocol):
    """Which reducer gets which rows. Rows keep their order, and batches their rank and side.

    It may be given several of the combiner's batches as one, which has the rank of the first.
    """

    def __call__(self, batch: Batch, reducers: int, /) -> Iterable[tuple[int, Batch]]: ...


class Reducer(Protocol):
    """One partition of a keyed verb's state. Batches arrive in no particular order.

    Nothing limits its memory for it: it must keep a `MemoryReservation` and spill, as
    `TableReducer` does.
    """

    def add(self, batch: Batch) -> None: ...

    def drain(self) -> Iterator[Batch]:
        """Give the results, letting go of the state. Called once, after the last `add`."""

    def save(self) -> Iterator[Batch]:
        """Give, without changing the state, batches that would rebuild it through `add`.

        Checkpoints store these, so their shape is part of the checkpoint format.
        """


class MaterializingReducer(Reducer, Protocol):
    """Keeps its input as it is, so that the driver can measure it before planning what follows."""

    def summary(self) -> Summary:
        """The size of all that has been added, and a sample of its keys."""


class WindowReducer(Reducer, Protocol):
    """A keyed verb over the windows of a live flow. A window is identified by its end."""

    def close(self, watermark: float) -> list[float]:
        """Close the windows that end at or before `watermark`, and give their ends."""

    def results(self, end: float) -> Iterator[Batch]:
        """Give the results of a closed window, letting go of its state."""


class StateReducer(Reducer, Protocol):
    """`map_with_state` over a live flow. Rows wait until their whole split has arrived."""

    def advance(self, last: int) -> Iterator[Batch]:
        """Apply the rows of the splits up to `last`, and give `(rank, (key, output))` for each."""


class Exchange(Protocol):
    """A verb that needs a shuffle.

    Each mapper has a combiner for each input, or `side`: 0, or 1 for the right of a join. The route
    divides the combiners' output among the reducers, and each reducer gives one partition's result.
    The combiner must give `(key, value)` pairs, since routing by key and live windows read the key.
    """

    @property
    def label(self) -> Label: ...

    def combiner(self, context: Context, side: int) -> Combiner: ...

    def route(self, context: Context) -> Route: ...

    def reducer(self, context: Context) -> Reducer: ...

    def explain(self, options: Options) -> str: ...


class Collector(Protocol):
    """A sink's work in the workers: it turns one split's batches into parts for the driver."""

    def __call__(
        self, batches: AsyncIterator[Batch], context: Context, partition: int | None, /
    ) -> AsyncIterator[Any]:
        """`partition` is the reducer that the batches come from, if any. Parts are picklable."""


# A picklable piece of a sink's work, which any process that sees the driver's disk can do.
SinkTask: TypeAlias = Callable[[], None]
# While parts are being accepted; before `prepare`; before `publish` or `finish`; and between
# `finish` and `close`, which does whatever those tasks leave.
SinkPhase: TypeAlias = Literal["accept", "prepare", "commit", "close"]


class Sink(Protocol):
    """An action's work in the driver. It stages, then commits.

    Its methods are called one at a time, and may block.
    """

    collector: Collector
    # Neither `accept` nor `tasks("accept")` ever blocks, so the driver's loop may call them.
    accepts_quickly: bool = False
    # It can take an endless flow, and show its output epoch by epoch.
    accepts_endless: bool = False
    # Its reader sees records before the commit, and may stop early. So an error is raised only
    # after all the output before it.
    shows_output_early: bool = False
    # The user's functions that it applies. A checkpoint's identity includes them.
    functions: tuple[object, ...] = ()
    # Set before `open` if the checkpoint shows that an earlier run of the script finished this
    # action. A sink that adds to its output must then add nothing.
    done_before: bool = False
    # Set before `open` if the workers see the driver's disk, and the engine will run `tasks`.
    shares_disk: bool = False
    # Set before `open` if the workers may be on other machines, and may do any work twice.
    on_cluster: bool = False

    def fingerprint(self) -> str:
        """The action and its arguments, apart from those that are at their defaults.

        A job's digest includes this text, so checkpoint format 1 freezes it.
        """

    def explain(self) -> str:
        """Its name in plans and messages. Override this to show it in another way."""
        return self.fingerprint()

    def explain_functions(self, options: Options) -> str:
        """What its line in a plan adds to its name, to say how its `functions` will run."""
        return ""

    def typical_part(self) -> str | None:
        """An example of a local file that it would write, so the flow can avoid following it."""
        return None

    def open(self, options: Options, saved: Any, endless: bool) -> None:
        """Begin, or go back to what `prepare` once gave (`saved` is None for the beginning).

        Called again after a worker dies, and on a new object after the driver dies. Parts accepted
        since that `prepare` are dropped. For an endless flow, an interrupted `publish` is finished.
        """

    def accept(self, part: Any) -> None:
        """Stage a part. Parts come in the flow's order."""

    def has_tasks(self, phase: SinkPhase) -> bool:
        """Whether `tasks` is worth calling. Unlike the others, it is called on any thread."""
        return False

    def tasks(self, phase: SinkPhase) -> Iterator[Sequence[SinkTask]]:
        """Work for the workers, in rounds. Each round must be done before the next is asked for.

        Only `accept` may be called between two rounds, unless a task fails or its worker dies:
        `open` or `close` is then next. An engine need not call this, since `prepare`, `publish`
        and `finish` do whatever is left. The tasks of "commit" may use up what is staged, so
        `open` is never again given a value from before the last `prepare`.
        """
        return iter(())

    def cluster_tasks(self) -> Sequence[Callable[[], Any]]:
        """`on_cluster`, after the last part: work for any node, which may be repeated or cut short.

        A task gives a value for `accept`, or None if its node cannot do it. `finish` does the rest.
        """
        return ()

    def prepare(self) -> Any:
        """Make all that is staged durable, and describe it in a value for the manifest."""

    def publish(self) -> None:
        """The manifest now names what was prepared: an endless flow's sink shows it."""
        return

    def finish(self) -> Any:
        """Commit, and give the action's result.

        With a checkpoint it follows a `prepare`, and may be repeated after `open` on that value.
        """

    def close(self, keep: bool) -> None:
        """Always called last. Remove what is staged, unless a checkpoint must `keep` it."""
        return
