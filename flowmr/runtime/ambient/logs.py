"""A worker's loggers have the caller's levels, and stand-ins for the caller's handlers.

So a call whose level is off costs what it does anywhere, and still compiles. A stand-in sends a
record to the caller's logger of that name, whose own filters and handlers then take it.
"""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from types import ModuleType
from typing import Any, NamedTuple

from flowmr.pickling.context_variables import read_variables, set_variables
from flowmr.pickling.origins import Home
from flowmr.runtime.ambient.events import send_event
from flowmr.runtime.ambient.log_records import pack_record, unpack_record

_open = logging.FileHandler._open
_SENT = "_flowmr_sent"
_STANDARD_LEVELS = range(0, logging.CRITICAL + 1, 10)


class LoggerConfig(NamedTuple):
    level: int = logging.NOTSET
    disabled: bool = False
    propagate: bool = True
    # The lowest level that one of its handlers takes, if it has any.
    handled_from: int | None = None
    has_own_class: bool = False


# In a worker: the caller's, by the logger's name.
_configs: dict[str, LoggerConfig] = {}


class _StandIn(logging.Handler):
    def handle(self, record: logging.LogRecord) -> bool:
        # A record meets a stand-in at each of its logger's ancestors that has handlers.
        if _SENT not in vars(record):
            if not send_event("logged", read_variables(), *pack_record(record)):
                print(self.format(record), file=sys.stderr)
            vars(record)[_SENT] = True
        return True


def read_loggers(_: ModuleType) -> dict[str, LoggerConfig]:
    configs = {name: _describe(logger) for name, logger in _list_loggers().items()}
    usual = LoggerConfig(), LoggerConfig(has_own_class=True)
    return {name: config for name, config in configs.items() if not name or config not in usual}


def write_logger(_: ModuleType, name: str, config: LoggerConfig | None) -> None:
    _configs[name] = config or LoggerConfig()
    exists = isinstance(logging.root.manager.loggerDict.get(name), logging.Logger)
    # A library may rely on its logger's class, which is chosen by whoever asks for it first.
    if exists or (config and not config.has_own_class):
        _configure(logging.getLogger(name), _configs[name])
    else:
        vars(logging.root.manager)["getLogger"] = _get_configured_logger


def read_level_names(_: ModuleType) -> dict[int, str]:
    levels = logging.getLevelNamesMapping().items()
    return {
        level: name
        for name, level in levels
        if level not in _STANDARD_LEVELS or not hasattr(logging, name)
    }


def write_level_name(_: ModuleType, level: int, name: str | None) -> None:
    if name is None and level in _STANDARD_LEVELS:
        name = next(each for each, its in logging.getLevelNamesMapping().items() if its == level)
    logging.addLevelName(level, name or f"Level {level}")


def forward_unhandled() -> None:
    if not isinstance(logging.lastResort, _StandIn):
        logging.lastResort = _StandIn(logging.WARNING)


def handle_record(variables: dict[Home, bytes], *packed: Any) -> None:
    """In the caller. Filters see the context variables that the function had, such as an id."""
    context, record = copy_context(), unpack_record(*packed)
    context.run(set_variables, {it: variables[it] for it in variables if it[0] in sys.modules})
    context.run(logging.getLogger(record.name).handle, record)


@contextmanager
def keeping_loggers() -> Iterator[None]:
    """Undo what the block does to loggers, and keep its handlers from emptying their files."""
    before = {
        logger: (_describe(logger), list(logger.handlers), list(logger.filters))
        for logger in _list_loggers().values()
    }
    logging.FileHandler._open = _open_to_append  # type: ignore[method-assign]
    try:
        yield
    finally:
        logging.FileHandler._open = _open  # type: ignore[method-assign]
        for name, logger in _list_loggers().items():
            config, handlers, filters = before.get(logger) or (_configs.get(name), [], [])
            logger.handlers, logger.filters = handlers, filters
            _set_levels(logger, config or LoggerConfig())
            if config and logger not in before:
                _configure(logger, config)


def _open_to_append(self: logging.FileHandler) -> Any:
    self.mode = self.mode.replace("w", "a").replace("x", "a")
    return _open(self)


def _list_loggers() -> dict[str, logging.Logger]:
    named = logging.root.manager.loggerDict.copy().items()
    # Ray sets up its own loggers in each of its processes.
    return {"": logging.root} | {
        name: logger
        for name, logger in named
        if isinstance(logger, logging.Logger) and name.partition(".")[0] != "ray"
    }


def _describe(logger: logging.Logger) -> LoggerConfig:
    levels = [
        sys.maxsize if type(handler) is logging.NullHandler else handler.level
        for handler in logger.handlers
    ]
    has_own_class = type(logger) is not logging.Logger and logger is not logging.root
    switches = bool(logger.disabled), bool(logger.propagate)
    return LoggerConfig(logger.level, *switches, min(levels, default=None), has_own_class)


def _configure(logger: logging.Logger, config: LoggerConfig) -> None:
    _set_levels(logger, config)
    own = [each for each in logger.handlers if not isinstance(each, _StandIn)]
    if config.handled_from is None:
        logger.handlers = own
    else:
        # Handlers that a function added for want of any, as `basicConfig` does, give way.
        had_stand_in = len(own) < len(logger.handlers)
        logger.handlers = [_StandIn(config.handled_from), *(own if had_stand_in else ())]


def _set_levels(logger: logging.Logger, config: LoggerConfig) -> None:
    logger.disabled, logger.propagate = config.disabled, config.propagate
    if logger.level != config.level:  # Setting one takes time for every logger.
        logging.Logger.setLevel(logger, config.level)


def _get_configured_logger(name: str) -> logging.Logger:
    manager = logging.root.manager
    is_new = not isinstance(manager.loggerDict.get(name), logging.Logger)
    logger = logging.Manager.getLogger(manager, name)
    if is_new and name in _configs:
        _configure(logger, _configs[name])
    return logger
