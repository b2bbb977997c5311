import threading

import pytest

import flowmr as fm

LOCKS = fm.from_iterable(range(20)).map(lambda n: (n, threading.Lock()))


@pytest.mark.parametrize(
    "flow",
    [
        LOCKS,
        LOCKS.group_by_key(),
        LOCKS.through(fm.Job()),
        LOCKS.keys().sort_by(lambda n: (n, threading.Lock())),
    ],
)
def test_what_cannot_be_pickled_is_blamed_on_a_step(engine, flow):
    with pytest.raises(fm.StepError, match="pickle") as caught:
        flow.collect()
    assert caught.value.step
    assert str(caught.value).startswith(f"{caught.value.step} failed")
