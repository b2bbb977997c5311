"""Whether two programs gave the same answer. All of this happens outside the timed part."""

import csv
import hashlib
import math
from itertools import zip_longest

Answer = list[list[str]]


def read_answer(path: str, *, exact: bool) -> Answer:
    """A file's CSV rows in sorted order; or, if `exact`, a digest of its bytes."""
    if exact:
        with open(path, "rb") as raw:
            return [[hashlib.file_digest(raw, "sha256").hexdigest()]]
    csv.field_size_limit(1 << 30)
    with open(path, encoding="utf-8", errors="replace", newline="") as file:
        return sorted(csv.reader(file))


def difference(answer: Answer, expected: Answer) -> str | None:
    """The first row that differs by more than the rounding of floats, in words."""
    for row, wanted in zip_longest(answer, expected):
        if row != wanted and not _close(row, wanted):
            return (
                f"{row or 'nothing'!s:.120} in place of {wanted or 'nothing'!s:.120}"
                f" ({len(answer):,} rows, {len(expected):,} expected)"
            )
    return None


def _close(row: list[str] | None, wanted: list[str] | None) -> bool:
    if row is None or wanted is None or len(row) != len(wanted):
        return False
    try:
        return all(
            a == b or ("." in a + b and math.isclose(float(a), float(b), rel_tol=1e-9))
            for a, b in zip(row, wanted, strict=True)
        )
    except ValueError:
        return False
