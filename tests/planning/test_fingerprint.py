"""A job's digest does not follow flowmr's display text, its private names or its new arguments."""

import dataclasses

import flowmr as fm
from flowmr.cli.sql import _nested_to_json
from flowmr.config.options import Options
from flowmr.formats.text.reader import TextSource
from flowmr.hadoop.submit import Request
from flowmr.io.call_text import drop_defaults
from flowmr.operators.aggregate.totals import Count
from flowmr.planning.fingerprint import Fingerprint, digest_of
from flowmr.planning.logical.plan import LogicalPlan
from flowmr.query.csv_types import TypeInference


def job_digest():
    return Fingerprint(LogicalPlan(fm.read_text("a")._node), {}).job(Count())


def test_display_text_takes_no_part(monkeypatch):
    before = job_digest()
    monkeypatch.setattr(TextSource, "describe", lambda self: "some lines")
    monkeypatch.setattr(Count, "explain", lambda self: "how many")
    assert "some lines" in fm.read_text("a").explain()
    assert job_digest() == before


def test_an_argument_counts_unless_it_is_at_its_default():
    def read(*, old, same="x", other="x"):
        pass

    assert drop_defaults(read, {"old": None, "same": "x", "other": ""}) == {
        "old": None,
        "other": "",
    }


def test_pinned_names_have_the_digests_of_format_1():
    source = fm.read_database(max, "SELECT ?", params=[1], partition_by="n")._node.source
    values = (
        TypeInference(",", ".", frozenset({"zip"})),
        _nested_to_json,
        source.open(Options()).identity(),
    )
    assert [digest_of(value)[:16] for value in values] == [
        "24f902b8d49d663c",
        "9c0ab8204787fa42",
        "f15a63ffee83803c",
    ]


def test_a_new_field_of_a_pinned_class_counts_unless_it_is_at_its_default():
    @dataclasses.dataclass(frozen=True)
    class Later(TypeInference):
        nulls: str = ""

    Later.__module__, Later.__qualname__ = TypeInference.__module__, TypeInference.__qualname__
    assert digest_of(Later()) == digest_of(TypeInference()) != digest_of(Later(nulls="NA"))


def test_a_streaming_job_has_the_fingerprint_of_format_1():
    request = Request(["in"], "out", "cat", None, "wc", [], [], {"A": "b"}, ["x=1"])
    assert request.fingerprint() == (
        "Request(inputs=['in'], output='out', mapper='cat', combiner=None, reducer='wc', "
        "files=[], archives=[], variables={'A': 'b'}, properties=['x=1'])"
    )
