"""No task's failure is lost."""

import asyncio

import pytest

from flowmr.runtime.task_scope import TaskScope


@pytest.mark.parametrize(("own", "raised"), [(None, OSError), (KeyError, KeyError)])
def test_a_failure_just_before_main_ends_is_raised_unless_main_has_its_own(own, raised):
    async def run():
        scope, ending = TaskScope(), asyncio.Event()

        async def fail():
            ending.set()
            raise OSError

        async def main():
            scope.spawn(fail())
            await ending.wait()
            if own:
                raise own

        await scope.run(main())

    with pytest.raises(raised):
        asyncio.run(run())
