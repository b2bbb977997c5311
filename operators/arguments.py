"""Checks on the numbers that verbs are given."""

from numbers import Integral, Real
from typing import TypeGuard

from flowmr.errors import ConfigError
from flowmr.operators.calls.function import Label


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool)


def check_positive_int(label: Label, name: str, value: object) -> None:
    if value is not None and not (isinstance(value, Integral) and is_number(value) and value >= 1):
        raise ConfigError(f"{label}: {name} must be a whole number, 1 or more, not {value!r}")
