"""The paths that a release's pickles name can be imported, and lead to today's objects."""

import pickle
from importlib import import_module
from pkgutil import resolve_name

import pytest
from support.run_python import python

from flowmr import renamed


@pytest.mark.parametrize(("old", "new"), renamed.MOVED.items(), ids=list(renamed.MOVED))
def test_a_moved_name_unpickles_as_the_object_at_its_new_place(old, new):
    module, _, name = f"flowmr.{old}".rpartition(".")
    assert pickle.loads(f"c{module}\n{name}\n.".encode()) is resolve_name(f"flowmr.{new}")


def test_every_released_module_can_be_imported():
    # In a process of its own, since an imported stand-in becomes an attribute of its package.
    source = """
import importlib, flowmr.renamed
print(len([importlib.import_module(name) for name in flowmr.renamed.list_released_modules()]))
"""
    assert int(python("-c", source)) == len(renamed.list_released_modules()) > 200


@pytest.mark.parametrize("name", ["flowmr.absent", "flowmr.api.absent"])
def test_a_module_that_was_never_released_is_not_made_up(name):
    with pytest.raises(ModuleNotFoundError):
        import_module(name)
