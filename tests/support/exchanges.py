"""A shuffle in one process, for testing exchanges without the runtime."""

from collections import Counter

from flowmr import pickling
from flowmr.batch import Batch
from flowmr.config.options import Options
from flowmr.kernels._native import Vector
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context

LABEL = Label("verb", "f", "job.py:1")


def bind(function):
    return Function.bind(function, LABEL)


def context_of(**options):
    return Context(Options(**options))


def batches_of(records, size, side=0):
    """Ranked batches of copies. Two in three are vectors, where the records fit one."""
    yield Batch([], side=side)
    for number, start in enumerate(range(0, len(records), size)):
        some = pickling.loads(pickling.dumps(records[start : start + size]))
        yield Batch((number % 3 and Vector.from_list(some)) or some, rank=start, side=side)


def shuffle(exchange, *sides, context=None, size=7, partitions=3, restart=False):
    """The exchange's results. With `restart`, each reducer is rebuilt from what it saves."""
    context = context or context_of()
    route = exchange.route(context)
    reducers = [exchange.reducer(context) for _ in range(partitions)]

    def deliver(batches):
        for batch in batches:
            for partition, part in route(batch, partitions):
                reducers[partition].add(pickling.loads(pickling.dumps(part)))

    for side, records in enumerate(sides):
        combiners = [exchange.combiner(context, side) for _ in range(2)]
        for number, batch in enumerate(reversed(list(batches_of(records, size, side)))):
            deliver(combiners[number % 2].add(batch))
        for combiner in combiners:
            deliver(combiner.flush())
    if restart:
        saved = [pickling.dumps(list(reducer.save())) for reducer in reducers]
        reducers = [exchange.reducer(context) for _ in range(partitions)]
        for reducer, state in zip(reducers, saved, strict=True):
            for batch in pickling.loads(state):
                reducer.add(batch)
    return [record for each in reducers for batch in each.drain() for record in batch.objects()]


def bag(records):
    """The records, with their types but without their order."""
    return Counter(map(repr, records))
