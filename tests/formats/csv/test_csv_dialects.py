"""`null_values`, `escape` and `pad`: natively and in Python, against the `csv` module."""

import csv
import io
import random
from datetime import date
from decimal import Decimal

import pytest
from support.sources import origins, read

from flowmr.errors import InputError
from flowmr.formats.csv.parser import CsvParser
from flowmr.formats.csv.reader import CsvSource
from flowmr.kernels._native import use_simd

NAMES = ["p", "q", "r"]
PIECES = ["a", "cdefghijklmn", "é", "N", "NA", ",", '"', "\\", "\n", "\r", "\r\n", " "]


@pytest.fixture
def only_native(monkeypatch):
    def parse_rows(self, segment, converters, context):
        assert not context.options.native, segment.data
        return in_python(self, segment, converters, context)

    in_python = CsvParser._parse_rows
    monkeypatch.setattr(CsvParser, "_parse_rows", parse_rows)


@pytest.fixture(params=[True, False], ids=["simd", "portable"])
def rng(request):
    use_simd(request.param)
    yield random.Random(request.param)
    use_simd(True)


def make_text(rng, most):
    weights = [rng.random() ** 2 for _ in PIECES]
    return "".join(rng.choices(PIECES, weights, k=rng.randrange(most)))


def write_cell(rng, cell, quote):
    """As a database would dump it."""
    if cell is None:
        return "\\N"
    is_quoted = quote and rng.random() < 0.5
    special = '\\"' if is_quoted else '\\",\r\n'
    escaped = "".join("\\" * (char in special) + char for char in cell)
    if rng.random() < 0.5:
        escaped = escaped.replace("\\" * (not is_quoted) + "\n", "\\n")
    if is_quoted and rng.random() < 0.5:
        escaped = cell.replace("\\", "\\\\").replace('"', '""')
    return f'"{escaped}"' if is_quoted else escaped


def test_a_dump_is_read_back_natively_wherever_it_is_cut(put, rng, only_native):
    for _ in range(80):
        quote, pad, end = rng.choice(['"', None]), rng.random() < 0.5, rng.choice(["\n", "\r\n"])
        cells = [None, "\\N", "N", "", *(make_text(rng, 8) for _ in range(8))]
        table = [
            [f"k{make_text(rng, 3)}", *rng.choices(cells, k=rng.randrange(3) if pad else 2)]
            for _ in range(rng.randrange(1, 30))
        ]
        lines = (",".join(write_cell(rng, cell, quote) for cell in row) for row in table)
        text = "p,q,r" + end + end.join(lines)
        text += end if text.endswith("\n") else rng.choice([end, ""])
        arguments = {"quote": quote, "escape": "\\", "pad": pad}
        source = CsvSource(put("a.csv", text), **arguments)
        expected = [dict.fromkeys(NAMES) | dict(zip(NAMES, row, strict=False)) for row in table]
        for size in rng.randrange(1, 200), 9999:
            assert read(source, size) == read(source, size, native=False) == expected, text


def test_noise_is_what_the_csv_module_gives_or_is_refused(put, rng):
    for _ in range(150):
        quote, delimiter = rng.choice(['"', None]), rng.choice([",", ", "])
        text = "".join(f"k{make_text(rng, 9)}\n" for _ in range(rng.randrange(1, 6)))
        text = text.replace("\\N", "\\M")
        reader = csv.reader(
            io.StringIO(text, newline=""),
            escapechar="\\",
            quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE,
            skipinitialspace=delimiter != ",",
            strict=True,
        )
        names = list("abcdefghij")
        arguments = {"delimiter": delimiter, "quote": quote, "escape": "\\", "pad": True}
        source = CsvSource(put("a.csv", ",".join(names) + "\n" + text), **arguments)
        try:
            expected = [
                dict.fromkeys(names) | dict(zip(names, row, strict=False)) for row in reader
            ]
        except csv.Error:
            with pytest.raises(InputError):
                read(source)
            continue
        found = read(source, rng.randrange(1, 99))
        assert found == read(source, native=False), text
        filled = [
            [row for row in each if "".join(filter(None, row.values())).strip()]
            for each in (found, expected)
        ]
        assert filled[0] == filled[1], text


def test_null_values_are_none_in_any_column_quoted_or_not(rows, only_native):
    types = {"n": int, "x": float, "m": Decimal, "d": date, "u": str.upper}
    text = (
        's,n,x,m,d,u\nNA,NA,-999,NA,NA,NA\n"NA","-999", NA ,NA , NA, NA\n NA,1,2,3,2024-01-02,na\n'
    )
    found = rows(text + "N,,,,,\n", types=types, null_values=["NA", "-999"])
    assert [list(row.values()) for row in found] == [
        [None] * 6,
        [None] * 6,
        [" NA", 1, 2.0, Decimal(3), date(2024, 1, 2), "NA"],
        ["N", *[None] * 5],
    ]
    assert rows("a,b,c\nN,NA,\n", null_values="NA") == [{"a": "N", "b": None, "c": ""}]
    assert rows('a,b,c\n"",x,\n', null_values="") == [{"a": None, "b": "x", "c": None}]
    localized = rows("a;b\nx;-\ny;1,5\n", types={"b": float}, decimal=",", null_values="-")
    assert [row["b"] for row in localized] == [None, 1.5]


def test_a_backslash_before_a_letter_is_what_databases_mean_by_it(rows, only_native):
    text = 'a,b,c\n\\0\\b\\f\\n\\r\\t\\v,"\\\\n\\n",\\N\n'
    assert rows(text, escape="\\") == [{"a": "\0\b\f\n\r\t\v", "b": "\\n\n", "c": None}]
    assert rows("a,b\n^n,\\n\n", escape="^") == [{"a": "n", "b": "\\n"}]


def test_a_spelling_of_none_may_hold_a_quote(rows):
    assert rows('a,b\n"x""",x"\n', null_values='x"') == [{"a": None, "b": None}]


def test_short_rows_are_filled_and_long_ones_refused(put, rows):
    text = "a;b;c\n1\n \n;\n2;3\n4;;5\n"
    expected = [(1, None, None), (2, "3", None), (4, "", 5)]
    found = rows(text, pad=True, types={"a": int, "c": int})
    assert [tuple(row.values()) for row in found] == expected
    assert origins(CsvSource("a.csv", pad=True)) == [("a.csv", 2), ("a.csv", 5), ("a.csv", 6)]
    assert rows("1;2\n", names=NAMES, pad=True) == [{"p": "1", "q": "2", "r": None}]
    with pytest.raises(InputError, match="line 7: this row has 4 cells"):
        rows(text + "6;7;8;9\n", pad=True)
