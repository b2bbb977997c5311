"""`top`'s collector and sink, run by hand, against `heapq.nlargest`."""

import heapq
import math
import pickle
import random

import pytest

from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.errors import StepError
from flowmr.kernels._native import Vector
from flowmr.operators.aggregate.top import Top
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context

LABEL = Label("top")


async def batches_of(records, vectors):
    for turn, start in enumerate(range(0, len(records), 50)):
        part = records[start : start + 50]
        yield Batch((Vector.from_list(part) if vectors(turn) else None) or part)


async def top(records, count, key=None, vectors=lambda turn: turn % 3):
    context, sink = Context(Options()), Top(LABEL, count, key and Function.bind(key, LABEL))
    sink.open(context.options, None, False)
    for start in range(0, len(records), 400):
        split = batches_of(records[start : start + 400], vectors)
        async for part in sink.collector(split, context, None):
            sink.accept(part)
        sink.open(context.options, pickle.loads(pickle.dumps(sink.prepare())), False)
    return sink.finish()


@pytest.mark.parametrize("vectors", [lambda turn: True, lambda turn: False, lambda turn: turn % 2])
@pytest.mark.parametrize("count", [-1, 0, 1, 7, 120, 5000])
@pytest.mark.parametrize("key", [None, lambda pair: pair[0], lambda pair: str(pair[0])])
async def test_top_is_nlargest_in_flow_order(key, count, vectors):
    rng = random.Random(0)
    pairs = [(rng.randrange(30), rng.randrange(1000)) for _ in range(1500)]
    assert await top(pairs, count, key, vectors) == heapq.nlargest(count, pairs, key)


async def test_nan_is_never_above_a_number():
    numbers = [math.nan] * 120 + [1.0, -math.inf] + [math.nan] * 400 + [2.0]
    assert repr(await top(numbers, 4)) == "[2.0, 1.0, -inf, nan]"


async def test_the_top_of_nothing_is_empty():
    assert await top([], 3) == []


async def test_incomparable_keys_are_a_step_error():
    with pytest.raises(StepError, match="comparable"):
        await top([1] * 400 + ["a"], 3)
