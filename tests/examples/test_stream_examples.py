"""The examples of async functions and endless flows, run as a user runs them."""

import json
import os
import random
import signal
import subprocess
import sys
import threading
from collections import Counter
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def start(example, *arguments):
    command = [sys.executable, ROOT / "examples" / f"{example}.py", *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "FLOWMR_PARALLELISM": "2"}
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def output_of(example, *arguments):
    with start(example, *arguments) as job:
        lines = job.stdout.readlines()
    assert job.returncode == 0
    return lines


class Customers(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self):
        self.server.callers.add(self.client_address)
        number = int(self.path.removeprefix("/customers/"))
        body = json.dumps({"name": f"customer {number}"}).encode()
        self.send_response(404 if number == 13 else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Api(ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture
def api():
    with Api(("127.0.0.1", 0), Customers) as server:
        server.callers = set()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_orders_are_enriched_in_order_over_shared_connections(api, tmp_path):
    orders, result = tmp_path / "orders.jsonl", tmp_path / "enriched.jsonl"
    orders.write_text("".join(f'{{"customer": {n}, "total": {n % 7}}}\n' for n in range(200)))
    output_of("enrich", f"http://127.0.0.1:{api.server_port}", orders, result)
    assert list(map(json.loads, result.read_text().splitlines())) == [
        {"customer": {"name": f"customer {n}"}, "total": n % 7} for n in range(200) if n != 13
    ]
    assert json.loads((tmp_path / "rejected.jsonl").read_text())["record"]["customer"] == 13
    assert len(api.callers) <= 33  # A failed call may cost its connection.


def test_a_followed_log_and_the_finished_file_give_the_same_error_counts(tmp_path):
    rng, log, lines, errors = random.Random(0), tmp_path / "app.log", [], Counter()
    for second in range(10, 310):
        moment = datetime(2026, 3, 1, 10) + timedelta(seconds=second - rng.randrange(10))
        level, service = rng.choice(["INFO", "ERROR"]), rng.choice(["cart", "search"])
        lines.append(f"{moment.isoformat()}Z {level} {service} something happened\n")
        errors[f"{moment:%Y-%m-%dT%H:%M} {service}"] += level == "ERROR"
    expected = sorted(f"{name} {count}\n" for name, count in (+errors).items())

    log.write_text("".join(lines[:100]))
    with start("error_counts", "--follow", log) as job:
        try:
            live = [job.stdout.readline() for _ in range(2)]
            assert sorted(live) == expected[:2]
            with log.open("a") as file:
                file.writelines([*lines[100:], "2026-03-01T11:00:00Z INFO cart all is well\n"])
            live += [job.stdout.readline() for _ in expected[2:]]
            job.terminate()
            assert job.wait(60) == 128 + signal.SIGTERM
            live += job.stdout.readlines()
        finally:
            job.kill()
    assert sorted(live) == sorted(output_of("error_counts", log)) == expected
