"""`foldlog request`."""

import sys

import msgspec
from click import argument, option

from foldlog.cli.reading import database_argument
from foldlog.cli.terminal import columns, fitted, say, say_json
from foldlog.cli.timeline import content_of, line_for
from foldlog.projections.messages import Message
from foldlog.replay import Difference, History, PastRequest, diff
from foldlog.replay.wording import counted


@database_argument
@argument("session")
@argument("number", type=int, metavar="N", help="Requests count from 1.")
@option("--diff", "as_diff", is_flag=True, help="Print what changed since the request before.")
@option("--against", type=int, metavar="M", help="Print what changed since request M.")
async def command(database: str, session: str, number: int, as_diff: bool, against: int | None) -> None:
    history = await History.read(database, session)
    past = history.request(number)
    if as_diff or against is not None:
        earlier = history.request(max(1, number - 1) if against is None else against)
        say((_described(earlier), "red"))
        say((_described(past), "green"))
        _say_difference(diff(earlier, past))
        return
    print(_described(past), _provenance(past), file=sys.stderr)
    if not past.has_body:
        say_json(past.request)
    elif sys.stdout.isatty():
        say(msgspec.json.format(past.body).decode())
    else:
        sys.stdout.buffer.write(past.body)


def _described(past: PastRequest) -> str:
    is_summary = past.request.is_summary
    outcome = line_for(past.answer, is_summary).label if past.answer else "no outcome"
    outcome = "accepted" if outcome in ("reply", "summary") else outcome
    size = counted(len(past.request.messages), "message")
    return f"Request {past.number}, position {past.position}: {'summary, ' * is_summary}{size}, {outcome}."


def _provenance(past: PastRequest) -> str:
    if past.started.imported:
        return "Another program sent it, so this is only what its transcript holds."
    return "It matches its digest." + ("" if past.has_body else " No wire sent it, so it has no bytes.")


def _say_difference(difference: Difference) -> None:
    say()
    if difference.identical:
        say("They are identical.")
        return
    for name, (old, new) in difference.settings.items():
        say(("~ ", "yellow"), fitted(f"{name}: {old} -> {new}", columns() - 2))
    say((f"  Both begin with the same {counted(difference.shared_prefix, 'message')}.", "dim"))
    for message in difference.removed:
        _say_message("-", message, "red")
    for message in difference.added:
        _say_message("+", message, "green")


def _say_message(sign: str, message: Message, style: str) -> None:
    content = content_of(message.parts)
    margin = f"{sign} {message.position or '':>5} {message.role:<9} {len(content):>9,} chars  "
    say((margin, style), fitted(content, columns() - len(margin)))
