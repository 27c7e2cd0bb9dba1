import asyncio

from rewardline_trainer.rollout.environments.agent import start_barrier


def test_first_calls_wait_for_agents_that_are_starting_but_not_for_ever(monkeypatch):
    monkeypatch.setattr(start_barrier, "MAX_WAIT_SECONDS", 0.05)

    async def check():
        barrier = start_barrier.StartBarrier()
        with barrier.member() as first, barrier.member() as second:
            waiting = asyncio.create_task(first())
            await asyncio.sleep(0)
            assert not waiting.done()
            await second()
            await asyncio.sleep(0)
            assert waiting.done()
        with barrier.member() as first, barrier.member():  # the other agent hangs
            await asyncio.wait_for(first(), 30)

    asyncio.run(check())
