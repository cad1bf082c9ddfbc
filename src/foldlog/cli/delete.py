"""`foldlog delete`."""

from click import argument, option

from foldlog.cli.reading import database_argument
from foldlog.cli.terminal import say
from foldlog.cli.writing import existing_engine


@database_argument
@argument("sessions", nargs=-1, required=True, metavar="SESSION...")
@option("--children", is_flag=True, help="Delete their descendants too.")
async def command(database: str, sessions: tuple[str, ...], children: bool) -> None:
    async with existing_engine(database) as engine:
        deleted = await engine.delete(*sessions, children=children)
    for session in deleted:
        say("Deleted ", (session, "bold"))
    if not deleted:
        say("Already deleted.")
