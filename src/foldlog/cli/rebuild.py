"""`foldlog rebuild`."""

from foldlog.cli.reading import database_argument
from foldlog.cli.terminal import say
from foldlog.cli.writing import existing_engine
from foldlog.projections.errors import StoreError
from foldlog.replay.wording import counted


@database_argument
async def command(database: str) -> None:
    async with existing_engine(database) as engine:
        rebuilt = await engine.rebuild()
    say(f"Rebuilt {counted(rebuilt.sessions, 'session')} and the catalogue.")
    if unreadable := rebuilt.unreadable:
        raise StoreError(
            f"{counted(len(unreadable), 'session')} could not be read, such as {unreadable[0]!r}. "
            "`foldlog verify` says where."
        )
