"""A bounded channel keeps order, holds its sender back, and says how it ended."""

import asyncio

import pytest

from flowmr.channels.queue import ReceiverGone, channel


async def is_stuck(task):
    for _ in range(20):
        await asyncio.sleep(0)
    return not task.done()


@pytest.mark.parametrize("capacity", [1, 3, 100])
async def test_a_sender_keeps_order_and_stays_within_the_capacity(capacity):
    sender, receiver = channel(capacity)
    sent, received, leads = [], [], []

    async def send():
        for n in range(300):
            await sender.send(n)
            sent.append(n)
        sender.close()

    sending = asyncio.create_task(send())
    async for n in receiver:
        await asyncio.sleep(0)
        received.append(n)
        leads.append(len(sent) - len(received))
    await sending
    assert received == list(range(300))
    assert max(leads) == capacity


async def test_an_item_heavier_than_the_capacity_passes_and_holds_back_the_next():
    sender, receiver = channel(10)
    await sender.send("first", 1000)
    await sender.send("second", 1000)
    third = asyncio.create_task(sender.send("third"))
    assert await anext(receiver) == "first"
    assert await is_stuck(third)
    assert await anext(receiver) == "second"
    await third


async def test_settle_waits_until_the_receiver_comes_back_for_more():
    sender, receiver = channel(10)
    await sender.send("work")
    sender.close()
    settling = asyncio.create_task(sender.settle())
    await anext(receiver)
    assert await is_stuck(settling)
    assert await anext(receiver, "end") == "end"
    await settling


async def test_a_failure_follows_the_earlier_items_and_never_looks_like_the_end():
    sender, receiver = channel(10)
    await sender.send(1)
    sender.fail(ValueError("broken"))
    assert await anext(receiver) == 1
    for _ in range(2):
        with pytest.raises(ValueError, match="broken"):
            await anext(receiver)


async def test_a_receiver_that_leaves_releases_a_waiting_sender():
    sender, receiver = channel(1)
    await sender.send(1)
    await sender.send(2)
    waiting = asyncio.create_task(sender.send(3))
    assert await is_stuck(waiting)
    receiver.close()
    with pytest.raises(ReceiverGone):
        await waiting
    await sender.settle()


async def test_a_cancelled_wait_loses_nothing():
    sender, receiver = channel(1)
    waiting = asyncio.ensure_future(anext(receiver))
    assert await is_stuck(waiting)
    await sender.send("kept")
    waiting.cancel()
    sender.close()
    await asyncio.wait([waiting])
    assert [item async for item in receiver] == ["kept"]
