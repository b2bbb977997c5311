import gzip
import io
import os
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest
from support.sources import read, splits

from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError
from flowmr.extras import require
from flowmr.formats.csv.reader import CsvSource
from flowmr.formats.text.reader import TextSource
from flowmr.io.files.paths import Paths
from flowmr.io.files.whole_files import WholeFileSource

pytestmark = pytest.mark.usefixtures("put")


def names(paths):
    return [file.name for file in Paths.of(paths).expand()]


def test_files_come_in_natural_order_and_a_list_as_given(put):
    for name in "d/p10", "d/p2", "d/sub/x", "d/_SUCCESS", "d/.hidden", "d/_tmp/y":
        put(name, "")
    os.symlink("..", "d/sub/loop")
    assert names("d") == names(Path("d")) == ["d/p2", "d/p10", "d/sub/x"]
    assert names("d/p*") == ["d/p2", "d/p10"]
    assert names(["d/p10", Path("d/p2"), "d/p10"]) == ["d/p10", "d/p2", "d/p10"]


def test_a_name_with_brackets_is_not_a_glob(put):
    assert names(put("sales [2024].csv", "")) == ["sales [2024].csv"]


def test_paths_are_relative_to_the_directory_at_the_call(put):
    source = TextSource(put("a.txt", "outer"))
    put("inner/a.txt", "inner")
    os.chdir("inner")
    assert read(source) == ["outer"]


def test_a_path_that_matches_nothing_is_an_error(put):
    os.mkdir("bare")
    for path in "missing.txt", "*.txt", "bare", "memory://missing/*":
        with pytest.raises(InputError, match="no file") as caught:
            names(path)
        assert caught.value.path == path
    put("output/_SUCCESS", "")
    assert names("output") == []


@pytest.mark.parametrize("paths", [[], "", None, 3, b"a", ["a", 1], io.StringIO("a")])
def test_what_is_no_path_is_refused_at_the_call(paths):
    with pytest.raises(ConfigError, match="paths must be"):
        TextSource(paths)


def test_a_missing_extra_is_named():
    with pytest.raises(ConfigError, match=r"flowmr\[remote\]"):
        require("a_module_that_is_absent", "remote")


@pytest.mark.parametrize("load", [False, True])
def test_urls_are_globbed_and_read(tmp_path, load):
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.writestr("d/p10.csv", 'a,b\n5,"6\n7"\n')
        archive.writestr("d/p2.csv", "a,b\n1,2\n3,4\n")
        archive.writestr("d/_SUCCESS", "")
    lines = ["a,b", "1,2", "3,4", "a,b", '5,"6', '7"']
    for url in f"zip://d/*.csv::{tmp_path}/all.zip", f"zip://d::{tmp_path}/all.zip":
        assert read(TextSource(url), 4, load=load) == read(TextSource(url), load=load) == lines
        assert [row["b"] for row in read(CsvSource(url), 4, load=load)] == ["2", "4", "6\n7"]


def test_a_range_is_asked_for_by_keyword_as_s3_needs():
    class Versioned(fsspec.AbstractFileSystem):
        def info(self, path):
            return {"type": "file", "size": 8}

        def cat_file(self, path, version_id=None, start=None, end=None):
            return b"one\ntwo\n"[start:end]

    fsspec.register_implementation("versioned", Versioned, clobber=True)
    assert read(TextSource("versioned://bucket/key"), 4) == ["one", "two"]


def test_file_and_memory_urls(put, tmp_path):
    put("d/a.txt", "local\n")
    assert read(TextSource(f"file://{tmp_path}/d/*.txt")) == ["local"]
    fsspec.filesystem("memory").pipe("/readers/a.gz", gzip.compress(b"held\n"))
    (split,) = splits(TextSource("memory://readers/"))
    assert (split.file.name, split.content) == ("memory://readers/a.gz", b"held\n")


def test_a_pipe_passes_a_trickle_on_and_can_be_closed_while_it_waits():
    os.mkfifo("fifo")
    source = CsvSource("fifo")
    assert source.live and not source.rewinds
    cursor = source.open(Options())
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(cursor.take, 1000)
        with open("fifo", "wb", buffering=0) as writer:
            writer.write(b"a;b\n1;2\n3;")
            assert first.result(10).content == b"1;2\n"
            second = pool.submit(cursor.take, 1000)
            writer.write(b"4\n")
            assert second.result(10).content == b"3;4\n"
            third = pool.submit(cursor.take, 1000)
            cursor.close()
            assert third.exception(10) or third.result() is None
    with pytest.raises(InputError, match="only once"):
        read(source)


@pytest.mark.parametrize("path", ["-", "/dev/stdin"])
def test_standard_input_is_read_to_its_end(path):
    script = (
        "from support.sources import read; from flowmr.formats.text.reader import TextSource;"
        f"print(sum(map(int, read(TextSource({path!r})))))"
    )
    numbers = "\n".join(map(str, range(50_000)))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=numbers, text=True, env=environment
    )
    assert int(output) == sum(range(50_000))


def test_a_pipe_in_a_directory_is_refused(put):
    put("d/a.txt", "x")
    os.mkfifo("d/fifo")
    with pytest.raises(InputError, match="no regular file"):
        names("d")


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize("load", [False, True])
def test_read_files_gives_each_file_whole(put, size, load):
    put("d/1", b"\x00\xff\n")
    put("d/2", b"")
    put("d/3.gz", gzip.compress(b"inside"))
    expected = [("d/1", b"\x00\xff\n"), ("d/2", b""), ("d/3.gz", b"inside")]
    assert read(WholeFileSource("d"), size, load=load) == expected


def test_read_files_refuses_a_file_past_its_limit(put, monkeypatch):
    monkeypatch.setattr("flowmr.io.files.whole_files.MAX_FILE", 1000)
    for name in put("a", bytes(1001)), put("b.gz", gzip.compress(bytes(1001))):
        with pytest.raises(InputError, match="larger than the limit"):
            read(WholeFileSource(name))
