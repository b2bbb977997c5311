import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

import flowmr as fm
from flowmr.cli.main import main
from flowmr.cli.result_table import format_table

pytest.importorskip("duckdb")
pytest.importorskip("pyarrow")


@pytest.fixture
def sql(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(query, csv, *flags, status=0):
        Path("t.csv").write_text(csv)
        with fm.options(engine="inline"):
            assert main(["sql", query, "--table", "t=t.csv", *flags]) == status
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("cells", "flags", "kind", "greatest"),
    [
        (["9", " 10 ", "", "-3"], [], "BIGINT", "10"),
        (["9"] * 3000 + ["10.5"], [], "DOUBLE", "10.5"),
        (["1e3", ".5"], [], "DOUBLE", "1000.0"),
        (["9007199254740993"], [], "BIGINT", "9007199254740993"),
        (["9,5", "1.234,5"], ["--decimal", ",", "--thousands", "."], "DOUBLE", "1234.5"),
        (["9", "1\u202f234"], ["--thousands", " "], "BIGINT", "1234"),
        (["2024-02-29", "2023-12-31"], [], "DATE", "2024-02-29"),
        (["2024-02-29T10:00", "2023-12-31"], [], "TIMESTAMP", "2024-02-29 10:00:00"),
        (["9", "10"], ["--text", "x"], "VARCHAR", "9"),
        (["10.0.0.7", "10.0.0.8"], [], "VARCHAR", "10.0.0.8"),
    ],
)
def test_a_column_has_the_type_of_all_its_cells(sql, cells, flags, kind, greatest):
    table = "id;x\n" + "".join(f"1;{cell}\n" for cell in cells)
    out, err = sql("select typeof(max(x)) kind, max(x) x from t", table, *flags)
    assert out.splitlines()[1].replace("T10", " 10") == f"{kind},{greatest}"
    assert not err


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        *(("12", odd) for odd in ["00123", "+4712345678", "1" * 21, "N/A", "1,5", "$5", "1e999"]),
        ("0.5", "9007199254740993"),
        ("2024-01-01", "2024-02-30"),
        *((odd, odd) for odd in ["01/02/2024", "31 Jan 2024", "12 kg"]),
    ],
)
def test_one_odd_cell_keeps_a_column_as_text_and_is_named(sql, usual, odd):
    table = "id;x\n" + f"1;{usual}\n" * 2000 + f"2;{odd}\n"
    out, err = sql("select x from t where id = 2", table, "--format", "jsonl")
    assert out == f'{{"x":"{odd}"}}\n'
    assert f"column 'x' holds {odd!r}" in err
    assert not sql("select count(id) from t", table).err


def test_a_sum_of_text_is_an_error(sql):
    out, err = sql("select sum(x) from t", "x\n1\nN/A\n", status=1)
    assert not out
    assert "'N/A'" in err and "sum(VARCHAR)" in err.splitlines()[-1]


@pytest.mark.parametrize("table", ["x,y\n", "x,y\n,1\n"])
def test_a_column_without_cells_sums_to_null(sql, table):
    assert sql("select sum(x) s, count(x) n from t", table).out == "s,n\n,0\n"


@pytest.mark.parametrize("output", ["o.parquet", "o.jsonl.gz", "o.tsv", "o.csv/", "o.parquet/"])
def test_what_it_writes_it_reads(sql, output):
    table = 'id,city\n1,"Oslo, Norway"\n2,\n'
    assert not sql("from t", table, "--output", output).out
    assert sql("from o order by id", "", "--table", f"o={output}").out == table


def test_a_result_with_no_rows_keeps_its_columns(sql):
    assert sql("select x, 1 as y from t where x > 5", "x\n1\n").out == "x,y\n"
    for output in "o.tsv", "o.csv/", "o.parquet":
        sql("select x, 1 as y from t where x > 5", "x\n1\n", "--output", output)
    assert Path("o.tsv").read_text() == "x\ty\n"
    assert Path("o.csv/part-00000.csv").read_text() == "x,y\n"
    assert sql("from o", "", "--table", "o=o.parquet").out == "x,y\n"


def test_columns_that_sql_cannot_tell_apart_keep_their_own_cells(sql):
    out, err = sql("from t", ",id,ID\n0,1,2\n")
    assert out.splitlines()[1] == "0,1,2"
    assert "column 'ID' of 't' is called 'ID_1'" in err


def test_csv_holds_nested_values_as_json(sql):
    assert sql("select list(x order by x) l from t", "x\né\nb\n").out == 'l\n"[""b"", ""é""]"\n'


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--table", "t.csv"], "NAME=PATH"),
        (["--table", f"u={__file__}"], "--input-format"),
        (["--output", "out/"], "--format"),
    ],
)
def test_bad_flags_say_what_to_give(sql, flags, message):
    assert message in sql("from t", "x\n1\n", *flags, status=2).err


def test_a_terminal_gets_a_table_and_options_are_flags():
    terminal, its_end = pty.openpty()
    query = "select sum(x) total, current_setting('threads') threads from t"
    flags = ["--parallelism", "3", "--engine", "inline", "--table", "t=-"]
    command = [sys.executable, "-m", "flowmr", "sql", *flags, query]
    root = Path(fm.__file__).parents[1]
    subprocess.run(command, input=b"x\n1\n2\n", stdout=its_end, cwd=root, check=True)
    shown = os.read(terminal, 1000).decode()
    os.close(terminal)
    os.close(its_end)
    assert shown.splitlines() == ["total  threads", "-----  -------", "    3        3", "(1 row)"]


def test_the_table_lines_up_and_spells_out_control_characters():
    rows = [{"city": "東京", "n": None}, {"city": "\x1b[2J\n", "n": 10}]
    assert list(format_table(rows)) == [
        "city          n",
        "---------  ----",
        "東京       NULL",
        "\\x1b[2J\\n    10",
        "(2 rows)",
    ]


def test_a_quoted_path_is_a_table(sql):
    sql("from t", "a\n1\n2\n", "--output", "a.parquet")
    query = "select sum(a) n from 'a.parquet' join './*.csv' using (a) where 'b.csv' in ('b.csv')"
    assert sql(query, "a\n2\n").out.split() == ["n", "2"]
    assert sql('with "a/b" as (from t) from "a/b"', "a\n2\n").out.split() == ["a", "2"]
    assert "b.csv" in sql("from 'b.csv'", "a\n", status=1).err


@pytest.mark.parametrize("query", ["from read_csv('t.csv')", "from t.csv", "pivot 't.csv' on a"])
def test_any_other_way_to_a_file_points_to_the_table_flag(sql, query):
    assert "--table t=PATH" in sql(query, "a\n1\n", status=1).err


def test_a_readers_advice_is_put_as_a_flag(sql):
    text = "a;b,c\n1;2,3\n"
    assert "is the flag --delimiter" in sql("from t", text, status=1).err
    assert sql("select a from t", text, "--delimiter", ";").out.split() == ["a", "1"]
    assert "No flag gives pad= or on_error=" in sql("from t", "a,b\n1,2\n3\n", status=1).err
    assert fm.sql("SELECT * FROM t", {"t": fm.read_csv("t.csv", pad=True)}).count() == 2


@pytest.mark.parametrize("text", ['{"a": 1, "b": "x"}\n', '{"a":1}', '[\n  {"a": 1}\n]\n'])
def test_json_on_standard_input_points_to_its_flag(sql, monkeypatch, text):
    def pipe(*flags, status):
        reader, writer = os.pipe()
        os.write(writer, text.encode())
        os.close(writer)
        with open(reader) as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            return sql("select a from s", "a\n", "--table", "s=-", *flags, status=status)

    assert "give --input-format jsonl." in pipe(status=1).err
    assert pipe("--input-format", "jsonl", status=0).out.split() == ["a", "1"]
    assert "rename it" in sql("from t", text, status=1).err
