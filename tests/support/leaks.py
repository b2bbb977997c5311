"""Counts the memory that Python holds, for the tests of leaks."""

import gc
import sys

# Python 3.13 renamed it.
clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


def live_blocks():
    """Leaves out the cache of attribute lookups, which keeps up to 4,096 names alive."""
    gc.collect()
    clear_caches()
    return sys.getallocatedblocks()
