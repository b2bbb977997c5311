"""`-reducer aggregate`, as a program. It reads `FUNCTION:name`, a CR and a value on each line."""

import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import reduce
from itertools import groupby
from operator import add


def _format_double(value: float) -> bytes:
    """As Java's Double.toString formats it."""
    if not math.isfinite(value):
        return str(Decimal(value)).encode()
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return repr(value).encode()
    digits, exponent = f"{Decimal(repr(value)).normalize():E}".split("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}".encode()


def _histogram(values: Iterator[bytes]) -> bytes:
    """The number of items, then the least, median, greatest, mean and deviation of their counts."""
    items: Counter[bytes] = Counter()
    for value in values:
        item, count = value.rsplit(b"\t", 1) if b"\t" in value else (value, b"1")
        items[item] += int(count)
    counts = sorted(items.values())
    mean = sum(counts) / len(counts)
    deviation = math.sqrt(sum((count - mean) ** 2 for count in counts) / len(counts))
    figures = len(counts), counts[0], counts[len(counts) // 2], counts[-1]
    return b"%d\t%d\t%d\t%d\t%b\t%b" % (*figures, _format_double(mean), _format_double(deviation))


def _as_java_string(value: bytes) -> bytes:
    """Java compares strings by their UTF-16 units."""
    return value.decode(errors="surrogateescape").encode("utf-16-be", "surrogatepass")


_FUNCTIONS: dict[bytes, Callable[[Iterator[bytes]], bytes]] = {
    b"LongValueSum": lambda values: b"%d" % sum(map(int, values)),
    b"LongValueMax": lambda values: b"%d" % max(map(int, values)),
    b"LongValueMin": lambda values: b"%d" % min(map(int, values)),
    # Not `sum`, which rounds differently from Python 3.12 on.
    b"DoubleValueSum": lambda values: _format_double(reduce(add, map(float, values), 0.0)),
    b"StringValueMax": lambda values: max(values, key=_as_java_string),
    b"StringValueMin": lambda values: min(values, key=_as_java_string),
    b"UniqValueCount": lambda values: b"%d" % len(set(values)),
    b"ValueHistogram": _histogram,
}


def main() -> None:
    pairs = (line[:-1].partition(b"\r") for line in sys.stdin.buffer)
    for key, group in groupby(pairs, lambda pair: pair[0]):
        function, colon, name = key.partition(b":")
        try:
            if not colon or function not in _FUNCTIONS:
                known = b", ".join(_FUNCTIONS).decode()
                raise ValueError(f"a key must be FUNCTION:name, with one of {known}")
            report = _FUNCTIONS[function](value for _, _, value in group)
        except ValueError as error:
            sys.exit(f"cannot aggregate {key.decode(errors='replace')!r:.200}: {error}")
        sys.stdout.buffer.write(b"%b\t%b\n" % (name, report))


if __name__ == "__main__":
    main()
