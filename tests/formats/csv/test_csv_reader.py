import csv
import gzip
import io
import json
from datetime import date
from decimal import Decimal

import pytest
from support.sources import batches, origins, read

from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError
from flowmr.formats.csv.reader import CsvSource
from flowmr.operators.calls.on_error import dead_letter
from flowmr.operators.context import Context

pytestmark = pytest.mark.usefixtures("put")

CLEAN = [{"id": "00123", "name": "Zoë"}, {"id": "123456789012345678901", "name": ""}]
BODY = "00123,Zoë\n123456789012345678901,\n"
PLAIN = "id,name\n" + BODY


@pytest.mark.parametrize("load", [False, True])
def test_quoted_cells_are_what_dictreader_gives_wherever_chunks_end(put, load):
    text = 'a,b\r\n1,"one\r\n2,two\n\n""3"",x"\r\n4,5" nail\r\n"",",""\r\n"\r\n6,7'
    expected = list(csv.DictReader(io.StringIO(text, newline="")))
    for name in put("a.csv", text), put("a.csv.gz", gzip.compress(text.encode())):
        for chunk_size in range(1, 65):
            assert read(CsvSource(name), chunk_size=chunk_size, load=load) == expected


@pytest.mark.parametrize(
    ("content", "arguments"),
    [
        (PLAIN, {}),
        ("\ufeff" + PLAIN, {"encoding": "utf-8"}),
        ('\ufeff"id","name"\n' + BODY, {}),
        *((PLAIN.replace(",", mark), {}) for mark in ";\t|"),
        *(
            (PLAIN.replace("\n", end), {})
            for end in ("\r\n", "\r", "\r\r\n", "\n\n", "\n,\n", "\n  \n")
        ),
        ("\n,,\n" + PLAIN.rstrip(), {}),
        ("sep=;\r\n" + PLAIN.replace(",", ";"), {}),
        (" id ,\tname \n" + BODY, {}),
        (PLAIN.replace("\n", ",,\n"), {}),
        ("id,name,\n" + BODY, {}),
        (PLAIN.replace(",", ", ").replace("Zoë", '"Zoë"'), {}),
        ("id,name\n" + BODY.replace("\n", ",\n"), {}),
        ('The "Big Report\n\n' + PLAIN, {"skip_rows": 2}),
        ('// a,"b\n' + PLAIN.replace("ë\n", 'ë\n// c,"d\n'), {"comment": "//"}),
        (BODY.replace(",", ";"), {"names": ["id", "name"]}),
        *(
            (title + PLAIN.replace(",", mark), {})
            for title in ("Report\n\n", "Report,\n", "Sales, May, 2024\n", "# a\n" * 9, '"A" b\n')
            for mark in ",;"
        ),
        (PLAIN.replace("ë\n", "ë\nid,name\n\ufeffid,name\nID,NAME\n"), {}),
        (PLAIN.replace(",", "|") + "(2 rows)\n", {}),
        (PLAIN + "(2 rows)\n", {"pad": True}),
        (PLAIN + "\x1a", {"pad": True}),
        (PLAIN.replace(",", ":"), {"delimiter": ":"}),
        (PLAIN.encode("cp1252"), {"encoding": "cp1252"}),
        (PLAIN.replace(",", "\t").encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_rows(rows, content, arguments):
    assert rows(content, **arguments) == CLEAN


@pytest.mark.parametrize(
    ("content", "arguments", "line", "advice"),
    [
        ("Report\nname,city\nAnn,Rome\n", {"on_error": "skip"}, 1, "skip_rows=1"),
        (PLAIN + "7\n", {}, 4, "1 cell where the header has 2"),
        (PLAIN + "7,8,9\n", {}, 4, "3 cells where the header has 2"),
        (PLAIN + "7,Smith, John,\n", {}, 4, "Quote any cell"),
        ("a,b,a\n1,2,3\n", {}, 1, "names="),
        ("a,b;c\n1,2;3\n", {}, 1, "delimiter=',' or delimiter=';'"),
        ("a;b\nx;1,5\n", {"types": {"b": float}}, 2, 'decimal=","'),
        ("a;b\nx;1.5\n", {"types": {"b": float}, "decimal": ","}, 2, "thousands="),
        ("a;b\nx;1,5\n", {"types": {"b": float}, "thousands": ","}, 2, "decimal="),
        ("a,prize\nx,1\n", {"types": {"price": float}}, 1, "as the file does: 'prize'"),
        (PLAIN + '7,"open\n8,9\n', {"on_error": "skip"}, 4, "never closed"),
        (PLAIN + '7,"Heroes" live\n', {}, 4, "quote=None"),
        (PLAIN.encode("cp1252"), {}, 2, "encoding="),
        (PLAIN.encode("utf-16"), {}, 1, "encoding="),
        (PLAIN.encode("utf-16-be"), {}, 1, "encoding="),
    ],
)
@pytest.mark.parametrize("size", [1, 999])
def test_a_doubtful_file_is_refused_with_the_way_out(put, content, arguments, line, advice, size):
    with pytest.raises(InputError) as caught:
        read(CsvSource(put("a.csv", content), **arguments), size)
    assert advice in str(caught.value)
    assert (caught.value.path, caught.value.line) == ("a.csv", line)


def test_files_with_little_in_them(rows):
    assert rows("") == rows("\n") == rows("a,b") == rows("a,b\n", types={"a": int}) == []
    assert rows('a\n1\n""\n \n') == [{"a": "1"}, {"a": ""}, {"a": " "}]
    assert rows("a\nx;y\n", delimiter=",") == [{"a": "x;y"}]
    assert rows("a\n1,5\n2,5\n", decimal=",", types={"a": float}) == [{"a": 1.5}, {"a": 2.5}]
    assert rows("a, b\n1, 2\n", delimiter=",") == [{"a": "1", "b": " 2"}]
    assert rows(",a\n0,x\n") == [{"": "0", "a": "x"}]
    assert rows('a\tb\n"x\t"y" z\n', quote=None) == [{"a": '"x', "b": '"y" z'}]


def test_a_very_wide_file(rows):
    record = {f"column{number}": str(number) for number in range(20_000)}
    assert rows(",".join(record) + "\n" + ",".join(record.values())) == [record]


def test_types_take_any_callable_and_empty_cells_are_none(rows):
    types = {"n": int, "x": float, "d": date.fromisoformat, "s": str, "l": str.split}
    found = rows(f'n,x,d,s,l\n 7,"1e3",2024-02-29,a,p q\n{2**70},,,,\n1_0, ,,,\n', types=types)
    assert [list(row.values()) for row in found] == [
        [7, 1000.0, date(2024, 2, 29), "a", ["p", "q"]],
        [2**70, None, None, None, None],
        [10, None, None, None, None],
    ]


def test_numbers_are_read_as_the_file_writes_them(rows):
    types = {"n": int, "x": float, "m": Decimal, "s": str}
    content = "n;x;m;s\n1.234;-1.234.567,5;0,10;1,5\n"
    expected = {"n": 1234, "x": -1234567.5, "m": Decimal("0.10"), "s": "1,5"}
    assert rows(content, types=types, decimal=",", thousands=".") == [expected]
    assert rows("x;y\n1.234;\n", types={"x": float}, decimal=",", thousands=".")[0]["x"] == 1234
    assert rows("x;y\n1\u00a0234.5;\n", types={"x": float}, thousands=" ")[0]["x"] == 1234.5


def test_only_demanded_columns_are_built_but_all_types_are_checked(put):
    source = CsvSource(put("a.csv", "a,b,c\n1,2,3\n"), types={"b": int})
    assert read(source, columns={"c"}) == [{"c": "3"}]
    assert read(source, columns=set()) == [{}]
    assert read(source, columns={"C"}) == [{"a": "1", "b": 2, "c": "3"}]
    put("a.csv", "a,b,c\n1,x,3\n")
    with pytest.raises(InputError, match="int cannot read 'x' in column 'b'"):
        read(source, columns={"c"})


@pytest.mark.parametrize("size", [1, 999])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_origins_count_the_lines_within_cells(put, size, end):
    source = CsvSource(put("a.csv", '\na,b\n1,"x\ny"\n\n2,z\n'.replace("\n", end)))
    assert origins(source, size) == [("a.csv", 3), ("a.csv", 6)]


@pytest.mark.parametrize("size", [1, 999])
def test_skipped_rows_are_counted_and_lettered(put, size):
    name = put("a.csv", b'a,b\n1,x\nno,x\n2\n3,"x"y\n4,\xff\n5,x\n')
    context = Context(Options())
    source = CsvSource(name, types={"a": int}, on_error=dead_letter("bad.jsonl"))
    assert [row["a"] for row in read(source, size, context=context)] == [1, 5]
    letters = [json.loads(line) for _, line in context.counters.dead_letters]
    found = [(letter["line"], letter["record"]) for letter in letters]
    assert found == [(3, "no,x"), (4, "2"), (5, '3,"x"y'), (6, "4,\udcff")]
    assert context.counters.skipped.total() == 4


def test_an_odd_row_leaves_the_rest_of_a_large_block_in_order_and_numbered(put):
    lines = [f'{number},"x"\n' if number != 9000 else "odd\n" for number in range(2, 20_000)]
    source = CsvSource(put("a.csv", "n,s\n" + "".join(lines)), types={"n": int}, on_error="skip")
    expected = [number for number in range(2, 20_000) if number != 9000]
    assert [row["n"] for row in read(source)] == expected
    assert [line for _, line in origins(source)] == expected


def test_good_rows_come_before_an_error(put):
    found = batches(CsvSource(put("a.csv", PLAIN + "7\n")))
    assert next(found).objects() == CLEAN
    with pytest.raises(InputError):
        next(found)


def test_a_long_cell_is_read_and_one_past_the_limit_refused(put, rows, small_limit):
    assert rows('a,b\n1,"' + "x\n" * 100_000 + '"\n') == [{"a": "1", "b": "x\n" * 100_000}]
    for top in 'a,b\n1,2\n3,"', 'a,b\n3,"':
        with pytest.raises(InputError, match="longer than the limit"):
            read(CsvSource(put("a.csv", top + "xxxxxxx\n" * 200_000)), 1000)


@pytest.mark.parametrize(
    "arguments",
    [
        {"delimiter": "::"},
        {"delimiter": '"'},
        {"names": "ab"},
        {"names": ["a", "a"]},
        {"types": {"a": "int"}},
        {"types": {"a": bool}},
        {"comment": ""},
        {"skip_rows": -1},
        {"thousands": "."},
        {"on_error": "ignore"},
        {"null_values": [-999]},
        {"null_values": {"a": "NA"}},
        {"escape": ","},
        {"escape": "ab"},
        {"escape": "#", "comment": "#"},
        {"pad": "yes"},
    ],
)
def test_a_wrong_argument_is_refused_at_the_call(arguments):
    with pytest.raises(ConfigError, match="read_csv"):
        CsvSource("a.csv", **arguments)


def test_a_source_describes_the_call_that_made_it():
    source = CsvSource("a.csv", types={"n": int}, skip_rows=1)
    assert source.describe() == "read_csv('a.csv', types={'n': int}, skip_rows=1)"
    assert CsvSource("a.csv", null_values=[], escape='"').describe() == "read_csv('a.csv')"
    assert "null_values=('-', 'NA')" in CsvSource("a.csv", null_values={"NA", "-"}).describe()
