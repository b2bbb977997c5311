"""Where inputs come from: the user's own files, or generated ones that are kept for next time."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from perf.case import MB, Dataset


@dataclass(frozen=True)
class InputStore:
    directory: Path
    scale: float
    given: Mapping[str, Path]  # by the name of the dataset that each replaces

    def path(self, dataset: Dataset) -> Path:
        scale = self.scale * dataset.fraction
        source = self.given.get(dataset.name)
        if source is None:
            return self._cached(f"{dataset.name}-{scale:.4g}", lambda to: dataset.write(to, scale))
        if scale >= 1 or source.is_dir():
            return source
        status = source.stat()
        version = hashlib.sha256(f"{source} {status.st_size} {status.st_mtime_ns}".encode())
        return self._cached(
            f"{source.stem}-{version.hexdigest()[:8]}-{scale:.4g}",
            lambda to: _copy_head(source, to, round(status.st_size * scale)),
        )

    def _cached(self, name: str, write: Callable[[str], None]) -> Path:
        path = self.directory / name
        if not path.exists():
            # Renamed when whole, so that an interrupted run leaves no short input behind.
            with tempfile.TemporaryDirectory(dir=self.directory) as scratch:
                write(f"{scratch}/{name}")
                os.rename(f"{scratch}/{name}", path)
        return path


def preload(path: Path) -> None:
    """Read an input once, so that the first program to run does not pay for the disk."""
    for file in path.iterdir() if path.is_dir() else [path]:
        with open(file, "rb") as stream:
            while stream.read(MB):
                pass


def _copy_head(source: Path, target: str, size: int) -> None:
    """Copy whole lines, until there are at least `size` bytes."""
    with open(source, "rb") as reader, open(target, "wb") as writer:
        block = b""
        for start in range(0, size, MB):
            block = reader.read(min(MB, size - start))
            writer.write(block)
        if not block.endswith(b"\n"):
            writer.write(reader.readline())
