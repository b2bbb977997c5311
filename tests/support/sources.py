"""Reads a source as the runtime does, but in this process and with splits of a chosen size."""

import asyncio

from flowmr import pickling
from flowmr.config.options import Options
from flowmr.operators.context import Context
from flowmr.pushdown import Pushdown

EVERYTHING = Pushdown()


def splits(source, size=None, **options):
    cursor = source.open(Options(**options))
    try:
        while split := cursor.take(size or cursor.max_split_size):
            yield split
    finally:
        cursor.close()


def batches(source, size=None, *, load=False, columns=None, context=None, **options):
    context = context or Context(Options(**options))
    pushdown = Pushdown(None if columns is None else frozenset(columns))
    found = splits(source, size, **options)
    for split in asyncio.run(loaded(found)) if load else found:
        yield from pickling.loads(pickling.dumps(split)).batches(context, pushdown)


async def loaded(found):
    return [await split.load() for split in found]


def read(source, size=None, **settings):
    return [record for batch in batches(source, size, **settings) for record in batch.objects()]


def scan(source, pushdown=EVERYTHING, size=1 << 30, resume=False):
    """With `resume`, each split is taken by a new cursor, from the last one's position."""
    cursor, context, rows = source.open(Options()), Context(Options()), []
    while split := cursor.take(size):
        for batch in pickling.loads(pickling.dumps(split)).batches(context, pushdown):
            rows += batch.objects()
        if resume:
            position, cursor = cursor.position(), source.open(Options())
            cursor.seek(position)
    return rows


def origins(source, size=None, **settings):
    found = batches(source, size, **settings)
    return [tuple(batch.origin(row)) for batch in found for row in range(len(batch))]
