"""Finds a Ray cluster: the one that is initialised, else `RAY_ADDRESS`, else one of our own."""

from __future__ import annotations

import atexit
import logging
import os
import secrets
import shutil
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import flowmr
from flowmr.errors import ConfigError, FlowError, format_error
from flowmr.extras import require
from flowmr.runtime.threads import SideThread

# For each node of a Ray that flowmr starts. Looking for TPUs would ask a cloud's metadata server.
RESOURCES = {"TPU": 0}

_own_nodes: set[str] = set()


@dataclass(frozen=True)
class Cluster:
    cpus: int
    memory: int
    # The nodes that can run tasks, apart from the driver's: each one's address, by its id.
    others: dict[str, str]
    # flowmr started it, so its workers are this script's own.
    private: bool


async def connect() -> Cluster:
    return await _permanent_thread().call(_connect)


@contextmanager
def isolated_ray() -> Iterator[Any]:
    """Gives `ray`. Nodes that start within this listen on loopback, and contact no other host."""
    path = [os.environ.get("PYTHONPATH"), str(Path(flowmr.__file__).parents[1])]
    settings = {
        "HOME": _private_home(),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # With usage stats off, Ray still sends one report. This URL fails before it connects.
        "RAY_USAGE_STATS_REPORT_URL": "nowhere",
    }
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        ray = require("ray", "ray")
        # Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER on import, which the script may have done.
        ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
        yield ray
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value


@cache
def _private_home() -> str:
    home = tempfile.mkdtemp(prefix="flowmr-ray-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    # Without this file, the head asks metadata servers which cloud it is in.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    # Ray would make this too, and announce it on standard error.
    token = Path(home, ".ray", "auth_token")
    token.parent.mkdir(0o700)
    token.touch(0o600)
    token.write_text(secrets.token_hex())
    return home


@cache
def _permanent_thread() -> SideThread:
    """Ray's processes die with the thread that started them."""
    return SideThread()


def _connect() -> Cluster:
    if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
        _initialise(os.environ.get("RAY_ADDRESS") or "local")
    ray = sys.modules["ray"]
    if ray.util.client.ray.is_connected():
        raise ConfigError(
            "The ray engine cannot work through Ray Client (ray://), which would carry all data "
            "through this machine. Run the script on a node, or with `ray job submit`."
        )
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    here = ray.get_runtime_context().get_node_id()
    return Cluster(
        cpus=max(1, int(sum(node["Resources"]["CPU"] for node in nodes))),
        memory=int(sum(node["Resources"].get("memory", 0) for node in nodes)),
        others={n["NodeID"]: n["NodeManagerAddress"] for n in nodes if n["NodeID"] != here},
        private=here in _own_nodes,
    )


def _initialise(address: str) -> None:
    try:
        if address != "local":
            require("ray", "ray").init(address, logging_level=logging.ERROR)
            return
        with isolated_ray() as ray:
            ray.init(
                "local", resources=RESOURCES, include_dashboard=False, logging_level=logging.ERROR
            )
        _own_nodes.add(ray.get_runtime_context().get_node_id())
    except FlowError:
        raise
    except Exception as error:
        what = "started" if address == "local" else f"reached at RAY_ADDRESS={address}"
        raise ConfigError(f"Ray cannot be {what}\n  {format_error(error)}") from error
