"""`write_database` stores what the driver's own INSERT stores, or fails where that fails."""

import datetime as dt
import enum
import ipaddress
import sqlite3
import uuid
from decimal import Decimal

import numpy
import pandas
import pytest

import flowmr as fm
from flowmr.io.database import connection
from flowmr.io.database.connection import open_database
from flowmr.io.database.insert import TableLoader
from flowmr.io.database.rows import DatabaseOutput, read_inserts
from flowmr.kernels._native import Vector

TOKYO = dt.timezone(dt.timedelta(hours=9))
NOON = dt.datetime(2024, 2, 29, 12, 0, 0, 600_000)
Color = enum.Enum("Color", "RED")
VALUES = [
    *(None, True, 0, 7, 2**40, 2**70, 2.0, 2.5, 0.1 + 0.2, 1e22, 1e-60, 1e300, float("inf")),
    1 + 2**-24,  # Halfway between two floats of 32 bits.
    *(Decimal("2.50"), Decimal("1E+3"), Decimal("Infinity")),
    *("", "5", "t", "a\\b\n\"", "2024-02-29 12:00+09", "{1}", "::1", "0" * 32),
    b"5\\\0\xff",
    *(NOON, NOON.replace(tzinfo=TOKYO), NOON.date(), NOON.time(), dt.time(12, tzinfo=TOKYO)),
    *(dt.timedelta(1, 5), dt.timedelta(-1, 5, 7), dt.timedelta(hours=1), dt.datetime.min),
    *([], [1, None], [2.0, 0.1 + 0.2], ["1", 'a,"'], [[1], [2]], [True], (1, 2)),
    *([NOON.replace(tzinfo=TOKYO)], uuid.UUID(int=7), Color.RED, ipaddress.ip_address("::1")),
]  # fmt: skip
SHARED_TYPES = "boolean, integer, bigint, real, double precision, numeric, text, date, timestamp"
COLUMN_TYPES = {
    "sqlite3": "integer, real, numeric, text, blob",
    "duckdb": "integer, double, text, timestamp",
    "psycopg": f"{SHARED_TYPES}, numeric(9,2), varchar(3), bytea, timestamptz, time, timetz, uuid, "
    "interval, interval day, integer[], numeric[], text[], timestamp[], inet, positive",
}
COLUMN_TYPES["psycopg2"] = COLUMN_TYPES["psycopg"]
SHOWN = {"sqlite3": "quote(v)"}


def insert(database, rows):
    mark = "%s" if database.is_postgresql else "?"
    for row in rows:
        database.cursor.execute(f"INSERT INTO t VALUES ({mark}, {mark})", row)


def find_stored(database, add, values):
    try:
        if database.driver == "duckdb":
            database.run("BEGIN")
        add(database, list(enumerate(values)))
        return database.run(
            f"SELECT {SHOWN.get(database.driver, 'CAST(v AS text)')} FROM t ORDER BY n"
        )
    except Exception:
        return "refused"
    finally:
        database.rollback()


@pytest.mark.filterwarnings("ignore:The default .* adapter:DeprecationWarning")
def test_every_value_goes_into_every_type_as_by_insert(any_db, tmp_path):
    def load(database, rows):
        output = DatabaseOutput(["n", "v"], database.find_kept_classes())
        size = (tmp_path / "rows").write_bytes(output.encode(rows)[1])
        TableLoader(database, ["t"]).load(read_inserts(tmp_path / "rows", 0, size))

    values = VALUES + [numpy.float32(0.1)] * (any_db.driver == "psycopg")
    differences = []
    with open_database(any_db.connect) as database:
        if database.is_postgresql:
            database.run("CREATE DOMAIN positive AS integer CHECK (VALUE > 0)")
            database.run("SET TimeZone = 'America/New_York'")
            database.cursor.connection.commit()
        for kind in COLUMN_TYPES[database.driver].split(", "):
            with database.transaction():
                database.run("DROP TABLE IF EXISTS t")
                database.run(f"CREATE TABLE t (n integer, v {kind})")
            accepted = []
            for batch in [*([value] for value in values), accepted]:
                expected, found = (find_stored(database, add, batch) for add in (insert, load))
                if found != expected:
                    differences.append((kind, batch, found, expected))
                if found != "refused" and batch is not accepted:
                    accepted += batch
            assert len(accepted) > 1
    assert not differences, "\n".join(map(repr, differences))


def write(rows, connect, table="t"):
    with fm.options(engine="inline"):
        return fm.from_iterable(rows).write_database(connect, table)


def after(database, *statements):
    """A `connect` that prepares its session."""

    open_plain, is_duckdb = database.connect, database.driver == "duckdb"

    def connect():
        opened = open_plain()
        for statement in statements:
            (opened if is_duckdb else opened.cursor()).execute(statement)
        return opened

    return connect


TABLE = "CREATE TABLE t (n int, v int)"
COUNT_ROWS = """CREATE FUNCTION count_rows() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN UPDATE t SET v = (SELECT count(*) FROM t) WHERE n = NEW.n; RETURN NULL; END'"""
TRIGGER = "CREATE TRIGGER counts AFTER INSERT ON {} FOR EACH ROW EXECUTE FUNCTION count_rows()"
PARTITIONS = f"{TABLE} PARTITION BY LIST (n); CREATE TABLE part PARTITION OF t DEFAULT"


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ("CREATE TABLE b (n int, v int); CREATE VIEW t AS SELECT * FROM b", [(1, 0), (2, 0)]),
        (f"{TABLE}; CREATE RULE r AS ON INSERT TO t WHERE NEW.n = 1 DO INSTEAD NOTHING", [(2, 0)]),
        (f"{TABLE}; {COUNT_ROWS}; {TRIGGER.format('t')}", [(1, 1), (2, 2)]),
        (f"{PARTITIONS}; {COUNT_ROWS}; {TRIGGER.format('part')}", [(1, 1), (2, 2)]),
        ("CREATE TABLE t (n int GENERATED BY DEFAULT AS IDENTITY, v int)", [(1, 0), (2, 0)]),
        ("CREATE TABLE t (n int GENERATED ALWAYS AS IDENTITY, v int)", "identity"),
        ("CREATE TABLE t (n int, v int GENERATED ALWAYS AS (n) STORED)", "generated"),
    ],
    ids=["view", "rule", "trigger", "partition", "default", "identity", "generated"],
)
def test_a_tables_own_behaviour_is_that_of_insert(postgres, schema, expected):
    postgres(schema)
    if isinstance(expected, str):
        with pytest.raises(fm.OutputError, match=expected):
            write([(1, 0), (2, 0)], postgres.connect)
    else:
        write([(1, 0), (2, 0)], postgres.connect)
        assert postgres("SELECT * FROM t ORDER BY n") == expected


def test_row_level_security_is_obeyed(postgres):
    role = f"clerk_{postgres.driver}"
    postgres(
        f"{TABLE}; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (n > 0); "
        f"CREATE ROLE {role}; GRANT ALL ON t TO {role}; GRANT USAGE ON SCHEMA public TO {role}"
    )
    write([(1, 0)], after(postgres, f"SET ROLE {role}"))
    with pytest.raises(fm.OutputError, match="violates row-level security"):
        write([(-1, 0)], after(postgres, f"SET ROLE {role}"))
    assert postgres("SELECT * FROM t") == [(1, 0)]


def test_the_sessions_search_path_and_temporary_views_choose_the_table(postgres):
    postgres(
        f"{TABLE}; DROP SCHEMA IF EXISTS staging CASCADE; CREATE SCHEMA staging; "
        "CREATE TABLE staging.t (LIKE t)"
    )
    write([(1, 0)], after(postgres, "SET search_path = staging"))
    write([(2, 0)], after(postgres, "CREATE TEMP VIEW t AS SELECT * FROM staging.t"))
    assert postgres("SELECT n FROM staging.t ORDER BY n") == [(1,), (2,)]
    assert postgres("SELECT * FROM t") == []


def test_ordinary_loads_are_copied(postgres, monkeypatch):
    monkeypatch.delattr(connection.Database, "insert")
    postgres(
        "CREATE TABLE t (id serial PRIMARY KEY, up int REFERENCES t, b bool, x float8, y real, "
        "z numeric, d numeric, s text, day date, at timestamptz, doc jsonb)"
    )
    row = {"up": None, "b": True, "x": 0.1, "y": 0.1, "z": 0.1, "d": Decimal("0.1"), "s": "a"}
    row |= {"day": NOON.date(), "at": NOON.replace(tzinfo=TOKYO), "doc": {"k": [1]}}
    assert write([row, row | {"x": numpy.float64(1), "at": pandas.NaT}], postgres.connect) == 2


def test_registered_adapters_are_used(db, monkeypatch):
    db("CREATE TABLE t (x float, at text)")
    adapters = {float: lambda value: str(round(value)), pandas.Timestamp: lambda value: "then"}

    def connect():
        opened = db.connect()
        for cls, adapt in adapters.items():
            if db.driver == "psycopg":
                from psycopg.adapt import Dumper

                methods = {"dump": lambda _, value, adapt=adapt: adapt(value).encode()}
                opened.adapters.register_dumper(cls, type("Own", (Dumper,), methods))
            elif db.driver == "psycopg2":
                from psycopg2 import extensions

                def quote(value, adapt=adapt):
                    return extensions.QuotedString(adapt(value))

                monkeypatch.setitem(extensions.adapters, (cls, extensions.ISQLQuote), quote)
            else:
                monkeypatch.setitem(sqlite3.adapters, (cls, sqlite3.PrepareProtocol), adapt)
                sqlite3.register_adapter(cls, adapt)
        return opened

    write([(1.25, pandas.Timestamp(NOON))], connect)
    write([(1.25, "then")], connect)
    assert db("SELECT * FROM t") == [(1, "then")] * 2


@pytest.mark.services
@pytest.mark.parametrize("postgres", ["psycopg"], indirect=True)
def test_psycopgs_cursor_and_row_factories_change_nothing(postgres):
    import psycopg

    postgres("CREATE TABLE t (n int, v numeric)")
    for cursor in psycopg.RawCursor, psycopg.ClientCursor:

        def connect(cursor=cursor):
            return postgres.connect(cursor_factory=cursor, row_factory=psycopg.rows.scalar_row)

        write([(2.0, 1)], connect)
    with fm.options(engine="inline"):
        assert fm.read_database(connect, "SELECT * FROM t").collect() == [{"n": 2, "v": 1}] * 2


LISTED = [
    ("boolean", [True, False]),
    ("bigint", [1, -(2**63), 2**63 - 1]),
    ("ubigint", [0, 2**63 - 1]),
    ("double", [1, 2**53 + 1]),
    ("decimal(30, 2)", [1, 2**63 - 1]),
    ("float", [0.1, float("nan"), float("-inf"), -0.0, 1 + 2**-24]),
    ("double", [0.1 + 0.2, float("nan"), 1e300]),
    ("decimal(20, 2)", [Decimal("2.505"), Decimal("-0.0049"), Decimal("1E+15"), Decimal(7)]),
    ("varchar", ["", "NULL", "[a]", "é\0'"]),
    ("blob", [b"", b"\\x00\xff"]),
    ("date", [dt.date.min, NOON.date(), dt.date.max]),
    ("timestamp", [dt.datetime.min, NOON, dt.datetime.max]),
    ("timestamp", [NOON.replace(tzinfo=TOKYO)] * 2),
    ("timestamptz", [NOON, NOON]),
    ("timestamptz", [NOON.replace(tzinfo=TOKYO)] * 2),
    ("decimal(38, 2)", [Decimal("1" * 26), Decimal("0.00499999999")]),
    ("integer[]", []),
]


def test_duckdb_takes_common_types_as_lists_and_stores_the_same(duck, monkeypatch):
    def load(database, rows):
        columns = [Vector.from_list(list(column)) for column in zip(*rows, strict=True)]
        TableLoader(database, ["t"]).load([(("n", "v"), columns)])

    def check(kind, values):
        database.run(f"CREATE OR REPLACE TABLE t (n integer, v {kind})")
        expected, found = (find_stored(database, add, [None, *values]) for add in (insert, load))
        assert found == expected != "refused", kind

    with open_database(after(duck, "SET TimeZone = 'America/New_York'")) as database:
        check("decimal(38, 2)", [Decimal("1" * 35), Decimal("0.00499999999")])
        monkeypatch.delattr(connection.Database, "insert")
        for kind, values in LISTED:
            check(kind, values)


def test_a_value_that_duckdb_refuses_is_reported_by_its_column_alone(duck):
    duck(TABLE)
    with pytest.raises(fm.OutputError, match=r"1099511627776 .* column v\b") as caught:
        write([(1, 777), (2, 2**40)], duck.connect)
    assert "777" not in str(caught.value).replace(str(2**40), "")


def test_a_duckdb_row_may_refer_to_an_earlier_one(duck):
    duck("CREATE TABLE t (n int PRIMARY KEY, v int REFERENCES T (n))")
    assert write([(1, None), (2, 1), (3, 2)], duck.connect) == 3


def test_duckdb_is_read_and_written_in_the_session_that_connect_gives(duck):
    duck(f"{TABLE}; CREATE SCHEMA staging; CREATE TABLE staging.t (n int, v timestamptz)")
    session = "USE staging", "SET TimeZone = 'Asia/Tokyo'", "CREATE TEMP MACRO twice(n) AS 2 * n"
    connect = after(duck, *session, "BEGIN")
    write([(1, NOON)], connect)
    query = "SELECT twice(n) AS n, v FROM t"
    for key in None, "n":
        with fm.options(engine="inline"):
            rows = fm.read_database(connect, query, partition_by=key).collect()
        assert rows == [{"n": 2, "v": NOON.replace(tzinfo=TOKYO)}]
    assert duck("FROM main.t") == []


@pytest.mark.filterwarnings("ignore:The default .* adapter:DeprecationWarning")
def test_numpy_and_pandas_values_are_stored_as_pythons_own(any_db):
    any_db("CREATE TABLE t (n int, b boolean, x float8, t timestamp, span interval)")
    span = None if any_db.driver == "sqlite3" else dt.timedelta(1, 5)
    plain = 1, True, 0.5, NOON, span
    by_numpy = numpy.int8(1), numpy.bool_(True), numpy.float32(0.5), numpy.datetime64(NOON, "ns")
    rows = [
        plain,
        (*by_numpy, numpy.timedelta64(span or "NaT", "ns")),
        (*plain[:3], pandas.Timestamp(NOON), pandas.Timedelta(span)),
        (pandas.NA, pandas.NA, None, pandas.NaT, numpy.timedelta64("NaT", "s")),
    ]
    write(rows, any_db.connect)
    first, *others = any_db("SELECT * FROM t")
    assert others == [first, first, (None,) * 5]


def test_a_numpy_parameter_finds_its_row(any_db):
    any_db.numbers(3)
    query = f"SELECT n FROM numbers WHERE n = {any_db.mark}"
    with fm.options(engine="inline"):
        rows = fm.read_database(any_db.connect, query, params=[numpy.int64(1)]).collect()
    assert rows == [{"n": 1}]


def test_numpy_values_within_arrays_and_json_are_converted(postgres):
    postgres("CREATE TABLE t (times timestamp[], doc jsonb, x jsonb)")
    doc = {"k": [numpy.int64(1), numpy.float32(0.5)]}
    write([(numpy.array([NOON], "M8[ns]"), doc, numpy.float32(0.5))], postgres.connect)
    assert postgres("SELECT * FROM t") == [([NOON], {"k": [1, 0.5]}, 0.5)]
    with pytest.raises(fm.OutputError, match="column 'doc' takes JSON"):
        write([{"doc": {"k": Decimal(1)}}], postgres.connect)


@pytest.mark.parametrize(
    "value", [range(1), "\ud800", numpy.datetime64(1, "ns"), numpy.timedelta64(1, "M")], ids=ascii
)
def test_a_value_that_cannot_be_sent_is_refused_by_its_column(any_db, value):
    any_db("CREATE TABLE t (n int, v text)")
    with pytest.raises(fm.OutputError, match="column 'v'"):
        write([*[(1, "a")] * 300, (1, value)], any_db.connect)
    assert any_db("SELECT * FROM t") == []


@pytest.mark.parametrize("value", [Decimal("1.10"), 2**63, dt.timedelta(1), [1]], ids=repr)
def test_what_sqlite_lacks_is_refused_by_its_column_and_loads_as_text(sqlite, value):
    sqlite("CREATE TABLE t (n int, v text)")
    with pytest.raises(fm.OutputError, match=r"(?s)column 'v'.*such as text"):
        write([(1, value)], sqlite.connect)
    write([(1, str(value))], sqlite.connect)
    assert sqlite("SELECT v FROM t") == [(str(value),)]
