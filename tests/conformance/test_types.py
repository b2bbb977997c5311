"""A user's type checker follows the records through a chain."""

from pathlib import Path

import pytest
from support.run_python import python


@pytest.mark.timeout(600)
def test_types_follow_through_a_chain(monkeypatch):
    here = Path(__file__).parent
    monkeypatch.chdir(here.parents[1])
    report = python("-m", "mypy", "--follow-imports=silent", here / "typed_chains.py")
    assert report.startswith("Success")
