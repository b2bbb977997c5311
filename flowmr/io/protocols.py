"""What a source provides. Its cursor cuts the input into splits, and the workers read them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.io.files.input_file import InputFile
from flowmr.operators.calls.on_error import OnError
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")


class Split(ABC):
    """A picklable piece of input: either where to find it, or its content. `str` names it."""

    # In its cursor's unit: bytes, rows or ranges.
    size: int
    # It could not be cut to the size that was asked for, so no other split should queue behind it.
    oversized = False

    def file_name(self) -> str | None:
        """The name of the one file that all its records come from, if a live source knows it."""
        return None

    @abstractmethod
    def batches(self, context: Context, pushdown: Pushdown) -> Iterator[Batch]:
        """Read the records, a cache-sized batch at a time; good rows come before an error."""

    async def load(self) -> Split:
        """The same split with its bytes inside, for when the driver does all the reading."""
        return self


class Mappers(Protocol):
    """What a cursor may ask of the workers that read its splits."""

    @property
    def rate(self) -> float:
        """How much one mapper gets through in a second, in the cursor's unit; 0 until known."""

    def submit(self, function: Callable[[], T]) -> Future[T]:
        """Have some worker call it. If that fails, the future is never done."""


class Cursor(ABC):
    """One pass over a source, which gives its splits in order.

    Its methods are called on one thread, and may block.
    """

    # The size of the whole input, if that is known. Each cursor chooses its unit of size.
    total: int | None = None
    # The largest split that keeps to `chunk_size`, and a good size for the first split.
    max_split_size: int
    first_split_size: int = 1
    # Set before the first `take`, by an engine whose workers can be reached.
    mappers: Mappers | None = None

    @abstractmethod
    def take(self, size: int) -> Split | None:
        """The next split, of about `size`, or None at the end.

        A cursor that waits for input gives what it has as soon as it has anything.
        """

    @abstractmethod
    def position(self) -> Any:
        """Where the next split begins, as plain data. Checkpoints store it."""

    @abstractmethod
    def seek(self, position: Any) -> None:
        """Go on from a position that an earlier pass gave. Only called before the first `take`."""

    @abstractmethod
    def identity(self) -> Any:
        """Plain data that differs if the input has changed, so that positions would be wrong."""

    def versions(self) -> list[Any]:
        """More that tells a change, which checkpoints of format 1 do not have in `identity`."""
        return []

    def restart(self) -> Cursor | None:
        """A new pass over just the same input, for a retry. If None, the source is opened again."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release the input. May be called from another thread, while `take` waits."""


class DirectTable(ABC):
    """Files that a `sql` query scans directly, so that the workers need not read them first."""

    # The query is allowed to open these, and no others.
    paths: list[str]

    @abstractmethod
    def select(self, connection: Any, prefix: str, is_read: Callable[[str], bool]) -> str:
        """The SQL for its rows. It may set variables in DuckDB, whose names begin with `prefix`.

        `is_read` is false for the columns that the query cannot read.
        """

    @abstractmethod
    def check_pages(
        self, is_read: Callable[[str], bool], threads: int
    ) -> Generator[None, None, None]:
        """Raise an InputError for damage that DuckDB would miss. It yields, to be interrupted."""

    @abstractmethod
    def check_versions(self) -> None:
        """Raise an InputError if one of its files has changed since it was listed."""


class Source(ABC):
    """A description of some input. Making one reads nothing."""

    # False if a second cursor cannot give the same records. The runtime then keeps the splits,
    # which must hold their content, until they are committed.
    rewinds = True
    # False if its records come in no set order.
    ordered = True
    # Records arrive over time, so windows close by the times seen so far.
    live = False
    # It never ends by itself.
    endless = False
    # Its input may grow, so the checkpoint is kept after the run, and the next run resumes from it.
    follows = False
    # It passes over parts of its input by `Pushdown.conditions`.
    skips_rows = False
    on_error: OnError = "raise"
    # The user's functions that it calls, frozen.
    functions: tuple[object, ...] = ()

    @abstractmethod
    def open(self, options: Options) -> Cursor: ...

    @abstractmethod
    def fingerprint(self) -> str:
        """The call that made it, with every argument that affects its records.

        A job's digest includes this text, so checkpoint format 1 freezes it: see `call_text`.
        """

    def describe(self) -> str:
        """Its name in plans and messages. Override this to show it in another way."""
        return self.fingerprint()

    def explain(self, options: Options, pushdown: Pushdown) -> str:
        """`describe`, and the columns and rows that `pushdown` lets the reader skip."""
        return self.describe()

    def sample_objects(self) -> list[object] | None:
        """Some records, if they may be the user's objects; None if those cannot be seen yet."""
        return []

    def would_follow(self, path: str) -> bool:
        """Whether it would read a file that appeared there during the run."""
        return False

    def local_files(self, behind_urls: bool = False) -> list[InputFile]:
        """The files and pipes on this machine that it would read if it were opened now.

        `behind_urls` adds those that URLs lead to, such as the archive in `zip://*::a.zip`.
        """
        return []

    def as_sql_table(self) -> DirectTable | None:
        """Its records as a table that DuckDB can scan for itself, if they would be the same."""
        return None

    def estimate(self) -> int | None:
        """Roughly how many bytes it holds, if that is cheap to know."""
        return None

    def is_small(self, max_bytes: int) -> bool:
        """Whether it is known to hold no more than this, and reading it twice has no effect."""
        return False

    def reads_at_most(self, max_bytes: int, pushdown: Pushdown) -> bool:
        """As `is_small`, for the part that a source that `skips_rows` would have to read."""
        return False
