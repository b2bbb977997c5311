"""A user's type checker follows the records through a chain."""

from pathlib import Path

from conformance.running import python


def test_types_follow_through_a_chain(tmp_path, monkeypatch):
    here = Path(__file__).parent
    monkeypatch.chdir(here.parents[1])
    flags = ["--strict", "--config-file=", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    assert python("-m", "mypy", *flags, here / "typed_chains.py").startswith("Success")
