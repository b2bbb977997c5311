"""What a captured object holds: how much of it can change, and what in it can be called."""

from __future__ import annotations

import copy
import gc
from collections import Counter, defaultdict
from enum import Enum

from flowmr.compiler.frontend.values import CONTAINERS, SCALARS, is_namedtuple
from flowmr.compiler.kept_tables import derive, kept_copies
from flowmr.compiler.library import pure
from flowmr.compiler.machine.lowering.classes import is_inert, is_simple

_MAX_LEVELS = 32


class Inventory:
    def __init__(self, root: object) -> None:
        # The lists, dicts, sets and instances in it, including the root.
        self.mutable: list[object] = []
        # The depth of the deepest mutable part, counting the root as 1.
        self.height = 0
        self.size = 0
        self.callables: list[object] = []
        # The classes of its instances, namedtuples and Enum members.
        self.classes: set[type] = set()
        # What the machine can pass along, but not look into.
        self.opaque: list[object] = []
        self.has_inner_defaultdict = False

        level, seen = [root], {id(root)}
        for depth in range(1, _MAX_LEVELS + 1):
            inner = gc.get_referents(*self._classify(level, depth))
            self.size += len(inner)
            if set(map(type, inner)) <= SCALARS:
                return
            known = self.classes | {Counter}
            found = {id(each): each for each in inner if type(each) not in SCALARS}
            # An instance refers to its class, and a shared part may lie deeper than it seemed.
            if self.mutable and not seen.isdisjoint(found):
                self.height += _MAX_LEVELS
            level = [
                each
                for key, each in found.items()
                if key not in seen and not (isinstance(each, type) and each in known)
            ]
            seen.update(found)
        self.opaque += level

    def _classify(self, level: list[object], depth: int) -> list[object]:
        """Note each of these objects, and give those that hold others."""
        holders: list[object] = []
        types = set(map(type, level))
        for cls in types:
            objects = level if len(types) == 1 else [each for each in level if type(each) is cls]
            is_users = is_namedtuple(cls) or is_simple(cls)
            if is_users or cls in CONTAINERS or cls in (Counter, defaultdict):
                holders += objects
                if is_users:
                    self.classes.add(cls)
                if callable(objects[0]):
                    self.callables += objects
                self.has_inner_defaultdict |= cls is defaultdict and depth > 1
                if not issubclass(cls, tuple | frozenset) or _is_open_tuple(cls):
                    self.mutable += objects
                    self.height = max(self.height, depth)
            elif issubclass(cls, Enum):
                self.classes.add(cls)
            elif callable(objects[0]):
                self.callables += objects
            elif not is_inert(cls) or pure.is_mutable_class(cls):
                self.opaque += objects
        return holders

    @property
    def has_instances(self) -> bool:
        return any(is_simple(cls) or _is_open_tuple(cls) for cls in self.classes)


def take_inventory(root: object) -> Inventory:
    if id(root) not in kept_copies:
        return Inventory(root)
    inventory = copy.copy(derive(root, _take_inventory_of_parts))
    if not isinstance(root, tuple | frozenset):
        inventory.mutable = [root, *inventory.mutable]
    return inventory


def _take_inventory_of_parts(table: object) -> Inventory:
    inventory = Inventory(table)
    inventory.mutable = [part for part in inventory.mutable if part is not table]
    return inventory


def _is_open_tuple(cls: type) -> bool:
    """Whether it is a namedtuple's subclass whose instances can be given attributes."""
    return issubclass(cls, tuple) and bool(cls.__dictoffset__)
