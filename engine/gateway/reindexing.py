"""The index entries of a whole log, for an index that was lost."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from foldlog.engine.gateway.hashes import content_hash_of
from foldlog.engine.gateway.index import IndexEntry
from foldlog.engine.gateway.managed import ClientMessage, reply_hashes
from foldlog.engine.gateway.owners import owner_of
from foldlog.engine.gateway.refusals import Unmanageable
from foldlog.engine.logs import logger
from foldlog.engine.store.log import Log
from foldlog.engine.store.recorder import SEPARATOR, Extent
from foldlog.engine.store.rows import NewerEvent
from foldlog.projections.errors import DamagedLog
from foldlog.projections.evolve import rebuild
from foldlog.projections.state import BEGINNING, State


async def entries_in(log: Log) -> AsyncIterator[list[IndexEntry]]:
    """A session at a time."""
    for extent in await log.extents():
        if "@" not in extent.name or SEPARATOR in extent.name:
            continue
        state = BEGINNING
        try:
            async for page in log.pages(extent.name):
                state = rebuild(page, state)
        except (DamagedLog, NewerEvent):
            logger().warning("session_not_indexed", session=extent.name)
        else:
            yield list(_to_own_replies(extent, state))


def _to_own_replies(extent: Extent, state: State) -> Iterator[IndexEntry]:
    """The replies that a fork inherits lead to its source."""
    owner = owner_of(extent.name)
    last = ClientMessage.nothing(owner, state.connection.wire)
    with suppress(Unmanageable):  # no client could bring the rest of such a history
        for message in state.view.whole().messages():
            answered, last = last, last.followed_by(message, content_hash_of(message))
            if message.role == "assistant" and message.position >= extent.first:
                for history_hash in reply_hashes(owner, answered, last.content_hash):
                    yield IndexEntry(history_hash, extent.name, message.position)
