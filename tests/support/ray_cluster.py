"""A Ray cluster of two nodes on loopback, which the tests of one process share."""

import atexit
import logging
import os
import shutil
import tempfile
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

from flowmr.engines.ray import object_store
from flowmr.engines.ray.connection import RESOURCES, isolated_ray
from flowmr.io.commit.assembly import Assembler

_NODE = {"num_cpus": 1, "resources": RESOURCES, "object_store_memory": 300 << 20}
# By default Ray takes half a minute to give a node up for dead.
_PROMPT = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_failure_threshold": 4,
}


class TwoNodes:
    """The driver is on the head."""

    def __init__(self):
        logs = tempfile.mkdtemp(prefix="ray-", dir="/tmp")  # A socket's path must be short.
        atexit.register(shutil.rmtree, logs, ignore_errors=True)
        # Ray notes the head's address under RAY_TMPDIR, where it would replace a real cluster's.
        with isolated_ray() as ray, patch.dict(os.environ, RAY_TMPDIR=logs):
            from ray.cluster_utils import Cluster

            self._cluster = Cluster()
            self._cluster.add_node(**_NODE, include_dashboard=False, _system_config=_PROMPT)
            self.address = self._cluster.address
            ray.init(self.address, logging_level=logging.ERROR)
        self.restore()

    def kill_other(self):
        """Lose the other node, with all that it holds."""
        [other] = self._cluster.worker_nodes
        self._cluster.remove_node(other, allow_graceful=False)

    def restore(self):
        """Start the other node if there is none. It dies with the thread that calls this."""
        if self._cluster.worker_nodes:
            return
        with isolated_ray() as ray:
            self._cluster.add_node(**_NODE)
        # Each node ends at exit, the newest first. Ray aborts a driver that outlives its node.
        atexit.register(ray.shutdown)


@cache
def two_nodes():
    """Start the cluster and connect to it, once. It ends with the process."""
    return TwoNodes()


def watch_driver(monkeypatch):
    """Counts the bytes of tasks' outputs that this process fetches, and the files that it makes."""
    seen = SimpleNamespace(fetched=0, assembled=0)
    fetch, rounds = object_store._fetch, Assembler.rounds

    def counting_fetch(references):
        outputs = fetch(references)
        seen.fetched += sum(len(block.data) for blocks in outputs for block in blocks)
        return outputs

    def counting_rounds(self, files, numbers):
        seen.assembled += len(files)
        return rounds(self, files, numbers)

    monkeypatch.setattr(object_store, "_fetch", counting_fetch)
    monkeypatch.setattr(Assembler, "rounds", counting_rounds)
    return seen
