"""JSON Lines holds exactly what it was given, or refuses it."""

import dataclasses
import datetime
import enum
import json
from collections import namedtuple
from decimal import Decimal

import numpy
import pytest
from support.sinks import jsonl_sink, written

import flowmr as fm
from flowmr.errors import OutputError

pytestmark = pytest.mark.usefixtures("put")
NAN = float("nan")
PARIS_MEAN_TIME = datetime.timezone(datetime.timedelta(seconds=561))
Point = namedtuple("Point", "x y")
Colour = enum.Enum("Colour", {"RED": "red"})


class Moment(datetime.datetime):
    pass


@dataclasses.dataclass
class Account:
    _id: int
    balance: float


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ([2**53 + 1, 2**64 + 1, -(2**80)], [2**53 + 1, 2**64 + 1, -(2**80)]),
        ({"a": None, "b": (1, "null\n")}, {"a": None, "b": [1, "null\n"]}),
        ({1: 2, None: 3, 2**70: 4}, {"1": 2, "null": 3, str(2**70): 4}),
        (Point(1, Colour.RED), [1, "red"]),
        (Account(7, 0.5), {"_id": 7, "balance": Decimal("0.5")}),
        ([Decimal("0.10000000000000000001")], [Decimal("0.10000000000000000001")]),
        ([numpy.int64(3), numpy.float64(0.5), numpy.arange(2)], [3, Decimal("0.5"), [0, 1]]),
        (Moment(2020, 1, 2, 3), "2020-01-02T03:00:00"),
        ([datetime.date(2020, 1, 2), None], ["2020-01-02", None]),
        (datetime.time(1, 2, 3, 40_000), "01:02:03.040000"),
        (datetime.datetime(1900, 1, 2, tzinfo=PARIS_MEAN_TIME), "1900-01-02T00:00:00+00:09:21"),
    ],
)
def test_json_keeps_values_exactly(record, expected):
    assert json.loads(written(jsonl_sink, [record]), parse_float=Decimal) == expected


def test_json_refuses_what_it_cannot_spell():
    loop = []
    loop.append(loop)
    numbers = [
        NAN,
        {"a": [None, float("inf")]},
        Account(1, NAN),
        numpy.array([NAN]),
        Decimal("NaN"),
    ]
    for record in [*numbers, {NAN: 1}, {1}, b"a", {1: 0, "1": 0}, {(1,): 0}, loop]:
        with pytest.raises(OutputError, match="JSON"):
            written(jsonl_sink, [1, record])


@pytest.mark.parametrize("native", [True, False])
def test_a_lone_surrogate_is_read_and_written_as_its_escape(put, native):
    lines = [r'{"t":"cut \ud83d"}', r'{"\ud83d":{"é\udc80":[null,"\ude00\ud83d"]}}', r'"\\\udcff"']
    with fm.options(engine="inline", native=native):
        fm.read_jsonl(put("a.jsonl", "\n".join(lines))).write_jsonl("b.jsonl")
        assert fm.read_text("b.jsonl").collect() == lines
        fm.read_text(put("a.txt", b"caf\xe9"), errors="surrogateescape").write_jsonl("b.jsonl")
        assert fm.read_jsonl("b.jsonl").collect() == ["caf\udce9"]


def test_the_two_halves_of_a_character_are_not_written_as_that_character():
    with pytest.raises(OutputError, match="both halves"):
        written(jsonl_sink, ["\ud83d" + "\ude00"])
