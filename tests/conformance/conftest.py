"""One suite holds every engine to the same promises."""

import pytest

import flowmr as fm


@pytest.fixture(params=["inline", "local", pytest.param("ray", marks=pytest.mark.services)])
def engine(request, tmp_path, monkeypatch):
    """Selects an engine, in an empty directory, and gives its name."""
    if request.param == "ray":
        from support.ray_cluster import two_nodes

        two_nodes()
    monkeypatch.chdir(tmp_path)
    fm.configure(engine=request.param, parallelism=2)
    yield request.param
    fm.configure(engine=None, parallelism=None)
