"""The text of a call that made a source or a sink, which is its fingerprint.

Checkpoints hold a digest of this text, so it is frozen by checkpoint format 1. A keyword at its
default is left out, so giving a reader or a writer a new argument orphans no checkpoint.
"""

from collections.abc import Callable, Mapping

from flowmr.operators.calls.on_error import DeadLetter


def format_call(name: str, *positional: str, **keywords: object) -> str:
    """`name(positional, key=value)`. The positional arguments are text already."""
    named = (f"{key}={_format_value(value)}" for key, value in keywords.items())
    return f"{name}({', '.join([*positional, *named])})"


def drop_defaults(
    function: Callable[..., object], keywords: Mapping[str, object]
) -> dict[str, object]:
    """Those of `keywords` that differ from `function`'s keyword-only defaults, or have none."""
    defaults = getattr(function, "__kwdefaults__", None) or {}
    return {k: value for k, value in keywords.items() if k not in defaults or value != defaults[k]}


def _format_value(value: object) -> str:
    # flowmr's own objects are written out here, so that their `repr` is free to change.
    return f"dead_letter({value.path!r})" if isinstance(value, DeadLetter) else repr(value)
