"""One interface to the random generators of `random` and NumPy, neither of which it imports."""

from __future__ import annotations

import copy
import pickle
import sys
from typing import Any

from flowmr.pickling.origins import Home, find_globals

# The generators behind `random.random()` and `numpy.random.random()`.
HIDDEN: Home = ("random", "_inst")
LIBRARY_HOMES = HIDDEN, ("numpy.random.mtrand", "_rand")
_KINDS = {"random": ("Random",), "numpy.random": ("Generator", "RandomState", "BitGenerator")}
_MAX_EARLIER_STATES = 64

# By the hash of a state that `advance` made: the state from before any action advanced it.
_earlier_states: dict[int, Any] = {}


def list_kinds() -> tuple[type, ...]:
    found = (
        getattr(sys.modules.get(module), it, None) for module in _KINDS for it in _KINDS[module]
    )
    # A test may have put a mock in a class's place.
    return tuple(each for each in found if isinstance(each, type))


def is_generator(value: object) -> bool:
    """False for one that has no state, such as a `SystemRandom`."""
    try:
        return issubclass(type(value), list_kinds()) and hash_state(value) is not None
    except Exception:
        return False


def find_module_generators() -> dict[Home, Any]:
    """The libraries' hidden ones first, and then those at the top of the user's modules."""
    found = {home: getattr(sys.modules.get(home[0]), home[1], None) for home in LIBRARY_HOMES}
    if kinds := list_kinds():
        found |= find_globals(kinds)
    return {home: value for home, value in found.items() if is_generator(value)}


def get_state(generator: Any) -> Any:
    if hasattr(generator, "getstate"):
        return generator.getstate()
    return _find_holder(generator).__getstate__()


def set_state(generator: Any, state: Any) -> None:
    if hasattr(generator, "getstate"):
        generator.setstate(state)
    else:
        _find_holder(generator).__setstate__(state)


def hash_state(generator: Any) -> int:
    return hash_bytes(pickle.dumps(get_state(generator)))


def hash_bytes(data: bytes) -> int:
    import mmh3

    return mmh3.hash128(data)


def reseed(generator: Any, seed: int) -> None:
    if hasattr(generator, "getstate"):
        generator.seed(seed)
        return
    holder = _find_holder(generator)
    if bits := getattr(holder, "_bit_generator", None):  # It is a RandomState.
        holder.set_state(type(bits)(seed).state | {"has_gauss": 0, "gauss": 0.0})
    else:
        set_state(holder, get_state(type(holder)(seed)))


def advance(generator: Any) -> None:
    """Draw once. Streams come from a hash of the state, so any change gives new ones."""
    earlier = _earlier_states.pop(hash_state(generator), None) or get_state(generator)
    (getattr(generator, "random", None) or generator.random_raw)()
    _earlier_states[hash_state(generator)] = earlier
    if len(_earlier_states) > _MAX_EARLIER_STATES:
        del _earlier_states[next(iter(_earlier_states))]


def undo_advances(value: Any) -> Any:
    """A generator as a job's digest describes it, which earlier actions must not change."""
    if not (_earlier_states and is_generator(value) and hash_state(value) in _earlier_states):
        return value
    earlier = copy.deepcopy(value)
    set_state(earlier, _earlier_states[hash_state(value)])
    return earlier


def _find_holder(generator: Any) -> Any:
    """The object that has a NumPy generator's state."""
    return getattr(generator, "bit_generator", generator)
