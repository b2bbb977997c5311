"""Text holds exactly what it was given, or refuses it."""

import os

import pytest
from support.sinks import parts_of, text_sink, written

from flowmr.errors import OutputError

pytestmark = pytest.mark.usefixtures("put")


def test_text_is_the_str_of_each_record():
    records = ["é", "", "a\rb", 1, None, ("a", 1.5), "\udcff"]
    assert written(text_sink, records) == "".join(f"{record}\n" for record in records)


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(
    ("record", "cause"),
    [("a\nb", "line end"), ("a\n", "line end"), (b"a", "bytes"), ("\ud800", "surrogate")],
)
def test_text_that_would_not_read_back_is_refused(record, cause, native):
    with pytest.raises(OutputError, match=cause) as caught:
        written(text_sink, ["x"] * 9 + [record, "y"], native=native)
    assert f"record: {record!r}" in str(caught.value)
    assert os.listdir() == []


def test_parts_stay_near_a_megabyte():
    parts = parts_of(text_sink("out"), ["x" * 99] * 50_000)
    assert [sum(len(piece.data) for piece in part.fragments) >> 20 for part in parts] == [1] * 4 + [
        0
    ]
