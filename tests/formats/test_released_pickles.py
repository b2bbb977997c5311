"""The paths that released checkpoints name in their pickles still load."""

import pickle

import pyarrow as pa

from flowmr import pickling
from flowmr.io.commit.encoder import EncodedPart, Fragment


def test_an_arrow_interval_loads_and_is_pickled_under_the_same_path():
    interval = pickle.loads(b"cflowmr.formats.arrow\n_interval\n(I1\nI2\nI3\ntR.")
    assert type(interval) is pa.MonthDayNano
    assert interval == (1, 2, 3)
    assert b"\x14flowmr.formats.arrow" in pickling.dumps(interval)
    assert pickling.loads(pickling.dumps(interval)) == interval


def test_the_encoded_parts_of_a_stored_sql_table_load():
    module = b"cflowmr.formats.output.encoding\n"
    part = pickle.loads(module + b"Part\n(NI2\n]" + module + b"Piece\n(V\nNC\x01xtRatR.")
    assert (type(part), type(part.fragments[0])) == (EncodedPart, Fragment)
    assert (part.reducer, part.records, part.fragments[0].data) == (None, 2, b"x")
