"""`foldlog verify`."""

from click import argument

from foldlog.cli.reading import database_argument, json_option, read_only_log
from foldlog.cli.terminal import one_line, say, say_json
from foldlog.engine.upkeep.verifying import verify
from foldlog.projections.errors import StoreError
from foldlog.replay.wording import counted


@database_argument
@argument("session", required=False, help="Check only this session.")
@json_option
async def command(database: str, session: str | None, as_json: bool) -> None:
    async with read_only_log(database) as log:
        verdict = await verify(log, session)
    if as_json:
        say_json(verdict)
    else:
        for damage in verdict.damage:
            say((one_line(str(damage)), "red"))
        checked = (verdict.sessions, "session"), (verdict.events, "event"), (verdict.requests, "request")
        say(
            f"Checked {', '.join([counted(*what) for what in checked])}.",
            "" if verdict.damage else " No damage.",
        )
    if verdict.damage:
        raise StoreError(f"{log.name} is damaged in {counted(len(verdict.damage), 'place')}.")
