"""`from_arrow` reads tables and queries."""

import datetime

import duckdb
import pyarrow as pa
import pytest
from support.sources import scan

from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError
from flowmr.formats.arrow.reader import ArrowSource
from flowmr.pushdown import Pushdown

pytestmark = pytest.mark.usefixtures("put")
DAY, MOMENT = datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2, 3, 4, 5, 6)


def test_tables_are_read_from_any_position():
    rows = [{"n": n, "s": f"text that is not inline {n % 3}"} for n in range(50)]
    for kind in (pa.string_view(), pa.dictionary(pa.int8(), pa.string())):
        table = pa.Table.from_pylist(rows, pa.schema({"n": pa.int8(), "s": kind}))
        source = ArrowSource(pa.Table.from_batches(table.to_batches(7)))
        assert scan(source, size=99, resume=True) == rows
        assert scan(source, Pushdown(frozenset())) == [{}] * 50
    other = ArrowSource(table.slice(1))
    assert source.open(Options()).identity() != other.open(Options()).identity()


def test_a_query_runs_again_but_a_spent_reader_is_an_error():
    with duckdb.connect() as database:
        query = ArrowSource(database.sql("select 1 as a"))
        assert scan(query) == scan(query) == [{"a": 1}]
    once = ArrowSource(pa.table({"a": [1]}).to_reader())
    assert scan(once) == [{"a": 1}]
    with pytest.raises(InputError, match="only once"):
        scan(once)
    with pytest.raises(ConfigError, match="from_iterable"):
        ArrowSource([{"a": 1}])
