"""A format that is declared in the registry works wherever formats are chosen by name or suffix."""

from pathlib import Path

import pytest
from support.ltsv import LtsvFormat

import flowmr as fm
from flowmr.cli import sql
from flowmr.formats.registry import FORMATS


@pytest.fixture(autouse=True)
def with_ltsv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FORMATS.append(LtsvFormat())
    with fm.options(engine="inline"):
        yield
    FORMATS.pop()


@pytest.mark.parametrize("format", [*FORMATS, LtsvFormat()], ids=lambda format: format.name)
def test_parts_are_read_back_by_their_suffix_and_replaced_by_any_writer(format, capsys):
    query = "SELECT 'Oslo' AS city, 2 AS n UNION ALL SELECT 'Bodø', 3"
    sql.main([query, "--output", "out/", "--format", format.name])
    assert Path(f"out/part-00000{format.suffixes[0]}").exists()
    sql.main(["SELECT min(city) AS city, sum(n) AS n FROM t", "--table", "t=out"])
    assert capsys.readouterr().out == "city,n\nBodø,5\n"
    fm.from_iterable(["a"]).write_text("out/")
    assert fm.read_text("out").collect() == ["a"]


def test_a_new_format_gets_the_line_numbers_of_its_errors():
    Path("a.ltsv").write_text("n:1\nn:2\nthree\n")
    with pytest.raises(fm.InputError, match=r"a\.ltsv, line 3: a field has no label"):
        sql.main(["FROM t", "--table", "t=a.ltsv"])


def test_each_json_file_of_a_table_is_an_array_an_object_or_lines(capsys):
    Path("t").mkdir()
    texts = ['\n[{"n": 1},\n{"n": 2}]', '{"n": 3}\n{"n": 4}\n', '{\n  "n": 5\n}', "", '[{"n": 6}]']
    for number, text in enumerate(texts):
        Path(f"t/{number}.json").write_text(text)
    Path("t/5.jsonl").write_text('{"n": 7}')
    Path("t/6").write_text('[{"n": 8}]')
    sql.main(["SELECT n FROM t ORDER BY n", "--table", "t=t", "--input-format", "json"])
    assert capsys.readouterr().out.split() == list("n12345678")
