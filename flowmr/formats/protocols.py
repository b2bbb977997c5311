"""What a file format provides. Its reader is a `Source`, and its writer a `FileOutput`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TypedDict

from flowmr.io.commit.encoder import OutputFormat
from flowmr.io.protocols import Source


class FileOutput(OutputFormat):
    """An output format that a user can write to a path. `make_sink` does all but the encoding."""

    # The method of `Flow` that writes it, such as "write_csv". It must begin with "write_", which
    # is how `flowmr tune` knows to discard the output.
    action: str

    def arguments(self) -> dict[str, object]:
        """The constructor's keyword arguments as plain data, for the sink's fingerprint."""
        return {}

    def partitioned_by(self, columns: tuple[str, ...]) -> FileOutput:
        """The same format, for files whose directories hold the values of these columns."""
        return self


class TextOptions(TypedDict):
    """The flags of `flowmr sql` that say how text is written. A format takes those it needs."""

    encoding: str
    names: list[str] | None
    delimiter: str | None
    comment: str | None
    skip_rows: int
    decimal: str
    thousands: str | None


class FileFormat(ABC):
    """A format of tables that is chosen by its name or by a file's suffix.

    Every job that writes a file imports every format, so one that is slow to import should do
    that inside these methods.
    """

    # Its value for --format and --input-format.
    name: str
    # More values for --input-format, for layouts that it reads but does not write.
    other_input_names: tuple[str, ...] = ()
    # The first is the `extension` of its output.
    suffixes: tuple[str, ...]
    # Every cell is text, so `flowmr sql` infers types on the way in, and writes lists as JSON.
    text_cells = False

    @abstractmethod
    def make_source(self, paths: list[str], options: TextOptions) -> Source: ...

    @abstractmethod
    def make_output(self, path: str) -> FileOutput: ...

    def make_empty_output(self, path: str, columns: list[str]) -> FileOutput | None:
        """An output that names these columns even with no rows, if the format can do that."""
        return None
