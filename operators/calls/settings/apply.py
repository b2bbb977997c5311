"""In a worker: puts the caller's settings in place of its own values, where the two differ."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from flowmr.operators.calls.settings.places import (
    ABSENT,
    Place,
    list_contents,
    list_definitions,
    write,
)

if TYPE_CHECKING:
    from flowmr.operators.calls.settings.freezing import Content

_SMALL_BYTES = 32 << 10
# The lock's holder may be waiting for the very import that wants the lock.
_LOCK_SECONDS = 2.0


class Setting(NamedTuple):
    """The values at some places. There are several if they share an object."""

    places: tuple[Place, ...]
    digest: bytes
    is_none: bool
    content: Content | None
    # The digest of the settings that functions fill it from. If that changes, it is reset.
    inputs: bytes = b""
    # The place holds a cached function, which is not replaced, and is reset by emptying it.
    is_cache: bool = False
    # The value cannot be pickled, and holds these definitions. A worker that lacks one warns.
    unsent: frozenset[str] = frozenset()
    # A temporary path, which only a worker that has made none of its own is given.
    is_fallback: bool = False
    # Only the methods of a class that the records may have read it, so it imports no module.
    is_guess: bool = False

    @property
    def is_value(self) -> bool:
        return not (self.is_cache or self.unsent)

    @property
    def is_due(self) -> bool:
        return not self.is_guess or all(place.module in sys.modules for place in self.places)

    def abridge(self) -> Setting:
        """Without its content if that is large, since a worker seldom needs it."""
        content = self.content
        is_large = content and (content.tables or len(content.pickled) > _SMALL_BYTES)
        return self._replace(content=None) if is_large else self


class WorkerSettings:
    """A process has one. The runs that share it at once must agree on their settings."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        # The holder of each place that has been replaced, and the value that it had.
        self._replaced: dict[Place, tuple[Any, object]] = {}
        # Settings that match what importing left. What the worker has cached there since is kept.
        self._as_imported: set[tuple[tuple[Place, ...], bytes]] = set()
        # The digest and values of the setting that was last loaded for some places.
        self._loaded: dict[tuple[Place, ...], tuple[bytes, tuple[object, ...]]] = {}
        self._inputs: dict[tuple[Place, ...], bytes] = {}
        self._settled: set[Place] = set()
        # Guesses whose modules have not been imported.
        self._deferred: dict[tuple[Place, ...], Setting] = {}

    def restore(self) -> None:
        with self._lock:
            for place, (holder, value) in self._replaced.items():
                with suppress(AttributeError, KeyError):  # A function has deleted it.
                    write(holder, place.path[-1], value)
            self._replaced.clear()
            self._settled.clear()
            self._deferred.clear()

    def apply(self, settings: Iterable[Setting]) -> set[bytes]:
        """Gives the digests of those whose content is needed. Unless there are none, call again."""
        new = [each for each in settings if not self._settled.issuperset(each.places)]
        for module in sorted(
            {place.module for it in new if not it.is_guess for place in it.places}
        ):
            # If a function does need the module, its own attempt will report the error.
            with suppress(Exception, SystemExit):
                import_module(module)
        with self._lock:
            new = [each for each in new if not self._settled.issuperset(each.places)]
            due, later = [it for it in new if it.is_due], [it for it in new if not it.is_due]
            changed = [each for each in due if each.is_value and self._differs(each)]
            # An import cannot wait for the caller, so the content of a deferred one comes now.
            wanted = changed + [each for each in later if each.is_value]
            if needed := {it.digest for it in wanted if not (it.content or self._is_loaded(it))}:
                return needed
            self._deferred |= {each.places: each for each in later}
            self._settle(due, changed)
            return set()

    def apply_deferred(self) -> None:
        """After an import."""
        is_any_due = any(each.is_due for each in list(self._deferred.values()))
        if is_any_due and self._lock.acquire(timeout=_LOCK_SECONDS):
            try:
                due = [
                    self._deferred.pop(it.places) for it in [*self._deferred.values()] if it.is_due
                ]
                self._settle(due, [each for each in due if each.is_value and self._differs(each)])
            finally:
                self._lock.release()

    def _settle(self, settings: list[Setting], changed: list[Setting]) -> None:
        # All are loaded first, since one may name a function that another replaces.
        for setting, values in [(each, self._load(each)) for each in changed]:
            for place, value in zip(setting.places, values, strict=False):
                self._replace(place, value)
        for setting in settings:
            if self._is_stale(setting):
                self._reset(setting)
            if setting.inputs:
                self._inputs[setting.places] = setting.inputs
            if setting.unsent:
                _warn_if_lacking(setting.places[0], setting.unsent)
        self._settled.update(place for each in settings for place in each.places)

    def _is_stale(self, setting: Setting) -> bool:
        earlier = self._inputs.get(setting.places)
        return bool(earlier and setting.inputs and earlier != setting.inputs)

    def _reset(self, setting: Setting) -> None:
        """What functions have stored there came from settings that have since changed."""
        if setting.is_cache:
            cached = setting.places[0].read()
            with suppress(AttributeError):
                getattr(cached, "__func__", cached).cache_clear()
        elif (setting.places, setting.digest) in self._as_imported:
            # The fresh copy that has replaced the module's own value stays for good.
            self._loaded.pop(setting.places, None)
            for place in setting.places:
                self._replaced.pop(place, None)

    def _is_loaded(self, setting: Setting) -> bool:
        digest, _ = self._loaded.get(setting.places, (None, ()))
        return digest == setting.digest and not self._is_stale(setting)

    def _differs(self, setting: Setting) -> bool:
        if setting.is_fallback:
            return (path := setting.places[0].read()) is None or path is ABSENT
        if self._is_stale(setting):
            return True
        if (setting.places, setting.digest) in self._as_imported:
            return False
        if self._is_loaded(setting):
            return True
        own = _digest_own_values(setting.places)
        # None in the caller, beside a connection here, means that the caller has not opened one.
        if own == setting.digest or (own is None and setting.is_none):
            self._as_imported.add((setting.places, setting.digest))
            return False
        return True

    def _load(self, setting: Setting) -> tuple[object, ...]:
        if self._is_loaded(setting):
            return self._loaded[setting.places][1]
        assert setting.content
        self._loaded.pop(setting.places, None)
        values: tuple[object, ...]
        try:
            values = setting.content.load()
        except Exception:  # It pickles but does not load, so the module's own is used.
            values = ()
        if not setting.content.is_for_one_run:
            self._loaded[setting.places] = setting.digest, values
        return values

    def _replace(self, place: Place, value: object) -> None:
        holder, name = place.find_holder(), place.path[-1]
        if place not in self._settled:
            # The holder may be missing, or None until its first use.
            with suppress(AttributeError, TypeError):
                own = list_contents(holder).get(name, ABSENT)
                write(holder, name, value)
                self._replaced.setdefault(place, (holder, own))


def _warn_if_lacking(place: Place, definitions: frozenset[str]) -> None:
    if lacking := definitions.difference(list_definitions(place.read())):
        warnings.warn(
            f"the workers do not see {min(lacking)} in {place.describe()}, because it cannot be "
            "pickled. Make any lock, file or connection that it uses with fm.resource.",
            RuntimeWarning,
            stacklevel=1,
        )


def _digest_own_values(places: tuple[Place, ...]) -> bytes | None:
    """None if they cannot be pickled."""
    from flowmr.operators.calls.settings.freezing import freeze_values
    from flowmr.pickling import sentinels

    values = tuple(place.read() for place in places)
    if any(value is ABSENT for value in values):
        return b""
    for place, value in zip(places, values, strict=True):
        sentinels.adopt(value, place.module, place.path[-1])
    frozen = freeze_values(values)
    if frozen and frozen.content.tables:
        from flowmr.operators.calls.tables import originals

        originals.forget(frozen.parts)
    return frozen.digest if frozen else None
