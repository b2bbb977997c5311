import asyncio
from contextlib import asynccontextmanager, contextmanager

import pytest

from flowmr.errors import PlanError, StepError
from flowmr.operators.calls.resources import increment, resource
from flowmr.operators.elementwise.steps import Map

pytestmark = pytest.mark.filterwarnings("error")


@contextmanager
def session():
    increment("entered")
    try:
        yield 10
    except StepError:
        increment("exited")


@asynccontextmanager
async def async_session():
    await asyncio.sleep(0.001)
    with session() as value:
        yield value


@pytest.mark.parametrize("factory", [session, async_session])
async def test_a_resource_is_entered_once_and_exited_on_failure(worker, factory):
    handle = resource(factory)

    async def split_at(n):
        return await handle.aget() // n

    with pytest.raises(StepError, match="ZeroDivisionError"):
        await worker.run([1, 2, 11], worker.step(Map, split_at), worker.step(Map, split_at))
    assert worker.seen == [1, 2]
    assert worker.counters.user == {"entered": 1, "exited": 1}


async def test_a_misused_resource_says_what_to_write(worker):
    handle = resource(async_session)
    increment("harmless")
    with pytest.raises(PlanError, match="inside a running flow"):
        handle.get()
    with pytest.raises(StepError, match=r"await handle\.aget"):
        await worker.run([1], worker.step(Map, lambda n: handle.get()))
