"""Listing and `storage_options`, against an S3 server."""

import io
import itertools
import traceback
import zipfile

import pytest
from support.file_trees import check_listings, make_tree
from support.s3_server import KEY, SECRET, s3_server

import flowmr as fm
from flowmr.io.files.paths import Paths

pytestmark = pytest.mark.services

_folders = itertools.count()


@pytest.fixture
def fill(s3):
    """Stores objects under a new prefix, with their keys exactly as given, and gives its URL."""

    def store(objects):
        top = f"found-{next(_folders)}"
        for key, body in objects.items():
            s3.call_s3("put_object", Bucket="bucket", Key=f"{top}/{key}", Body=body)
        return f"s3://bucket/{top}"

    with fm.options(engine="inline"):
        yield store


@pytest.fixture
def requests(s3, monkeypatch):
    """The names of the requests that clients send."""
    from aiobotocore.client import AioBaseClient

    sent, call = [], AioBaseClient._make_api_call

    def record(client, name, arguments):
        sent.append(name)
        return call(client, name, arguments)

    monkeypatch.setattr(AioBaseClient, "_make_api_call", record)
    return sent


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_s3_finds_what_the_rule_says_with_or_without_placeholders(fill, seed):
    tree = make_tree(seed)
    directories = {path.rpartition("/")[0] for path in tree} - {""}
    ending = {0: None, 2: "/", 4: ""}[seed]
    url = fill(tree | {each + ending: b"" for each in directories if ending is not None})
    check_listings(tree, seed, 60, url + "/{}")


def test_an_object_and_a_prefix_may_share_a_name(fill):
    objects = {"logs": b"", "logs/a.txt": b"a", "logs//b.txt": b"b", "logs2/c.txt": b"c"}
    url = fill(objects | {"both": b"file", "both/d.txt": b"d", "empty": b"", "x::y/z::.txt": b"z"})
    for pattern, lines in {
        "logs": ["b", "a"],
        "logs/": ["b", "a"],
        "l*s": ["b", "a"],
        "logs*": ["b", "a", "c"],
        "both": ["file"],
        "both/": ["d"],
        "b*": ["file", "d"],
        "b*h": ["file", "d"],
        "empty": [],
        "x::y": ["z"],
        "*/z::.txt": ["z"],
    }.items():
        assert fm.read_text(f"{url}/{pattern}").collect() == lines, pattern


@pytest.mark.parametrize("name", ["out", "a::b", "sales [2024]", "a*b?#"])
def test_a_writer_replaces_the_directory_that_a_reader_finds(fill, name):
    url = fill({name: b"", f"{name}/": b"", f"{name}/_day=1/part-00007": b"old", "sales 2/a": b"a"})
    assert fm.read_text(f"{url}/{name}").collect() == ["old"]
    fm.from_iterable(["new"]).write_text(f"{url}/{name}/")
    assert fm.read_text([f"{url}/{name}", f"{url}/sales 2"]).collect() == ["new", "a"]


def test_odd_keys_are_read_by_name(fill):
    tree = make_tree(0)
    url = fill(tree)
    assert [body for _, body in fm.read_files([f"{url}/{p}" for p in tree])] == [*tree.values()]


@pytest.mark.parametrize(
    ("pattern", "most"),
    [("", 1), ("*", 1), ("**/*.csv", 1), ("day=1*", 2), ("day=3/", 2), ("day=1?/*.csv", 4)],
)
def test_requests_do_not_grow_with_the_directories_that_are_read(fill, requests, pattern, most):
    url = fill({f"day={day}/part-00000.csv": b"n" for day in range(12)})
    requests.clear()
    assert Paths.of(f"{url}/{pattern}").expand()
    assert len(requests) <= most, requests


@pytest.mark.parametrize("pattern", ["d", "d/", "d/*", "d/*.txt", "*/a*.txt", "**/a.txt", "d/a*t"])
def test_a_denied_listing_is_not_taken_for_an_empty_one(fill, monkeypatch, pattern):
    from aiobotocore.client import AioBaseClient
    from botocore.exceptions import ClientError

    url, call = fill({"c/a.txt": b"c", "d/a.txt": b"d"}), AioBaseClient._make_api_call

    async def deny(client, name, arguments):
        prefix = arguments.get("Prefix", "")
        if "/d/" in prefix or (prefix and not arguments.get("Delimiter")):
            raise ClientError({"Error": {"Code": "AccessDenied", "Message": "Denied"}}, name)
        return await call(client, name, arguments)

    monkeypatch.setattr(AioBaseClient, "_make_api_call", deny)
    with pytest.raises(fm.InputError, match="Denied"):
        fm.read_text(f"{url}/{pattern}").collect()
    assert fm.read_text(f"{url}/d/a.txt").collect() == ["d"]


def test_a_delta_table_on_s3_gives_its_live_rows(fill, tmp_path):
    import deltalake
    import pyarrow

    for n in 1, 2:
        rows = pyarrow.table({"day": ["a"], "n": [n]})
        deltalake.write_deltalake(tmp_path, rows, partition_by="day", mode="overwrite")
    files = (each for each in tmp_path.rglob("*") if each.is_file())
    url = fill({str(each.relative_to(tmp_path)): each.read_bytes() for each in files})
    for below in "", "/day=*", "/day=a/", "/day=a/part*.parquet", "/*/*.parquet":
        assert fm.read_parquet(url + below).collect() == [{"day": "a", "n": 2}], below


@pytest.fixture(scope="module")
def other(s3, tmp_path_factory):
    """The options that lead to a second server, which the environment does not name."""
    import s3fs

    with s3_server(tmp_path_factory.mktemp("other")) as variables:
        options = {"key": KEY, "secret": SECRET, "endpoint_url": variables["AWS_ENDPOINT_URL"]}
        s3fs.S3FileSystem(**options).mkdir("bucket")
        yield options


def test_each_flow_goes_where_its_own_options_lead(other, monkeypatch):
    monkeypatch.setattr("flowmr.io.commit.file_sink.UPLOAD_BYTES", 0)
    rows = [{"k": str(n % 2), "n": str(n)} for n in range(3000)]
    with fm.options(engine="local", parallelism=2, chunk_size="8KB"):
        for kind, name in ("csv", "a.csv"), ("jsonl", "j/"), ("parquet", "p/"):
            url, read = f"s3://bucket/{name}", getattr(fm, f"read_{kind}")
            getattr(fm.from_iterable(rows[:1]), f"write_{kind}")(url)
            getattr(fm.from_iterable(rows), f"write_{kind}")(url, storage_options=other)
            assert read(url, storage_options=other).collect() == rows
            assert read(url).collect() == rows[:1]


def test_options_reach_the_store_behind_an_archive_or_a_cache(other, tmp_path):
    import s3fs

    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", "inside")
    s3fs.S3FileSystem(**other).pipe({"bucket/a.zip": content.getvalue(), "bucket/b": b"cached"})
    for options in other, {"s3": other}:
        flow = fm.read_text("zip://*.txt::s3://bucket/a.zip", storage_options=options)
        assert flow.collect() == ["inside"]
        options = options | {"cache_storage": str(tmp_path)}
        flow = fm.read_text("simplecache::s3://bucket/b*", storage_options=options)
        assert flow.collect() == ["cached"]
    assert any(tmp_path.iterdir())


def test_a_client_that_quotes_a_malformed_secret_is_not_repeated(other):
    options = other | {"token": "hunter2hunter2\nX"}
    for action in (
        lambda: fm.read_text("s3://bucket/b", storage_options=options).collect(),
        lambda: fm.from_iterable("a").write_text("s3://bucket/c", storage_options=options),
    ):
        with pytest.raises(fm.FlowError) as caught:
            action()
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))
