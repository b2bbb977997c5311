"""Compression, chosen by a file's suffix, in both directions.

Every one of these formats reads concatenated streams as one, so pieces that were compressed
separately can simply be appended.
"""

import importlib
import os
import sys
from typing import Any, BinaryIO, cast

_MODULES = {
    ".gz": "gzip",
    ".bz2": "bz2",
    ".xz": "lzma",
    ".zst": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}
COMPRESSIONS = tuple(_MODULES)
# The gzip command's own default. Python's, 9, takes twice as long to save 1% more.
_GZIP_LEVEL = 6


def detect_compression(path: str) -> str:
    """The suffix that says how `path` is compressed, such as ".gz", or "" if it is not."""
    suffix = os.path.splitext(path)[1].lower()
    return suffix if suffix in _MODULES else ""


def find_suffix(path: str) -> str:
    """The suffix that names a path's format, in lower case: ".csv" for "A.CSV.gz"."""
    path = path.rstrip("/").lower()
    return os.path.splitext(path.removesuffix(detect_compression(path)))[1]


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


def _import_codec(suffix: str) -> Any:
    return importlib.import_module(_MODULES[suffix])
