"""Mistakes that are easy to make get an error that shows the way out, and lose nothing."""

import json
from functools import reduce
from pathlib import Path

import pytest

import flowmr as fm

pytestmark = pytest.mark.usefixtures("engine")

PAIRS = fm.from_iterable([(1, 2)])


def test_an_unknown_kind_of_join_names_the_known():
    with pytest.raises(fm.ConfigError, match=r"\"outer\".*not 'full'"):
        PAIRS.join(PAIRS, how="full")


def test_an_actor_that_does_not_send_is_told_to():
    class Returns(fm.Job):
        async def reduce(self, inbox, out):
            return [record async for record in inbox]

    class Yields(fm.Job):
        async def map(self, inbox, out):
            yield 1

    class Blocks(fm.Job):
        def map(self, inbox, out):
            pass

    for job, advice in {Returns: "send_all", Yields: "out.send", Blocks: "async def map"}.items():
        with pytest.raises(fm.FlowError, match=advice):
            PAIRS.through(job()).collect()
    with pytest.raises(fm.StepError, match="override partition"):
        PAIRS.keys().through(fm.Job()).collect()


def test_dead_letters_do_not_replace_the_input():
    Path("bad.jsonl").write_text("1\n")
    with pytest.raises(fm.PlanError, match="outside the input"):
        fm.read_jsonl("*.jsonl", on_error=fm.dead_letter("bad.jsonl")).count()
    assert Path("bad.jsonl").read_text() == "1\n"


def test_a_key_that_is_nested_too_deeply_names_its_step():
    pairs = PAIRS.map(lambda pair: (reduce(lambda key, _: (key,), range(5000), ()), 1))
    keyed = pairs.reduce_by_key(max), pairs.count_by_key(), pairs.group_by_key(), pairs.distinct()
    for flow in keyed:
        with pytest.raises(fm.StepError, match=r"(?s)test_misuse\.py.*nested too deeply"):
            flow.count()
    with pytest.warns(RuntimeWarning):
        pairs.map(int, on_error=fm.dead_letter("bad.jsonl")).count()
    assert json.loads(Path("bad.jsonl").read_text())["error"].startswith("TypeError")
