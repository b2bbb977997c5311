"""A file that is not text is named for what it is, however leniently it is read."""

import bz2
import gzip
import io
import os
import sqlite3
import tarfile
import threading
import zipfile
from contextlib import closing
from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet
import pytest
from support.sources import read

from flowmr.errors import InputError
from flowmr.formats.csv.reader import CsvSource
from flowmr.formats.json.array_reader import JsonArraySource
from flowmr.formats.json.reader import JsonSource
from flowmr.formats.text.reader import TextSource
from flowmr.io.files.compression import compress

pytestmark = pytest.mark.usefixtures("put")

TEXT = b"a,b\n1,2\n"


def zipped(*names):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name in names:
            archive.writestr(name, TEXT)
    return stream.getvalue()


def tarred():
    stream, header = io.BytesIO(), tarfile.TarInfo("a.csv")
    header.size = len(TEXT)
    with tarfile.open(fileobj=stream, mode="w") as archive:
        archive.addfile(header, io.BytesIO(TEXT))
    return stream.getvalue()


def written(write, **settings):
    write(pa.table({"a": [1, 2]}), stream := io.BytesIO(), **settings)
    return stream.getvalue()


def database():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE t (a)")
        return connection.serialize()


READABLE = [
    *(("gzip", gzip.compress(TEXT)), ("bzip2", bz2.compress(TEXT))),
    *(("xz", compress(TEXT, ".xz")), ("zstd", compress(TEXT, ".zst"))),
    *(("zip archive", zipped("a.csv")), ("tar archive", tarred())),
]
OTHERS = [
    ("Excel workbook", zipped("[Content_Types].xml", "xl/workbook.xml")),
    ("LZ4", pa.compress(TEXT, "lz4", asbytes=True)),
    ("Parquet", written(pa.parquet.write_table)),
    ("ORC", written(pa.orc.write_table)),
    ("ORC", written(pa.orc.write_table, compression="zlib")),
    ("Arrow", written(pa.feather.write_feather)),
    ("SQLite", database()),
    ("7z", b"7z\xbc\xaf\x27\x1c\0\4"),
    ("RAR", b"Rar!\x1a\7\1\0"),
    ("Snappy", b"\xff\6\0\0sNaPpY\1\x0c\0\0"),
    ("Avro", b"Obj\1\4\x14avro.codec\x08null"),
]


def test_no_reader_takes_another_format_for_text(put):
    for kind, content in READABLE + OTHERS:
        name = put("a.csv", content)
        for source in (
            *(TextSource(name), TextSource(name, errors="replace")),
            *(TextSource(name, encoding="latin-1"), TextSource(name, encoding="utf-16")),
            CsvSource(name, encoding="latin-1", on_error="skip"),
            *(JsonSource(name, on_error="skip"), JsonArraySource(name, on_error="skip")),
        ):
            for size in 4, None:
                with pytest.raises(InputError, match=f"this is .*{kind}") as caught:
                    read(source, size)
                assert "encoding" not in str(caught.value)
    with pytest.raises(InputError, match="Snappy"):
        read(TextSource(put("a.snappy", pa.compress(TEXT * 9, "snappy", asbytes=True))))


def test_the_advice_to_rename_works(put):
    for name, content in [
        *(("a", each) for _, each in READABLE),
        ("a.gz", gzip.compress(tarred())),
    ]:
        with pytest.raises(InputError, match="Rename it") as caught:
            read(CsvSource(put(name, content)))
        renamed = "b" + str(caught.value).split()[-1].removesuffix(".")
        assert read(CsvSource(Path(name).rename(renamed))) == [{"a": "1", "b": "2"}]


def test_a_pipe_is_told_the_command_that_decompresses_it():
    os.mkfifo("fifo")
    threading.Thread(target=Path("fifo").write_bytes, args=[gzip.compress(TEXT)]).start()
    with pytest.raises(InputError, match="Pipe it through `gzip -dc`"):
        read(TextSource("fifo", errors="replace"))


def test_text_that_begins_like_a_signature_is_read(put):
    starts = ["PAR1,PAR2", "PAR1", "ORC", "ORCID", "ORC\1x\1é", "PK", "BZh91AY&SY", "Obj", "Obj\1x"]
    starts += ["Rar!", "7z", "SQLite format 3", "ARROW1", "SEQ", "(µ/ý", " " * 257 + "ustar  "]
    for start in starts:
        name = put("a.txt", f"{start}\nnext é\n".encode("latin-1"))
        assert read(TextSource(name, encoding="latin-1")) == [start, "next é"]
    assert read(TextSource(put("a.snappy", "text"))) == ["text"]
