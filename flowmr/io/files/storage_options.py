"""The `storage_options` argument, as a value that can be hashed and sent to a worker.

It may hold secrets, so it has no place in a digest, a repr, a message or a checkpoint.
"""

from __future__ import annotations

import pickle
import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import field
from functools import lru_cache
from typing import Any, TypeAlias

from flowmr.errors import ConfigError, FlowError
from flowmr.structs import struct

StorageArgument: TypeAlias = Mapping[str, Any] | None

# The options whose text, or the text anywhere within them, no error may quote.
_SECRET_NAME = r"(?i)key|secret|token|passw|credential|auth|cookie|connection_string"
# Shorter text turns up in a message by chance.
_MIN_SECRET_LENGTH = 6


@struct(frozen=True)
class StorageOptions:
    # A copy taken at the call, so that later changes to the caller's dict do not count.
    pickled: bytes = field(repr=False)

    @classmethod
    def of(cls, given: StorageArgument) -> StorageOptions | None:
        if given is None:
            return None
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise ConfigError(
                "storage_options must be a dict with text keys, such as {'anon': True}, "
                f"not this {type(given).__name__}"
            )
        from flowmr.pickling import dumps

        try:
            return cls(dumps(_copy(given))) if given else None
        except Exception as error:  # An object's own `__reduce__` may raise anything.
            raise ConfigError(
                f"storage_options cannot be pickled for the workers ({error}). "
                "Give the settings themselves, not a client or a session that was made of them."
            ) from None

    def to_dict(self) -> dict[str, Any]:
        """A new dict each time, since fsspec changes the dicts that it is given."""
        return dict(_copy(_load(self.pickled)))


@contextmanager
def hide_secrets(options: StorageOptions | None) -> Iterator[None]:
    """Takes secrets out of a FlowError. A client may quote one that it finds malformed."""
    try:
        yield
    except FlowError as error:
        secrets = set(_find_secrets(options.to_dict(), False)) if options else set()
        shown = "".join(traceback.format_exception(error))
        if not any(secret in shown for secret in secrets):
            raise
        message = error.args[0]
        for secret in sorted(secrets, key=len, reverse=True):
            message = message.replace(secret, "***")
        error.args = (message,)
        raise error from None


@lru_cache(maxsize=64)
def _load(pickled: bytes) -> Any:
    """fsspec shares a file system between options with one repr, which may hold an address."""
    return pickle.loads(pickled)


def _copy(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _copy(each) for name, each in value.items()}
    # Two secrets of a subclass that masks its repr would look the same to fsspec's cache.
    return str.__str__(value) if isinstance(value, str) else value


def _find_secrets(value: Any, is_secret: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _find_secrets(each, is_secret or bool(re.search(_SECRET_NAME, str(name))))
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _find_secrets(each, is_secret)
    elif is_secret and isinstance(value, str):
        # Word by word, since a message may escape a stray newline or leave out "Bearer".
        yield from (word for word in value.split() if len(word) >= _MIN_SECRET_LENGTH)
