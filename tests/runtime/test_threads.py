"""A side thread's calls keep their order, even those that the loop may make itself."""

import asyncio
import threading

from flowmr.runtime.threads import SideThread


def test_a_quick_call_waits_for_earlier_calls_and_else_needs_no_thread():
    async def main():
        thread, gate, order = SideThread(), threading.Event(), []
        slow = thread.call(lambda: gate.wait() and order.append("slow"))
        thread.call(order.append, "cancelled").cancel()
        asyncio.get_running_loop().call_soon(gate.set)
        await thread.call_quick(order.append, "quick")
        await slow
        caller = await thread.call_quick(threading.get_ident)
        thread.shutdown()
        return order, caller

    assert asyncio.run(main()) == (["slow", "quick"], threading.get_ident())
