"""One job under Hadoop itself and under flowmr, from the same directory."""

import bz2
import gzip
import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from support.hadoop import java_command
from support.streaming_cases import ENVIRONMENT

import flowmr as fm

VARIABLES = ENVIRONMENT | {"LC_ALL": "C.UTF-8"}
RECORD_COUNTERS = [
    f"Map-Reduce Framework,{task} {side} records"
    for task in ("Map", "Reduce")
    for side in ("input", "output")
]
HADOOPS_GROUPS = ("Map-Reduce Framework,", "File System", "File Input", "File Output", "Shuffle")
DECOMPRESS = {".gz": gzip.decompress, ".bz2": bz2.decompress}


class Outcome(NamedTuple):
    status: int
    files: dict
    counters: dict


class Oracle:
    def __init__(self, jvm, client):
        self._jvm, self._client = jvm, client
        self.write = client.write

    def run_both(self, flags, *more):
        """Hadoop's outcome, then flowmr's. Hadoop needs `-D`, `-files` and `-archives` first."""
        arguments = [*shlex.split(flags), *more]
        for flag, default in (("-input", "in"), ("-output", "out")):
            if flag not in arguments:
                arguments += [flag, default]
        print(json.dumps(arguments), file=self._jvm.stdin, flush=True)
        theirs = take_outcome(*json.loads(self._jvm.stdout.readline()))
        status = self._client.status("", *arguments)
        return theirs, take_outcome(status, {} if status else fm.last_run().counters)

    def check(self, flags, *more, status=0):
        """Requires one outcome of both, and gives the lines of all parts."""
        theirs, ours = self.run_both(flags, *more)
        assert theirs.status == status
        assert ours == theirs
        return b"".join(ours.files.values()).decode(errors="replace").split("\n")[:-1]


def take_outcome(status, counters):
    """Removes `out`. Hadoop's checksum files are left out, and so are counters of zero."""
    paths = [] if status else sorted(Path("out").glob("[!.]*"))
    files = {path.name: DECOMPRESS.get(path.suffix, bytes)(path.read_bytes()) for path in paths}
    shutil.rmtree("out", ignore_errors=True)
    counters = {
        name: amount
        for name, amount in counters.items()
        if amount and (name in RECORD_COUNTERS or not name.startswith(HADOOPS_GROUPS))
    }
    return Outcome(status, files, counters)


@pytest.fixture(scope="package")
def jvm(tmp_path_factory):
    directory, scratch = tmp_path_factory.mktemp("jobs"), tmp_path_factory.mktemp("hadoop")
    with subprocess.Popen(
        java_command(Path(__file__).with_name("StreamingJobs.java"), scratch),
        cwd=directory,
        env=os.environ | VARIABLES,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as process:
        yield process, directory
        process.kill()


@pytest.fixture
def oracle(jvm, hadoop, monkeypatch):
    """A JVM cannot change its directory, so each test empties the same one."""
    process, directory = jvm
    monkeypatch.chdir(directory)
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    for path in directory.iterdir():
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    return Oracle(process, hadoop)
