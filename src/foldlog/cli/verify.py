"""`foldlog verify`."""

from typing import Annotated

from typer import Argument

from foldlog.cli.reading import AsJson, Database, read_only_log
from foldlog.cli.terminal import one_line, say, say_json
from foldlog.engine.upkeep.verifying import verify
from foldlog.projections.errors import StoreError
from foldlog.replay.wording import counted


async def command(
    database: Database,
    session: Annotated[str | None, Argument(help="Check only this session.", show_default=False)] = None,
    as_json: AsJson = False,
) -> None:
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
