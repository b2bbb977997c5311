"""Telling DB-API drivers apart, and asking one whether the user has given it an adapter."""

from __future__ import annotations

import importlib
from contextlib import suppress
from functools import cache
from typing import Any

from flowmr.errors import ConfigError

# By DB-API's `paramstyle`. "dollar" is for psycopg's RawCursor.
PLACEHOLDERS = {
    "qmark": "?",
    "numeric": ":{}",
    "named": ":p{}",
    "format": "%s",
    "pyformat": "%s",
    "dollar": "${}",
}


def identify_driver(cursor: object, connection: object) -> tuple[str, str]:
    """The driver's name and paramstyle. A pool wraps connections, but seldom their cursors."""
    if is_psycopg_cursor(cursor, "RawCursor"):
        return "psycopg", "dollar"
    for kind in (*type(cursor).__mro__, *type(connection).__mro__):
        parts = kind.__module__.split(".")
        for name in (".".join(parts[: depth + 1]) for depth in range(len(parts))):
            # A worker that unpickles `sqlite3.connect` imports only the C module behind it.
            with suppress(ImportError):
                style = getattr(importlib.import_module(name), "paramstyle", None)
                if style in PLACEHOLDERS:
                    return name.lstrip("_"), str(style)
    raise ConfigError(
        f"connect gave a {type(connection).__name__}, whose module has no DB-API paramstyle. "
        "Return the driver's own connection."
    )


def is_psycopg_cursor(cursor: object, name: str) -> bool:
    return f"psycopg.{name}" in map(format_class, type(cursor).__mro__)


def format_class(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def open_cursor(connection: Any) -> Any:
    """A cursor in the connection's own session, whose rows no row factory has reshaped."""
    cursor = connection.cursor()
    driver, _ = identify_driver(cursor, connection)
    if driver == "duckdb" and hasattr(connection, "execute"):
        # DuckDB's cursor is a new session, without this one's USE, settings or temporary tables.
        return connection
    if driver == "psycopg":
        cursor.row_factory = importlib.import_module("psycopg.rows").tuple_row
    elif driver == "sqlite3":
        cursor.row_factory = None
    return cursor


def has_user_adapter(driver: str, cursor: Any, cls: type) -> bool:
    """Whether the user has registered how the driver is to send the values of this class."""
    module = importlib.import_module(driver)
    if driver == "sqlite3":
        adapter = module.adapters.get((cls, module.PrepareProtocol))
        return adapter is not None and getattr(adapter, "__module__", "") != "sqlite3.dbapi2"
    if driver == "psycopg":
        return _find_dumper(cursor.adapters, cls) is not _find_dumper(_default_dumpers(), cls)
    if driver == "psycopg2":
        adapters, protocol = module.extensions.adapters, module.extensions.ISQLQuote
        adapter = next(filter(None, (adapters.get((base, protocol)) for base in cls.__mro__)), None)
        own = getattr(adapter, "__module__", "") in ("psycopg2.extensions", "psycopg2._psycopg")
        # `register_uuid` is how psycopg2 is told to send a UUID at all.
        return (
            adapter is not None and not own and getattr(adapter, "__name__", "") != "UUID_adapter"
        )
    # PyMySQL and mysqlclient keep their own adapters and the user's in one table.
    encoders = getattr(getattr(cursor, "connection", None), "encoders", ())
    return cls.__module__.startswith(("numpy", "pandas")) and cls in encoders


def _find_dumper(adapters: Any, cls: type) -> Any:
    psycopg = importlib.import_module("psycopg")
    with suppress(psycopg.ProgrammingError):
        return adapters.get_dumper(cls, psycopg.adapt.PyFormat.AUTO)
    return None


@cache
def _default_dumpers() -> Any:
    """psycopg's adapters as they are before anyone registers another."""
    psycopg = importlib.import_module("psycopg")
    adapters = psycopg.adapt.AdaptersMap(types=psycopg.postgres.types)
    psycopg.postgres.register_default_adapters(adapters)
    return adapters
