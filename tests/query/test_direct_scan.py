"""A query gives one answer, whether DuckDB scans Parquet itself or is given its records."""

import datetime as dt
import uuid
from decimal import Decimal

import pytest

import flowmr as fm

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
    pa.array([None, None]),
    pa.array(["b", "a"]).dictionary_encode(),
    pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()),
]
STORED = [
    pa.array([SPAN], pa.duration("ns")),
    pa.array([[SPAN]]),
    pa.array([dt.time(1, 2, 3)], pa.time64("ns")),
    pa.array(['{"a": 1}'], pa.json_()),
    pa.array([{"a": 1, "A": 2}]),
    pa.array([[None]]),
    pa.array([1], pa.bool8()),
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


def outcome(query, table):
    try:
        return sorted(map(repr, fm.sql(query, {"t": table}).collect()))
    except fm.FlowError as error:
        return type(error)


def check_routes_agree(query, *, direct, **arguments):
    table = fm.read_parquet(".", **arguments)
    assert ("scanned directly" in fm.sql(query, {"t": table}).explain()) == direct
    result = outcome(query, table)
    assert result == outcome(query, table.map(lambda row: row))
    return result


def test_every_plain_type_is_scanned_directly_with_its_records_values(tmp_path):
    columns = {f"c{number} {array.type}": array for number, array in enumerate(DIRECT)}
    write(tmp_path, {"a": columns})
    for select in "*", "columns(*)::varchar", "typeof(columns(* exclude ({})))":
        wider = (f'"{name}"' for name in columns if "decimal" in name or "uint64" in name)
        query = f"select {select.format(', '.join(wider))} from t"
        assert len(check_routes_agree(query, direct=True)) == 2


@pytest.mark.filterwarnings("ignore:SQL ignores case")
@pytest.mark.parametrize("array", STORED, ids=lambda array: str(array.type))
def test_other_types_go_as_records_unless_they_are_left_out(tmp_path, array):
    write(tmp_path, {"a": {"x": array, "n": [1]}})
    check_routes_agree("select x, typeof(x) from t", direct=False)
    assert check_routes_agree("from t", direct=True, columns=["n"]) == ["{'n': 1}"]


@pytest.mark.parametrize("settings", [{}, {"use_deprecated_int96_timestamps": True}])
def test_nanosecond_columns_give_the_same_times(tmp_path, settings):
    columns = {z or "x": pa.array([NOON], pa.timestamp("ns", z)) for z in (None, "Asia/Tokyo")}
    write(tmp_path, {"a": columns}, **settings)
    table, query = (
        fm.read_parquet("."),
        "select *, columns(*) + interval 1 day as 'next \\0' from t",
    )
    direct, stored = (fm.sql(query, {"t": each}) for each in (table, table.map(lambda row: row)))
    assert direct.collect() == stored.collect()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("count(*) v from t where x != 1", 1),
        ("count(*) v from t where s.x > 5", 1),
        ("max(x) v from t", NAN),
        ("count(*) v from t where single = 0.1", 0),
        ("min(small * small) v from t", 10_000),
        ("min(-huge) v from t", -1),
    ],
)
def test_bounds_and_widths_change_no_answer(tmp_path, query, expected):
    narrow = {"single": ("float32", 0.1), "small": ("int8", 100), "huge": ("uint64", 1)}
    columns = {name: pa.array([value] * 2, kind) for name, (kind, value) in narrow.items()}
    write(tmp_path, {"a": {"x": [1.0, NAN], "s": [{"x": 1.0}, {"x": NAN}], **columns}})
    assert check_routes_agree(f"select {query}", direct=True) == [repr({"v": expected})]


@pytest.mark.filterwarnings("ignore:SQL ignores case")
@pytest.mark.parametrize(
    ("files", "direct"),
    [
        ({"a": {"x": [123456789]}, "b": {"x": pa.array([0.5], "float32")}}, False),
        ({"a": {"x": [2**53 + 1]}, "b": {"x": [0.5]}}, False),
        ({"a": {"x": [1]}, "b": {"x": ["1"]}}, False),
        ({"a": {"x": [NOON]}, "b": {"x": [NOON.date()]}}, False),
        ({"a": {"x": [SPAN]}, "b": {"x": pa.array([SPAN], "duration[s]")}}, False),
        ({"a": {"x": [{"p": 1}]}, "b": {"x": [{"q": 2}]}}, False),
        ({"a": {"x": [1]}, "b": {"X": [2]}}, False),
        ({"a": {"x": [1], "X": [2]}}, False),
        ({"a": {"": [1]}}, False),
        ({"a[1]": {"x": [1]}, "a1": {"x": [2]}}, False),
        ({"a": {"x": pa.array([-1], "int8")}, "b": {"x": pa.array([2**32 - 1], "uint32")}}, True),
        ({"a": {"x": pa.array([0.1], "float32")}, "b": {"x": [0.1]}}, True),
        ({"a": {"x": pa.array([NOON], "timestamp[ms]")}, "b": {"x": [dt.datetime.max]}}, True),
        ({"a": {"x": [None]}, "b": {"x": ["a"]}, "c": {"x": [None]}}, True),
        ({"a": {"x": [1], "y": [2]}, "b": {"y": [3], "x": [4], "z": [5]}, "c": {"z": [6]}}, True),
        ({"a": {"x": pa.array([], "string"), "y": []}, "b": {"x": [1]}}, True),
        ({"a": {"filename": [1], "file_index": [2], "files": [{"files": 3}]}}, True),
        ({"k=1/a": {"x": [1]}, "k=3000000000/a": {"x": [2]}, "a": {"x": [3]}}, True),
        ({"k=007/a": {"x": [1]}, "k=__HIVE_DEFAULT_PARTITION__/a": {"x": [2]}}, True),
        ({"k=__HIVE_DEFAULT_PARTITION__/a": {"x": [2]}}, True),
        ({"k=1/a": {"k": [2]}}, True),
        ({"k=1/a": {"k": [2]}, "k=3/a": {"x": [4]}}, False),
        ({"k=1/a": {"K": [2]}}, False),
        ({"k=1/a": {"file_index": [5]}}, False),
    ],
)
def test_files_that_differ_give_what_their_records_do(tmp_path, files, direct):
    write(tmp_path, files)
    check_routes_agree("select *, typeof(columns(*)) as 'type of \\0' from t", direct=direct)


def test_columns_that_a_file_lacks_are_treated_as_the_reader_treats_them(tmp_path):
    write(tmp_path, {"a": {"x": [1]}, "b": {"x": [2], "y": [3]}})
    for names in ["y"], ["X"]:
        check_routes_agree("from t", direct=False, columns=names)


def test_typed_partitions_keep_their_values():
    row = {"f": NAN, "b": True, "d": Decimal("1.50"), "at": NOON.replace(tzinfo=dt.UTC), "n": 1}
    fm.from_iterable([row | {"x": 1}]).write_parquet("lake/", partition_by=list(row))
    assert len(check_routes_agree("select *, n + 2147483647 m from t", direct=True)) == 1


def test_types_that_no_record_could_bring_are_kept():
    row = f"select map {{'k': 1}} m, {2**64 - 1}::ubigint u, interval 3 days i, 2::variant v"
    duckdb.sql(row).write_parquet("a.parquet")
    flow = fm.sql("select m['k'] k, u, i, v::int v from t", {"t": fm.read_parquet("a.parquet")})
    assert flow.collect() == [{"k": 1, "u": 2**64 - 1, "i": dt.timedelta(3), "v": 2}]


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
    check_routes_agree("from t", direct=False, with_path=True)
