import os

import pytest

from flowmr.batch import Batch, Location
from flowmr.config.options import Options
from flowmr.kernels._native import Vector
from flowmr.operators.calls.function import Function, Label
from flowmr.operators.context import Context, current
from flowmr.operators.elementwise.chain import StepOpener


class Worker:
    """Runs steps as a mapper would, over records that seem to be the lines of `in.txt`."""

    def __init__(self, native=False, **place):
        self.context = Context(Options(native=native), **place)
        self.counters = self.context.counters
        self.seen = []

    @staticmethod
    def step(kind, function, *arguments, **options):
        label = Label.here(kind.__name__.lower(), function)
        return kind(label, Function.bind(function, label), *arguments, **options)

    @staticmethod
    async def source(records, size=100, vectors=False):
        records = list(records)
        for start in range(0, len(records), size):
            part = records[start : start + size]
            part = (vectors and Vector.from_list(part)) or part
            yield Batch(part, lambda row, start=start: Location("in.txt", start + row + 1), start)

    def stream(self, records, *steps, **source):
        current.set(self.context)
        batches = self.source(records, **source)
        for transform in StepOpener(self.context).open(steps):
            batches = transform(batches)
        return batches

    async def run(self, records, *steps, **source):
        """The output, which `seen` also holds if a step fails."""
        self.seen = []
        async with self.context.exits:
            async for batch in self.stream(records, *steps, **source):
                self.seen += batch.objects()
        return self.seen

    async def take(self, count, records, *steps):
        batches, taken = self.stream(records, *steps), []
        async with self.context.exits:
            while len(taken) < count:
                taken += (await anext(batches)).objects()
            await batches.aclose()
        return taken[:count]


@pytest.fixture(params=["python", "native"])
def worker(request):
    return Worker(native=request.param == "native")


@pytest.fixture
def new_worker():
    return Worker


@pytest.fixture
def short_reads_and_writes(monkeypatch):
    """One call moves at most 7 bytes, as on Linux it moves at most 2 GB."""
    read, write = os.pread, os.pwrite
    monkeypatch.setattr(os, "pread", lambda file, size, at: read(file, min(size, 7), at))
    monkeypatch.setattr(os, "pwrite", lambda file, data, at: write(file, data[:7], at))
