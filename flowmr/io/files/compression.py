"""Compression, chosen by a file's suffix, in both directions.

Every one of these formats reads concatenated streams as one, so pieces that were compressed
separately can simply be appended.
"""

import importlib
import os
import sys
from typing import Any, BinaryIO, cast

from flowmr.io.files.filesystems import is_url, split_url

_MODULES = {
    ".gz": "gzip",
    ".bz2": "bz2",
    ".xz": "lzma",
    ".zst": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}
COMPRESSIONS = tuple(_MODULES)
# Each archive's suffix, with its kind and its compression.
_ARCHIVES = {
    ".zip": ("zip", ""),
    ".tar": ("tar", ""),
    **{f".tar{suffix}": ("tar", suffix) for suffix in COMPRESSIONS},
    **{f".t{suffix[1:]}": ("tar", suffix) for suffix in COMPRESSIONS},
    ".tbz": ("tar", ".bz2"),
}
_ARCHIVE_SUFFIXES = tuple(_ARCHIVES)
_KNOWN_SUFFIXES = (
    *(*COMPRESSIONS, *_ARCHIVES),
    *(".txt", ".log", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet"),
)
# The gzip command's own default. Python's, 9, takes twice as long to save 1% more.
_GZIP_LEVEL = 6


def detect_compression(path: str) -> str:
    """The suffix that says how `path` is compressed, such as ".gz", or "" if it is not."""
    name = _find_name(path)
    return os.path.splitext(name)[1] if name.endswith(COMPRESSIONS) else ""


def find_archive_suffix(path: str) -> tuple[str, str]:
    """The kind of archive that `path` names, and its compression: ("tar", ".gz") for "a.tgz"."""
    name = _find_name(path)
    if not name.endswith(_ARCHIVE_SUFFIXES):
        return "", ""
    return next(found for suffix, found in _ARCHIVES.items() if name.endswith(suffix))


def remove_archive_suffix(path: str) -> str:
    """A name that may tell the format of an archive's members: "a.csv" for "a.csv.zip"."""
    name = _find_name(path)
    return next((name.removesuffix(each) for each in _ARCHIVES if name.endswith(each)), path)


def find_suffix(path: str) -> str:
    """The suffix that names a path's format, in lower case: ".csv" for "A.CSV.gz"."""
    name = _find_name(path).rstrip("/")
    return os.path.splitext(name.removesuffix(detect_compression(name)))[1]


def open_decompressed(file: BinaryIO, suffix: str) -> BinaryIO:
    """A reader of what `file` holds. Closing it leaves `file` open."""
    return cast(BinaryIO, _import_codec(suffix).open(file, "rb"))


def decompress(data: memoryview, suffix: str) -> bytes:
    return cast(bytes, _import_codec(suffix).decompress(data))


def compress(data: bytes, suffix: str) -> bytes:
    """`data` as one whole stream, or as it is if `suffix` is empty."""
    if not suffix:
        return data
    settings = {"compresslevel": _GZIP_LEVEL, "mtime": 0} if suffix == ".gz" else {}
    return cast(bytes, _import_codec(suffix).compress(data, **settings))


def _find_name(path: str) -> str:
    """`path` in lower case, up to the end of the file's own name."""
    if "://" in path and is_url(path):
        _, scheme, path, _ = split_url(path)
        bare = path.partition("?")[0]
        if scheme in ("http", "https"):
            bare = bare.partition("#")[0]
        elif "=" not in path[len(bare) :]:
            bare = path  # A key may have a "?" in it.
        # In "get.php?file=a.gz", it is the query that names the file.
        if bare.lower().endswith(_KNOWN_SUFFIXES):
            path = bare
    return path.lower()


def _import_codec(suffix: str) -> Any:
    return importlib.import_module(_MODULES[suffix])
