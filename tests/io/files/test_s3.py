"""Every reader and writer against a real S3 server."""

import gzip
import itertools
import os
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support.ray_cluster import two_nodes, watch_driver
from support.s3_server import KEY, SECRET, s3_server

import flowmr as fm
from flowmr.config.options import Options
from flowmr.engines.ray.user_modules import UserModules
from flowmr.formats.parquet.reader import ParquetSource
from flowmr.formats.text.reader import TextSource
from flowmr.io.commit.remote_target import RemoteTarget
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

pytestmark = pytest.mark.services

ROWS = [{"id": str(n), "kind": "abc"[n % 3], "note": f'é "{n}",\nnext'} for n in range(3_000)]
LINES = [f"line {n} 語" for n in range(20_000)]

_folders = itertools.count()


@pytest.fixture
def url(s3):
    with fm.options(engine="local", parallelism=2, chunk_size="32KB"):
        yield f"s3://bucket/case-{next(_folders)}"


def stored(s3, url):
    return [key.removeprefix(url.removeprefix("s3://") + "/") for key in s3.find(url)]


@pytest.mark.parametrize(
    "name",
    [
        *("a.txt", "a.txt.gz", "text/", "a.jsonl", "a.jsonl.zst", "jsonl/"),
        *("a.csv", "a.csv.bz2", "csv/", "a.parquet", "parquet/", "a b+c%20#é.txt"),
    ],
)
def test_what_a_writer_puts_there_its_reader_gives_back(url, name):
    kind = next((kind for kind in ("jsonl", "csv", "parquet") if kind in name), "text")
    records = LINES if kind == "text" else ROWS
    assert getattr(fm.from_iterable(records), f"write_{kind}")(f"{url}/{name}") == len(records)
    assert getattr(fm, f"read_{kind}")(f"{url}/{name}").collect() == records


def test_partitions_become_prefixes_and_come_back_as_columns(s3, url):
    fm.from_iterable(ROWS).write_parquet(f"{url}/", partition_by="kind")
    assert stored(s3, url) == ["_SUCCESS", *(f"kind={k}/part-00000.parquet" for k in "abc")]
    assert sorted(fm.read_parquet(url), key=lambda row: int(row["id"])) == ROWS
    query = "SELECT kind, count(*) AS n FROM t GROUP BY kind ORDER BY kind"
    counts = fm.sql(query, {"t": fm.read_parquet(url)}).collect()
    assert counts == [{"kind": kind, "n": 1_000} for kind in "abc"]


def test_globs_and_prefixes_match_in_natural_order(s3, url):
    for name in ("log-10.txt", "log-2.txt", "deep/log-1.txt", "other.bin", "_hidden", ".tmp/x"):
        s3.pipe(f"{url}/{name}", name.encode())
    s3.pipe(f"{url}/log-3.txt", b"")
    assert fm.read_text(f"{url}/log-*.txt").collect() == ["log-2.txt", "log-10.txt"]
    assert fm.read_text(f"{url}/**/log-1*").collect() == ["deep/log-1.txt", "log-10.txt"]
    assert fm.read_text(url).count() == fm.read_text(f"{url}/").count() == 4
    assert fm.read_files(f"{url}/*.bin").collect() == [(f"{url}/other.bin", b"other.bin")]
    s3.pipe(f"{url}/log-11.txt", b"new")
    assert fm.read_text(f"{url}/log-1?.txt").collect() == ["log-10.txt", "new"]


@pytest.mark.parametrize("reader", ["parallel", "multiplex"])
def test_lines_do_not_depend_on_where_ranges_end(s3, url, reader):
    s3.pipe(f"{url}/big.txt", "\r\n".join(LINES).encode())
    with fm.options(reader=reader):
        assert fm.read_text(f"{url}/big.txt").collect() == LINES


def test_an_object_is_fetched_in_ranges_and_about_once(s3, url, monkeypatch):
    s3.pipe(f"{url}/big.txt", data := "\n".join(LINES * 10).encode())
    sizes, call = [], type(s3)._call_s3

    async def counted(self, method, *arguments, **named):
        answer = await call(self, method, *arguments, **named)
        if method == "get_object":
            sizes.append(answer["ContentLength"])
        return answer

    monkeypatch.setattr(type(s3), "_call_s3", counted)
    type(s3).clear_instance_cache()
    with fm.options(engine="inline", chunk_size="256KB"):
        assert fm.read_text(f"{url}/big.txt").count() == 200_000
    type(s3).clear_instance_cache()
    assert max(sizes) <= 256 << 10 and len(data) <= sum(sizes) < 1.2 * len(data)


def test_an_object_that_is_replaced_is_read_afresh(s3, url):
    for count in (10, 3_000, 5):
        fm.from_iterable(ROWS[:count]).write_parquet(f"{url}/a.parquet")
        assert fm.read_parquet(f"{url}/a.parquet").collect() == ROWS[:count]
        s3.pipe(f"{url}/a.gz", gzip.compress("\n".join(LINES[:count]).encode()))
        assert fm.read_text([f"{url}/a.gz"] * 4).collect() == LINES[:count] * 4


@pytest.mark.parametrize("name", ["a.txt", "a.parquet"])
@pytest.mark.parametrize("change", ["changed", "became shorter", "was deleted"])
def test_an_object_that_changes_during_a_run_is_an_error(s3, url, name, change):
    kind, path = "text" if name == "a.txt" else "parquet", f"{url}/{name}"
    getattr(fm.from_iterable(LINES if kind == "text" else ROWS), f"write_{kind}")(path)
    cursor = (TextSource if kind == "text" else ParquetSource)(path).open(Options())
    split, old = cursor.take(10_000), s3.cat_file(path)
    s3.pipe(path, old[::-1] if change == "changed" else old[:10])
    if change == "was deleted":
        s3.rm(path)
    with pytest.raises(fm.InputError, match=change):
        list(split.batches(Context(Options()), Pushdown()))


def test_an_upload_in_several_parts_is_whole_and_is_made_by_a_worker(s3, url, monkeypatch):
    monkeypatch.setattr(RemoteTarget, "_upload", lambda self, file, name: self.uploads[name])
    block = random.Random(1).randbytes(1 << 19).hex()
    with fm.options(chunk_size="16MB"):
        fm.from_iterable(range(120)).map(lambda n: f"{n}{block}").write_text(f"{url}/")
    # It is fetched whole, since moto reads all of an object for each range of it.
    lines = s3.read_text(f"{url}/part-00000").splitlines()
    assert [line.removesuffix(block) for line in lines] == [str(n) for n in range(120)]
    assert stored(s3, url) == ["_SUCCESS", "part-00000"]


def test_fewer_parts_replace_more(s3, url):
    for reducers, records in (6, LINES), (2, LINES[:10]):
        with fm.options(reducers=reducers):
            fm.from_iterable(records).sort_by().write_text(f"{url}/")
        assert stored(s3, url) == ["_SUCCESS", *(f"part-{n:05}" for n in range(reducers))]
        assert fm.read_text(url).collect() == sorted(records)


@pytest.mark.parametrize("name", ["one.txt", "parts/"])
def test_a_run_that_fails_leaves_the_earlier_output(s3, url, name):
    fm.from_iterable(["earlier"]).write_text(f"{url}/{name}")
    before = stored(s3, url)
    with pytest.raises(fm.StepError):
        fm.from_iterable(range(50_000, -1, -1)).map(lambda n: 1 / n).write_text(f"{url}/{name}")
    assert stored(s3, url) == before
    assert fm.read_text(f"{url}/{name}").collect() == ["earlier"]


def test_a_commit_that_is_cut_short_is_refused_by_readers_and_mended_by_a_rerun(
    s3, url, monkeypatch
):
    def write(word):
        with fm.options(reducers=2):
            fm.from_iterable([f"{word} {n}" for n in range(4)]).sort_by().write_text(f"{url}/")

    write("old")
    show = RemoteTarget._reveal
    with monkeypatch.context() as patch, pytest.raises(fm.OutputError):
        patch.setattr(
            RemoteTarget, "_reveal", lambda *a: show(*a) if a[-1].endswith("0") else 1 / 0
        )
        write("new")
    for path in (url, f"{url}/part-*"):
        with pytest.raises(fm.InputError, match="has not finished replacing"):
            fm.read_text(path).collect()
    write("new")
    assert fm.read_text(url).collect() == [f"new {n}" for n in range(4)]
    assert stored(s3, url) == ["_SUCCESS", "part-00000", "part-00001"]


def test_a_prefix_with_other_objects_is_not_replaced(s3, url):
    s3.pipe(f"{url}/thesis.tex", b"precious")
    with pytest.raises(fm.OutputError, match=r"thesis\.tex"):
        fm.from_iterable([1]).write_text(f"{url}/")
    assert stored(s3, url) == ["thesis.tex"]


def test_errors_name_the_object(s3, url):
    s3.pipe(f"{url}/bad.jsonl", b"1\n" * 40_000 + b"{oops\n")
    with pytest.raises(fm.InputError) as caught:
        fm.read_jsonl(f"{url}/bad.jsonl").count()
    assert (caught.value.path, caught.value.line) == (f"{url}/bad.jsonl", 40_001)
    for missing in (f"{url}/none.txt", f"{url}/*.csv", "s3://no-such-bucket/a.txt"):
        with pytest.raises(fm.InputError, match="no file matches"):
            fm.read_text(missing).count()


def test_a_bucket_that_does_not_exist_is_an_error_before_any_work(s3, url, tmp_path):
    flow = fm.from_iterable([1]).map(lambda n: (tmp_path / "worked").touch())
    with pytest.raises(fm.OutputError, match="no-such-bucket"):
        flow.write_text("s3://no-such-bucket/out/")
    assert not s3.exists("no-such-bucket") and not (tmp_path / "worked").exists()


def test_ray_reads_and_writes_s3(s3, url):
    s3.pipe(f"{url}/in.txt", "\n".join(LINES).encode())
    job = f"fm.read_text('{url}/in.txt').sort_by().write_text('{url}/out/')"
    variables = {"FLOWMR_ENGINE": "ray", "RAY_ADDRESS": "local"}
    command = [sys.executable, "-c", f"import flowmr as fm; {job}"]
    subprocess.run(
        command, env=os.environ | variables, cwd=Path(fm.__file__).parents[1], check=True
    )
    assert fm.read_text(f"{url}/out/").collect() == sorted(LINES)


@pytest.fixture
def nodes(s3, monkeypatch):
    """Actions run on two Ray nodes, whose workers are led to the server before any other work."""
    variables = {k: v for k, v in os.environ.items() if k.startswith(("AWS_", "NO_PROXY"))}
    modules = replace(UserModules.current(with_environment=False), environment=variables)
    monkeypatch.setattr(UserModules, "current", lambda with_environment: modules)
    two_nodes()


def test_ray_nodes_write_straight_to_s3(s3, url, nodes, monkeypatch):
    driver = watch_driver(monkeypatch)
    rows = [{"kind": n % 3, "note": f"{n:0200}"} for n in range(4_000)]
    with fm.options(engine="ray", chunk_size="16MB"):
        assert fm.from_iterable(rows).write_jsonl(f"{url}/one.jsonl") == 4_000
        assert fm.from_iterable(rows).write_parquet(f"{url}/parts/", partition_by="kind") == 4_000
    assert driver.fetched < 20_000 and not driver.assembled
    parts = [f"parts/kind={kind}/part-00000.parquet" for kind in range(3)]
    assert stored(s3, url) == ["one.jsonl", "parts/_SUCCESS", *parts]
    assert fm.read_jsonl(f"{url}/one.jsonl").collect() == rows
    assert fm.read_parquet(f"{url}/parts").collect() == sorted(rows, key=lambda row: row["kind"])


def test_storage_options_lead_ray_nodes_to_another_server(s3, url, nodes, tmp_path, monkeypatch):
    driver = watch_driver(monkeypatch)
    rows = [{"kind": n % 3, "note": f"{n:0200}"} for n in range(4_000)]
    with s3_server(tmp_path) as variables, fm.options(engine="ray", chunk_size="16MB"):
        options = {"endpoint_url": variables["AWS_ENDPOINT_URL"], "key": KEY, "secret": SECRET}
        type(s3)(**options).mkdir("bucket")
        fm.from_iterable(rows).write_jsonl(f"{url}/", storage_options=options)
        assert driver.fetched < 20_000 and not driver.assembled
        assert fm.read_jsonl(url, storage_options=options).collect() == rows
    assert stored(s3, url) == []


def test_a_run_that_fails_on_ray_leaves_nothing_in_s3(s3, url, nodes):
    numbers = fm.from_iterable(range(3, -1, -1))
    with fm.options(engine="ray"), pytest.raises(fm.StepError):
        numbers.flat_map(lambda n: [f"{1 / n:0200}"] * 1_000).write_text(f"{url}/")
    assert stored(s3, url) == []
