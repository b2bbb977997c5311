import os

import pytest
from support.crashes import Deaths, hurry_epochs

import flowmr as fm


@pytest.fixture
def deaths(monkeypatch, tmp_path):
    """Inline runs with an epoch after every split, whose worker dies when the test says."""
    hurry_epochs(monkeypatch)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.chdir(tmp_path)
    with fm.options(engine="inline", mappers=1, reducers=2):
        yield Deaths(monkeypatch)
