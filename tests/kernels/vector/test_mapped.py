import pickle
import random
from collections import namedtuple
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from flowmr.kernels._native import BuildRows, KeyTable, Vector
from flowmr.kernels.mapped import MappedVector

Point = namedtuple("Point", "x y")

ROWS = {
    "ints": lambda n: n * 7,
    "bools": lambda n: n % 3 == 0,
    "text": lambda n: "é" * (n % 40) + str(n),
    "bytes": lambda n: b"x" * (n % 5),
    "times": lambda n: (date(2020, 1, 1 + n % 28), datetime(2020, 1, 1, n % 24, tzinfo=UTC)),
    "records": lambda n: {"at": Point(n / 2, str(n) if n % 2 else None), "none": None},
    "not flat": lambda n: ([n] * (n % 3), Decimal(n), n if n % 2 else "mixed"),
    "empty tuples": lambda n: (),
}


def out_of_band(value):
    buffers = []
    data = pickle.dumps(value, 5, buffer_callback=buffers.append)
    return pickle.loads(data, buffers=[memoryview(bytes(each)) for each in buffers])


@pytest.mark.parametrize("make", ROWS.values(), ids=ROWS)
@pytest.mark.parametrize("has_nulls", [False, True])
def test_a_mapped_vector_gives_the_rows_that_are_asked_for(make, has_nulls):
    records = [None if has_nulls and n % 7 == 1 else make(n) for n in range(300)]
    rows = random.Random(0).choices(range(290), k=500)
    mapped = out_of_band(MappedVector(Vector.from_list(records).slice(10, 300)))
    taken = mapped.take(Vector.from_list(rows))
    assert mapped.take(Vector.from_list([])).to_list() == []
    with pytest.raises(IndexError):
        mapped.take(Vector.from_list([290]))
    del mapped
    assert taken.to_list() == [records[10 + row] for row in rows]


@pytest.mark.parametrize("make", [int, str, lambda n: f"a key that is longer than a prefix {n}"])
def test_a_mapped_index_finds_what_the_original_does(make):
    table = KeyTable(bytes(range(16)))
    groups, _ = table.insert(Vector.from_list([make(n % 3000) for n in range(6000)]))
    table, build_rows = out_of_band((table, BuildRows(groups, len(table))))
    found = table.find(Vector.from_list([make(n) for n in (2999, 3000, 5)]))
    assert found.to_list() == [2999, -1, 5]
    assert build_rows.matches(found, (0, 0), 9)[1].to_list() == [2999, 5999, 5, 3005]
    with pytest.raises(TypeError, match="read-only"):
        table.insert(found)
