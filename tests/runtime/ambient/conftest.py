import importlib
import itertools
import sys
import textwrap

import pytest

import flowmr as fm

_numbers = itertools.count()


@pytest.fixture(autouse=True)
def two_workers():
    fm.configure(parallelism=2)
    yield
    fm.configure(parallelism=None)


@pytest.fixture(params=["inline", "local", pytest.param("ray", marks=pytest.mark.services)])
def engine(request):
    if request.param == "ray":
        from support.ray_cluster import two_nodes

        two_nodes()
    with fm.options(engine=request.param):
        yield request.param


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Saves a module of the user's, and gives it imported; or, if not `imports`, its name."""
    monkeypatch.syspath_prepend(tmp_path)
    names = []

    def write(source, imports=True):
        names.append(name := f"ambient_module_{next(_numbers)}")
        (tmp_path / f"{name}.py").write_text(textwrap.dedent(source))
        importlib.invalidate_caches()
        return importlib.import_module(name) if imports else name

    yield write
    for name in names:
        sys.modules.pop(name, None)
