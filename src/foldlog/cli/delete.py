"""`foldlog delete`."""

from typing import Annotated

from typer import Argument, Option

from foldlog.cli.reading import Database
from foldlog.cli.terminal import say
from foldlog.cli.writing import existing_engine


async def command(
    database: Database,
    sessions: Annotated[list[str], Argument(metavar="SESSION...", show_default=False)],
    children: Annotated[bool, Option("--children", help="Delete their descendants too.")] = False,
) -> None:
    async with existing_engine(database) as engine:
        deleted = await engine.delete(*sessions, children=children)
    for session in deleted:
        say("Deleted ", (session, "bold"))
    if not deleted:
        say("Already deleted.")
