"""A user's type checker follows the records through a chain."""

from pathlib import Path

import pytest
from support.run_python import python

import flowmr as fm
from flowmr.api import reader_arguments


@pytest.mark.timeout(600)
def test_types_follow_through_a_chain(monkeypatch):
    here = Path(__file__).parent
    monkeypatch.chdir(here.parents[1])
    report = python("-m", "mypy", "--follow-imports=silent", here / "typed_chains.py")
    assert report.startswith("Success")


def test_the_overloads_of_a_reader_take_all_its_keywords():
    shared = {
        fm.read_text: reader_arguments.TextArguments,
        fm.read_csv: reader_arguments.CsvArguments,
        fm.read_json: reader_arguments.JsonArguments,
        fm.read_jsonl: reader_arguments.JsonArguments,
        fm.read_parquet: reader_arguments.ParquetArguments,
        fm.follow: reader_arguments.FollowArguments,
    }
    for reader, arguments in shared.items():
        assert reader.__kwdefaults__.keys() == {"with_path", *arguments.__optional_keys__}
