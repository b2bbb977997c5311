from importlib import import_module

import pytest
from support.run_python import script

from flowmr.engines.local.fork_server import _PRELOADED


@pytest.mark.parametrize("name", _PRELOADED)
def test_a_preloaded_module_exists(name):
    """A fork server imports these only if it has time, so a stale name would crash it at random."""
    assert import_module(f"flowmr.{name}").__spec__.has_location, "it is a released path's stand-in"


def test_workers_are_spawned_as_on_macos_with_no_fork(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = script("""
        import os, psutil
        from flowmr.engines.local import fork_client
        fork_client.spawns_workers = True
        del os.memfd_create
        fm.configure(parallelism=2)

        def describe_process(_):
            worker = psutil.Process()
            return "spawned" in worker.cmdline()[-1], os.getpgrp() == worker.pid

        def die_once(n):
            if n == 500 and not os.path.exists("died"):
                open("died", "w").close()
                os._exit(1)
            return n % 3

        print(set(fm.from_iterable(range(100)).map(describe_process)))
        counts = fm.from_iterable(range(900)).map(die_once).frequencies().cache()
        print(sorted(counts.collect()), fm.last_run().retries, counts.values().sum())
    """)
    assert printed.splitlines() == ["{(True, True)}", "[(0, 300), (1, 300), (2, 300)] 1 900"]
