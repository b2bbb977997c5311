"""Files from end to end, where a reader, a shuffle and a writer all have to be right."""

import csv
import gzip
import json
import math
from pathlib import Path

import pytest
from conformance.choices import any_options, examples
from hypothesis import given
from hypothesis import strategies as st

import flowmr as fm

pytestmark = pytest.mark.usefixtures("engine")

both_readers = pytest.mark.parametrize("reader", ["parallel", "multiplex"])


@both_readers
@examples(6)
@given(chunk_size=st.integers(1, 64), native=st.booleans())
def test_lines_and_rows_do_not_depend_on_where_chunks_end(reader, chunk_size, native):
    lines = [
        "id,note",
        '1,"鯨 🐋',
        "2,looks like a row",
        "",
        'ends"',
        '00123,5" nail',
        "9" * 21 + ",",
    ]
    Path("notes.csv").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    with open("notes.csv", newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    with fm.options(reader=reader, chunk_size=chunk_size, native=native):
        assert fm.read_text("notes.csv").collect() == lines
        assert fm.read_csv("notes.csv").collect() == rows


@both_readers
def test_a_line_far_longer_than_a_chunk_and_a_ring_crosses_a_shuffle_whole(reader):
    lines = ["a", "0123456789" * 100_000, "b", "é" * 200_000]
    Path("long.txt").write_text("\n".join(lines))
    with fm.options(reader=reader, chunk_size="16KB", memory="64KB"):
        assert fm.read_text("long.txt").distinct().sort_by().collect() == sorted(lines)


@both_readers
def test_a_bad_byte_is_an_input_error_with_its_file_and_line(reader):
    Path("menu.txt").write_text("tea\n" * 500 + "café\n", encoding="cp1252")
    with fm.options(reader=reader, chunk_size=256):
        assert fm.read_text("menu.txt", encoding="cp1252").top(1, key=len) == ["café"]
        with pytest.raises(fm.InputError, match="encoding=") as caught:
            fm.read_text("menu.txt").frequencies().count()
    assert (caught.value.path, caught.value.line) == ("menu.txt", 501)


@examples(3)
@given(options=any_options())
def test_large_integers_survive_reading_shuffling_and_writing(options):
    numbers = [1, 2**53 + 1, 2**63, 2**64 + 1, -(2**64) - 1]
    Path("in.jsonl").write_text("".join(json.dumps({"id": n}) + "\n" for n in numbers))
    ids = fm.read_jsonl("in.jsonl").map(lambda row: (row["id"], row["id"]))
    with fm.options(**options):
        ids.reduce_by_key(max).write_jsonl("out/")
        assert sorted(fm.read_jsonl("out")) == [[n, n] for n in sorted(numbers)]


def test_nan_is_never_written_as_null():
    with pytest.raises(fm.OutputError, match=r"(?i)nan"):
        fm.from_iterable([1.0, math.nan]).map(lambda x: {"x": x}).write_jsonl("out.jsonl")
    assert not list(Path().iterdir())


@both_readers
def test_a_compressed_file_gives_every_line_or_an_error(reader):
    packed = gzip.compress(b"the same line\n" * 100_000)
    Path("whole.gz").write_bytes(packed)
    Path("cut.gz").write_bytes(packed[:-20])
    with fm.options(reader=reader):
        assert fm.read_text("whole.gz").frequencies().collect() == [("the same line", 100_000)]
        with pytest.raises(fm.InputError, match=r"cut\.gz"):
            fm.read_text("cut.gz").count()


@pytest.mark.filterwarnings("ignore:.*looks like a row")
@pytest.mark.parametrize(
    ("read", "expected"),
    [
        (fm.read_text, ["1", "2"]),
        (fm.read_jsonl, [1, 2]),
        (fm.read_csv, [{"1": "2"}]),
        (fm.read_files, [("a.in", b""), ("b.in", b"1\n2\n"), ("c.in", b"")]),
    ],
)
def test_empty_files_in_a_glob_are_passed_over(read, expected):
    for name, text in [("a.in", ""), ("b.in", "1\n2\n"), ("c.in", "")]:
        Path(name).write_text(text)
    assert read("*.in").collect() == expected
    with pytest.raises(fm.InputError, match="missing"):
        read("missing*").collect()


def test_sorted_parts_are_read_back_in_order_and_fewer_parts_replace_them():
    lines = [f"{n * 37 % 120:03}" for n in range(120)]
    with fm.options(reducers=12):
        fm.from_iterable(lines).sort_by().write_text("out/")
    assert len(list(Path("out").glob("part-*"))) == 12
    assert fm.read_text("out").collect() == sorted(lines)
    with fm.options(reducers=2):
        fm.from_iterable("xy").sort_by().write_text("out/")
    assert fm.read_text("out").collect() == ["x", "y"]


def test_a_flow_may_replace_the_file_that_it_reads():
    Path("data.txt").write_text("b\na\n" * 500)
    with fm.options(chunk_size=64):
        assert fm.read_text("data.txt").map(str.upper).write_text("data.txt") == 1000
    assert Path("data.txt").read_text() == "B\nA\n" * 500
