import os
import signal
import traceback

import pytest

import flowmr as fm
from flowmr.runtime.execution import join

LARGE = [(n % 500, n) for n in range(3000)]


def joined(small):
    values = dict(small)
    return sorted((key, (n, values[key])) for key, n in LARGE if key in values)


@pytest.fixture
def broadcasts(monkeypatch):
    """The blocks of each side that the driver shares."""
    sides, share = [], join.SharedSide
    monkeypatch.setattr(join, "SharedSide", lambda blocks: sides.append(blocks) or share(blocks))
    return sides


@pytest.mark.parametrize(("value", "is_flat"), [(str, True), (lambda n: [n], False)])
def test_a_side_that_can_be_mapped_is_broadcast_however_many_workers_there_are(
    broadcasts, monkeypatch, value, is_flat
):
    monkeypatch.setattr(join, "should_broadcast", lambda summaries, memory, copies: copies < 3)
    small = [(n, value(n)) for n in range(400)]
    with fm.options(parallelism=3):
        assert sorted(fm.from_iterable(LARGE).join(fm.from_iterable(small))) == joined(small)
    assert len(broadcasts) == is_flat


class Fatal:
    """Kills the first worker that reads it back from the stored side, which is the builder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return _load_fatal, (self.path,)


def _load_fatal(path):
    is_building = any(frame.name == "_open_index" for frame in traceback.extract_stack())
    if is_building and not path.exists():
        path.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return Fatal(path)


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_a_join_is_exact_although_the_builder_dies(tmp_path, broadcasts, has_checkpoint):
    marker = tmp_path / "died"
    small = [(n, str(n)) for n in range(400)]
    side = fm.from_iterable([*small, (-1, Fatal(marker))])
    with fm.options(parallelism=2, checkpoint=tmp_path / "state" if has_checkpoint else None):
        assert sorted(fm.from_iterable(LARGE).join(side, how="inner").collect()) == joined(small)
    assert marker.exists()
    assert len(broadcasts) == 2
