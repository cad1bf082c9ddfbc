"""`foldlog export`."""

import sys

from click import argument, option

from foldlog.cli.reading import database_argument, read_only_log
from foldlog.cli.terminal import say
from foldlog.engine.upkeep.exporting import export_file, export_stream
from foldlog.projections.errors import Misuse
from foldlog.replay.wording import counted


@database_argument
@argument("file", default="-", help="A new file, or - for a pipe.")
@option(
    "--session", multiple=True, help="Only this session, its children and their sources. May be repeated."
)
async def command(database: str, file: str, session: tuple[str, ...]) -> None:
    if file == "-" and sys.stdout.isatty():
        raise Misuse("An export is not for a terminal. Name a file, or pipe it.")
    async with read_only_log(database) as log:
        if file == "-":
            await export_stream(log, sys.stdout.buffer, session or None)
        else:
            say(f"Exported {counted(await export_file(log, file, session or None), 'session')} to {file}.")
