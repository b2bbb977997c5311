"""Pickling for functions and records, including those that only the script defines.

A class that cannot be imported travels by value, under a name that is the same in every run of
the script. A process that already has the class keeps its own, so that `isinstance` holds after
a round trip or a restart, and the script's class is never overwritten by a returning copy.

Checkpoints name `_find_class` and `_settle`, so those two must keep their names and parameters.
"""

import io
import itertools
import pickle
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

import cloudpickle

loads = pickle.loads

_lock = threading.Lock()
_names: WeakKeyDictionary[type, str] = WeakKeyDictionary()
_classes: WeakValueDictionary[str, type] = WeakValueDictionary()
# After `keep_own_classes`, copies are here and not in `_classes`.
_own_classes: ContextVar[WeakValueDictionary[str, type]] = ContextVar("flowmr.classes")
_names_given: set[str] = set()
# Classes that were made here by unpickling, and those of them that have no attributes yet.
_copies: WeakSet[type] = WeakSet()
_empty_copies: WeakSet[type] = WeakSet()
# flowmr's own classes and functions that have been pickled by name. They and their instances need
# nothing special. Every message holds some, and asking again would take longer than pickling it.
_importable: set[object] = set()


def dumps(value: object, *, refresh_classes: bool = False) -> bytes:
    """Pickle `value`. With `refresh_classes`, loading it updates earlier copies of its classes."""
    file = io.BytesIO()
    Pickler(file, refresh_classes).dump(value)
    return file.getvalue()


def keep_own_classes() -> None:
    """Give this context its own copies of classes, so that it refreshes none that others use."""
    _own_classes.set(WeakValueDictionary())


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(
        self,
        file: io.BytesIO,
        refresh_classes: bool,
        buffer_callback: Callable[[pickle.PickleBuffer], bool] | None = None,
    ) -> None:
        # In cloudpickle's ChainMap, a miss raises three exceptions, and every instance is a miss.
        own, registered = cloudpickle.Pickler.dispatch_table.maps
        self.dispatch_table = registered | own
        super().__init__(file, protocol=5, buffer_callback=buffer_callback)
        self._refresh = refresh_classes
        # Types whose instances need nothing special. Asking again for each one would be slow.
        self._plain_types: set[type] = set()

    def reducer_override(self, value: object) -> Any:
        kind = type(value)
        is_named = kind is FunctionType or isinstance(value, type)
        if kind in self._plain_types or (value if is_named else kind) in _importable:
            return NotImplemented
        if not callable(value):
            if isinstance(value, io.IOBase) and not isinstance(value, io.StringIO | io.BytesIO):
                return self._reduce_file(value)
            self._plain_types.add(kind)
            return NotImplemented
        recipe = super().reducer_override(value)
        is_own = is_named and str(value.__module__).startswith("flowmr.")
        is_file = isinstance(value, type) and issubclass(value, io.IOBase)
        if is_own and not is_file and recipe is NotImplemented:
            _importable.add(value)
        if not isinstance(value, type) or recipe is NotImplemented or len(recipe) < 6:
            return recipe
        create, arguments, state, _, _, fill = recipe
        settle = partial(_settle, fill, self._refresh)
        return _find_class, (_name_of(value), create, arguments), state, None, None, settle

    @staticmethod
    def _reduce_file(file: io.IOBase) -> Any:
        # cloudpickle would silently send a copy of an open file's text.
        if getattr(file, "name", None) in ("<stdout>", "<stderr>"):
            return NotImplemented
        raise TypeError("cannot pickle an open file")


def copies_class(reduction: Any) -> bool:
    """Whether this result of `reducer_override` sends a class by value."""
    return reduction is not NotImplemented and reduction[0] is _find_class


def _name_of(cls: type) -> str:
    """Classes that share a qualified name are numbered in the order that they are pickled."""
    with _lock:
        if cls not in _names:
            candidates = (f"{cls.__module__}.{cls.__qualname__}#{n}" for n in itertools.count())
            _register(cls, next(name for name in candidates if name not in _names_given))
        return _names[cls]


def _register(cls: type, name: str) -> None:
    _names[cls] = name
    (_own_classes.get(_classes) if cls in _copies else _classes)[name] = cls
    _names_given.add(name)


def _find_class(name: str, create: Callable[..., type], arguments: tuple[Any, ...]) -> type:
    """The class that this process has under `name`, or else an empty copy for `_settle`."""
    with _lock:
        cls = _classes.get(name)
        if (own := _own_classes.get(None)) is not None and (cls is None or cls in _copies):
            # Given its tracking id, cloudpickle would find the copy of another context.
            cls, arguments = own.get(name), (*arguments[:-2], None, arguments[-1])
        cls = cls or _find_in_script(name)
        if cls is None:
            cls = create(*arguments)
            _copies.add(cls)
            _register(cls, name)
            _empty_copies.add(cls)
        return cls


def _find_in_script(name: str) -> type | None:
    """The script's own class, when a checkpoint names it before this process has pickled it."""
    cls = getattr(sys.modules["__main__"], name.removeprefix("__main__.").removesuffix("#0"), None)
    if not isinstance(cls, type) or cls in _names:
        return None
    _register(cls, name)
    return cls


def _settle(fill: Callable[[type, Any], object], refresh: bool, cls: type, state: Any) -> None:
    """Give a copied class its attributes. A class that was defined here is left alone."""
    if cls in _empty_copies or (refresh and cls in _copies):
        _empty_copies.discard(cls)
        fill(cls, state)
