"""The line and CSV kernels against Python's own decoder and `csv` module, on seeded noise."""

import csv
import io
import random
import re
import sys

import pytest
from support.sources import read

from flowmr.formats.csv.dialect import UNCLOSED, Dialect
from flowmr.formats.csv.reader import CsvSource
from flowmr.kernels._native import (
    Buffer,
    csv_columns,
    last_record_end,
    split_lines,
    unambiguous_record_end,
    use_simd,
)

MARKS = b",", b'"', b"", b""
NO_EXTRAS = (), False, b""
EDGE_BYTES = (
    b"\x00A\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"
)


@pytest.fixture(autouse=True, params=[True, False], ids=["simd", "portable"])
def rng(request):
    use_simd(request.param)
    yield random.Random(request.param)
    use_simd(True)


def padded(data):
    """The arguments for a kernel. What lies past the text would mislead one that looked at it."""
    buffer = Buffer(len(data) + 4)
    memoryview(buffer)[:] = data + b'\n",9'
    return buffer, len(data)


def noise(rng, pieces, most):
    weights = [rng.random() ** 3 for _ in pieces]
    return "".join(rng.choices(pieces, weights, k=rng.randrange(most)))


def table(rng, width, delimiter=","):
    """Mostly well-formed rows, with every kind of cell."""
    lines = []
    for _ in range(rng.randrange(1, 25)):
        cells = [noise(rng, ["a", "bcdefgh", "é", " ", "1", "\0"], 5) for _ in range(width)]
        for index in range(width):
            if rng.random() < 0.3:
                cells[index] = '"' + noise(rng, ["abc", '""', ",", "\n", "\r", "\r\n"], 6) + '"'
            elif rng.random() < 0.02:
                cells[index] += '5" nail'
        lines.append(delimiter.join(cells) + rng.choice(["\n", "\n", "\r\n", "\n\n", "\r\n\r\n"]))
    text = "".join(lines)
    return text.rstrip("\r\n") if rng.random() < 0.3 else text


def test_lines_are_pythons(rng):
    for _ in range(1000):
        text = noise(rng, ["a", "word " * 9, "\n", "\r\n", "\r", "é", "漢", "😀"], 150)
        expected = text.replace("\r\n", "\n").split("\n")
        expected = expected if expected[-1] else expected[:-1]
        assert split_lines(*padded(text.encode())).to_list() == expected


def test_utf8_is_valid_exactly_when_python_says_so(rng):
    for _ in range(30_000):
        odd = bytes([rng.choice(EDGE_BYTES), *rng.choices(EDGE_BYTES[:10], k=rng.randrange(4))])
        data = b"a" * rng.choice([0, 1, 252, 253, 254, 255, 256, 510]) + odd
        data += b"z" * rng.choice([0, 1, 300])
        valid = data.decode(errors="ignore").encode() == data
        assert (split_lines(*padded(data)) is not None) == valid, data


def test_row_ends_are_where_the_csv_module_finds_them(rng):
    for _ in range(1500):
        quote, comment = rng.choice(['"', '"', None]), rng.choice([None, "#", "#!"])
        delimiter, escape = rng.choice([",", ", "]), rng.choice([None, "\\"])
        text = rng.choice([table(rng, 3, delimiter), ""])
        pieces = ["a", "bcdefghij", " ", ",", '"', ',"', '",', "\n", "\r", "#", "\n#!", "\\"]
        text += noise(rng, pieces, 120)
        inside = set()
        for row in Dialect(delimiter, quote, comment, escape).split_rows(text):
            inside.update(range(row.start, row.stop - (row.error_message != UNCLOSED)))
        ends = [at + 1 for at, char in enumerate(text) if char == "\n" and at not in inside]

        data, state, start = text.encode("latin-1"), None, 0
        marks = tuple((mark or "").encode() for mark in (delimiter, quote, escape, comment))
        while start < len(data):
            stop = start + rng.choice([1, 5, 64, 130, 1000])
            end, state = last_record_end(data[start:stop], marks, b"\n", state)
            assert end == max((at - start for at in ends if start < at <= stop), default=0), text
            assert unambiguous_record_end(data[start:stop], marks, b"\n") in (0, end)
            start = stop


def test_columns_are_the_csv_modules_or_are_declined(rng):
    for _ in range(2000):
        width, delimiter = rng.randrange(1, 6), rng.choice([",", ", "])
        text, damaged = table(rng, width, delimiter), rng.random() < 0.5
        if damaged:
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(['"', ",", "\n", "\r", "\n#", ""]) + text[at + 1 :]
        requests = tuple((column, str) for column in range(width))
        comment = rng.choice(["", "#"])
        found = csv_columns(
            *padded(text.encode()),
            (delimiter.encode(), b'"', b"", comment.encode()),
            width,
            requests,
            *NO_EXTRAS,
        )
        if found is None:
            assert damaged or not text
            continue
        rows = [list(row) for row in zip(*(column.to_list() for column in found[1]), strict=True)]
        assert rows == [row.cells for row in Dialect(delimiter, '"', comment).split_rows(text)], (
            text
        )


def test_whole_files_are_dictreaders(rng, tmp_path):
    for _ in range(100):
        text = "a,b,c\n" + table(rng, 3)
        (tmp_path / "a.csv").write_bytes(text.encode())
        found = read(CsvSource(tmp_path / "a.csv", delimiter=","), rng.choice([1, 50, 200, 9999]))
        expected = csv.DictReader(io.StringIO(text, newline=""))
        filled = [[row for row in rows if any(row.values())] for rows in (found, expected)]
        assert filled[0] == filled[1]


@pytest.mark.parametrize("number", [int, float])
def test_numbers_are_pythons_or_are_left_as_text(rng, number):
    for _ in range(6000):
        cell = noise(rng, [*"0179..-e _/:*&", "987", "654321", "inf"], 9)
        _, (column,), _ = csv_columns(
            *padded(f"x,{cell}\r\n".encode()), MARKS, 2, ((1, number),), *NO_EXTRAS
        )
        if number is int and column.kind != "str":
            cell = re.sub(r"(?<=\d)\.00?$", "", cell)
        expected = cell if column.kind == "str" else number(cell) if cell else None
        assert repr(column[0]) == repr(expected)


def test_the_text_is_let_go_with_its_vectors():
    buffer, size = padded(b'1,"a""b",x\n')
    before = sys.getrefcount(buffer)
    vectors = (
        split_lines(buffer, size),
        csv_columns(buffer, size, MARKS, 3, ((0, int), (1, str), (2, float)), *NO_EXTRAS),
    )
    assert sys.getrefcount(buffer) > before
    del vectors
    assert sys.getrefcount(buffer) == before
