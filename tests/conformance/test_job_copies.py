"""A record that a partitioner sends to several reducers is a separate copy in each."""

import flowmr as fm


def test_reducers_may_change_a_record_that_all_were_sent(engine):
    class Broadcast(fm.Job):
        async def partition(self, inbox, outs):
            async for record in inbox:
                for out in outs:
                    await out.send(record)

        async def reduce(self, inbox, out):
            async for record in inbox:
                record.append(0)
                await out.send(len(record))

    with fm.options(reducers=4):
        assert fm.from_iterable([[]]).through(Broadcast()).collect() == [1, 1, 1, 1]
