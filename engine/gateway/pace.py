"""Long pieces of work take turns, so that the loop is never held for long, however many there are."""

import asyncio

_FREE_STEPS = 8
"""Enough for a request that adds to a known history, which so waits for no other."""
_STEPS_IN_A_TURN = 64


class Pace:
    def __init__(self) -> None:
        self._queue = asyncio.Lock()

    async def before(self, step: int) -> None:
        if step % _STEPS_IN_A_TURN == _FREE_STEPS:
            async with self._queue:
                await asyncio.sleep(0)
