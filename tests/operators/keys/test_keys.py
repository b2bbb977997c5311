import dataclasses
import datetime as dt
import enum
import ipaddress
import itertools
import math
import os
import re
import subprocess
import sys
import uuid
from collections import OrderedDict, namedtuple
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePosixPath, PureWindowsPath
from types import SimpleNamespace

import numpy as np
import pytest

from flowmr import pickling
from flowmr.operators.keys.encoding import UnusableKeyError, encode, encode_any, encode_value
from flowmr.operators.keys.partitioner import ByKey

Point = namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED GREEN")
Level = enum.IntEnum("Level", "LOW HIGH")
Mode = enum.Flag("Mode", "READ WRITE")
Word = enum.StrEnum("Word", "A B")
PLUS_ONE = dt.timezone(dt.timedelta(hours=1))


class Name(str):
    pass


class Caseless(str):
    def __eq__(self, other):
        return self.lower() == other.lower()

    def __hash__(self):
        return hash(self.lower())


@dataclasses.dataclass(frozen=True)
class Visit:
    page: object
    note: str = dataclasses.field(default="", compare=False)


@dataclasses.dataclass(frozen=True)
class Rounded:
    value: float

    def __eq__(self, other):
        return round(self.value) == round(other.value)


@dataclasses.dataclass
class Basket:
    items: list


KEYS = [
    *(None, 0, -0.0, False, 1, 1.0, True, 1 + 0j, 1j, Decimal("1.00"), Fraction(1), Level.LOW),
    *(0.5, Decimal("0.5"), Fraction(1, 2), 0.1, Decimal("0.1"), Fraction(1, 10), Fraction(0.1)),
    *(2**53 + 1, 2.0**53, 2**63, 2.0**63, -(2**63), -(2.0**63), 2**63 + 1, 10**400, 1e300),
    *(int(1e300), math.inf, Decimal("Infinity"), -math.inf, Fraction(1, 10**400), 5e-324),
    *("", "a", Name("a"), Word.A, b"a", "\ud800", "é", "a" * 254, "a" * 255, "1"),
    *((), (1, 2), Point(1.0, 2), ((1,), 2), (1, (2,)), ("x", None), ("a", "b"), ("ab", "")),
    *(frozenset(), frozenset({1, "a"}), frozenset({"a", 1.0}), range(3), range(0, 3, 1), range(4)),
    *(dt.date(2020, 1, 1), dt.datetime(2020, 1, 1), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)),
    *(dt.datetime(2020, 1, 1, 1, tzinfo=PLUS_ONE), dt.time(1), dt.time(1, tzinfo=PLUS_ONE)),
    *(dt.time(0, tzinfo=dt.UTC), dt.timedelta(days=1), dt.timedelta(hours=24), dt.timedelta(1, 1)),
    *(Colour.RED, Colour.GREEN, Mode(0), Mode.READ | Mode.WRITE, int, str),
    *(Visit(1), Visit(1.0, "other"), Visit("a"), uuid.UUID(int=1), uuid.UUID(int=2**127)),
    *(Path("a/b"), PurePosixPath("a//b"), PureWindowsPath("A"), PureWindowsPath("a")),
    *(ipaddress.ip_address("10.0.0.1"), ipaddress.ip_address("::1")),
    *(ipaddress.ip_network("10.0.0.0/8"), ipaddress.ip_network("10.0.0.0/16")),
]


def test_keys_encode_alike_exactly_when_a_dict_says_that_they_are_one():
    for one, other in itertools.combinations(KEYS, 2):
        assert (encode(one) == encode(other)) == (one in {other: 0}), (one, other)


@pytest.mark.parametrize(
    ("scalar", "plain"),
    [
        (np.int8(1), 1),
        (np.uint64(2**63), 2**63),
        (np.float32(0.5), 0.5),
        (np.float64("inf"), math.inf),
        (np.bool_(True), 1),
        (np.str_("a"), "a"),
        (np.datetime64("2020-01-01T00:00:01"), dt.datetime(2020, 1, 1, 0, 0, 1)),
        (np.timedelta64(3, "h"), dt.timedelta(hours=3)),
    ],
)
def test_a_numpy_scalar_is_its_plain_value(scalar, plain):
    assert encode(scalar) == encode(plain)


def test_all_nans_are_one_key():
    nans = [math.nan, -math.nan, Decimal("NaN"), np.float32("nan")]
    for wrap in (lambda nan: nan, lambda nan: (1, (nan,)), lambda nan: frozenset({nan}), Visit):
        assert len({encode(wrap(nan)) for nan in nans}) == 1


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ([1], "tuple(key)"),
        ((1, [2]), "tuple(key)"),
        ({1}, "frozenset(key)"),
        ({"a": 1}, "tuple"),
        (Basket([]), "frozen=True"),
        (object(), "same in every process"),
        (Caseless("a"), "same in every process"),
        (Rounded(1.2), "same in every process"),
        (Decimal("1e999999999"), "str(key)"),
    ],
)
def test_an_unusable_key_is_refused_with_a_way_out(key, advice):
    with pytest.raises(UnusableKeyError, match=re.escape(advice)):
        encode(key)


def test_by_value_means_equal():
    values = [[1], [1.0], (1,), {1}, frozenset({1}), {"a": 1, "b": [2]}, {"b": [2], "a": 1}]
    values += [OrderedDict(a=1, b=[2]), {"a": [2], "b": 1}, bytearray(b"a"), b"a"]
    values += [Basket([1]), Basket([1]), Basket([2])]
    for one, other in itertools.combinations(values, 2):
        assert (encode_value(one) == encode_value(other)) == (one == other), (one, other)


def test_encode_any_tells_ordinary_objects_apart():
    records = [SimpleNamespace(a=1), SimpleNamespace(a=2), np.arange(3), np.arange(1, 4)]
    records += [re.compile("a"), re.compile("b"), [len], [max]]
    assert len(set(map(encode_any, records))) == len(records)


def test_another_process_encodes_alike():
    @dataclasses.dataclass(frozen=True)
    class Local:
        tags: frozenset

    values = [Local(frozenset("abcdef")), enum.Enum("E", "A").A, SimpleNamespace(s=set("abcdef"))]
    script = (
        "import pickle, sys; from flowmr.operators.keys.encoding import encode_any;"
        "print(list(map(encode_any, pickle.load(sys.stdin.buffer))))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script],
        input=pickling.dumps(values),
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        check=True,
    )
    assert printed.stdout.decode().strip() == str(list(map(encode_any, values)))


def test_routing_never_changes_since_checkpoints_depend_on_it():
    from mmh3 import mmh3_32_uintdigest

    encoding = b"t\x03s\x02\xc3\xa9i\x01\0\0\0\0\0\0\0N"
    assert encode(("é", 1, None)) == encoding
    assert ByKey().partition_in_python([("é", 1, None)], 256) == [
        mmh3_32_uintdigest(encoding) >> 24
    ]
