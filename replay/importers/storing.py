"""A transcript as sessions of a database, which can then be continued."""

import time

from msgspec import Struct
from msgspec.structs import replace

from foldlog.engine.store.log import Log
from foldlog.engine.upkeep.restoring import Dated, restore
from foldlog.projections.events import ParentSet
from foldlog.replay.importers.transcripts import Transcript
from foldlog.replay.pages import time_ms


class Stored(Struct):
    sessions: list[str]
    """The main one, and then those of its child agents."""
    unchanged: int
    """How many of them the log already had."""


async def import_transcript(log: Log, transcript: Transcript, session: str | None = None) -> Stored:
    """`session` takes the place of the transcript's own id. Nothing is overwritten.

    It can be repeated, and then adds what the file has gained. Raises `Conflict` if the log has another
    history under the same id.
    """
    now_ms = time.time_ns() // 1_000_000
    histories: dict[str, list[Dated]] = {}
    async for page in transcript.pages():
        history = histories.setdefault(page.session, [])
        for at_ms, event in zip(map(time_ms, page.stamps), page.events, strict=True):
            history.append((at_ms if at_ms > 0 else history[-1][0] if history else now_ms, event))
    main = next(iter(histories))
    ids = {id: session + id.removeprefix(main) if session and id.startswith(main) else id for id in histories}
    unchanged = 0
    for id, history in histories.items():
        events = [
            (at_ms, replace(event, parent=ids.get(event.parent, event.parent)))
            if isinstance(event, ParentSet)
            else (at_ms, event)
            for at_ms, event in history
        ]
        unchanged += await restore(log, ids[id], events) == "unchanged"
    return Stored(list(ids.values()), unchanged)
