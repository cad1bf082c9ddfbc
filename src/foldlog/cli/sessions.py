"""`foldlog sessions`."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from click import option
from msgspec.structs import asdict

from foldlog.cli.reading import database_argument, json_option, local_time, read_only_log
from foldlog.cli.terminal import Piece, one_line, say, say_json, say_table
from foldlog.engine.catalogue.catalogue import Catalogue
from foldlog.engine.catalogue.filters import INCIDENTS, STATUSES
from foldlog.engine.catalogue.results import Hit, Page, SessionInfo
from foldlog.projections.errors import Misuse
from foldlog.projections.totals import Totals

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_STATUS_STYLES = {"unfinished": "yellow", "waiting": "cyan", "stopped": "red", "damaged": "bold red"}


@database_argument
@option("--search", help="Find the messages that hold all these words.")
@option("--usage", is_flag=True, help="Add up usage by model.")
@option("--resumable", is_flag=True, help="Unfinished, or with unread posts.")
@option("--status", help=", ".join(STATUSES))
@option("--parent", help="The children of this session.")
@option("--tree", help="This session and its descendants.")
@option("--label", multiple=True, metavar="NAME=VALUE", help="May be repeated.")
@option("--incident", help=", ".join(("any", *INCIDENTS)))
@option("--since", help="Last active since: 2026-01-31T09:30, 15m, 2h, 7d.")
@option("--before", help="Last active before then.")
@option("--limit", default=50, help="The size of a page.")
@option("--after", type=int, help="Where the page before ended.")
@json_option
async def command(
    database: str,
    search: str | None,
    usage: bool,
    resumable: bool,
    status: str | None,
    parent: str | None,
    tree: str | None,
    label: tuple[str, ...],
    incident: str | None,
    since: str | None,
    before: str | None,
    limit: int,
    after: int | None,
    as_json: bool,
) -> None:
    if (search is not None) + usage + resumable > 1:
        raise Misuse("Give only one of --search, --usage and --resumable.")
    filters: dict[str, Any] = {
        "status": status,
        "parent": parent,
        "tree": tree,
        "labels": dict(map(_label, label)),
        "incident": True if incident == "any" else incident,
        "active_since": _moment(since),
        "active_before": _moment(before),
    }
    async with read_only_log(database) as log:
        catalogue = Catalogue(log)
        if usage:
            _say_usage(await catalogue.usage_by_model(**filters), as_json)
        elif search is not None:
            _say_page(await catalogue.search(search, after=after, limit=limit, **filters), as_json)
        else:
            query = catalogue.resumable if resumable else catalogue.sessions
            _say_page(await query(after=after, limit=limit, **filters), as_json)


def _label(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise Misuse(f"--label takes NAME=VALUE, not {text!r}.")
    return name, value


def _moment(text: str | None) -> datetime | None:
    if text is None:
        return None
    with suppress(ValueError, OverflowError):
        if unit := _UNITS.get(text[-1:]):
            return datetime.now().astimezone() - timedelta(**{unit: float(text[:-1])})
        return datetime.fromisoformat(text).astimezone()
    raise Misuse(f"{text!r} is not a time. Give one like 2026-01-31T09:30, or an age like 15m, 2h or 7d.")


def _say_page(page: Page[Any], as_json: bool) -> None:
    if as_json:
        say_json({"items": [_with_every_count(item) for item in page], "next": page.next})
    elif not page:
        say("Nothing found.")
    else:
        (_say_hits if isinstance(page.items[0], Hit) else _say_sessions)(page.items)
        if page.next:
            say((f"There are more: add --after {page.next}", "dim"))


def _with_every_count(item: SessionInfo | Hit) -> object:
    """`Totals` would leave its zeros out."""
    return asdict(item) | {"usage": asdict(item.usage)} if isinstance(item, SessionInfo) else item


def _say_hits(hits: Sequence[Hit]) -> None:
    rows: list[list[Piece]] = [[(hit.session, "bold"), str(hit.position), hit.excerpt] for hit in hits]
    say_table(["SESSION", "POSITION", "TEXT"], rows, numeric={"POSITION"})


def _say_sessions(sessions: Sequence[SessionInfo]) -> None:
    heads = ["SESSION", "STATUS", "ACTIVE", "STEPS", "FOLDS", "TOKENS", "NOTES"]
    say_table(heads, [_row(session) for session in sessions], numeric={"STEPS", "FOLDS", "TOKENS"})
    for session in sessions:
        if session.problem:
            say((one_line(session.problem), "red"))


def _row(session: SessionInfo) -> list[Piece]:
    notes = [f"{count} {kind}" for kind, count in session.incidents.items()]
    notes += [f"{session.unread_posts} unread"] * bool(session.unread_posts)
    notes += [f"child of {session.parent}"] * bool(session.parent)
    notes += [f"fork of {session.forked_from}"] * bool(session.forked_from)
    notes += [f"{name}={value}" for name, value in session.labels.items()]
    used = session.usage
    return [
        (session.id, "bold"),
        (session.status, _STATUS_STYLES.get(session.status, "")),
        local_time(session.updated_ms)[:-3],
        *[f"{count:,}" for count in (used.steps, used.folds, used.input_tokens + used.output_tokens)],
        ", ".join(notes),
    ]


def _say_usage(by_model: dict[str, Totals], as_json: bool) -> None:
    if as_json:
        say_json({model: asdict(used) for model, used in by_model.items()})
        return
    heads = ["MODEL", "REQUESTS", "INPUT", "CACHED", "OUTPUT", "SUMMARIES"]
    rows: list[list[Piece]] = []
    for model, used in by_model.items():
        counts = used.requests, used.input_tokens, used.cached_tokens, used.output_tokens, used.summary_tokens
        rows.append([(model, "bold"), *[f"{count:,}" for count in counts]])
    say_table(heads, rows, numeric=heads[1:])
