"""MySQL's two common drivers, on a real MariaDB."""

import datetime as dt
from decimal import Decimal

import numpy
import pandas
import pytest

import flowmr as fm

pytestmark = pytest.mark.services


def test_percent_signs_in_names_stay_as_given(mariadb, tmp_path):
    names = ["50% off", "%s", "%(a)s", "%%", "b`"]
    columns = ", ".join(f"`{name.replace('`', '``')}` int" for name in names)
    mariadb(f"CREATE TABLE `t%` ({columns})")
    rows = [dict.fromkeys(names, n) for n in range(3)]
    with fm.options(checkpoint=tmp_path / "checkpoint"):
        assert fm.from_iterable(rows).write_database(mariadb.connect, "t%") == 3
    assert fm.read_database(mariadb.connect, "SELECT * FROM `t%`").collect() == rows
    query = "SELECT * FROM (SELECT 1 AS a) a JOIN (SELECT 2 AS `{}`) b WHERE a = %s"
    query = query.format("50%% off" if mariadb.driver == "pymysql" else "50% off")
    flow = fm.read_database(mariadb.connect, query, params=[1], partition_by="50% off")
    assert flow.collect() == [{"a": 1, "50% off": 2}]


def test_values_survive_the_round_trip(mariadb):
    mariadb("CREATE TABLE t (n bigint, d decimal(4, 2), s text, b blob, at datetime(6), span time)")
    at, span = dt.datetime(2024, 2, 29, 12, 0, 0, 5), dt.timedelta(1, 5)
    plain = 2**62, Decimal("1.10"), "100%s '\\ 🙂", b"\0\xff", at, span
    times = numpy.datetime64(at, "ns"), pandas.Timedelta(span)
    rows = [plain, (numpy.int64(2**62), *plain[1:4], *times), (pandas.NA,) * 4 + (pandas.NaT,) * 2]
    fm.from_iterable(rows).write_database(mariadb.connect, "t")
    found = fm.read_database(mariadb.connect, "SELECT * FROM t").collect()
    assert [tuple(row.values()) for row in found] == [plain, plain, (None,) * 6]


def test_autocommit_does_not_split_the_transaction(mariadb):
    mariadb("CREATE TABLE t (n int UNIQUE, m int)")
    rows = fm.from_iterable([{"n": 1}, {"n": 1, "m": 1}])
    connect = mariadb.connect
    with pytest.raises(fm.OutputError, match="Duplicate"):
        rows.write_database(lambda: connect(autocommit=True), "t")
    assert not mariadb("SELECT * FROM t")
