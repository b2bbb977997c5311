"""The settings of the interpreter and its libraries that change what a function does.

Only those of modules that the caller has imported are read, and only what differs from the default
is sent. So a worker imports a module for its setting only if the caller has changed that.
"""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import Context, copy_context
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from flowmr.errors import format_error
from flowmr.runtime.ambient import logs, printed, warned

# By the setting's name and the item's. A setting that is a single value has the one item None.
Values: TypeAlias = dict[tuple[str, Any], Any]


class Setting(NamedTuple):
    module: str
    # Given the module: the items that are not at their defaults.
    read: Callable[[Any], Mapping[Any, Any]]
    # Given the module, an item and its value, or None for its default.
    write: Callable[[Any, Any, Any], object]
    # Whether `imports` sets it back after a module has changed it. A registry keeps its additions.
    is_undone: bool = True


def _single(
    module: str,
    read: Callable[[Any], Any],
    write: Callable[[Any, Any], object],
    default: object = None,
) -> Setting:
    return Setting(
        module,
        lambda it: {} if (value := read(it)) == default else {None: value},
        lambda it, _, value: write(it, default if value is None else value),
    )


def _accessors(module: str, getter: str, setter: str, default: object = None) -> Setting:
    return _single(
        module, lambda it: getattr(it, getter)(), lambda it, to: getattr(it, setter)(to), default
    )


_DECIMAL_FIELDS = "prec", "rounding", "Emin", "Emax", "capitals", "clamp"
_DECIMAL_TRAPS = frozenset({"InvalidOperation", "DivisionByZero", "Overflow"})
_DECIMAL_DEFAULT = 28, "ROUND_HALF_EVEN", -999_999, 999_999, 1, 0, _DECIMAL_TRAPS
_DIALECT_FIELDS = (
    *("delimiter", "quotechar", "escapechar", "doublequote"),
    *("skipinitialspace", "lineterminator", "quoting", "strict"),
)
_LOCALE_CATEGORIES = "LC_COLLATE", "LC_TIME", "LC_MONETARY", "LC_MESSAGES", "LC_NUMERIC"


def _read_decimal(context: Any) -> tuple[Any, ...]:
    traps = frozenset(signal.__name__ for signal, is_set in context.traps.items() if is_set)
    return *(getattr(context, name) for name in _DECIMAL_FIELDS), traps


def _write_decimal(context: Any, values: tuple[Any, ...]) -> Any:
    for name, value in zip(_DECIMAL_FIELDS, values, strict=False):
        setattr(context, name, value)
    for signal in list(context.traps):
        context.traps[signal] = signal.__name__ in values[-1]
    return context


def _read_locale(locale: Any) -> dict[str, str]:
    names = {each: locale.setlocale(getattr(locale, each)) for each in _LOCALE_CATEGORIES}
    return {category: name for category, name in names.items() if name != "C"}


def _read_dialects(csv: Any) -> dict[str, Any]:
    return {
        name: {field: getattr(csv.get_dialect(name), field) for field in _DIALECT_FIELDS}
        for name in set(csv.list_dialects()) - {"excel", "excel-tab", "unix"}
    }


def _write_dialect(csv: Any, name: str, fields: dict[str, Any] | None) -> None:
    if fields:
        csv.register_dialect(name, **fields)
    elif name in csv.list_dialects():
        csv.unregister_dialect(name)


@cache
def _list_usual_types(mimetypes: Any) -> Any:
    return mimetypes.MimeTypes(filter(os.path.isfile, mimetypes.knownfiles)).types_map[True]


def _read_types(mimetypes: Any) -> dict[str, str]:
    if not mimetypes.inited:
        return {}
    return dict(mimetypes.types_map.items() - _list_usual_types(mimetypes).items())


def _write_type(mimetypes: Any, extension: str, kind: str | None) -> None:
    if kind := kind or _list_usual_types(mimetypes).get(extension):
        mimetypes.add_type(kind, extension)
    else:
        mimetypes.types_map.pop(extension, None)


def _read_tempdir(tempfile: Any) -> Any:
    # The module's first use stores the usual directory there.
    return None if tempfile.tempdir == os.environ.get("TMPDIR", "/tmp") else tempfile.tempdir


def _read_umask(_: object) -> int:
    # Linux shows it. Elsewhere it is read by setting it, which other threads could notice.
    with suppress(OSError, IndexError), open("/proc/self/status", "rb", buffering=0) as status:
        return int(status.read(256).split(b"\nUmask:")[1].split()[0], 8)
    os.umask(mask := os.umask(0o077))
    return mask


# What all of a process's threads share.
PROCESS = {
    "warning filters": _single("warnings", warned.read_filters, warned.write_filters),
    "loggers": Setting("logging", logs.read_loggers, logs.write_logger, is_undone=False),
    "level names": Setting(
        "logging", logs.read_level_names, logs.write_level_name, is_undone=False
    ),
    "logging.disable": _single(
        "logging", lambda it: it.root.manager.disable, lambda it, to: it.disable(to)
    ),
    "recursion limit": _accessors("sys", "getrecursionlimit", "setrecursionlimit"),
    "limit on digits": _accessors("sys", "get_int_max_str_digits", "set_int_max_str_digits"),
    "decimal.DefaultContext": _single(
        "decimal",
        lambda it: _read_decimal(it.DefaultContext),
        lambda it, to: _write_decimal(it.DefaultContext, to),
        _DECIMAL_DEFAULT,
    ),
    "locale": Setting(
        "_locale", _read_locale, lambda it, name, to: it.setlocale(getattr(it, name), to or "C")
    ),
    "CSV field limit": _accessors("_csv", "field_size_limit", "field_size_limit", 128 << 10),
    "CSV dialects": Setting("csv", _read_dialects, _write_dialect, is_undone=False),
    "MIME types": Setting("mimetypes", _read_types, _write_type, is_undone=False),
    "first weekday": _accessors("calendar", "firstweekday", "setfirstweekday", 0),
    "socket timeout": _accessors("socket", "getdefaulttimeout", "setdefaulttimeout"),
}
# The same, for workers on the caller's machine alone.
MACHINE = {
    "umask": _single("os", _read_umask, lambda it, to: it.umask(to)),
    "tempdir": _single("tempfile", _read_tempdir, lambda it, to: setattr(it, "tempdir", to)),
    "LC_CTYPE": _single(
        "_locale",
        lambda it: it.setlocale(it.LC_CTYPE),
        lambda it, to: it.setlocale(it.LC_CTYPE, to),
    ),
}
# Runs need not agree on these, since forwarded text reaches the right stream either way.
STREAMS = {"standard streams": Setting("sys", printed.read_redirections, printed.write_redirection)}
# What libraries keep in context variables, so that each run in a worker has its own.
CONTEXT = {
    "decimal context": _single(
        "decimal",
        lambda it: _read_decimal(it.getcontext()),
        lambda it, to: it.setcontext(_write_decimal(it.Context(), to)),
    ),
    "np.seterr": _single("numpy", lambda it: it.geterr(), lambda it, to: it.seterr(**to)),
    "np.set_printoptions": _single(
        "numpy", lambda it: it.get_printoptions(), lambda it, to: it.set_printoptions(**to)
    ),
}
UNDONE = {name: it for name, it in (PROCESS | MACHINE | STREAMS).items() if it.is_undone}
_ALL = PROCESS | MACHINE | STREAMS | CONTEXT


def read_settings(table: Mapping[str, Setting]) -> Values:
    values: Values = {}
    for name, setting in table.items():
        if module := sys.modules.get(setting.module):
            with suppress(AttributeError):  # Another thread is still importing the module.
                values |= {(name, item): value for item, value in setting.read(module).items()}
    return values


def read_context_settings() -> Values:
    """Those that differ from a new context's. Reading one may set it, so a copy is read."""
    usual, values = (each.run(read_settings, CONTEXT) for each in (Context(), copy_context()))
    return {key: value for key, value in values.items() if value != usual.get(key)}


def change_settings(old: Values, new: Values) -> None:
    for key in new | old:
        if old.get(key) != (value := new.get(key)):
            name, item = key
            try:
                _ALL[name].write(import_module(_ALL[name].module), item, value)
            except Exception as error:  # Another node may lack a locale, say.
                text = f"a worker cannot take on the caller's {name}: {format_error(error)}"
                warnings.showwarning(text, RuntimeWarning, __file__, 0)
