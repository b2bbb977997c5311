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


def test_verbs_that_cannot_wait_refuse_an_async_function_at_once():
    async def returns(key, values):
        return []

    async def yields(key, values):
        yield key

    for verb in PAIRS.map_groups, PAIRS.map_with_state, PAIRS.reduce_by_key:
        for function in returns, yields:
            with pytest.raises(fm.PlanError, match=r"(?s)async function.*Await in a map"):
                verb(function)


def test_an_unusable_key_is_a_plain_type_error():
    with pytest.raises(fm.StepError, match="\n  TypeError: a key cannot be of type list") as caught:
        fm.from_iterable([([], 1)]).count_by_key().count()
    assert type(caught.value.__cause__) is TypeError


def test_dead_letters_do_not_replace_the_input():
    Path("bad.jsonl").write_text("1\n")
    with pytest.raises(fm.PlanError, match="outside the input"):
        fm.read_jsonl("*.jsonl", on_error=fm.dead_letter("bad.jsonl")).count()
    assert Path("bad.jsonl").read_text() == "1\n"


def nested(levels):
    return reduce(lambda inner, _: (inner,), range(levels), 1)


def test_a_key_that_is_nested_too_deeply_names_its_step():
    pairs = PAIRS.map(lambda pair: (nested(5000), 1))
    keyed = pairs.reduce_by_key(max), pairs.count_by_key(), pairs.group_by_key(), pairs.distinct()
    for flow in keyed:
        with pytest.raises(fm.StepError, match=r"(?s)test_misuse\.py.*nested too deeply"):
            flow.count()
    with pytest.warns(RuntimeWarning):
        pairs.map(int, on_error=fm.dead_letter("bad.jsonl")).count()
    assert json.loads(Path("bad.jsonl").read_text())["error"].startswith("TypeError")


@pytest.mark.parametrize(
    ("write", "levels"), [(fm.Flow.write_jsonl, 253), (fm.Flow.write_parquet, 60)]
)
def test_a_record_that_is_nested_too_deeply_is_refused_by_its_writer(write, levels):
    def rows(levels):
        return fm.from_iterable([levels]).map(lambda levels: {"a": nested(levels)})

    assert write(rows(levels), "out") == 1
    earlier = Path("out").read_bytes()
    for too_many in levels + 1, 5000:
        with pytest.raises(fm.OutputError, match="nests past"):
            write(rows(too_many), "out")
    assert Path("out").read_bytes() == earlier


def test_a_record_that_cannot_be_shown_does_not_hide_the_error():
    class Shy:
        def __repr__(self):
            raise ValueError("not telling")

    for record, cause in (Shy(), "not telling"), (10**5000, "digits"):
        flow = fm.from_iterable([[record]])
        for write in flow.write_text, flow.write_csv:
            with pytest.raises(fm.OutputError, match=f"(?s)cannot write a record.*{cause}"):
                write("out")
        with pytest.raises(fm.StepError, match="ZeroDivisionError"):
            flow.map(lambda _: 1 / 0).count()
