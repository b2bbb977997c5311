import pytest

import flowmr as fm
from flowmr.api.runner import action


@pytest.fixture(autouse=True)
def worker_runs(tmp_path, monkeypatch):
    """Leaves the engine to flowmr. The list gets an item for each action that has workers."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FLOWMR_ENGINE")
    runs, make_driver = [], action.make_driver
    monkeypatch.setattr(action, "make_driver", lambda *given: runs.append(1) or make_driver(*given))
    with fm.options(parallelism=2):
        yield runs
