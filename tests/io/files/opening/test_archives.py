"""An archive gives its members, each as a file of its own."""

import gzip
import io
import itertools
import random
import stat
import tarfile
import zipfile
from pathlib import Path

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.sources import origins, read, scan

import flowmr as fm
from flowmr.cli.main import main
from flowmr.config.options import Options
from flowmr.formats.csv.reader import CsvSource
from flowmr.formats.json.array_reader import JsonArraySource
from flowmr.formats.json.reader import JsonSource
from flowmr.formats.parquet.reader import ParquetSource
from flowmr.formats.text.reader import TextSource
from flowmr.io.files.compression import compress
from flowmr.io.files.whole_files import WholeFileSource

pytestmark = pytest.mark.usefixtures("put")

SUFFIXES = {".zip": None, ".tar": "", ".tgz": ".gz", ".TAR.GZ": ".gz"} | {
    f".tar{each}": each for each in (".bz2", ".xz", ".zst")
}
CLUTTER = ["__MACOSX/d/._a.csv", "d/._a.csv", ".DS_Store", "_SUCCESS", "_temporary/0/a.csv"]


def make_tar(members):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for kind in tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE:
            header = tarfile.TarInfo(f"./kind-{kind.decode()}")
            header.type, header.linkname = kind, "elsewhere"
            archive.addfile(header)
        for name, content in members.items():
            header = tarfile.TarInfo(f"./{name}")
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return stream.getvalue()


def make_zip(members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
        archive.mkdir("directory")
        link = zipfile.ZipInfo("link")
        link.external_attr = stat.S_IFLNK << 16
        archive.writestr(link, "elsewhere")
    return stream.getvalue()


def pack(name, members):
    codec = next(SUFFIXES[each] for each in SUFFIXES if name.lower().endswith(each.lower()))
    Path(name).write_bytes(
        make_zip(members) if codec is None else compress(make_tar(members), codec)
    )
    return name


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_each_member_has_its_own_header_lines_and_path(suffix):
    members = {
        "d/b.csv": b'\xef\xbb\xbfa,b\n1,"x\ny"\n2,z',
        **dict.fromkeys(CLUTTER, b"\0\5\x16\7"),
        "empty.csv": b"",
        "header.csv": b"a,b\n",
        "é/a.csv.gz": gzip.compress(b"\xef\xbb\xbfb;a\r\nw;3\r\n"),
        "inner.zip": make_zip({"deep.tar": make_tar({"c.csv": b"a\n4\n"})}),
    }
    name = pack(f"all{suffix}", members)
    rows = [{"a": "1", "b": "x\ny"}, {"a": "2", "b": "z"}, {"b": "w", "a": "3"}, {"a": "4"}]
    places = [("d/b.csv", 2), ("d/b.csv", 4), ("é/a.csv.gz", 2), ("inner.zip/deep.tar/c.csv", 2)]
    places = [(f"{name}/{member}", line) for member, line in places]
    for settings in {"mappers": 1}, {"mappers": 1, "load": True}, {"mappers": 4}:
        assert read(CsvSource(name), **settings) == rows
        assert origins(CsvSource(name), 3, **settings) == places
    paths = [path for path, _ in read(CsvSource(name, with_path=True))]
    assert paths == [path for path, _ in places]


def test_every_reader_of_text_reads_members_and_read_files_does_not():
    name = pack("a.zip", {"a": b"[1,\n2]\n", "b": b'{"k": 3}'})
    assert read(TextSource(name)) == ["[1,", "2]", '{"k": 3}']
    assert read(JsonArraySource(name), 2) == read(JsonArraySource(name)) == [1, 2, {"k": 3}]
    assert read(WholeFileSource(name)) == [(name, Path(name).read_bytes())]
    name = pack("a.tgz", {"k=1/a": '{"é": 1}'.encode("utf-16"), "k=x/b": "{}".encode("utf-16")})
    source = JsonSource(name, encoding="utf-16", partitions=True)
    assert read(source) == [{"é": 1, "k": "1"}, {"k": "x"}]


def test_partitions_in_archives_are_typed_as_those_outside():
    names = pack("a.zip", {"n=1/zip=12/a": b"{}"}), pack("b.tgz", {"n=2/zip=007/a": b"{}"})
    rows = [{"n": 1, "zip": "12"}, {"n": 2, "zip": "007"}]
    assert read(JsonSource(names, partitions=True)) == rows


def test_a_checkpoint_that_took_a_tar_file_for_text_is_not_resumed():
    source = TextSource(pack("a.tgz", {"a": b"one"}))
    assert source.open(Options()).identity() != [file.identity() for file in source.paths.expand()]


@pytest.mark.parametrize("name", ["a.zip", "a.tgz"])
def test_a_run_can_resume_after_any_split(monkeypatch, name):
    monkeypatch.setattr("flowmr.io.lines.sharing.SharingChoice.is_small", lambda *_: False)
    rng, numbers = random.Random(1), itertools.count()
    tables = [list(itertools.islice(numbers, rng.randrange(6))) for _ in range(12)]
    texts = ("\n".join(map(str, ["n", *table])) + rng.choice(["", "\n"]) for table in tables)
    source = CsvSource(pack(name, {f"{n}.csv": text.encode() for n, text in enumerate(texts)}))
    for size in 1, 7, 40:
        assert scan(source, size=size, resume=True) == [{"n": str(n)} for t in tables for n in t]


def test_a_damaged_archive_is_named_and_never_ends_early():
    members = {f"{n}.txt": random.Random(n).randbytes(700).hex().encode() for n in range(3)}
    tar, zipped = make_tar(members), make_zip(members)
    second = tar.index(b"./1.txt")
    damaged = [
        *(("a.tar", tar[:cut]) for cut in (100, second, second + 100, second + 600)),
        ("a.tar", tar[:second] + b"?" + tar[second + 1 :]),
        ("a.tar", tar[:second] + bytes(512) + tar[second + 512 :]),
        ("a.tgz", gzip.compress(tar)[:-4]),
        ("a.tgz", gzip.compress(tar)[:-8] + bytes(8)),
        ("a.zip", zipped[:-30]),
        ("a.zip", zipped[:300] + b"???" + zipped[303:]),
        ("a.zip", b"<html>\nNot found\n</html>\n"),
    ]
    for name, content in damaged:
        Path(name).write_bytes(content)
        with pytest.raises(fm.InputError, match=r"damaged|cut short"):
            read(JsonSource(name, encoding="latin-1", on_error="skip"))


def test_what_cannot_be_read_as_one_set_of_files_is_refused(put):
    zipped = bytearray(make_zip({"a.txt": b"x"}))
    zipped[zipped.index(b"PK\1\2") + 8] |= 1
    tar = make_tar({"a.txt": b"x"})
    for name, content, message in [
        ("a.zip", zipped, "a.zip/a.txt: this member is encrypted"),
        ("a.tar", tar + tar, "two versions of a.txt"),
        ("a.tar", make_tar({"_a.txt": b"x"}), "holds no files"),
    ]:
        with pytest.raises(fm.InputError, match=message):
            read(TextSource(put(name, content)))


def test_joined_archives_and_text_with_the_name_of_one_are_read(put):
    joined = b"".join(gzip.compress(make_tar({name: name.encode()})) for name in "ab")
    assert read(TextSource(put("a.tar.gz", joined))) == ["a", "b"]
    for name in "b.zip", "b.tar", "b.tar.gz":
        content = compress(b"a\nb\n", ".gz" * name.endswith("gz"))
        assert read(TextSource(put(name, content))) == ["a", "b"]


def test_read_parquet_names_the_url_that_reads_a_zip_file():
    stream, rows = io.BytesIO(), [{"n": n, "nested": [n]} for n in range(500)]
    pq.write_table(pa.Table.from_pylist(rows), stream, row_group_size=100)
    name = pack("a.zip", {"d/a.parquet": stream.getvalue()})
    with pytest.raises(fm.InputError, match="archive") as caught:
        read(ParquetSource(name))
    assert read(ParquetSource(str(caught.value).split("'")[1]), 1000) == rows


def test_a_member_that_a_url_names_is_inflated_once(put, monkeypatch):
    text = b"".join(b"%d\n" % n for n in range(200_000))
    sizes, inflate = [], zipfile.ZipExtFile._read1

    def count(self, size):
        sizes.append(len(data := inflate(self, size)))
        return data

    put("a.zip", make_zip({"a.txt": text, "b.txt.gz": gzip.compress(b"inside")}))
    monkeypatch.setattr(zipfile.ZipExtFile, "_read1", count)
    assert len(read(TextSource("zip://a.txt::a.zip"), 100_000)) == 200_000
    assert sum(sizes) == len(text)
    assert read(TextSource("zip://b.txt.gz::a.zip")) == ["inside"]


def test_the_members_that_a_tar_url_matches_share_one_index(monkeypatch):
    pack("a.tar.gz", {f"{n}.txt": b"%d" % n for n in range(50)})
    opened, open_tar = [], tarfile.TarFile.__init__
    monkeypatch.setattr(
        tarfile.TarFile, "__init__", lambda *a, **k: opened.append(open_tar(*a, **k))
    )
    assert read(TextSource("tar://**/*.txt::a.tar.gz")) == list(map(str, range(50)))
    assert len(opened) == 1


def test_flowmr_sql_takes_the_format_from_the_name_of_an_archive(capfd):
    name = pack("a.csv.zip", {"a.csv": b"n\n1\n", "b.csv": b"n\n2\n"})
    with fm.options(engine="inline"):
        main(["sql", "SELECT sum(n) AS n FROM t", "--table", f"t={name}", "--format", "csv"])
    assert capfd.readouterr().out.split() == ["n", "3"]


def test_dead_letters_never_empty_an_archive_that_is_read():
    content = Path(pack("a.zip", {"a": b"one"})).read_bytes()
    for paths in "a.zip", "zip://*::a.zip", Path("a.zip").absolute().as_uri():
        with pytest.raises(fm.PlanError, match="would empty a file"):
            fm.read_text(paths).map(int, on_error=fm.dead_letter("a.zip")).count()
    assert Path("a.zip").read_bytes() == content


def test_output_of_no_lines_is_read_whatever_it_is_called(put):
    put("a.tar.gz", gzip.compress(b""))
    assert read(TextSource("a.tar.gz")) == []


@pytest.mark.parametrize("suffix", [".zip", ".tar", ".tar.gz", ".tar.bz2", ".tar.xz"])
def test_an_archive_that_pandas_wrote_gives_its_rows(suffix):
    frame = pandas.DataFrame({"id": ["é"]})
    frame.to_csv(f"p.csv{suffix}", index=False)
    frame.to_csv(f"wide.csv{suffix}", index=False, encoding="utf-16")
    frame.to_json(f"p.json{suffix}", orient="records")
    for source in (
        CsvSource(f"p.csv{suffix}"),
        CsvSource(f"wide.csv{suffix}", encoding="utf-16"),
        JsonArraySource(f"p.json{suffix}"),
    ):
        assert read(source) == [{"id": "é"}]


@pytest.mark.parametrize(
    ("name", "make"),
    [("w.zip", make_zip), ("w.tar", make_tar), ("w.tgz", lambda m: gzip.compress(make_tar(m)))],
)
def test_advice_on_choosing_members_works(name, make):
    def follow_advice(path, **arguments):
        with pytest.raises(fm.InputError) as caught:
            fm.read_csv(path, **arguments).collect()
        assert str(caught.value).count("::") == 1
        return fm.read_csv(str(caught.value).split("'")[-2], **arguments).collect()

    Path(name).write_bytes(make({"README.txt": b"Sales\nOne, two\n", "d/a.csv": b"id\n1\n"}))
    with fm.options(engine="inline"):
        assert follow_advice(name, types={"id": int}) == [{"id": 1}]
        assert follow_advice(name) == follow_advice(f"{name}/d/a.csv") == [{"id": "1"}]
        for archive, cause in ("*", "cannot be a glob"), ("gone", "there is no archive"):
            with pytest.raises(fm.InputError, match=cause):
                fm.read_csv(f"zip://*.csv::{archive}.zip").collect()
