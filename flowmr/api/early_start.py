"""Loads the API, and meanwhile starts the workers' fork server if a job looks like needing it.

The two processes then import flowmr at the same time. So the modules that make the common sources
import little until they have called one of these functions. A wrong guess costs only time.
"""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Sized
from types import ModuleType
from typing import Any

from flowmr.config import SMALL_BYTES, SMALL_ITEMS


def load_api(needs_workers: bool) -> ModuleType:
    if needs_workers:
        start_fork_server()
    # Importing makes many objects and no garbage, so the collector would only slow it.
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        from flowmr.api import public

        if not gc.get_freeze_count():
            # This moves every object to the oldest generation, and saves scanning them there.
            gc.freeze()
            gc.unfreeze()
    finally:
        if was_enabled:
            gc.enable()
    return public


def load_api_for_files(paths: Any) -> None:
    if "flowmr.api.public" not in sys.modules:
        load_api(needs_workers=not _look_small(paths))


def load_api_for_items(items: object) -> None:
    if "flowmr.api.public" not in sys.modules:
        # A range may be too long for `len`.
        items = items[: SMALL_ITEMS + 1] if isinstance(items, range) else items
        load_api(needs_workers=not isinstance(items, Sized) or len(items) > SMALL_ITEMS)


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
