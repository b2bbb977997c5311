"""Picking fields out of JSON gives what `json.loads` gives, or leaves the lines to Python."""

import json
import random

from flowmr.formats.json.projection import project_fields
from flowmr.kernels._native import Vector
from flowmr.operators.records import objects
from flowmr.pushdown import Pushdown

DEMAND = Pushdown(frozenset({"a", "é"}), optional=frozenset({"é"}))
KINDS = [
    [0, -1, 12345678901, 2**63 - 1],
    [2**64 + 1, 7],
    [0.5, -0.0, 1e-7, 1e300, 123456.789],
    [1, 1.0],
    [True, False],
    ["", "plain text, at some length", 'q"\\/\b\f\n\r\t', "é😀", "\0", "{]"],
    [{"x": 1, "y": {"z": "deep"}}, {"x": 2, "y": {"z": None}}],
    [{"x": 1, "y": 2}, {"y": 1, "x": 2}, {}],
    [[], [1, [2, {"a": "]"}]], ["a", "b"]],
]
NOISE = [*'{}[]",:\\-+.eE01 \t\x01\x0cu', "null", "NaN", '"a":5,', '"\\u0061":6,', "\\ud800", ""]


def random_lines(rng):
    kinds = {name: rng.choice(KINDS) + [None] * rng.randrange(2) for name in ("a", "é", "other")}
    style = {"ensure_ascii": rng.random() < 0.1, "separators": rng.choice([None, (" ,", ":")])}
    return [
        json.dumps({name: rng.choice(kinds[name]) for name in names}, **style)
        for names in rng.choices([["a", "é", "other"], ["other", "a"]], k=rng.randint(1, 5))
    ]


def is_read(lines):
    records = project_fields(Vector.from_list(lines), DEMAND)
    if records is not None:
        expected = [{"a": each["a"], "é": each.get("é")} for each in map(json.loads, lines)]
        assert repr(objects(records)) == repr(expected), lines
    return records is not None


def test_the_fields_are_those_that_json_gives():
    rng = random.Random(1)
    assert sum(is_read(random_lines(rng)) for _ in range(2000)) > 1700


def test_a_damaged_line_is_never_misread():
    rng, read = random.Random(2), 0
    for _ in range(8000):
        line = random_lines(rng)[0]
        place = rng.randrange(len(line) + 1)
        read += is_read([line[:place] + rng.choice(NOISE) + line[place + rng.randrange(2) :]])
    assert 1000 < read < 6000


def test_uniform_nested_objects_make_a_vector():
    lines = Vector.from_list(['{"a": {"b": 1, "c": "x"}}', '{"a": {"b": 2, "c": null}}'])
    assert isinstance(project_fields(lines, DEMAND), Vector)
