"""NumPy's and pandas' values as the built-in ones that every driver knows.

Left to themselves, SQLite stores a NumPy number as its raw bytes, PyMySQL stores `NA` as the text
"<NA>", and psycopg stores `NaT` as a date.
"""

from __future__ import annotations

import sys
from collections.abc import Container, Mapping, Sequence
from typing import Any

from flowmr.io.database.drivers import format_class

_CONTAINERS = (list, tuple, dict)


def list_library_classes() -> list[type]:
    """The classes that `to_builtin` converts, of those that this process has imported."""
    classes: list[type] = []
    if numpy := sys.modules.get("numpy"):
        classes += {numpy.ndarray, *numpy.sctypeDict.values()}
    if pandas := sys.modules.get("pandas"):
        classes += pandas.Timestamp, pandas.Timedelta, type(pandas.NaT), type(pandas.NA)
    return classes


def to_builtin(values: Sequence[Any], kept: Container[str] = ()) -> Sequence[Any]:
    """Convert all but the classes in `kept`. A memoryview, which pickle refuses, becomes bytes."""
    odd = {cls for cls in set(map(type, values)) if _may_change(cls, kept)}
    if not odd:
        return values
    return [_convert(each, kept) if type(each) in odd else each for each in values]


def convert_parameters(params: Any, kept: Container[str] = ()) -> Any:
    """`to_builtin` for a query's parameters, which are a sequence or a mapping."""
    if isinstance(params, Mapping):
        return dict(zip(params, to_builtin(list(params.values()), kept), strict=True))
    return to_builtin(params, kept)


def _may_change(cls: type, kept: Container[str]) -> bool:
    if cls in _CONTAINERS:
        return "numpy" in sys.modules
    in_library = cls.__module__.partition(".")[0] in ("numpy", "pandas")
    return cls is memoryview or (in_library and format_class(cls) not in kept)


def _convert(value: Any, kept: Container[str]) -> Any:
    cls = type(value)
    if cls is dict:
        return convert_parameters(value, kept)
    if cls in _CONTAINERS:
        return cls(to_builtin(value, kept))
    if cls is memoryview:
        return bytes(value)
    if cls.__module__.startswith("pandas"):
        return _convert_pandas(value)
    if not hasattr(value, "tolist") or not hasattr(value, "dtype"):
        return value
    if value.dtype.kind in "mM":
        return _convert_times(value)
    return to_builtin([value.tolist()], kept)[0] if value.dtype.kind == "O" else value.tolist()


def _convert_pandas(value: Any) -> Any:
    """A value that has nanoseconds stays as it is, for the driver to store or refuse."""
    pandas = sys.modules["pandas"]
    if value is pandas.NaT or value is pandas.NA:
        return None
    if type(value) is pandas.Timestamp and not value.nanosecond:
        return value.to_pydatetime()
    if type(value) is pandas.Timedelta and not value.nanoseconds:
        return value.to_pytimedelta()
    return value


def _convert_times(value: Any) -> Any:
    """`tolist` gives a bare count for a time that Python's classes cannot hold."""
    if value.ndim:
        return list(map(_convert_times, value))
    plain = value.tolist()
    is_fine = value.dtype.name.endswith(("[ns]", "[ps]", "[fs]", "[as]"))
    if is_fine and (rounded := value.astype(f"{value.dtype.kind}8[us]")) == value:
        plain = rounded.tolist()
    if isinstance(plain, int):
        raise ValueError(
            f"Python's times cannot hold {value!r}. Round it to microseconds with astype, "
            "or map it to str or int."
        )
    return plain
