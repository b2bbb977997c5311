"""Splits grow until they hide their own cost, and shrink again if the records get slower."""

import pytest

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
