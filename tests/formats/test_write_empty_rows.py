import pytest

import flowmr as fm


@pytest.mark.parametrize("delimiter", [",", "\t", "|"])
def test_a_csv_row_of_empty_cells_is_read_back(tmp_path, delimiter):
    lookalike = f'"\n{delimiter}\n'
    rows = [{"a": "", "b": ""}, {"a": lookalike, "b": ""}, {"b": None}, {"a": None, "b": None}]
    with fm.options(engine="inline"):
        fm.from_iterable(rows).write_csv(tmp_path / "rows.csv", delimiter=delimiter)
        read = fm.read_csv(tmp_path / "rows.csv").collect()
    assert read == [{"a": row.get("a") or "", "b": ""} for row in rows]
