"""Scripts that start, or join, a cluster of their own."""

import json
import os
import subprocess
import sys
from ipaddress import ip_address
from pathlib import Path

import psutil
import pytest
from support.ray_cluster import two_nodes

import flowmr
from flowmr.engines.ray.connection import isolated_ray

pytestmark = pytest.mark.services

SCRIPT = """
import json, os, psutil, sys
import flowmr as fm
from beside import double

total = fm.from_iterable(range(10)).map(double).sum()
family = psutil.Process().children(recursive=True)
sockets = [each for process in [psutil.Process(), *family] for each in process.net_connections()]
print(json.dumps({
    "total": total,
    "homes": [os.environ["HOME"], *fm.from_iterable([0]).map(lambda _: os.environ["HOME"])],
    "nodes": sum(node["Alive"] for node in sys.modules["ray"].nodes()),
    "addresses": [end.ip for each in sockets for end in (each.laddr, each.raddr) if end],
    "processes": [process.pid for process in family],
}))
"""


def run_script(directory, **variables):
    (directory / "job.py").write_text(SCRIPT)
    (directory / "beside.py").write_text("def double(n): return 2 * n")
    environment = {name: value for name, value in os.environ.items() if name != "RAY_ADDRESS"}
    environment |= {"PYTHONPATH": str(Path(flowmr.__file__).parents[1]), **variables}
    command = [sys.executable, "-m", "flowmr", "run", "--engine", "ray", str(directory / "job.py")]
    finished = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
    return json.loads(finished.stdout)


def test_a_ray_that_flowmr_starts_stays_on_loopback_and_ends_with_the_script(tmp_path):
    (home := tmp_path / "home").mkdir()
    seen = run_script(tmp_path, HOME=str(home))
    assert (seen["total"], seen["nodes"]) == (90, 1)
    assert seen["homes"] == [str(home)] * 2 and os.listdir(home) == []
    addresses = [ip_address(each.removeprefix("::ffff:")) for each in seen["addresses"]]
    assert addresses and all(address.is_loopback for address in addresses)
    left = [process for process in psutil.process_iter() if process.pid in seen["processes"]]
    _, alive = psutil.wait_procs(left, timeout=20)
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)


def test_ray_address_names_the_cluster_to_join(tmp_path):
    address = two_nodes().address
    with isolated_ray():
        seen = run_script(tmp_path, RAY_ADDRESS=address)
    assert (seen["total"], seen["nodes"]) == (90, 2)
