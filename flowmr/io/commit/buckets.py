"""A bucket: a staged file with the rows of many directories, which a worker divides at the commit.

With thousands of partitions, a batch has a row or two for each. Staging those apart would cost a
write for every few rows, and the driver an entry for every directory.

A bucket is a sequence of chunks. Each is a pickle of `(schema, where, size)`, then `size` bytes of
encoded rows. `where` is the directory of them all, and they are then compressed as the output is.
Or it is bytes with a line for each row's directory, and they are not.
"""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from flowmr.io.commit.staging import load_plain

# Checkpoints hold the buckets, so their number and `find_bucket` are part of that format.
_BUCKETS = [f"#{number}/" for number in range(64)]


def find_bucket(directory: str) -> str:
    """Names that differ only in case or accents' encoding share a bucket.

    Some disks take those for one directory, and the bucket's task can then refuse them.
    """
    import unicodedata

    folded = unicodedata.normalize("NFD", directory).casefold()
    return _BUCKETS[zlib.crc32(folded.encode()) % len(_BUCKETS)]


def is_bucket(name: str) -> bool:
    """No partition's directory begins with "#", which is escaped there."""
    return name.startswith("#")


class Chunk(NamedTuple):
    schema: Any
    where: str | bytes
    data: bytes


def format_chunk_header(schema: Any, where: str | bytes, size: int) -> bytes:
    if isinstance(schema, tuple):  # A column's name may be of a subclass, such as a `StrEnum`.
        schema = tuple(map(str.__str__, schema))
    return pickle.dumps((schema, where, size))


def read_chunks(path: str) -> Iterator[Chunk]:
    with open(path, "rb") as bucket:
        while bucket.peek(1):
            schema, where, size = load_plain(bucket)
            yield Chunk(schema, where, bucket.read(size))
