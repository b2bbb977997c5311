"""Dates, times, decimals and bytes cross Arrow and Parquet as vectors, with pyarrow's values."""

import io
import random
import subprocess
import sys
from collections import namedtuple
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import flowmr as fm
from flowmr.errors import InputError, OutputError
from flowmr.extras import is_installed
from flowmr.formats.arrow.convert import to_record_batch, to_records, to_values
from flowmr.formats.arrow.vectors import from_vector
from flowmr.formats.parquet.footer import Footer
from flowmr.formats.parquet.pages import PageDecoder
from flowmr.kernels._native import Vector, unpack_arrow

OSLO = ZoneInfo("Europe/Oslo")
# Oslo's clocks went back at this second.
FOLD = 1698541200
PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6}


def timestamps(unit):
    def draw(rng):
        second = rng.choice([FOLD + rng.randint(-4000, 4000), rng.randint(-6 * 10**10, 10**11)])
        return second * PER_SECOND[unit] + rng.randrange(PER_SECOND[unit])

    return draw


def decimals(digits, scale):
    def draw(rng):
        most = 10 ** rng.choice([0, digits, rng.randint(0, digits)]) - 1
        return Decimal(f"{rng.choice([most, -most, rng.randint(-most, most)])}e-{scale}")

    return draw


FLAT = {
    pa.date32(): lambda rng: rng.choice([-719162, 2932896, rng.randint(-(10**5), 10**5)]),
    pa.date64(): lambda rng: 86_400_000 * rng.randint(-(10**5), 10**5),
    pa.time32("s"): lambda rng: rng.randrange(86400),
    pa.time32("ms"): lambda rng: rng.randrange(86400 * 10**3),
    pa.time64("us"): lambda rng: rng.randrange(86400 * 10**6),
    pa.time64("ns"): lambda rng: rng.randrange(86400 * 10**6) * 1000,
    **{
        pa.timestamp(unit, zone): timestamps(unit)
        for unit in PER_SECOND
        for zone in (None, "UTC", "-03:30", "Europe/Oslo")
    },
    pa.decimal32(9, 2): decimals(9, 2),
    pa.decimal64(18, 0): decimals(18, 0),
    pa.decimal128(4, 4): decimals(4, 4),
    pa.decimal128(12, 2): decimals(12, 2),
    pa.decimal128(38, 10): decimals(28, 10),
    pa.decimal256(60, 30): decimals(28, 30),
    **dict.fromkeys(
        [pa.binary(), pa.large_binary(), pa.binary_view()],
        lambda rng: rng.randbytes(rng.randint(0, 40)),
    ),
    pa.binary(3): lambda rng: rng.randbytes(3),
}
TYPES = {
    **FLAT,
    **{pa.duration(unit): lambda rng: rng.randint(-(10**12), 10**12) for unit in PER_SECOND},
    pa.list_(pa.decimal128(9, 3)): lambda rng: [decimals(9, 3)(rng)] * rng.randint(0, 2),
    pa.struct({"day": pa.date32(), "tags": pa.list_(pa.binary())}): lambda rng: {
        "day": rng.choice([None, rng.randint(0, 9)]),
        "tags": [b"\xff"] * rng.randint(0, 2),
    },
}


def draw_array(kind, rng, length, nulls):
    return pa.array(
        [None if rng.random() < nulls else TYPES[kind](rng) for _ in range(length)], kind
    )


def assert_converts_as_pyarrow(values):
    """Gives whether the values were copied as buffers."""
    copied, expected = from_vector(Vector.from_list(values)), pa.array(values)
    if copied is not None:
        copied.validate(full=True)
        assert (copied.type, copied) == (expected.type, expected)
    return copied is not None


@pytest.mark.parametrize("kind", TYPES, ids=str)
def test_arrays_cross_both_ways_as_buffers(kind):
    if getattr(kind, "tz", None) and "pytz" in type(pa.scalar(0, kind).as_py().tzinfo).__module__:
        pytest.skip("this pyarrow gives pytz's zones, which stay objects")
    rng, copies = random.Random(str(kind)), 0
    for _ in range(15):
        array = draw_array(kind, rng, rng.randint(1, 12), rng.choice([0, 0.3, 1]))
        array = array.slice(rng.randrange(len(array)))
        expected = array.to_pylist()
        assert repr(to_values(array).to_list()) == repr(expected)
        copies += assert_converts_as_pyarrow(expected)
    assert copies >= (5 if getattr(kind, "tz", "") == "Europe/Oslo" else 15)


@pytest.mark.parametrize("kind", FLAT, ids=str)
def test_pages_give_what_pyarrow_reads(kind):
    if getattr(kind, "tz", None) and is_installed("pytz"):
        pytest.skip("pyarrow chooses the zone")
    if (
        pa.types.is_decimal(kind)
        and kind.bit_width < 128
        and int(pa.__version__.split(".")[0]) < 22
    ):
        pytest.skip("this pyarrow cannot write the sample")
    rng = random.Random(str(kind))
    for _ in range(6):
        file = io.BytesIO()
        pq.write_table(
            pa.table({"x": draw_array(kind, rng, 60, rng.choice([0, 0.3]))}),
            file,
            use_dictionary=rng.random() < 0.5,
            store_schema=rng.random() < 0.7,
            store_decimal_as_integer=rng.random() < 0.5,
            data_page_version=rng.choice(["1.0", "2.0"]),
            data_page_size=1,
            write_batch_size=16,
        )
        data = file.getvalue()

        def read(start, stop, data=data):
            return data[start:stop]

        footer = Footer(read, len(data))
        column = footer.find_column("x")
        decoder = PageDecoder(read, column, footer.find_chunk(footer.groups[0], column.leaf), 64)
        found = [value for size in (7, 30, 23) for value in decoder.take(size).to_list()]
        assert repr(found) == repr(pq.ParquetFile(file).read()["x"].to_pylist())


def test_reading_these_types_does_not_import_pyarrow(tmp_path):
    row = {"a": datetime(2024, 1, 2), "b": Decimal("1.50"), "c": date.max, "d": time(1), "e": b"x"}
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "a.parquet")
    script = (
        "import sys, flowmr as fm; fm.configure(engine='inline');"
        "print(fm.read_parquet(sys.argv[1]).collect(), 'pyarrow' in sys.modules)"
    )
    command = [sys.executable, "-c", script, tmp_path / "a.parquet"]
    assert subprocess.check_output(command, text=True) == f"{[row]} False\n"


def test_an_odd_column_is_one_column_of_a_vector(tmp_path):
    table = pa.table(
        {
            "day": [date.min, None],
            "map": pa.array([[("a", 1)], None], pa.map_(pa.string(), pa.int8())),
            "nanos": pa.array([1, 2000], pa.timestamp("ns")),
            "wide": [Decimal(10**30), Decimal(1)],
            "uuid": pa.array([b"0" * 16, None], pa.uuid()),
        }
    )
    pytest.importorskip("pandas")
    assert repr(to_records(table.to_batches()[0]).to_list()) == repr(table.to_pylist())
    pq.write_table(table, tmp_path / "a.parquet")
    with fm.options(engine="inline"):
        for name in table.column_names:
            found = fm.read_parquet(tmp_path / "a.parquet", columns=[name]).collect()
            assert repr(found) == repr(table.select([name]).to_pylist())


@pytest.mark.parametrize(
    "array",
    [
        pa.array([2932897], pa.date32()),
        pa.array([2**62], pa.timestamp("ms")),
        pa.array([-(2**63)], pa.timestamp("us")),
        pa.array([253402300799_000_000], pa.timestamp("us", "+01:00")),
        pa.array([253402300799_000_000], pa.timestamp("us", "Europe/Oslo")),
    ],
    ids=lambda array: str(array.type),
)
def test_a_time_beyond_the_calendar_is_an_error(array, tmp_path):
    pq.write_table(pa.table({"x": array}), tmp_path / "a.parquet")
    with fm.options(engine="inline"), pytest.raises(InputError):
        fm.read_parquet(tmp_path / "a.parquet").collect()


def test_nanoseconds_are_read_only_if_none_is_lost():
    def unpack(ticks):
        return unpack_arrow("tsn:", 0, 1, None, ticks.to_bytes(8, "little", signed=True), None)

    assert unpack(-1000).to_list() == [datetime(1969, 12, 31, 23, 59, 59, 999999)]
    assert unpack(-1) is None


def test_decimals_get_the_precision_that_pyarrow_infers():
    rng = random.Random(1)
    texts = ["0", "-0.00", "0E+3", "1.5E+3", "0.001", "-12.5", "9" * 28, "1E-20", "100", "1E+37"]
    samples = ([Decimal(text) for text in rng.sample(texts, 3)] for _ in range(100))
    assert sum(map(assert_converts_as_pyarrow, samples)) > 50


def test_what_lies_under_a_null_struct_does_not_widen_its_type():
    fields = Vector.from_list([{"x": Decimal("1.5")}, {"x": Decimal("1234.5678")}])
    structs = unpack_arrow("+s", 0, 2, b"\x01", None, fields)
    assert from_vector(structs).type == pa.array(structs.to_list()).type


@pytest.mark.parametrize(
    ("value", "kind"),
    [
        (datetime(2023, 3, 26, 2, 30, tzinfo=OSLO), None),
        (datetime(2024, 1, 1, tzinfo=timezone(timedelta(seconds=30))), None),
        (datetime.min.replace(tzinfo=timezone(timedelta(hours=1))), None),
        (datetime(2024, 1, 1, microsecond=1), pa.timestamp("ms")),
        (datetime(2024, 1, 1, tzinfo=UTC), pa.timestamp("us")),
        (Decimal("1.234"), pa.decimal128(9, 2)),
        (Decimal("123.4"), pa.decimal128(4, 2)),
    ],
)
def test_a_value_that_would_change_is_refused(value, kind):
    with pytest.raises(OutputError):
        to_record_batch(Vector.from_list([{"x": value}]), kind and pa.schema({"x": kind}))


def test_a_schema_widens_decimals_and_changes_units():
    schema = pa.schema({"price": pa.decimal128(12, 2), "at": pa.timestamp("s", "UTC")})
    rows = [{"price": Decimal("-1.5"), "at": datetime(2024, 1, 1, tzinfo=UTC)}]
    assert to_record_batch(Vector.from_list(rows), schema) == pa.RecordBatch.from_pylist(
        rows, schema
    )


@dataclass
class Sale:
    day: date
    price: Decimal = field(default=Decimal(1))

    def __post_init__(self):
        self.note = "not a field"


@dataclass
class Doubled:
    price: int


Doubled.price = property(
    lambda self: 2 * vars(self)["price"], lambda self, value: vars(self).update(price=value)
)
Visit = namedtuple("Visit", "day price")


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (Sale(date.max), {"day": date.max, "price": Decimal(1)}),
        (Visit(date.max, Decimal(1)), {"day": date.max, "price": Decimal(1)}),
        (Doubled(2), {"price": 4}),
    ],
)
def test_records_of_a_class_give_their_fields(record, expected):
    assert to_record_batch(Vector.from_field([record] * 2)).to_pylist() == [expected] * 2


def test_map_batches_joins_batches_and_shows_them_in_an_error():
    rows = [{"day": date.fromordinal(n), "price": Decimal(n)} for n in range(1, 20_001)]
    with fm.options(engine="inline"):
        flow = fm.from_arrow(pa.Table.from_pylist(rows))
        assert flow.map_batches(lambda batch: batch, size=5000, format="arrow").collect() == rows
        with pytest.raises(fm.StepError, match=r"record: \[\{'day'"):
            flow.map_batches(lambda batch: 1 / 0, format="arrow").collect()
