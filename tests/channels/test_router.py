"""Named channels between nodes, over a transport that delivers in order but later."""

import asyncio
import pickle

import pytest

from flowmr.channels.queue import ReceiverGone
from flowmr.channels.router import Router


@pytest.fixture
def routers():
    def make_router(node):
        def transmit(peer, message):
            copy = pickle.loads(pickle.dumps(message))
            asyncio.get_running_loop().call_soon(nodes[peer].deliver, node, copy)

        return Router(node, transmit)

    nodes = [make_router(node) for node in range(3)]
    return nodes


async def send_all(sender, items):
    for item in items:
        await sender.send(item)
    sender.close()


async def test_a_channel_ends_when_all_its_senders_have_and_keeps_the_order_of_each(routers):
    receiver = routers[0].listen("words", senders=3)
    async with asyncio.TaskGroup() as tasks:
        for router in routers:
            items = [(router.node, n) for n in range(50 * router.node + 5)]
            tasks.create_task(send_all(router.connect(0, "words", 2), items))
        received = [item async for item in receiver]
    for node in range(3):
        assert [n for sender, n in received if sender == node] == list(range(50 * node + 5))


async def test_a_full_channel_blocks_no_other_between_the_same_nodes(routers):
    ignored, heeded = routers[0].listen("ignored"), routers[0].listen("heeded")
    stuck = asyncio.create_task(send_all(routers[1].connect(0, "ignored", 2), range(10)))
    flowing = asyncio.create_task(send_all(routers[1].connect(0, "heeded", 2), range(100)))
    assert [n async for n in heeded] == list(range(100))
    assert flowing.done() and not stuck.done()
    assert [n async for n in ignored] == list(range(10))


@pytest.mark.parametrize("node", [0, 1], ids=["local", "remote"])
async def test_a_sender_learns_that_nobody_listens(routers, node):
    routers[0].listen("words")
    routers[0].unlisten("words")
    with pytest.raises(ReceiverGone):
        await send_all(routers[node].connect(0, "words", 2), range(100))


async def test_one_senders_failure_is_raised_while_others_are_still_open(routers):
    receiver = routers[0].listen("words", senders=2)
    routers[1].connect(0, "words", 2)
    routers[2].connect(0, "words", 2).fail(KeyError("lost"))
    with pytest.raises(KeyError, match="lost"):
        await anext(receiver)


async def test_only_items_that_leave_their_node_are_copied(routers):
    receiver, item = routers[0].listen("words", senders=2), ["whale"]
    for node in (0, 1):
        await send_all(routers[node].connect(0, "words", 2), [item])
    assert [(each == item, each is item) async for each in receiver] == [
        (True, True),
        (True, False),
    ]


async def test_a_sender_may_leave_it_to_the_receiver_to_end_the_stream(routers):
    receiver = routers[0].listen("words")
    await send_all(routers[1].connect(0, "words", 2, ends=False), ["call"])
    await send_all(routers[2].connect(0, "words", 2), ["me"])
    assert [word async for word in receiver] == ["call", "me"]
