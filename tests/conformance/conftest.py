"""One suite holds every engine to the same promises."""

import pytest

import flowmr as fm


@pytest.fixture(
    params=["default", "inline", "local", pytest.param("ray", marks=pytest.mark.services)]
)
def engine(request, tmp_path, monkeypatch):
    """Selects an engine, in an empty directory, and gives its name."""
    if request.param == "ray":
        from support.ray_cluster import two_nodes

        two_nodes()
    monkeypatch.chdir(tmp_path)
    # By default a small job is tried without workers.
    monkeypatch.delenv("FLOWMR_ENGINE")
    fm.configure(engine=None if request.param == "default" else request.param, parallelism=2)
    yield request.param
    fm.configure(engine=None, parallelism=None)
