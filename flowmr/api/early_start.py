"""Loads the API, and meanwhile starts the workers' fork server if a job looks like needing it.

The two processes then import flowmr at the same time. So the modules that make the common sources
import little until they have called one of these functions. A wrong guess costs only time.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Sized
from importlib import import_module
from types import ModuleType
from typing import Any

from flowmr.config import SMALL_BYTES, SMALL_ITEMS


def load_api(needs_workers: bool) -> ModuleType:
    if needs_workers:
        start_fork_server()
    return import_without_gc("flowmr.api.public")


def load_api_for_files(paths: Any) -> None:
    load_api(needs_workers=is_undecided() and not _look_small(paths))


def load_api_for_items(items: object) -> None:
    # A range may be too long for `len`.
    items = items[: SMALL_ITEMS + 1] if isinstance(items, range) else items
    load_api(is_undecided() and (not isinstance(items, Sized) or len(items) > SMALL_ITEMS))


def import_without_gc(name: str) -> ModuleType:
    """Importing makes many objects and no garbage, so the collector would only slow it."""
    if name in sys.modules or not gc.isenabled():
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        if not gc.get_freeze_count():
            # This moves every object to the oldest generation, and saves scanning them there.
            gc.freeze()
            gc.unfreeze()
        gc.enable()


def is_undecided() -> bool:
    """Whether a guess can still matter, since nothing has asked for a fork server yet."""
    return "flowmr.engines.local.fork_client" not in sys.modules


def start_fork_server() -> None:
    from flowmr.engines.local import fork_client

    fork_client.prestart()


def _look_small(paths: Any) -> bool:
    # One file is the common case, and `Paths` takes a while to import.
    if isinstance(paths, str | os.PathLike) and os.path.isfile(paths):
        return os.path.getsize(paths) <= SMALL_BYTES
    from flowmr.io.files.paths import Paths

    # Any other iterable of paths might be used up by looking.
    can_look = isinstance(paths, str | os.PathLike | list | tuple)
    return can_look and Paths.of(paths).are_small(SMALL_BYTES)
