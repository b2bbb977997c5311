"""Nodes write straight to a store that they can reach, and through the driver otherwise."""

import os
import threading
import time

import fsspec
import pyarrow.parquet as pq
import pytest
from support.ray_cluster import watch_driver

import flowmr as fm
from flowmr.api.runner.results import compute
from flowmr.formats.parquet.writer import ParquetOutput
from flowmr.formats.sinks import make_sink
from flowmr.io.commit import assembly, stores

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("cluster")]

# What `write_text` makes of one number of `lines`.
TASK_BYTES = 200_000


def lines(numbers):
    return numbers.flat_map(lambda n: [f"{n}{m:0198}" for m in range(1_000)])


def text(count):
    return "".join(f"{n}{m:0198}\n" for n in range(count) for m in range(1_000))


def wait_for(path):
    deadline = time.monotonic() + 100
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def node_id():
    import ray

    return ray.get_runtime_context().get_node_id()


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_the_driver_gets_no_records_when_the_nodes_share_a_mount(scheme, tmp_path, monkeypatch):
    driver, flow = watch_driver(monkeypatch), lines(fm.from_iterable(range(4)))
    assert flow.write_text(f"{scheme}{tmp_path}/one.txt") == 4_000
    assert (tmp_path / "one.txt").read_text() == text(4)
    rows = flow.map(lambda line: {"k": int(line[1:]) % 3, "line": line})
    assert rows.write_parquet(f"{scheme}{tmp_path}/parts/", partition_by="k") == 4_000
    for k in range(3):
        table = pq.ParquetFile(tmp_path / f"parts/k={k}/part-00000.parquet").read()
        assert table["line"].to_pylist() == [x for x in text(4).split() if int(x[1:]) % 3 == k]
    assert driver.fetched < 20_000 and not driver.assembled
    assert sorted(os.listdir(tmp_path)) == ["one.txt", "parts"]
    assert sorted(os.listdir(tmp_path / "parts")) == ["_SUCCESS", "k=0", "k=1", "k=2"]


@pytest.mark.parametrize("root", ["memory://ray", "file:///dev/fd/902"])
def test_output_that_only_the_driver_can_reach_goes_through_it(root, tmp_path, monkeypatch):
    # Through this descriptor, the directory exists for the driver alone.
    descriptor = os.dup2(os.open(tmp_path, os.O_RDONLY), 902)
    driver = watch_driver(monkeypatch)
    assert lines(fm.from_iterable(range(4))).write_text(f"{root}/out/") == 4_000
    system, path = fsspec.url_to_fs(f"{root}/out")
    assert system.find(path) == [f"{path}/_SUCCESS", f"{path}/part-00000"]
    assert system.read_text(f"{path}/part-00000") == text(4)
    assert driver.fetched > 4 * TASK_BYTES
    system.rm(path, recursive=True)
    os.close(descriptor)


def test_a_node_that_joins_late_and_cannot_reach_the_store_loses_no_records(
    cluster, tmp_path, monkeypatch
):
    def meet(n):
        if node_id() == head:
            (tmp_path / "begun").touch()
            wait_for(tmp_path / "joined")
        else:
            stores.DiskStore.is_reachable = lambda self: False
            (tmp_path / "joined").touch()
        return n

    def write():
        with fm.options(engine="ray", parallelism=2, mappers=2):
            lines(fm.from_iterable(range(4)).map(meet)).write_text(tmp_path / "out/one.txt")

    head, driver = node_id(), watch_driver(monkeypatch)
    cluster.kill_other()
    (writer := threading.Thread(target=write)).start()
    wait_for(tmp_path / "begun")
    cluster.restore()
    writer.join()
    cluster.kill_other()
    assert (tmp_path / "out/one.txt").read_text() == text(4)
    assert TASK_BYTES < driver.fetched < 4 * TASK_BYTES
    assert os.listdir(tmp_path / "out") == ["one.txt"]


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_node_that_is_lost_while_it_makes_a_file_leaves_the_output_exact(
    scheme, cluster, tmp_path, monkeypatch
):
    class Stalls(ParquetOutput):
        def partitioned_by(self, columns):
            return self

        def finalize(self, staged, stop, final, known):
            if node_id() != head:
                final.write(b"half")
                final.flush()
                (tmp_path / "stalled").touch()
                wait_for(tmp_path / "never")
            wait_for(tmp_path / "stalled")
            super().finalize(staged, stop, final, known)

    def kill():
        wait_for(tmp_path / "stalled")
        cluster.kill_other()

    head = node_id()
    monkeypatch.setattr(assembly, "_GROUP_BYTES", 1)
    (killer := threading.Thread(target=kill, daemon=True)).start()
    # The input cannot be read twice, so the run cannot begin again.
    rows = lines(fm.from_iterable(iter(range(4)))).map(lambda x: {"k": int(x[0]), "line": x})
    sink = make_sink(Stalls(), f"{scheme}{tmp_path}/data/out/", partition_by="k")
    with fm.options(temp_dir=tmp_path / "temp"):
        assert compute(rows._node, sink) == 4_000
    killer.join()
    assert (
        pq.read_table(tmp_path / "data/out", partitioning=None)["line"].to_pylist()
        == text(4).split()
    )
    assert os.listdir(tmp_path / "data") == ["out"]
    assert len(os.listdir(tmp_path / "data/out")) == 5
