"""Each piece of advice in an error is followed, as it is written, and must give the right rows."""

import re
from datetime import UTC, date, datetime, time, timedelta

import pytest
from support.sources import read

from flowmr.errors import InputError
from flowmr.formats.csv.reader import CsvSource

WORDS = "name,city\nAnn,Rome\n"
NAMED = [{"name": "Ann", "city": "Rome"}]
UNNAMED = [{"column_1": "name", "column_2": "city"}, {"column_1": "Ann", "column_2": "Rome"}]
NAMESPACE = {"datetime": datetime, "timedelta": timedelta, "UTC": UTC}
AB = {"names": ["a", "b"]}


def table(names, *rows):
    return [dict(zip(names.split(","), row, strict=True)) for row in rows]


def follow(advice, arguments):
    """The arguments of a second call."""
    if advice.startswith("lambda"):
        return arguments | {"types": {"b": eval(advice, NAMESPACE)}}
    advice = advice.replace("float in place of int", "types={'b': float}")
    return arguments | eval(f"dict({advice})")


def find_advice(rows, content, arguments):
    with pytest.raises(InputError) as caught:
        rows(content, **arguments)
    message = str(caught.value).removesuffix(' To pass over such records, use on_error="skip".')
    return re.findall(r"\b[Uu]se (.+?)\.(?: (?=If|To)|$)", message)


@pytest.mark.parametrize(
    ("content", "arguments", "results"),
    [
        # A title, or a header with too few names.
        ("Staff\n" + WORDS, {}, [NAMED, UNNAMED, table("Staff", ["name,city"], ["Ann,Rome"])]),
        (
            "\nStaff,\nMay,\n" + WORDS,
            {},
            [NAMED, table("Staff,column_2", ["May", ""], ["name", "city"], ["Ann", "Rome"])],
        ),
        (
            "Sales,,\nk,1,2\nx,3,4\n",
            {},
            [table("k,1,2", "x34"), table("Sales,column_2,column_3", "k12", "x34")],
        ),
        (
            "Sales,,,May\na,b,c,d\np,q,r,s\n",
            {},
            [table("a,b,c,d", "pqrs"), table("Sales,column_2,column_3,May", "abcd", "pqrs")],
        ),
        ("Staff\n\n1,2\n", {}, [table("column_1,column_2", "12"), table("Staff", ["1,2"])]),
        ('"a","b"\n"r",1,2\n"s",3,4\n', {}, [table(",a,b", "r12", "s34")]),
        ("Account,7\nMonth,May\n\na,b,c\n1,2,3\n", {}, [table("a,b,c", "123")]),
        (
            "Sales,May,\na,b,c\n1,2,3\n",
            {},
            [table("a,b,c", "123"), table("Sales,May,column_3", "abc", "123")],
        ),
        (
            "x,,y,,z\na,b,c,d,e\n1,2,3,4,5\n",
            {},
            [table("a,b,c,d,e", "12345"), table("x,column_2,y,column_4,z", "abcde", "12345")],
        ),
        ("a, b, a\n1, 2, 3\n", {}, [table("a,b,a_2", "123")]),
        (
            "Staff\nid,n\n1,2\n",
            AB,
            [table("a,b", "12"), table("a,b", ["Staff", None], ["id", "n"], "12")],
        ),
        ("id,n\n1,2\n", AB | {"types": {"b": int}}, [table("a,b", ["1", 2])]),
        ("a,b\nm,kg\n1,2\n", {"types": {"b": int}}, [table("a,b", ["1", 2])]),
        # Rows of another width.
        ("a,b\n1,2\n3\n", {}, [table("a,b", "12", ["3", None])]),
        ("a,b\n1,2\n# x\n", {}, [table("a,b", "12")]),
        ("a,b\n1,2\n// x, y, z\n", {}, [table("a,b", "12")]),
        ("1:2\n", AB, [table("a,b", "12")]),
        ('1, "x, y"\n', AB, [table("a,b", ["1", "x, y"])]),
        ("a,b\n1,2\n3,'x,y'\n", {}, [table("a,b", "12", ["3", "x,y"])]),
        ('a,b\n1,2\n3,"x,y"\n', {"quote": None}, [table("a,b", "12", ["3", "x,y"])]),
        # Quotes and escapes.
        ('a,b\n1,"x \\"y\\""\n', {}, [table("a,b", ["1", 'x "y"'])]),
        ('"a\\"x",b\n1,2\n', {"delimiter": ","}, [table('a"x,b', "12")]),
        ("a,b\n1,2\n3,x\\,y\n", {}, [table("a,b", "12", ["3", "x,y"])]),
        ('a,b\n1,"x" y\n', {}, [table("a,b", ["1", '"x" y'])]),
        ('a,b\n1,"x\n2,y\n', {}, [table("a,b", ["1", '"x'], "2y")]),
        ('a,b\n1,"C:\\"\n', {"escape": "\\"}, [table("a,b", ["1", "C:\\"])]),
        ("a,b\n1,C:\\", {"escape": "\\"}, [table("a,b", ["1", "C:\\"])]),
        ("a,b\nC:\\,1\n", {"escape": "\\"}, [table("a,b", ["C:\\", "1"])]),
        ("a,b\n1,\\N\n", {"types": {"b": int}}, [table("a,b", ["1", None])]),
    ],
)
def test_advice_on_a_files_layout_works(rows, content, arguments, results):
    found = find_advice(rows, content, arguments)
    assert [rows(content, **follow(advice, arguments)) for advice in found] == results


@pytest.mark.parametrize(
    ("convert", "cell", "arguments", "values"),
    [
        (float, "NA", {}, [None]),
        (date, "NULL", {"null_values": "-"}, [None]),
        (float, "1,5", {}, [1.5]),
        (float, "1,234", {}, [1234, 1.234]),
        (float, "1.234,5", {}, [1234.5]),
        (float, "1 234.5", {}, [1234.5]),
        (float, "1,5", {"thousands": ","}, [1.5]),
        (float, "1.5", {"decimal": ","}, [1.5]),
        (float, "#DIV/0!", {}, [None]),
        (float, "$1,234.50", {}, [1234.5]),
        (int, "12.5 kg", {}, [12.5]),
        (float, "($0.99)", {}, [-0.99]),
        (float, "0.99-", {}, [-0.99]),
        (date, "45335", {}, [date(2024, 2, 13)]),
        (datetime, "1700000000000", {}, [datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)]),
        (int, "1.5", {}, [1.5]),
        (int, "1e3", {}, [1000]),
        (int, "9007199254740992.0", {}, [2.0**53]),
        (int, "1.000", {}, [1, 1000]),
        (date, "13/02/2024", {}, [date(2024, 2, 13)]),
        (date, "01.02.2024", {}, [date(2024, 2, 1), date(2024, 1, 2)]),
        (date, "13-Feb-24", {}, [date(2024, 2, 13)]),
        (datetime, "2/13/2024 1:30 PM", {}, [datetime(2024, 2, 13, 13, 30)]),
        (time, "12.30", {}, [time(12, 30)]),
    ],
)
def test_advice_on_a_cell_works(rows, convert, cell, arguments, values):
    content, arguments = f"a;b\n1;{cell}\n", arguments | {"types": {"b": convert}}
    found = find_advice(rows, content, arguments)
    assert [rows(content, **follow(advice, arguments))[0]["b"] for advice in found] == values


def test_advice_on_a_column_whose_first_value_comes_late_works(put):
    def read_once(content, **arguments):
        return read(CsvSource(put("a.csv", content), **arguments))

    content = "id,q,\n" + "1,long enough,\n" * 2000 + "3,4,x\n"
    (advice,) = find_advice(read_once, content, {})
    assert read_once(content, **follow(advice, {}))[2000:] == table("id,q,column_3", "34x")


def test_the_header_is_advised_though_the_rows_leave_its_last_column_empty(rows):
    advice = find_advice(rows, "Staff\na,b,c\np,q,\nr,s,\n", {})
    assert advice[0] == "skip_rows=1"


def test_each_delimiter_that_is_offered_works(rows):
    with pytest.raises(InputError, match="delimiter=',' or delimiter=';'"):
        rows("a,b;c\n1,2;3\n")
    assert rows("a,b;c\n1,2;3\n", delimiter=",") == [{"a": "1", "b;c": "2;3"}]
    assert rows("a,b;c\n1,2;3\n", delimiter=";") == [{"a,b": "1,2", "c": "3"}]
