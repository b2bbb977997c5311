"""An S3 server on loopback: SeaweedFS if `weed` is on the path, else moto's."""

import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

KEY, SECRET = "testing", "not-a-secret"


@contextmanager
def s3_server(directory):
    """Gives the variables that lead a client to the server, and to nothing else."""
    port, *others = _free_ports(8)
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    if shutil.which("weed"):
        command = _seaweed(directory, port, others)
    with open(directory / "log", "wb") as log:
        server = subprocess.Popen(command, stdout=log, stderr=log, cwd=directory)
    try:
        while not _listens(port):
            assert server.poll() is None, (directory / "log").read_text()
            time.sleep(0.1)
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(directory / "none"),
            "AWS_SHARED_CREDENTIALS_FILE": str(directory / "none"),
            "NO_PROXY": "127.0.0.1",
        }
    finally:
        server.kill()
        server.wait()


def _seaweed(directory, port, others):
    user = {"name": "test", "actions": ["Admin", "Read", "Write", "List"]}
    user["credentials"] = [{"accessKey": KEY, "secretKey": SECRET}]
    (directory / "s3.json").write_text(json.dumps({"identities": [user]}))
    names = [
        f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    flags = dict(zip([*names, "s3.port.grpc"], others, strict=True)) | {
        "dir": directory,
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "master.raftHashicorp": "true",
        "master.electionTimeout": "1s",
        "volume.max": 100,
        "s3.port": port,
        "s3.port.iceberg": 0,
        "s3.config": directory / "s3.json",
    }
    return ["weed", "server", "-s3", *(f"-{name}={value}" for name, value in flags.items())]


def _free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
