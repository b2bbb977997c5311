"""Where output goes, and what it may replace."""

import errno
import gzip
import io
import os
import resource
import stat
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from support.sinks import csv_sink, feed, jsonl_sink, text_sink, tree, write

from flowmr.config.options import Options
from flowmr.errors import ConfigError, InputError, OutputError, PlanError, WorkerError
from flowmr.io.commit import staged_files
from flowmr.io.commit import target as targets
from flowmr.io.files.compression import open_decompressed
from flowmr.io.files.hive import parse_partition_path
from flowmr.io.files.paths import Paths

pytestmark = pytest.mark.usefixtures("put")


@pytest.fixture
def store():
    system = fsspec.filesystem("memory")
    yield system
    system.store.clear()
    system.pseudo_dirs[:] = [""]


def test_a_file_holds_every_split_in_order_and_nothing_else_stays():
    assert write(text_sink("new/out.txt"), ["a", "b"], [], ["c"], shares=True) == 3
    assert tree(".") == {"new/out.txt": b"a\nb\nc\n"}
    assert os.listdir("new") == ["out.txt"]


def test_a_directory_has_a_part_for_each_share_but_not_for_each_split():
    write(text_sink("keyed/"), ["a"], ["b"], shares=True)
    write(text_sink("plain/"), *[["x"]] * 50)
    assert tree("keyed") == {"_SUCCESS": b"", "part-00000": b"a\n", "part-00001": b"b\n"}
    assert tree("plain") == {"_SUCCESS": b"", "part-00000": b"x\n" * 50}


def test_a_full_part_is_followed_by_another_with_its_own_header(monkeypatch):
    monkeypatch.setattr(staged_files, "FILE_BYTES", 5)
    write(csv_sink("out/"), *([{"n": n}] for n in range(3)))
    assert list(tree("out").values()) == [b"", b"n\n0\n1\n", b"n\n2\n"]


@pytest.mark.parametrize("pinned", [False, True])
def test_fewer_parts_replace_all_of_an_earlier_run(monkeypatch, pinned):
    monkeypatch.setattr(targets, "_is_mount", lambda path: pinned)
    write(jsonl_sink("out/", partition_by="k"), [{"k": 1}])
    write(text_sink("out/"), *[["old"]] * 6, shares=True)
    write(text_sink("out/"), ["a"], ["b"], shares=True)
    assert tree(".") == {"out/_SUCCESS": b"", "out/part-00000": b"a\n", "out/part-00001": b"b\n"}
    assert len(os.listdir("out")) == 3


def test_the_current_directory_stays_the_current_directory():
    write(text_sink("./"), ["a"])
    assert sorted(os.listdir()) == ["_SUCCESS", "part-00000"]


@pytest.mark.parametrize(
    "name", ["notes.txt", ".git/x", "part-00000.bak", "a=1/mine", "part-00000/x"]
)
def test_any_other_directory_is_refused_before_any_work(tmp_path, name):
    (tmp_path / "out" / name).parent.mkdir(parents=True)
    (tmp_path / "out" / name).write_text("mine")
    with pytest.raises(OutputError, match="will not be replaced"):
        text_sink("out/").open(Options(), None, False)
    assert tree(".") == {f"out/{name}": b"mine"}


def test_a_file_that_arrives_during_the_run_is_not_destroyed(tmp_path):
    write(text_sink("out/"), ["old"])
    sink = text_sink("out/")
    sink.open(Options(), None, False)
    (tmp_path / "out/notes").write_text("mine")
    with pytest.raises(OutputError, match="notes"):
        sink.finish()
    sink.close(False)
    assert tree(".") == {"out/_SUCCESS": b"", "out/notes": b"mine", "out/part-00000": b"old\n"}


def test_files_and_directories_are_not_taken_for_each_other():
    write(text_sink("file"), ["a"])
    write(text_sink("directory/"), ["a"])
    with pytest.raises(OutputError, match="is a file"):
        write(text_sink("file/"))
    with pytest.raises(OutputError, match="end the path with '/'"):
        write(text_sink("directory"))
    with pytest.raises(OutputError, match="write_text"):
        write(text_sink("file/below"))


def test_readers_see_the_earlier_output_until_the_commit():
    write(text_sink("data/out/"), ["old"])
    sink = text_sink("data/out/")
    sink.open(Options(), None, False)
    feed(sink, ["new"])
    sink.prepare()
    sink.publish()
    assert [file.read(0, 9) for file in Paths.of("data").expand()] == [b"old\n"]
    sink.close(False)


def test_no_records_make_an_empty_but_valid_output():
    assert write(csv_sink("a.csv.gz", names=["x", "y"])) == 0
    write(text_sink("b.gz"))
    write(jsonl_sink("c/"))
    found = tree(".")
    assert gzip.decompress(found["a.csv.gz"]) == b"x,y\n"
    assert found["b.gz"]
    assert gzip.decompress(found["b.gz"]) == found["c/part-00000.jsonl"] == b""


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz", ".zst"])
def test_the_suffix_chooses_compression(suffix):
    splits = [{"a": 1, "b": 2}], [{"b": 4, "a": 3}]
    write(csv_sink("out.csv" + suffix), *splits)
    write(csv_sink(f"parts{suffix}/"), *splits)
    for name in ("out.csv" + suffix, f"parts{suffix}/part-00000.csv{suffix}"):
        assert open_decompressed(io.BytesIO(tree(".")[name]), suffix).read() == b"a,b\n1,2\n3,4\n"


@pytest.mark.parametrize("slash", ["", "/"])
def test_a_symbolic_link_stays_and_leads_to_the_new_output(slash):
    write(text_sink("real" + slash), ["old"])
    os.symlink("real", "link")
    write(text_sink("link" + slash), ["new"])
    assert os.readlink("link") == "real"
    assert tree(".")["real/part-00000" if slash else "real"] == b"new\n"


def test_permissions_are_the_usual_ones_or_those_of_what_is_replaced():
    def mode(path):
        return stat.S_IMODE(os.stat(path).st_mode)

    earlier = os.umask(0o027)
    try:
        write(text_sink("file"), ["a"])
        write(text_sink("parts/"), ["a"])
        assert [mode("file"), mode("parts"), mode("parts/part-00000")] == [0o640, 0o750, 0o640]
        os.chmod("file", 0o600)
        write(text_sink("file"), ["b"])
        assert mode("file") == 0o600
    finally:
        os.umask(earlier)


def test_a_full_disk_leaves_the_earlier_output_whole_and_nothing_else():
    write(text_sink("out.txt"), ["old"])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OutputError, match=os.strerror(errno.EFBIG)):
            write(text_sink("out.txt"), ["x" * 1000] * 2000)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir() == ["out.txt"]
    assert tree(".") == {"out.txt": b"old\n"}


def test_runs_at_once_in_one_directory_leave_each_other_alone():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: write(text_sink(f"out{n}"), [str(n)]), range(60)))
    assert tree(".") == {f"out{n}": b"%d\n" % n for n in range(60)}


def test_any_value_names_one_directory_inside_the_output():
    values = ["a/b", "../..", "", " x", "50%", "a=b", "é\n", None, "__HIVE_DEFAULT_PARTITION__"]
    write(jsonl_sink("out/", partition_by="_k"), [{"_k": value} for value in values])
    names = [file.name for file in Paths.of("out").expand()]
    assert {parse_partition_path(name)["_k"] for name in names} == set(values)
    assert {name.count("/") for name in names} == {2}


@pytest.mark.parametrize("native", [False, True])
def test_partitions_nest_and_keep_their_order(native):
    rows = [{"y": n % 2, "ok": True, "line": f"#{n}"} for n in range(4)]
    write(text_sink("out", partition_by=["y", "ok"]), rows, rows[:1], shares=True, native=native)
    assert tree("out") == {
        "_SUCCESS": b"",
        "y=0/ok=true/part-00000": b"#0\n#2\n#0\n",
        "y=1/ok=true/part-00000": b"#1\n#3\n",
    }


@pytest.mark.parametrize("record", [{"other": 1}, "text", {"k": [1]}, {"k": "x" * 300}])
def test_a_record_with_no_usable_partition_is_named(record):
    with pytest.raises(OutputError, match=r"(?s)record: .*'k'"):
        write(jsonl_sink("out/", partition_by="k"), [{"k": 1}, {"k": 2}, record, {"k": 3}])
    assert os.listdir() == []


def test_many_partitions_need_few_descriptors():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 30, limits[1]))
    try:
        write(csv_sink("out/", partition_by="k"), *[[{"k": k} for k in range(200)]] * 2)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(tree("out")) == 201
    assert tree("out")["k=7/part-00000.csv"] == b"k\n7\n7\n"


@pytest.mark.parametrize(
    "call",
    [
        lambda: text_sink(""),
        lambda: text_sink(3),
        lambda: jsonl_sink("-", partition_by="k"),
        lambda: jsonl_sink("out/", partition_by=len),
        lambda: csv_sink("out", names=["a", "a"]),
        lambda: csv_sink("out", delimiter="::"),
    ],
)
def test_a_bad_argument_is_refused_at_once(call):
    with pytest.raises(ConfigError):
        call()


def test_an_endless_flow_cannot_make_one_file():
    with pytest.raises(PlanError, match="End the path with '/'"):
        text_sink("out.txt").open(Options(), None, True)


def test_devices_and_pipes_are_written_through(tmp_path):
    assert write(text_sink(os.devnull), ["a"]) == 1
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)
    os.mkfifo("pipe")
    writer = threading.Thread(target=write, args=(text_sink("pipe"), ["a", "b"]))
    writer.start()
    assert (tmp_path / "pipe").read_bytes() == b"a\nb\n"
    writer.join()


def test_standard_output_may_take_only_text(monkeypatch):
    monkeypatch.setattr("sys.stdout", io.StringIO())
    write(csv_sink("-"), [{"a": "é"}])
    assert sys.stdout.getvalue() == "a\né\n"


@pytest.mark.parametrize("from_epoch", [False, True])
def test_standard_output_repeats_nothing_after_going_back(capsys, from_epoch):
    rows = [{"n": n} for n in range(6)]
    sink = csv_sink("-")
    sink.open(Options(), None, False)
    feed(sink, rows[:2])
    saved = sink.prepare()
    feed(sink, rows[2:4])
    sink.open(Options(), saved if from_epoch else None, False)
    feed(sink, rows[2:] if from_epoch else rows, size=3)
    assert sink.finish() == 6
    sink.close(False)
    assert capsys.readouterr().out == "n\n0\n1\n2\n3\n4\n5\n"


@pytest.mark.parametrize("again", [["b", "a", "c"], ["a"]])
def test_standard_output_refuses_to_go_on_with_other_records(capsys, again):
    sink = text_sink("-")
    sink.open(Options(), None, False)
    feed(sink, ["a", "b"])
    with pytest.raises(WorkerError, match="same order"):
        write(sink, again)
    assert capsys.readouterr().out == "a\nb\n"


def test_a_store_gets_files_and_directories_with_no_rename(store, monkeypatch):
    monkeypatch.setattr(type(store), "mv", None)
    write(text_sink("memory://bucket/one.txt"), ["a"])
    write(text_sink("memory://bucket/out/"), *[["old"]] * 3, shares=True)
    write(jsonl_sink("memory://bucket/out/", partition_by="k"), [{"k": "*"}])
    assert store.cat(store.find("/bucket")[:2]) == {
        "/bucket/one.txt": b"a\n",
        "/bucket/out/_SUCCESS": b"",
    }
    assert store.find("/bucket")[2:] == ["/bucket/out/k=%2A/part-00000.jsonl"]
    with pytest.raises(OutputError, match="will not be replaced"):
        write(text_sink("memory://bucket/"))


@pytest.mark.parametrize("failing", ["put_file", "cp_file"])
def test_a_store_that_fails_shows_the_earlier_output_or_is_refused(store, monkeypatch, failing):
    write(text_sink("memory://bucket/out/"), ["old"], ["old"], shares=True)
    works = getattr(type(store), failing)

    def fail(self, source, target):
        if target.endswith("1"):
            raise ConnectionError("reset")
        works(self, source, target)

    with monkeypatch.context() as patch, pytest.raises(OutputError, match="reset"):
        patch.setattr(type(store), failing, fail)
        write(text_sink("memory://bucket/out/"), ["new"], ["new"], shares=True)
    paths = Paths.of("memory://bucket/out/")
    if failing == "put_file":
        assert [file.read(0, 9) for file in paths.expand()] == [b"old\n"] * 2
    else:
        with pytest.raises(InputError, match="run it again"):
            paths.expand()
    write(text_sink("memory://bucket/out/"), ["mended"])
    assert [file.read(0, 9) for file in paths.expand()] == [b"mended\n"]


@pytest.mark.parametrize("refusal", ["raises", "is silent", "never renames"])
def test_a_file_system_whose_rename_does_not_replace_is_not_trusted(tmp_path, monkeypatch, refusal):
    def rename(self, source, target):
        if refusal == "raises" and os.path.exists(target):
            raise FileExistsError(errno.EEXIST, "File exists")
        if refusal != "never renames" and not os.path.exists(target):
            os.rename(source, target)

    monkeypatch.setattr(type(fsspec.filesystem("file")), "mv", rename)
    url = f"file://{tmp_path}/out.txt"
    if refusal == "never renames":
        with pytest.raises(OutputError, match="refused to rename"):
            write(text_sink(url), ["new"])
    else:
        write(text_sink(url), ["old"])
        write(text_sink(url), ["new"])
        assert tree(".") == {"out.txt": b"new\n"}
