"""Which line is the header, what its names become, and the lines below it that are not data."""

import re
import warnings

import pytest
from support.sources import origins, read

import flowmr as fm
from flowmr.errors import InputError
from flowmr.formats.csv.reader import CsvSource

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        ("a,,b,,c", "a,column_2,b,column_4,c"),
        (",a", ",a"),
        ("a,,b", "a,,b"),
        ("id,q,", "id,q,column_3"),
        (",a,b,", ",a,b,column_4"),
        ("column_2,,,a,b", "column_2,column_2_,column_3,a,b"),
    ],
)
@pytest.mark.parametrize("cell", ["7", "x"])
def test_blank_names_are_made_up_unless_one_stands_alone(rows, header, keys, cell):
    record = dict.fromkeys(keys.split(","), cell)
    assert rows(header + f"\n{','.join(record.values())}" * 2) == [record] * 2


def test_a_last_column_with_few_values_is_read(rows):
    found = rows("id,q,\n" + "1,2,\n" * 99 + "3,4,note")
    assert found[::99] == [
        {"id": "1", "q": "2", "column_3": ""},
        {"id": "3", "q": "4", "column_3": "note"},
    ]


def test_a_padded_file_may_quote_its_cells(rows):
    found = rows('a, b, c\n1, "x,y", "p, q"\n2, "z,\nw",\n')
    assert found == [{"a": "1", "b": "x,y", "c": "p, q"}, {"a": "2", "b": "z,\nw", "c": ""}]


@pytest.mark.parametrize(
    "title", ["Staff\n\n", "Staff,,,\n,,,\n", "Staff\nMade by HR, in May\n\n", "Staff\r\n\r\n"]
)
def test_a_title_apart_from_a_table_of_words_is_passed_over(rows, title):
    assert rows(title + "a,b,c,d\np,q,r,s\n") == [{"a": "p", "b": "q", "c": "r", "d": "s"}]
    assert origins(CsvSource("a.csv")) == [("a.csv", title.count("\n") + 2)]


def test_types_find_the_header_and_their_columns(rows):
    assert rows("Prices\nprice\n1\n", types={"price": int}) == [{"price": 1}]
    assert rows("Sales, May\nitem,price\nx,1\n", types={"price": int}) == [
        {"item": "x", "price": 1}
    ]
    assert rows("ID,Unit Price\n7,1\n", types={"unit_price": int}) == [{"ID": "7", "unit_price": 1}]
    assert rows("n,N\n1,2\n", types={"N": int}) == [{"n": "1", "N": 2}]
    for text in "Price,PRICE\n1,2\n", "key,value\nprice,5\n":
        with pytest.raises(InputError, match="types names 'price'"):
            rows(text, types={"price": int})


@pytest.mark.parametrize(
    "text",
    [
        "c\nv\na;b\n",
        "a,b\nm,kg\n1,2\n",
        "name,q,\nAnn,x,NA\nBob,y,5\nCy,z,6\n",
        "a;b;c;\nx;y;1,5;\nx;z;w;\n1,5;x;1,5",
        'a, b, c\nx, 2020, "p,q"\n2020, "p,q", "r,s"\n1, 2, "p,q"\n',
        ",b\nx,Ann\ny,2.5\n",
        "word\nword\nx\n",
        "1,2\n2,1\n1,2\n",
        "firm,sales\nShell,5\nTotal,3\n",
        "firm,founded\nBP,1909\nTotal,1924\n",
        "firm,sales\nBP,1\nShell,2\nTotal,3\nVeolia,4\n",
        "sample,400,410,420\nA,1,2,3\n",
        "name,0\nAnn,1.5\n",
        "sex,n\nTotal,9\nmen,4\nwomen,5\nTotal,19\n",
    ],
)
def test_data_is_never_taken_for_something_else(rows, text):
    assert len(rows(text)) == len(text.splitlines()) - 1


@pytest.mark.parametrize("text", ["c\nv\na;b\nc;d\n", "name\nAnn\n\nSmith, John\nDoe, Jane\n"])
def test_one_column_whose_cells_hold_a_delimiter_is_not_taken_for_a_title(rows, text):
    with pytest.raises(InputError, match="is part of the cells"):
        rows(text)


@pytest.mark.parametrize("text", ["a,b\nx,1\na,n\ny,2\n", "a,b\nx,1\na,n,c\ny,2,3\n"])
def test_a_table_above_one_with_other_columns_is_not_taken_for_a_title(rows, text):
    with pytest.raises(InputError, match="If line 3 is the header"):
        rows(text, types={"n": int})


def test_a_title_of_several_cells_is_not_taken_for_the_header(rows):
    table = "Generated,12/31/2026,\n,,\nid,qty,note\n1,2,a\n2,3,b\n"
    assert rows("Acme sales,,\n" + table) == rows(table, skip_rows=2)
    assert rows(table, types={"id": int})[0] == {"id": 1, "qty": "2", "note": "a"}
    with pytest.raises(InputError, match="skip_rows=2"):
        rows(table)


def test_a_byte_order_mark_under_another_encoding_brings_a_warning(put):
    with pytest.warns(RuntimeWarning, match='encoding="utf-8-sig"'):
        read(CsvSource(put("a.csv", "id,n\n1,é\n".encode("utf-8-sig")), encoding="cp1252"))


def test_a_type_for_a_directorys_column_points_to_partitions(put):
    with pytest.raises(InputError, match="use partitions=True"):
        read(CsvSource(put("day=1/a.csv", "id\n1\n"), types={"day": int}))


def test_a_total_that_its_types_rule_out_is_left_out(rows):
    assert rows("id,n\n1,2\n2,3\nTotal,5\n", types={"id": int})[1:] == [{"id": 2, "n": "3"}]
    with pytest.raises(InputError, match="int cannot read 'Total'"):
        rows("id,n\n1,2\n2,3\nTotal,1\n", types={"id": int})


def test_joined_files_are_read_as_the_files_or_refused(put, rows):
    part = "id,name\n1,x\n"
    assert rows(part * 3, types={"id": int}) == [{"id": 1, "name": "x"}] * 3
    assert rows("n\n1\nn\n2\n", types={"n": int}) == [{"n": 1}, {"n": 2}]
    assert origins(CsvSource(put("a.csv", part * 2))) == [("a.csv", 2), ("a.csv", 4)]
    with pytest.raises(InputError, match=r"line 3: .*another order"):
        rows(part + "name,id\nx,1\n", on_error="skip")


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("a,b\nx,y\na,b\n", "line 1: a row further down repeats the header"),
        ("k,v\na,1\nb,2\nc,x\nk,v\n", "line 1: a row further down repeats the header"),
        ("a,b\nx,y\nb,a\n", "line 1: a row further down repeats the header"),
        ("1,a,1.5\n2,b,\\N\n3,c,3.5\n", "line 1: this line looks like a row"),
        ("a,b\nx,1.5\ny,2\nTotal,3.5\n\n", "line 4: 'Total,3.5' looks like the total"),
        ('a;b;c\n1;x;1,5\n2;y;2\n;"TOTAL";3,5', r"line 4: .*row\['b'\] != 'TOTAL'"),
        ("7,x,1.5\n8,y,2.5\n", "line 1: this line looks like a row"),
        ("a\n1\n2\n(2 rows)\n", "line 4: .* a count of the rows"),
    ],
)
@pytest.mark.parametrize("native", [False, True])
def test_a_doubtful_row_is_read_with_a_warning(put, text, warning, native):
    count = len(text.strip().splitlines()) - 1
    for size in 1, 999:
        with pytest.warns(RuntimeWarning, match=warning) as caught:
            found = read(CsvSource(put("a.csv", text)), size, native=native)
        assert (len(found), len(caught)) == (count, 1)
    if advice := re.search(r"\.filter\((.*)\)", str(caught[0].message)):
        assert list(filter(eval(advice[1]), found)) == found[:-1]


def test_a_total_above_a_note_brings_a_warning(put):
    with pytest.warns(RuntimeWarning, match="line 4: 'Total,5' looks like the total"):
        read(CsvSource(put("a.csv", "a,b\nx,2\ny,3\nTotal,5\n,\nMade by us,\n")), 999)


def test_a_total_that_the_flow_leaves_out_brings_no_warning(put):
    flow = fm.read_csv(put("a.csv", "a,b\nx,1\ny,2\nTotal,3\n"))
    with fm.options(engine="inline"):
        assert flow.filter(lambda row: row["a"] != "Total").count() == 2


def test_files_whose_headers_differ_are_each_read_by_their_own(put):
    def read_both(second, **arguments):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            paths = [put("1.csv", "id,name\n1,x\n"), put("2.csv", second)]
            found = read(CsvSource(paths, **arguments))
        return found[1:], "".join(str(each.message) for each in caught)

    assert read_both("name;id\ny;2\n") == ([{"id": "2", "name": "y"}], "")
    assert read_both("") == ([], "")
    assert read_both("id\n2\n") == ([{"id": "2"}], "")
    assert read_both("id,age\n2,3\n") == ([{"id": "2", "age": "3"}], "")
    assert read_both("ID,NAME\n2,y\n", types={"id": int}) == ([{"id": 2, "name": "y"}], "")
    assert read_both("ID,NAME\n2,y\n", names=["id", "name"], skip_rows=1)[1] == ""
    for second, record, warning in [
        ("ID,name\n2,y\n", {"ID": "2", "name": "y"}, "use names= with skip_rows=1"),
        ("2,y\n3,z\n", {"2": "3", "y": "z"}, "has no header"),
    ]:
        found, message = read_both(second)
        assert found == [record]
        assert warning in message
