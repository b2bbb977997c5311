"""Splits grow until they hide their own cost, and shrink again if the records get slower."""

import pytest

from flowmr.runtime import meters
from flowmr.runtime.driver.work import SplitSizer

CEILING = 1 << 30


def sizer_at(rate):
    sizer = SplitSizer(first_size=10, mappers=2, total=None)
    for _ in range(6):
        size = sizer.next_size(CEILING)
        sizer.observe(size, size / rate)
    return sizer


def test_splits_grow_to_a_fifth_of_a_second():
    assert sizer_at(1e6).next_size(CEILING) == pytest.approx(200_000, abs=1)


def test_a_late_tiny_split_that_paid_for_starting_up_at_most_halves_them():
    sizer = sizer_at(1e6)
    sizer.observe(10, 0.005)
    assert sizer.next_size(CEILING) >= 99_999


def test_one_slow_split_shrinks_them_at_once():
    sizer = sizer_at(1e6)
    sizer.observe(200_000, 2.0)
    assert sizer.next_size(CEILING) == pytest.approx(20_000, rel=0.01)


def test_splits_that_are_cut_together_leave_the_tail_to_shrink():
    sizer, counts = SplitSizer(first_size=10, mappers=2, total=5_000_000), []
    while sizer.issued < sizer.total:
        size = sizer.next_size(CEILING)
        counts.append(sizer.count_steady_splits(size))
        for _ in range(counts[-1]):
            assert sizer.next_size(CEILING) == pytest.approx(size, abs=1)
            sizer.issued += size
            sizer.observe(size, size / 1e6)
    assert (counts[0], max(counts), counts[-1]) == (1, 4, 1)


def test_tasks_that_take_turns_divide_the_time(monkeypatch):
    monkeypatch.setattr(meters, "unhindered_clock", iter([10, 11, 15, 17]).__next__)
    clock = meters.SharedClock()
    first, second = clock.start_task(), clock.start_task()
    assert (clock.end_task() - first, clock.end_task() - second) == (1 + 2, 2 + 2)
