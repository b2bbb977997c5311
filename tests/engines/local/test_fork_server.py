from importlib import import_module

import pytest

from flowmr.engines.local.fork_server import _PRELOADED


@pytest.mark.parametrize("name", _PRELOADED)
def test_a_preloaded_module_exists(name):
    """A fork server imports these only if it has time, so a stale name would crash it at random."""
    assert import_module(f"flowmr.{name}").__spec__.has_location, "it is a released path's stand-in"
