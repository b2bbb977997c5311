from typing import Any

from typing_extensions import Buffer

# ring.c

class Ring:
    """One end of a byte ring. A short count means: sleep until the doorbell rings."""

    def __new__(cls, memory: Buffer, /) -> Ring: ...
    def write(self, data: Buffer, /) -> tuple[int, bool]:
        """Copy in what fits. Gives the count, and whether the reader must be woken."""

    def read_into(self, target: Buffer, /) -> tuple[int, bool]:
        """Copy out what is there. Gives the count, and whether the writer must be woken."""

# vector.c

class Vector:
    def __len__(self) -> int: ...
    def to_list(self) -> list[Any]: ...
    def slice(self, start: int, stop: int, /) -> Vector: ...
