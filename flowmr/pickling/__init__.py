"""Pickling for functions and records, including those that only the script defines.

A class that cannot be imported travels by value, under a name that is the same in every run of
the script. A process that already has the class keeps its own, so that `isinstance` holds after
a round trip or a restart, and the script's class is never overwritten by a returning copy.

Checkpoints name `_find_class`, `_prepare`, `_finish` and `_settle`, so those must keep their names
and parameters.
"""

import io
import itertools
import pickle
import sys
import threading
import types
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary, WeakSet, WeakValueDictionary

import cloudpickle

from flowmr.pickling import sentinels, standard_types
from flowmr.pickling.origins import is_importable, is_sent_by_value

loads = pickle.loads

_HEAP_TYPE_FLAG = 1 << 9

_lock = threading.RLock()
_names: WeakKeyDictionary[type, str] = WeakKeyDictionary()
_classes: WeakValueDictionary[str, type] = WeakValueDictionary()
# After `keep_own_classes`, copies are here and not in `_classes`.
_own_classes: ContextVar[WeakValueDictionary[str, type]] = ContextVar("flowmr.classes")
_names_given: set[str] = set()
# Classes that were made here by unpickling, and those of them that have no attributes yet.
_copies: WeakSet[type] = WeakSet()
_empty_copies: WeakSet[type] = WeakSet()
# While a function is frozen: the random generators that it captures. See `captured_generators`.
captured: ContextVar[dict[Any, Any] | None] = ContextVar("flowmr.captured", default=None)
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
        self._reducers: dict[type, standard_types.Reducer] = {}

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        is_named = kind is FunctionType or issubclass(kind, type)
        if kind in self._plain_types or (value if is_named else kind) in _importable:
            return NotImplemented
        if is_named:
            return self._reduce_named(value)
        if reducer := self._reducers.get(kind) or self._find_reducer(kind):
            self._reducers[kind] = reducer
            return reducer(value)
        self._plain_types.add(kind)
        return NotImplemented

    def expect_sentinels(self, kind: type) -> None:
        """An instance of `kind` has become a sentinel since this pickle began."""
        self._plain_types.discard(kind)

    def _find_reducer(self, kind: type) -> standard_types.Reducer | None:
        if issubclass(kind, io.IOBase) and not issubclass(kind, io.StringIO | io.BytesIO):
            return self._reduce_file
        if _is_random(kind):
            from flowmr.pickling.captured_generators import make_reducer

            return make_reducer()
        if kind is ContextVar:
            from flowmr.pickling import context_variables

            return context_variables.reduce
        if kind is object:
            return _reduce_object
        if reducer := standard_types.find_reducer(kind):
            return reducer
        return sentinels.reduce if sentinels.adopt_globals(kind) else None

    def _reduce_named(self, value: Any) -> Any:
        is_class = isinstance(value, type)
        if is_class and _travels_by_value(value):
            return self._reduce_class(value)
        if not is_class and standard_types.is_single_dispatch(value) and not is_importable(value):
            return standard_types.reduce_single_dispatch(value)
        recipe = super().reducer_override(value)
        is_special = is_class and issubclass(value, io.IOBase | BaseException)
        is_own = str(value.__module__).startswith("flowmr.")
        if is_own and not is_special and recipe is NotImplemented:
            _importable.add(value)
        return recipe

    def _reduce_class(self, cls: type) -> Any:
        # Imported late, since many jobs define no class.
        from flowmr.pickling.class_copies import Call, create_class, describe_class

        arguments, steps, (fill, state) = describe_class(cls)
        # Each step is taken as it is loaded, so before the objects of the next are.
        early = [Call(_prepare, step, self._refresh, cls, part) for step, part in steps]
        settle = partial(_finish, fill, self._refresh)
        found = _name_of(cls), create_class, arguments
        return _find_class, found, (early, state), None, None, settle

    @staticmethod
    def _reduce_file(file: io.IOBase) -> Any:
        # cloudpickle would silently send a copy of an open file's text.
        if getattr(file, "name", None) in ("<stdout>", "<stderr>"):
            return NotImplemented
        raise TypeError("cannot pickle an open file")


def copies_class(reduction: Any) -> bool:
    """Whether this result of `reducer_override` sends a class by value."""
    return reduction is not NotImplemented and reduction[0] is _find_class


def _is_random(kind: type) -> bool:
    modules = (str(base.__module__) for base in kind.__mro__)
    return any(module == "_random" or module.startswith("numpy.random.") for module in modules)


def _reduce_object(value: object) -> Any:
    if not sentinels.find_name(value):
        sentinels.adopt_globals(object)
    return sentinels.reduce(value)


def _travels_by_value(cls: type) -> bool:
    if not cls.__flags__ & _HEAP_TYPE_FLAG or cls in vars(types).values():
        return False
    return not is_importable(cls) or is_sent_by_value(cls.__module__)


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
            cls = own.get(name)
            if create.__module__.startswith("cloudpickle"):
                # In a released pickle. Given its tracking id, it would find another context's copy.
                arguments = (*arguments[:-2], None, arguments[-1])
        if cls is None:
            cls = _find_in_script(name)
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


def _prepare(step: Callable[[type, Any], object], refresh: bool, cls: type, part: Any) -> None:
    if cls in _empty_copies or (refresh and cls in _copies):
        step(cls, part)


def _finish(fill: Callable[[type, Any], object], refresh: bool, cls: type, state: Any) -> None:
    _settle(fill, refresh, cls, state[1])
