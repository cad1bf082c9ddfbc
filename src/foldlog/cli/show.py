"""`foldlog show`."""

import textwrap
from collections.abc import AsyncIterator
from dataclasses import dataclass

from click import IntRange, argument, option
from msgspec.structs import asdict

from foldlog.cli.reading import database_argument, json_option, local_time, read_only_log
from foldlog.cli.terminal import columns, fitted, say, say_json
from foldlog.cli.timeline import content_of, line_for
from foldlog.engine.names import checked_id
from foldlog.engine.store.journal import Journal
from foldlog.engine.store.log import Log
from foldlog.engine.store.rows import NewerEvent
from foldlog.projections.errors import DamagedLog, Misuse
from foldlog.projections.events import Record, RequestStarted, ToolStarted
from foldlog.projections.state import State
from foldlog.replay.wording import counted

TIMELINE_EVENTS = 500
_LOOK_BACK_EVENTS = 64
"""A reply is known for a summary by its request, which may lie before the first event that is shown."""
_LABEL_CHARACTERS = 11


@database_argument
@argument("session")
@option("--view", is_flag=True, help="Print what the model is shown now.")
@option("--after", type=IntRange(0), help="Start after this position. 0 shows all.")
@option("--last", type=IntRange(0), help="Only the last events.")
@option("--full", is_flag=True, help="Every event, and its whole text.")
@json_option
async def command(
    database: str, session: str, view: bool, after: int | None, last: int | None, full: bool, as_json: bool
) -> None:
    async with read_only_log(database) as log:
        head = await log.head(checked_id(session))
        if not head:
            raise Misuse(f"{log.name} has no session {session!r}. `foldlog sessions` lists those it has.")
        if last is None and after is None and not (as_json or full):
            last = TIMELINE_EVENTS
        start = min(head, max(after or 0, 0 if last is None else head - last))
        if view:
            _say_view(await _state_of(log, session), as_json)
        elif as_json:
            await _say_events(log, session, start)
        else:
            await _say_timeline(log, session, start, full)
            _say_standing(session, await _state_of(log, session))


async def _state_of(log: Log, session: str) -> State:
    journal = Journal(log, session)
    await journal.catch_up()
    return journal.state


def _say_view(state: State, as_json: bool) -> None:
    messages = state.shown
    if as_json:
        say_json(messages)
        return
    for message in messages:
        say((f"── {message.role}", "bold cyan"), (f" {message.position or ''}".rstrip(), "dim"))
        for line in content_of(message.parts, "\n").split("\n"):
            say("   ", line.removesuffix("\r"))


async def _say_events(log: Log, session: str, after: int) -> None:
    state = await _state_of(log, session)
    events = [
        {
            "position": record.position,
            "at_ms": record.at_ms,
            "topic": record.event.topic,
            "event": record.event,
        }
        for record in await log.read(session, after, state.position)
    ]
    standing = {
        "status": state.status,
        "meter": state.meter,
        "hints": state.hints,
        "usage": asdict(state.totals),
    }
    say_json({"session": session, **standing, "events": events})


async def _say_timeline(log: Log, session: str, after: int, full: bool) -> None:
    if after:
        say((f"Events 1 to {after:,} are left out. --after 0 shows them.", "dim"))
    timeline = _Timeline(after, full, columns())
    async for page in _readable_pages(log, session, max(0, after - _LOOK_BACK_EVENTS)):
        for record in page:
            timeline.say(record)


async def _readable_pages(log: Log, session: str, after: int) -> AsyncIterator[list[Record]]:
    """All that comes before any damage, and then its error."""
    try:
        async for page in log.pages(session, after):
            after = page[-1].position
            yield page
    except (DamagedLog, NewerEvent) as damage:
        yield await log.read(session, after, damage.position - 1)
        raise


@dataclass
class _Timeline:
    after: int
    full: bool
    width: int
    is_summary: bool = False
    day: str = ""

    def say(self, record: Record) -> None:
        event = record.event
        if isinstance(event, RequestStarted):
            self.is_summary = event.summary is not None
        is_intent = isinstance(event, RequestStarted | ToolStarted)  # its outcome has the news
        if record.position <= self.after or (is_intent and not self.full):
            return
        day, time = local_time(record.at_ms).split()
        if day != self.day:
            say((day, "bold"))
            self.day = day
        label, text, style = line_for(event, self.is_summary)
        margin = f"{record.position:>5} {time} "
        indent = len(margin) + _LABEL_CHARACTERS + 1
        text = text.replace("\n", "\n" + " " * indent) if self.full else fitted(text, self.width - indent)
        say((margin, "dim"), (f"{label:<{_LABEL_CHARACTERS}} ", style), text)


def _say_standing(session: str, state: State) -> None:
    used = state.totals
    say()
    say((session, "bold"), f" is {state.status}. Context: {state.meter}.")
    counts = {
        "step": used.steps,
        "rejection": used.rejections,
        "fold": used.folds,
        "truncation": used.truncations,
    }
    say(", ".join([counted(count, noun) for noun, count in counts.items()]), ".")
    say(f"Tokens: {used.input_tokens:,} in ({used.cached_tokens:,} cached), {used.output_tokens:,} out.")
    for hint in state.hints:
        say((textwrap.fill(f"Hint {hint}", columns()), "yellow"))
