import asyncio
import gc
import weakref

from foldlog.engine.sessions.work_queue import WorkQueue
from foldlog.engine.store.journal import Journal
from foldlog.engine.store.log import MEMORY, Log


async def test_what_a_work_returned_is_freed_without_a_garbage_collection():
    async def work():
        return set()

    log = await Log.open(MEMORY)
    gc.disable()
    try:
        result = weakref.ref(await WorkQueue(Journal(log, "a")).run(work))
        await asyncio.sleep(0)
        assert result() is None
    finally:
        gc.enable()
        await log.close()
