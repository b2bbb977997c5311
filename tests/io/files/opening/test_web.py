"""`http://`, against a server on loopback."""

import gzip
import io
import threading
import time
import traceback
import zipfile
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.sources import read

import flowmr as fm
from flowmr.formats.parquet.reader import ParquetSource
from flowmr.formats.text.reader import TextSource
from flowmr.io.files.compression import detect_compression, find_suffix
from flowmr.io.files.opening import web
from flowmr.io.files.whole_files import WholeFileSource

TEXT, LINES = b"one\ntwo\n", ["one", "two"]


class Handler(BaseHTTPRequestHandler):
    """It ignores ranges. A page's `pause` comes before each byte of its body."""

    def do_HEAD(self):
        if self.page.get("refuses_head"):
            self.send_error(405)
        else:
            self.start_answer()

    def do_GET(self):
        body, pause = self.start_answer(), self.page.get("pause")
        for piece in [bytes([byte]) for byte in body] if pause else [body]:
            time.sleep(pause or 0)
            self.wfile.write(piece)

    @property
    def page(self):
        pages = self.server.pages
        return pages.get(self.path) or pages.get(unquote(self.path), {"status": 404})

    def start_answer(self):
        body = self.page.get("body", b"")
        allowed = self.headers["Authorization"] == self.page.get("token")
        self.send_response(self.page.get("status", 200) if allowed else 401)
        for name, value in ({"Content-Length": len(body)} | self.page.get("headers", {})).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        return body

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def serve():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.handle_error = {}, lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()

        def add(path, body=b"", **page):
            server.pages[f"/{path}"] = page | {"body": body}
            return f"http://127.0.0.1:{server.server_port}/{path}"

        yield add
        server.shutdown()


@pytest.mark.parametrize("status", [403, 404, 500, 503])
def test_an_error_gives_the_status_and_hides_the_signature(serve, status):
    hidden = "s3cr" + "et"
    url = serve(f"a.gz?v=2&X-Amz-Signature={hidden}", status=status)
    for flow in fm.read_text(url), fm.read_files(url), fm.read_parquet(url):
        with fm.options(engine="inline"), pytest.raises(fm.InputError) as caught:
            flow.collect()
        assert f"the server answered {status}" in str(caught.value)
        assert hidden not in "".join(traceback.format_exception(caught.value)) + repr(flow)


def test_a_signature_is_in_no_record_plan_or_checkpoint(serve, tmp_path):
    url = serve("a.gz?page=[1]&sig=s3cret", gzip.compress(TEXT))
    flow = fm.read_text(url, with_path=True)
    with fm.options(engine="inline", checkpoint=tmp_path):
        assert flow.collect() == [(url.replace("s3cret", "***"), line) for line in LINES]
        assert "s3cret" not in f"{flow.explain()} {fm.last_run()}"
    assert not any(b"s3cret" in each.read_bytes() for each in tmp_path.rglob("*") if each.is_file())


def test_a_quoted_url_is_sent_as_given_and_any_other_is_quoted(serve):
    signed = "%7Ea%2Fb.txt?Signature=a%2Fb%3a%2B%3D"
    root = serve(signed, TEXT).removesuffix(signed)
    serve("%C3%A9%20b.txt?sig=a%2Fb", TEXT)
    serve("100%25.txt?q=a+b", TEXT)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("a.txt", TEXT)
    urls = [root + each for each in (signed, "é b.txt?sig=a%2Fb", "x/../100%.txt?q=a b#top")]
    urls += [
        serve("moved", status=302, headers={"Location": root + signed}),
        serve("spaced", status=302, headers={"Location": "/%C3%A9 b.txt?sig=a%2Fb"}),
        "simplecache::" + root + signed,
        "zip://*.txt::simplecache::" + serve("a.zip?sig=a%2Fb", archive.getvalue()),
    ]
    with fm.options(engine="inline"):
        for url in urls:
            assert fm.read_text(url).collect() == LINES, url
        with pytest.raises(fm.InputError, match='"headers"'):
            fm.read_text(root + signed, storage_options={"Authorization": "t"}).collect()


def test_a_suffix_is_found_in_the_same_way_in_every_url():
    for url in [
        *("https://h/a.csv.gz?sig=1.zip", "https://h/a.csv.gz#top", "https://h/get?file=a.csv.gz"),
        *("s3://b/a.csv.gz?versionId=1", "s3://b/why?.csv.gz", "simplecache::file:///a.csv.gz"),
        *("zip://a.csv.gz::/all.zip", "zip://a.CSV.GZ::https://h/all.zip?sig=1"),
    ]:
        assert (detect_compression(url), find_suffix(url)) == (".gz", ".csv"), url
    assert not detect_compression("https://h/a.csv?from=b.gz")


def test_any_content_encoding_gives_the_text(serve):
    once = gzip.compress(TEXT)
    for name, coding, body in [
        *(("a.txt", "gzip", once), ("a.gz", "gzip", once), ("a.gz", "gzip", gzip.compress(once))),
        ("a.txt", "gzip", gzip.compress(TEXT[:3]) + gzip.compress(TEXT[3:])),
        *(("a.txt", "deflate", zlib.compress(TEXT)), ("a.txt", "UTF-8", TEXT)),
    ]:
        url = serve(name, body, headers={"Content-Encoding": coding})
        assert read(TextSource(url), 2) == LINES
        assert read(WholeFileSource(url)) == [(url, TEXT)]


def test_a_body_that_is_cut_short_is_an_error(serve):
    for body, headers in [
        (TEXT, {"Content-Length": 100}),
        (b"4\r\none\n\r\n", {"Content-Length": None, "Transfer-Encoding": "chunked"}),
        (gzip.compress(TEXT)[:-8], {"Content-Length": None, "Content-Encoding": "gzip"}),
    ]:
        with pytest.raises(fm.InputError, match="cut short"):
            read(TextSource(serve("a.txt", body, headers=headers)))


def test_a_slow_download_ends_and_a_stalled_one_is_an_error(serve, monkeypatch):
    import aiohttp
    import fsspec

    fsspec.get_filesystem_class("http").clear_instance_cache()
    monkeypatch.setattr(aiohttp.client, "DEFAULT_TIMEOUT", aiohttp.ClientTimeout(0.1))
    assert read(TextSource(serve("slow.txt", TEXT, pause=0.04))) == LINES
    monkeypatch.setattr(web, "STALL_SECONDS", 0.1)
    with pytest.raises(fm.InputError, match="stopped sending"):
        read(TextSource(serve("stalled.txt", b"x", pause=2)))
    fsspec.get_filesystem_class("http").clear_instance_cache()


def test_redirects_tokens_and_a_server_that_refuses_head(serve):
    target = serve("elsewhere", gzip.compress(TEXT), refuses_head=True)
    assert read(TextSource(serve("a.gz", status=302, headers={"Location": target}))) == LINES
    with pytest.raises(fm.InputError, match="redirects"):
        read(TextSource(serve("loop", status=302, headers={"Location": "/loop"})))
    url = serve("private", TEXT, token="Bearer x")
    with fm.options(engine="inline"):
        with pytest.raises(fm.InputError, match=r"401.*storage_options"):
            fm.read_text(url).collect()
        options = {"headers": {"Authorization": "Bearer x"}}
        assert fm.read_text(url, storage_options=options).collect() == LINES


def test_formats_that_are_read_from_their_end_need_no_ranges(serve):
    table, zipped, rows = io.BytesIO(), io.BytesIO(), [{"n": 1, "nested": [2]}]
    pq.write_table(pa.Table.from_pylist(rows), table)
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("a.txt", TEXT)
    for headers in {}, {"Content-Length": None}:
        url = serve("a.parquet?sig=1", table.getvalue(), headers=headers)
        assert read(ParquetSource(url), 10) == rows
        assert read(TextSource(serve("a.zip?sig=1", zipped.getvalue(), headers=headers))) == LINES


def test_secrets_in_a_url_are_hidden_and_other_parameters_are_not():
    secret = "x" * 16
    url = f"http://ann:{secret}@127.0.0.1/a?sort_key=name&key={secret}&api_key=x&code=7"
    for refused in lambda: fm.read_text([url, None]), lambda: fm.follow(url):
        with pytest.raises(fm.ConfigError) as caught:
            refused()
        assert "//ann@127.0.0.1/a?sort_key=name&key=***&api_key=***&code=7" in str(caught.value)
