"""Dates, times and Decimals in `read_csv`'s `types`, and in `write_csv` and `write_text`."""

import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal, localcontext
from zoneinfo import ZoneInfo

import pytest

import flowmr as fm
from flowmr.formats.csv import converters
from flowmr.formats.csv.converters import Converter
from flowmr.formats.csv.writer import CsvOutput
from flowmr.kernels._native import Vector, format_csv, format_lines


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(converters, "_MIN_NATIVE_CELLS", 0)

    def read(cells, convert, native=True, **arguments):
        (tmp_path / "a.csv").write_text("n;x\n" + "".join(f"1;{cell}\n" for cell in cells))
        with fm.options(engine="inline", native=native):
            rows = fm.read_csv(tmp_path / "a.csv", types={"x": convert}, **arguments).collect()
        return [row["x"] for row in rows]

    return read


@pytest.fixture
def python_cells(monkeypatch):
    """The cells that were converted in Python."""
    cells, convert = [], Converter.__call__
    monkeypatch.setattr(
        Converter, "__call__", lambda self, cell: cells.append(cell) or convert(self, cell)
    )
    return cells


PLAIN = {
    date: ["2024-02-29", "00010101"],
    time: ["23:59:59.999999", "T0130", "07:05"],
    datetime: ["2024-02-29", "2024-02-29 01:02:03,5", "2024-02-29T01:02Z", "2024-02-29T01-03:30"],
    Decimal: ["1.50", "-0", "1e3", ".5"],
}
RARE = {date: "2024-W09-4", time: "01:02+03:00", datetime: "2024-W09-4T01", Decimal: "9" * 40}


@pytest.mark.parametrize("cls", PLAIN)
def test_plain_cells_are_converted_natively_and_rare_ones_in_python(cls, read, python_cells):
    parse = getattr(cls, "fromisoformat", cls)
    expected = [*map(parse, PLAIN[cls]), None]
    for convert in cls, parse:
        assert repr(read([*PLAIN[cls], ""], convert)) == repr(expected)
    assert not python_cells
    for native in True, False:
        found = read([*PLAIN[cls], " ", f" {RARE[cls]} "], cls, native)
        assert repr(found) == repr([*expected, parse(RARE[cls])])


@pytest.mark.parametrize(
    ("convert", "cell", "advice"),
    [
        (date, "01/02/2024", "strptime"),
        (date.fromisoformat, "01.02.2024", "strptime"),
        (date, "01022024", "strptime"),
        (date, "2023-02-29", "Mend the cell"),
        (date, "1701011200", "fromtimestamp"),
        (date, "2024-02-01 10:00", "Use datetime"),
        (datetime, "1701011200123", "fromtimestamp"),
        (time, "12.30", "strptime"),
        (time, "13:30 PM", "strptime"),
        (Decimal, "1,50", 'decimal=","'),
    ],
)
def test_another_spelling_is_never_guessed(convert, cell, advice, read):
    with pytest.raises(fm.InputError, match=f"line 3: .*'{cell}' in column 'x'.*{advice}"):
        read(["", cell], convert)


def test_a_spelling_that_has_one_meaning_is_read(read):
    days = ["2024/2/9", "2024.02.09", "9 Feb 2024", "09-FEB-2024", "February 9, 2024"]
    assert read([*days, "2024-02-09 00:00:00"], date) == [date(2024, 2, 9)] * 6
    clocks = ["0:05", "12:05 AM", "00:05:00"]
    assert read(clocks, time) == [time(0, 5)] * 3
    moments = [f"{day} {clock}" for day in days for clock in clocks]
    assert read(moments, datetime) == [datetime(2024, 2, 9, 0, 5)] * 15
    assert read(["2024-02-09 1:05 pm"], datetime) == [datetime(2024, 2, 9, 13, 5)]
    assert read(["2024-02-09 13:05 UTC"], datetime) == [datetime(2024, 2, 9, 13, 5, tzinfo=UTC)]
    assert repr(read(["12.0", "-3.00", "7", "0.0000"], int)) == "[12, -3, 7, 0]"
    assert read(["\N{MINUS SIGN}1.5", "\uff11\uff0e\uff15"], float) == [-1.5, 1.5]


def test_marks_apply_to_decimals(read):
    assert repr(read(["1.234", "7"], Decimal, decimal=",", thousands=".")[0]) == "Decimal('1234')"
    assert repr(read(["1,234.50", "7"], Decimal, thousands=",")[0]) == "Decimal('1234.50')"


def test_other_converters_run_natively_if_they_compile(read, python_cells):
    cells = ["01/02/2024", "", "29/02/2024"] * 400
    found = read(cells, lambda cell: datetime.strptime(cell, "%d/%m/%Y").date())
    assert found == [date(2024, 2, 1), None, date(2024, 2, 29)] * 400
    assert not python_cells
    numbers = [*range(300), 2**70, *range(300)]
    assert read(numbers, lambda cell: int(cell) * 2**50) == [n * 2**50 for n in numbers]
    assert len(python_cells) < 10
    with pytest.raises(fm.InputError, match="line 1,202"):
        read([*cells, "x"], lambda cell: datetime.strptime(cell, "%d/%m/%Y"))


def test_a_converter_counts_each_cell_once(read):
    assert read(["a"] * 1200, lambda cell: fm.increment("cells") or cell) == ["a"] * 1200
    assert fm.last_run().counters == {"cells": 1200}


OSLO = ZoneInfo("Europe/Oslo")
GROUPS = [
    [date.min, date.max, date(2024, 2, 29)],
    [time(), time(23, 59, 59, 999999), time(1, 2, 3, 4000)],
    [datetime.min, datetime.max, datetime(2024, 1, 1, 12)],
    [datetime(2023, 10, 29, 2, 30, tzinfo=OSLO), datetime(2023, 3, 26, 2, 30, tzinfo=OSLO)],
    [datetime(2023, 10, 29, 2, 30, tzinfo=OSLO, fold=1), datetime(2024, 1, 1, tzinfo=UTC)],
    [timedelta(), timedelta(-1, 5), timedelta(2, 36000, 1), timedelta(-(10**8), 86399, 1)],
    [Decimal(text) for text in ("-1.50", "0E-9", "1E+3", "-" + "9" * 28 + "E-999", "-0")],
    [-1, 2.5, True, "=a,b", 'say "' + "x" * 99, "", None],
]


def test_native_text_is_what_python_writes():
    rng = random.Random(0)
    for _ in range(300):
        pools = [sum(rng.sample(GROUPS, rng.randint(1, 2)), [None]) for _ in range(2)]
        columns = [rng.choices(pool, k=5) for pool in pools]
        vectors = list(map(Vector.from_list, columns))
        delimiter, escapes = rng.choice(",: \t"), rng.random() < 0.5
        output = CsvOutput(delimiter=delimiter, escape_formulas=escapes)
        assert format_csv(vectors, delimiter, escapes) == output.format_in_python(columns)
        assert format_lines(vectors[0]) == "".join(f"{each}\n" for each in columns[0]).encode()


@pytest.mark.parametrize(
    "odd",
    [b"x", [1], {1}, 2**70, datetime(2024, 1, 1, tzinfo=timezone(timedelta(seconds=1)))],
    ids=repr,
)
def test_the_rest_is_left_to_python(odd):
    vector = Vector.from_list([date.max, 1, odd])
    assert format_lines(vector) is format_csv([vector], ",", False) is None


def test_a_context_without_capitals_is_left_to_python():
    with localcontext(capitals=0):
        assert format_lines(Vector.from_list([Decimal("1E+3")])) is None


def test_partitions_of_equal_values_keep_their_own_spellings(tmp_path):
    values = [Decimal("1.0"), Decimal("1.00"), date(2024, 1, 2), datetime(2024, 1, 2)]
    with fm.options(engine="inline"):
        flow = fm.from_iterable(values).map(lambda value: {"k": value})
        flow.write_csv(tmp_path / "out", partition_by="k")
    assert {path.name for path in (tmp_path / "out").glob("k=*")} == {
        "k=1.0",
        "k=1.00",
        "k=2024-01-02",
        "k=2024-01-02 00%3A00%3A00",
    }
