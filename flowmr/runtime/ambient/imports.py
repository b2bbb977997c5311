"""Watches a worker's imports, since a module's body may change the ambient state.

If the caller has imported the module too, then the caller's state already shows what the body does,
and what the script did afterwards. So the worker's import is silent, and its changes are undone:
a handler that it adds would give each line twice.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable
from contextvars import Context, ContextVar
from functools import partial
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from flowmr.operators.context import current
from flowmr.pickling.origins import is_library
from flowmr.runtime.ambient import settings
from flowmr.runtime.ambient.events import current_outbox
from flowmr.runtime.ambient.logs import keeping_loggers
from flowmr.runtime.ambient.random_streams import ModuleStreams

# Inside a watched import: whether it repeats one of the caller's.
_is_repeat: ContextVar[bool | None] = ContextVar("flowmr.import", default=None)


class ImportWatcher:
    """A finder for `sys.meta_path`. It leaves the finding to the others, and wraps their loader."""

    def __init__(self, streams: ModuleStreams) -> None:
        # What the caller has imported. See `list_imported`.
        self.callers_modules: tuple[str, ...] = ()
        self.callers_libraries: frozenset[str] = frozenset()
        self.after_import: Callable[[], None] = lambda: None
        self._streams = streams
        self._is_finding: ContextVar[bool] = ContextVar("flowmr.finding", default=False)
        # Repeated imports run in this, and so not under one action's decimal context.
        self._context = Context()

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if (is_library(name) and name != "random") or _is_repeat.get() or self._is_finding.get():
            return None
        package = ".".join(name.split(".")[:2])
        is_repeat = name in self.callers_modules or package in self.callers_libraries
        if not is_repeat and _is_repeat.get() is not None:
            return None
        token = self._is_finding.set(True)  # Another finder may ask all the others too.
        try:
            finders = (each for each in sys.meta_path if hasattr(each, "find_spec"))
            spec = next(
                filter(None, (each.find_spec(name, path, target) for each in finders)), None
            )
        finally:
            self._is_finding.reset(token)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = _WatchedLoader(spec, partial(self._run, is_repeat))  # type: ignore[assignment]
        return spec

    def _run(self, is_repeat: bool, execute: Callable[[], None]) -> None:
        execute = partial(self._run_again, execute) if is_repeat else execute
        if _is_repeat.get() is not None:
            return execute()
        token = _is_repeat.set(False)
        try:
            with self._streams.importing():
                execute()
        finally:
            _is_repeat.reset(token)
        return self.after_import()

    def _run_again(self, execute: Callable[[], None]) -> None:
        context, before = self._context.copy(), settings.read_settings(settings.UNDONE)
        context.run(_is_repeat.set, True)
        context.run(current.set, current.get())
        context.run(current_outbox.set, lambda event: None)
        try:
            with keeping_loggers(), warnings.catch_warnings(action="ignore"):
                context.run(execute)
        finally:
            context.run(current.set, None)
            self._context = context
            settings.change_settings(settings.read_settings(settings.UNDONE), before)


class _WatchedLoader:
    """It puts the real loader back before the module runs, so the module never sees it."""

    def __init__(self, spec: ModuleSpec, run: Callable[[Callable[[], None]], None]) -> None:
        self._loader: Any = spec.loader
        self._spec, self._run = spec, run

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = self._loader
        if getattr(module, "__loader__", None) is self:
            module.__loader__ = self._loader
        self._run(partial(self._loader.exec_module, module))
