"""A query gives one answer, whether DuckDB scans Parquet itself or is given its records."""

import datetime as dt
import uuid
from decimal import Decimal

import pytest

import flowmr as fm
from flowmr.query.names import make_column_test

duckdb = pytest.importorskip("duckdb")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

NAN = float("nan")
NOON = dt.datetime(2024, 2, 29, 12, 0, 0, 5000)
SPAN = dt.timedelta(days=1, hours=1)
DIRECT = [
    *(pa.array([100, 1], f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *(pa.array([0.1, NAN], kind) for kind in ("float32", "float64")),
    *(pa.array(["é", ""], kind) for kind in ("string", "large_string", pa.string_view())),
    *(pa.array([b"\xff", b"a"], kind) for kind in ("binary", "large_binary", pa.binary(1))),
    *(pa.array([NOON.date(), dt.date.max], kind) for kind in ("date32", "date64")),
    *(pa.array([dt.time(1, 2), None], kind) for kind in ("time32[s]", "time32[ms]", "time64[us]")),
    *(pa.array([NOON, None], pa.timestamp(unit)) for unit in ("s", "ms", "us")),
    *(pa.array([NOON, None], pa.timestamp(unit, "+09:00")) for unit in ("s", "ms", "us")),
    *(pa.array([SPAN, -SPAN], pa.duration(unit)) for unit in ("s", "ms", "us")),
    *(pa.array([Decimal("1.50"), None], pa.decimal128(digits, 2)) for digits in (4, 18, 30)),
    *(pa.array([[1], [2]], make(pa.int8())) for make in (pa.list_, pa.large_list)),
    pa.array([[0.1], [NAN]], pa.list_(pa.float32(), 1)),
    pa.array([{"a {}": [0.1]}, None], pa.struct({"a {}": pa.list_(pa.float32())})),
    pa.array([True, None]),
    pa.array([2**64 - 1, 1], "uint64"),
    pa.array([None, None]),
    pa.array(["b", "a"]).dictionary_encode(),
    pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()),
]
STORED = [
    pa.array([SPAN], pa.duration("ns")),
    pa.array([[SPAN]]),
    pa.array([dt.time(1, 2, 3)], pa.time64("ns")),
    pa.array([{"a": 1, "A": 2}]),
    pa.array([[None]]),
    pa.array([1], pa.bool8()),
]
UNLIKE_FILES = [
    {"a": {"x": [123456789]}, "b": {"x": pa.array([0.5], "float32")}},
    {"a": {"x": [2**53 + 1]}, "b": {"x": [0.5]}},
    {"a": {"x": [1]}, "b": {"x": ["1"]}},
    {"a": {"x": [NOON]}, "b": {"x": [NOON.date()]}},
    {"a": {"x": [SPAN]}, "b": {"x": pa.array([SPAN], "duration[s]")}},
    {"a": {"x": [{"p": 1}]}, "b": {"x": [{"q": 2}]}},
    {"a": {"x": [1]}, "b": {"X": [2]}},
    {"a": {"x": [1], "X": [2]}},
    {"a": {"": [1]}},
    {"a[1]": {"x": [1]}, "a1": {"x": [2]}},
    {"k=1/a": {"k": [2]}, "k=3/a": {"x": [4]}},
    {"k=1/a": {"K": [2]}},
    {"k=1/a": {"file_index": [5]}},
]
COMPATIBLE_FILES = [
    {"a": {"x": pa.array([-1], "int8")}, "b": {"x": pa.array([2**32 - 1], "uint32")}},
    {"a": {"x": pa.array([0.1], "float32")}, "b": {"x": [0.1]}},
    {"a": {"x": pa.array([NOON], "timestamp[ms]")}, "b": {"x": [dt.datetime.max]}},
    {"a": {"x": [None]}, "b": {"x": ["a"]}, "c": {"x": [None]}},
    {"a": {"x": [1], "y": [2]}, "b": {"y": [3], "x": [4], "z": [5]}, "c": {"z": [6]}},
    {"a": {"x": pa.array([], "string"), "y": []}, "b": {"x": [1]}},
    {"a": {"filename": [1], "file_index": [2], "files": [{"files": 3}]}},
    {"k=1/a": {"x": [1]}, "k=3000000000/a": {"x": [2]}, "a": {"x": [3]}},
    {"k=007/a": {"x": [1]}, "k=__HIVE_DEFAULT_PARTITION__/a": {"x": [2]}},
    {"k=__HIVE_DEFAULT_PARTITION__/a": {"x": [2]}},
    {"k=1/a": {"k": [2]}},
]


@pytest.fixture(autouse=True)
def inline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with fm.options(engine="inline"):
        yield


def write(tmp_path, files, **settings):
    for name, columns in files.items():
        path = tmp_path / f"{name}.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path, **settings)


def is_scanned(table):
    return "scanned directly" in fm.sql("from t", {"t": table}).explain()


def check_routes_agree(query, **tables):
    tables = tables or {"t": fm.read_parquet(".")}
    assert all(map(is_scanned, tables.values()))
    stored = {name: table.map(lambda row: row) for name, table in tables.items()}
    direct, by_records = (sorted(map(repr, fm.sql(query, each))) for each in (tables, stored))
    assert direct == by_records
    return direct


def test_every_plain_type_is_scanned_directly_with_its_records_values(tmp_path):
    columns = {f"c{number} {array.type}": array for number, array in enumerate(DIRECT)}
    write(tmp_path, {"a": columns})
    wider = ", ".join(f'"{name}"' for name in columns if "decimal" in name or "uint64" in name)
    texts = "columns(*)::varchar as 'text of \\0'"
    types = f"typeof(columns(* exclude ({wider}))) as 'type of \\0'"
    assert len(check_routes_agree(f"select *, {texts}, {types} from t")) == 2


@pytest.mark.parametrize("array", STORED, ids=lambda array: str(array.type))
def test_other_types_go_as_records_unless_they_are_left_out(tmp_path, array):
    write(tmp_path, {"a": {"x": array, "n": [1]}})
    assert not is_scanned(fm.read_parquet("."))
    assert is_scanned(fm.read_parquet(".", columns=["n"]))


def make_times(nanoseconds):
    """Columns of each shape that holds a timestamp, with one row."""
    count = 1_709_208_000_005_000_000 + nanoseconds
    naive, zoned = (pa.timestamp("ns", zone) for zone in (None, "Asia/Tokyo"))
    nested = pa.array([{"TIMESTAMP_NS": [count]}], pa.struct({"TIMESTAMP_NS": pa.list_(naive)}))
    return {"x": pa.array([count], naive), "z": pa.array([count], zoned), "s": nested}


@pytest.mark.parametrize("settings", [{}, {"use_deprecated_int96_timestamps": True}])
def test_whole_microseconds_are_plain_timestamps_whatever_the_files_unit(tmp_path, settings):
    columns = make_times(0)
    write(tmp_path, {"a": columns if not settings else {"x": columns["x"]}}, **settings)
    later = "columns('x|z') + interval 1 day as 'next \\0', x < date '9999-12-31', x < now()"
    [row] = check_routes_agree(f"select *, typeof(t), {later} from t")
    assert repr(NOON) in row


def test_a_column_keeps_nanoseconds_and_large_integers_that_come_late(tmp_path):
    pytest.importorskip("pandas")
    files = {
        name: make_times(n) | {"u": pa.array([n * (2**64 - 1)], "uint64")}
        for n, name in enumerate("ab")
    }
    write(tmp_path, files)
    row, _ = check_routes_agree("select -u as minus, *, typeof(t) from t")
    assert row.count("005000001") == 3 and str(1 - 2**64) in row


def test_bounds_and_widths_change_no_answer(tmp_path):
    narrow = {"single": ("float32", 0.1), "small": ("int8", 100), "huge": ("uint64", 1)}
    columns = {name: pa.array([value] * 2, kind) for name, (kind, value) in narrow.items()}
    write(tmp_path, {"a": {"x": [1.0, NAN], "s": [{"x": 1.0}, {"x": NAN}], **columns}})
    expected = {
        "count(*) from t where x != 1": 1,
        "count(*) from t where s.x > 5": 1,
        "max(x) from t": NAN,
        "count(*) from t where single = 0.1": 0,
        "min(small * small) from t": 10_000,
        "min(-huge) from t": -1,
    }
    outputs = ", ".join(f'(select {query}) as "{query}"' for query in expected)
    assert check_routes_agree(f"select {outputs}") == [repr(expected)]


@pytest.mark.parametrize("files", UNLIKE_FILES)
def test_files_that_duckdb_would_read_otherwise_go_as_records(tmp_path, files):
    write(tmp_path, files)
    assert not is_scanned(fm.read_parquet("."))


def test_integers_beside_floats_keep_their_digits(tmp_path):
    write(tmp_path, UNLIKE_FILES[0])
    assert fm.sql("select max(x) x from t", {"t": fm.read_parquet(".")}).collect() == [
        {"x": 123456789}
    ]


def test_files_that_differ_give_what_their_records_do(tmp_path):
    tables = {f"t{number}": files for number, files in enumerate(COMPATIBLE_FILES)}
    for name, files in tables.items():
        write(tmp_path / name, files)
    selects = (f"select '{name}', {name}::varchar, typeof({name}) from {name}" for name in tables)
    flows = {name: fm.read_parquet(name) for name in tables}
    assert len(check_routes_agree(" union all ".join(selects), **flows)) > len(tables)


def test_columns_that_a_file_lacks_are_left_to_the_reader(tmp_path):
    write(tmp_path, {"a": {"x": [1]}, "b": {"x": [2], "y": [3]}})
    assert not any(is_scanned(fm.read_parquet(".", columns=[name])) for name in "yX")


def test_typed_partitions_keep_their_values():
    row = {"f": NAN, "b": True, "d": Decimal("1.50"), "at": NOON.replace(tzinfo=dt.UTC), "n": 1}
    fm.from_iterable([row | {"x": 1}]).write_parquet("lake/", partition_by=list(row))
    assert len(check_routes_agree("select *, n + 2147483647 m from t")) == 1


def test_types_that_no_record_could_bring_are_kept():
    row = "select map {'k': 1} m, interval 3 days i, '[5]'::json j, {'j': '[6]'::json} s"
    duckdb.sql(row).write_parquet("a.parquet")
    query = "select m['k'] k, i, j[0] j, s.j[0] s from t"
    rows = fm.sql(query, {"t": fm.read_parquet("a.parquet")}).collect()
    assert rows == [{"k": 1, "i": dt.timedelta(3), "j": "5", "s": "6"}]


def test_an_enum_is_text(tmp_path):
    write(tmp_path, {"a": {"color": ["RÉD"]}}, store_schema=False)
    # pyarrow writes no enums, so this changes both of the column's annotations in the footer.
    text, enum = b"color\x25\x00\x4c\x1c", b"color\x25\x08\x4c\x4c"
    path = tmp_path / "a.parquet"
    path.write_bytes(path.read_bytes().replace(text, enum))
    assert pq.ParquetFile(path).schema[0].logical_type.type == "ENUM"
    flow = fm.sql("select lower(color) c from t", {"t": fm.read_parquet(".")})
    assert flow.collect() == [{"c": "réd"}]


def test_a_variant_is_kept():
    duckdb.sql("select 2::variant v").write_parquet("a.parquet")
    try:
        pq.read_schema("a.parquet")
    except OSError:
        pytest.skip("this pyarrow cannot open a file that has a VARIANT")
    flow = fm.sql("select v::int v from t", {"t": fm.read_parquet("a.parquet")})
    assert flow.collect() == [{"v": 2}]


def test_a_damaged_page_is_refused_if_the_query_reads_its_column(tmp_path):
    columns = {"s": [{"p": 1, "q": text} for text in ("fine", "sound")], "n": [1, 2]}
    settings = {"compression": None, "write_statistics": False, "write_page_checksum": True}
    write(tmp_path, {"a": columns}, row_group_size=1, **settings)
    path, tables = tmp_path / "a.parquet", {"t": fm.read_parquet(".")}
    path.write_bytes(path.read_bytes().replace(b"sound", b"wound"))
    assert fm.sql("select sum(n) as n from t", tables).collect() == [{"n": 3}]
    with pytest.raises(fm.InputError, match=r"a\.parquet.*checksum"):
        fm.sql("select s.q from t", tables).collect()


def test_a_column_is_taken_as_read_unless_the_query_cannot_reach_it():
    reading = [
        *("select X from t", "select t.x.y from t", "select 1 from t join u using (x)"),
        *("from t", "select max(columns('.')) from t", "select #1 from t", "summarize t"),
        *("select t from t", "select u from t u", "select a from t u(a)", "pivot t on a"),
        *("select 1 from t natural join u", "select 1 from query_table('t')"),
    ]
    with duckdb.connect() as connection:
        assert [each for each in reading if not make_column_test(connection, each)("x")] == []
        assert not make_column_test(connection, "select count(*), t.y x from t where z > ?")("x")


@pytest.mark.parametrize("replacement", [{"x": [2]}, {"y": ["other"]}, None])
def test_a_file_that_changes_after_it_was_listed_is_an_error(tmp_path, replacement):
    def change(row):
        (tmp_path / "a.parquet").rename(tmp_path / "old")
        write(tmp_path, {"a": replacement} if replacement else {})
        return row

    write(tmp_path, {"a": {"x": [1]}})
    tables = {"t": fm.read_parquet("a.parquet"), "u": fm.from_iterable([{"n": 1}]).map(change)}
    with pytest.raises(fm.InputError, match=r"a\.parquet: this file .* while it was read"):
        fm.sql("from t, u", tables).collect()


def test_with_path_is_not_lost_in_a_scan(tmp_path):
    write(tmp_path, {"a": {"x": [1]}})
    assert not is_scanned(fm.read_parquet(".", with_path=True))
