"""What a healthy cluster cannot show of `webhdfs://`, against a stand-in on loopback."""

import json
import threading
import traceback
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

import flowmr as fm


class Handler(BaseHTTPRequestHandler):
    """The name node and the data node of one file."""

    def do_GET(self):
        server, query = self.server, dict(parse_qsl(urlsplit(self.path).query))
        status, body = 200, b""
        if query["op"] == "GETFILESTATUS":
            details = {"type": "FILE", "length": len(server.data), "modificationTime": server.time}
            body = json.dumps({"FileStatus": details}).encode()
        elif "delegation" not in query:
            status = 307
        elif (status := server.status) == 200:
            body = server.data[int(query["offset"]) :][: int(query["length"])]
        else:
            body = b"<html>\n" * 100
        self.send_response(status)
        if status == 307:
            location = f"http://127.0.0.1:{server.server_port}{self.path}&delegation=hush"
            self.send_header("Location", location)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server, fm.options(engine="inline"):
        server.data, server.time, server.status = b"1\n2\n0\n", 1, 200
        server.url = f"webhdfs://127.0.0.1:{server.server_port}/a.txt"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_error_page_of_a_data_node_is_not_taken_for_data(server):
    assert fm.read_text(server.url).collect() == ["1", "2", "0"]
    server.status = 503
    with pytest.raises(fm.InputError, match="data node answered 503") as caught:
        fm.read_text(server.url).collect()
    assert "hush" not in "".join(traceback.format_exception(caught.value))


def test_a_checkpoint_knows_a_file_that_was_rewritten_at_its_old_size(server, put, monkeypatch):
    monkeypatch.setattr("flowmr.runtime.checkpoint.epochs.SHORTEST_SECONDS", 0)
    server.data = b"1\n" * 300 + b"0\n"
    flow = fm.read_text(server.url).map(lambda line: 1 / int(line))
    with fm.options(checkpoint="saved", chunk_size=100):
        for _ in range(2):
            with pytest.raises(fm.StepError):
                flow.sum()
        server.data, server.time = b"4\n" * 301, 2
        with pytest.raises(fm.FlowError, match="a file has changed"):
            flow.sum()
