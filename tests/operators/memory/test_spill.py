"""Spill files give back what they took."""

import resource

import pytest

from flowmr import pickling
from flowmr.config.options import Options
from flowmr.errors import OutputError
from flowmr.operators.context import Context
from flowmr.operators.memory.spill import Spill

MB = 1 << 20


async def test_spills_keep_their_own_items_and_leave_nothing(tmp_path):
    context = Context(Options(temp_dir=str(tmp_path)))
    async with context.exits:
        spills = [Spill(context) for _ in range(3)]
        for number in range(30):
            spills[number % 3].append(number)
        assert list(spills[1]) == list(spills[1].drain()) == list(range(1, 30, 3))
        assert not spills[1]
        assert context.counters.spilled_bytes == sum(len(pickling.dumps(n)) for n in range(30))
        assert not list(tmp_path.iterdir())


def test_a_disk_that_takes_no_more_is_an_output_error(tmp_path):
    spill = Spill(Context(Options(temp_dir=str(tmp_path))))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MB, limits[1]))
    try:
        with pytest.raises(OutputError, match="temp_dir"):
            spill.append(bytes(2 * MB))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_items_are_whole_when_the_system_moves_a_few_bytes_at_a_time(short_reads_and_writes):
    items = ["a" * 100, "", list(range(50))]
    assert list(Spill(Context(Options()), items)) == items
