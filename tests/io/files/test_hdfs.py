"""Every reader and writer against Hadoop's own HDFS, by its RPC protocol and by WebHDFS."""

import getpass
import gzip
import io
import itertools
import json
import subprocess
import tarfile
from pathlib import Path

import pytest
from support import hadoop
from support.file_trees import check_listings, make_tree

import flowmr as fm
from flowmr.io.commit.remote_target import RemoteTarget
from flowmr.io.files.filesystems import find_filesystem

pytestmark = pytest.mark.services

ROWS = [{"id": str(n), "kind": "abc"[n % 3], "note": f'é "{n}",\nnext'} for n in range(6_000)]
LINES = [f"line {n} 語" for n in range(20_000)]

_folders = itertools.count()


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    directory = tmp_path_factory.mktemp("hdfs")
    source = Path(hadoop.__file__).with_name("MiniCluster.java")
    command = hadoop.java_command(source, directory / "disk")
    with (
        open(directory / "log", "wb") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log) as jvm,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("NO_PROXY", "127.0.0.1,localhost")
        ports = jvm.stdout.readline().decode().split()
        assert ports, (directory / "log").read_text()
        yield {
            "hdfs": f"hdfs://127.0.0.1:{ports[0]}",
            "webhdfs": f"webhdfs://{getpass.getuser()}@127.0.0.1:{ports[1]}",
        }


class Folder:
    """A new directory in HDFS. It is set up and inspected over RPC, whatever flowmr uses."""

    def __init__(self, roots, scheme):
        self._system = find_filesystem(roots["hdfs"])[0]
        self._path = f"/data/case-{next(_folders)}"
        self._url = roots[scheme] + self._path

    def __truediv__(self, name):
        return f"{self._url}/{name}"

    def put(self, name, data):
        path = f"{self._path}/{name}"
        self._system.makedirs(path.rpartition("/")[0], exist_ok=True)
        self._system.pipe_file(path, data.encode() if isinstance(data, str) else data)

    def get(self, name):
        return self._system.cat_file(f"{self._path}/{name}")

    def list(self):
        """Its files and its directories, at any depth."""
        paths = self._system.find(self._path, withdirs=True)
        return [path.removeprefix(f"{self._path}/") for path in paths if path != self._path]


@pytest.fixture(params=["hdfs", "webhdfs"])
def folder(roots, request):
    with fm.options(engine="local", parallelism=2, chunk_size="96KB"):
        yield Folder(roots, request.param)


@pytest.mark.parametrize(
    "name",
    [
        *("a.txt", "a.txt.gz", "text/", "a.jsonl", "jsonl/", "a.csv", "csv/"),
        *("a.parquet", "parquet/", "a b+c%20é.txt"),
    ],
)
def test_a_reader_gives_back_what_was_written_last(folder, name):
    kind = next((kind for kind in ("jsonl", "csv", "parquet") if kind in name), "text")
    records = LINES if kind == "text" else ROWS
    for some in records[:5], records:
        assert getattr(fm.from_iterable(some), f"write_{kind}")(folder / name) == len(some)
        assert getattr(fm, f"read_{kind}")(folder / name).collect() == some
    assert not [each for each in folder.list() if "/." in f"/{each}" or "_uploading" in each]


def test_json_whole_files_and_archives_are_read(folder):
    folder.put("a.json", json.dumps(ROWS, indent=1))
    folder.put("b.gz", gzip.compress(b"b"))
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        (member := tarfile.TarInfo("x.txt")).size = 2
        tar.addfile(member, io.BytesIO(b"x\n"))
    folder.put("c.tgz", archive.getvalue())
    assert fm.read_json(folder / "a.json").collect() == ROWS
    assert fm.read_files(folder / "b.*").collect() == [(folder / "b.gz", b"b")]
    assert fm.read_text(folder / "c.tgz").collect() == ["x"]


def test_globs_and_directories_pass_over_markers(folder):
    for name in "part-10", "part-2", "_SUCCESS", "_temporary/0/part-2", "_day=1/part-1":
        folder.put(name, name)
    for pattern in "", "*":
        assert fm.read_text(folder / pattern).collect() == ["_day=1/part-1", "part-2", "part-10"]
    with pytest.raises(fm.InputError, match="no file matches"):
        fm.read_text(folder / "none").count()


def test_partitions_that_are_replaced_leave_no_directory(folder):
    for kinds in "abc", "b":
        rows = [row for row in ROWS if row["kind"] in kinds]
        fm.from_iterable(rows).write_parquet(folder / "", partition_by="kind")
        counts = fm.sql("SELECT count(*) AS n FROM t", {"t": fm.read_parquet(folder / "")})
        assert counts.collect() == [{"n": len(rows)}]
    assert folder.list() == ["_SUCCESS", "kind=b", "kind=b/part-00000.parquet"]


def test_workers_upload_large_output_over_the_earlier(folder):
    for letter in "ab":
        lines = fm.from_iterable(range(9)).map(lambda n, letter=letter: letter * (1 << 20))
        with fm.options(chunk_size="16MB"):
            lines.write_text(folder / "big.txt")
        assert folder.get("big.txt") == (letter * (1 << 20) + "\n").encode() * 9
    assert folder.list() == ["big.txt"]


def test_a_run_that_fails_leaves_the_earlier_output(folder):
    fm.from_iterable(["earlier"]).write_text(folder / "")
    with pytest.raises(fm.StepError):
        fm.from_iterable(range(50_000, -1, -1)).map(lambda n: 1 / n).write_text(folder / "")
    assert folder.list() == ["_SUCCESS", "part-00000"]
    assert folder.get("part-00000") == b"earlier\n"


def test_a_commit_that_is_cut_short_is_refused_and_then_mended(folder, monkeypatch):
    def write(word):
        with fm.options(reducers=2):
            fm.from_iterable([f"{word} {n}" for n in range(4)]).sort_by().write_text(folder / "")

    write("old")
    show = RemoteTarget._reveal
    with monkeypatch.context() as patch, pytest.raises(fm.OutputError):
        patch.setattr(RemoteTarget, "_reveal", lambda *a: show(*a) if a[-1][-1] == "0" else 1 / 0)
        write("new")
    with pytest.raises(fm.InputError, match="has not finished replacing"):
        fm.read_text(folder / "").collect()
    write("new")
    assert fm.read_text(folder / "").collect() == [f"new {n}" for n in range(4)]
    assert folder.list() == ["_SUCCESS", "part-00000", "part-00001"]


def test_an_input_that_is_replaced_mid_run_is_an_error(folder):
    folder.put("in.txt", "old line\n" * 200_000)
    with fm.options(engine="inline"), pytest.raises(fm.InputError, match=r"in\.txt"):
        for number, line in enumerate(fm.read_text(folder / "in.txt").map(str.strip)):
            assert line == "old line"
            if number == 0:
                folder.put("in.txt", "new line\n" * 200_000)


def test_a_user_who_may_not_write_is_told_so(roots):
    url = roots["webhdfs"].replace(f"{getpass.getuser()}@", "") + "/data/denied.txt"
    with pytest.raises(fm.OutputError, match="403"):
        fm.from_iterable([1]).write_text(url, storage_options={"user": "nobody"})


def test_streaming_reads_and_writes_hdfs(folder):
    from flowmr.cli.main import main

    folder.put("in/a.txt", "b\t1\na\t2\n")
    main(["streaming", "-input", folder / "in", "-output", folder / "out", "-mapper", "cat"])
    assert folder.get("out/part-00000") == b"a\t2\nb\t1\n"


def test_patterns_find_what_they_do_on_any_file_system(folder):
    # HDFS allows no colon in a name.
    tree = {path: content for path, content in make_tree(4).items() if ":" not in path}
    for path, content in tree.items():
        folder.put(path, content)
    check_listings(tree, 4, 40, folder / "{}")
    sample = {Path(path).name: path for path in tree}.values()
    found = fm.read_files([folder / path for path in sample]).collect()
    assert [content for _, content in found] == [tree[path] for path in sample]


def test_the_caller_can_fork_after_reading(folder):
    folder.put("a.txt", "one")
    assert fm.read_text(folder / "a.txt").collect() == ["one"]
    del folder._system
    # `preexec_fn` makes this a true fork, as Ray's is.
    assert subprocess.run(["true"], preexec_fn=int).returncode == 0
