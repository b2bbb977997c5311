"""A driver that dies at any point of a commit leaves whole output, and its job can go on."""

import pytest
from support.crashes import run_script

QUICK = ["collect", "parts"]
SLOW = [
    "file",
    "database",
    "fold",
    "reduce",
    "arrow",
    "partitions",
    "parquet",
    "endless parts",
    "endless database",
]
SCRIPT = """
    import types
    os.environ["FLOWMR_ENGINE"] = "inline"
    from support import crashes, disk_kills

    crashes.hurry_epochs(types.SimpleNamespace(setattr=setattr))
    print(*disk_kills.kill_at_every_moment(sys.argv[1]))
"""


@pytest.mark.parametrize(
    "sink", [*QUICK, *(pytest.param(sink, marks=pytest.mark.services) for sink in SLOW)]
)
def test_a_death_before_each_change_to_the_disk(tmp_path, sink):
    done = run_script(tmp_path, SCRIPT, sink)
    assert (done.returncode, done.stderr) == (0, "")
    moments, resumed = map(int, done.stdout.split())
    assert moments > resumed > 5
