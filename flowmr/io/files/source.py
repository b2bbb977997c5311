"""What the sources that read `paths` as bytes have in common."""

from collections.abc import Iterable
from typing import Any

from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError
from flowmr.io.call_text import drop_defaults, format_call
from flowmr.io.files.compression import detect_compression, find_archive_suffix
from flowmr.io.files.filesystems import hide_credentials
from flowmr.io.files.input_file import InputFile
from flowmr.io.files.paths import PathArgument, Paths
from flowmr.io.protocols import Cursor, Source
from flowmr.pushdown import Pushdown

# The most files in one split.
MAX_FILES_PER_SPLIT = 256
# A typical ratio of text to its compressed size.
_COMPRESSION_RATIO = 4


class FileSource(Source):
    # Its records are dicts, and it builds only the columns that `Pushdown` asks for.
    prunes_columns = False

    def __init__(self, verb: str, paths: PathArgument, **arguments: object) -> None:
        """`arguments` are the subclass's own; its signature gives their defaults."""
        self.paths = Paths.of(paths)
        self.live = self.paths.has_pipe()
        self.rewinds = not self.live
        self.with_path = bool(arguments.get("with_path"))
        given = drop_defaults(type(self).__init__, arguments)
        self._fingerprint = format_call(verb, self.paths.fingerprint(), **given)
        self._used_pipes: set[str] = set()

    def fingerprint(self) -> str:
        return self._fingerprint

    def describe(self) -> str:
        return hide_credentials(self._fingerprint)

    def narrow(self, pushdown: Pushdown) -> Pushdown:
        """What the flow needs of the records as the files hold them."""
        return pushdown.of_second_item() if self.with_path else pushdown

    def explain(self, options: Options, pushdown: Pushdown) -> str:
        pushdown = self.narrow(pushdown)
        if not (self.prunes_columns and options.native) or pushdown.columns is None:
            return self.describe()
        return (
            f"{self.describe()}, building columns: {', '.join(sorted(pushdown.columns)) or 'none'}"
        )

    def local_files(self, behind_urls: bool = False) -> list[InputFile]:
        return self.paths.expand_local(behind_urls)

    def estimate(self) -> int | None:
        files = self.paths.expand()
        if any(file.streamed for file in files):
            return None
        return sum(file.size * _guess_expansion(file.path) for file in files)

    def is_small(self, max_bytes: int) -> bool:
        return not self.follows and self.paths.are_small(max_bytes)

    def mark_used(self, file: InputFile) -> None:
        """Called before a file is read, so that a used pipe is not taken for an empty one."""
        if file.path in self._used_pipes:
            message = "a pipe can be read only once. To use its records again, call .cache()."
            raise InputError(message, file.name)
        if file.pipe:
            self._used_pipes.add(file.path)


class FileCursor(Cursor):
    """A pass over files that were listed when it was made."""

    _files: list[InputFile]

    def identity(self) -> Any:
        return [file.identity() for file in self._files]

    def versions(self) -> list[Any]:
        return list_extra_versions(self._files)

    def _can_repeat(self, paths: Paths) -> bool:
        """A file that is not pinned would be read to its new end if it has grown."""
        unpinned = {file for file in self._files if not file.is_pinned}
        return not unpinned or unpinned.issubset(paths.expand())


def list_extra_versions(files: Iterable[InputFile]) -> list[Any]:
    return [version for file in files if (version := file.extra_version())]


def refuse_pipes(passed: list[InputFile]) -> None:
    """Called when a checkpoint skips these files. A pipe might not give the same bytes again."""
    for file in passed:
        if file.pipe:
            raise ConfigError(
                f"{file.name} is a pipe, so it cannot go on from a checkpoint. "
                "Remove the checkpoint to start again, or read from a file."
            )


def _guess_expansion(path: str) -> int:
    kind, suffix = find_archive_suffix(path)
    return _COMPRESSION_RATIO if kind == "zip" or suffix or detect_compression(path) else 1
