import os
import signal

import numpy as np
import pytest

import flowmr as fm
from flowmr.kernels._native import Vector
from flowmr.kernels.mapped import MappedVector
from flowmr.operators.storage.built_once import BuiltOnce


def column(*values):
    return MappedVector(Vector.from_list(list(values)))


def test_each_name_is_built_once_and_a_torn_entry_is_passed_over():
    shared = BuiltOnce()
    shared.file.append(b"the start of an entry whose builder died" * 5)
    shared.get("words", lambda: column("a", "b"))
    shared.get("numbers", lambda: column(1, 2))
    rows = Vector.from_list([1])
    taken = [shared.get(name, pytest.fail).take(rows)[0] for name in ("words", "numbers")]
    assert taken == ["b", 2]


def test_a_records_own_array_is_a_private_copy():
    shared = BuiltOnce()
    shared.get("array", lambda: np.zeros(3))[0] = 1
    assert shared.get("array", pytest.fail).tolist() == [0, 0, 0]


def test_one_worker_builds_for_all_even_after_a_builder_dies(tmp_path):
    shared, log = BuiltOnce(), tmp_path / "builders"

    def build():
        with open(log, "a") as file:
            file.write(".")
        if log.read_text() == ".":
            os.kill(os.getpid(), signal.SIGKILL)
        return os.getpid()

    with fm.options(parallelism=2):
        builders = fm.from_iterable(range(50)).map(lambda _: shared.get("pid", build)).collect()
    assert len(set(builders)) == 1
