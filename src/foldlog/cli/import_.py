"""`foldlog import`."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path

from click import argument, option

import foldlog
from foldlog.cli.terminal import say
from foldlog.engine.upkeep.importing import import_stream
from foldlog.projections.errors import Misuse
from foldlog.replay.importers.storing import import_transcript
from foldlog.replay.importers.transcripts import Transcript, is_export
from foldlog.replay.wording import counted


@argument("database", metavar="DB", help="It is created if need be.")
@argument("file", help="An export, a transcript, or - for a pipe.")
@option("--session", help="The id to give a transcript's session.")
async def command(database: str, file: str, session: str | None) -> None:
    if file != "-" and os.path.isfile(file) and not _is_export(file):
        await _import_transcript(database, file, session)
        return
    if session is not None:
        raise Misuse("The sessions of an export keep their ids. --session is for a transcript's file.")
    with nullcontext(sys.stdin.buffer) if file == "-" else open(file, "rb") as stream:
        async with foldlog.open(database) as engine:
            outcome = await import_stream(engine.log, stream, "the input" if file == "-" else file)
    present = f" The database already had {outcome.unchanged:,}." if outcome.unchanged else ""
    say(f"Imported {counted(outcome.imported, 'session')}.{present}")


def _is_export(file: str) -> bool:
    with open(file, "rb") as stream:
        return is_export(stream.read(4_096))


async def _import_transcript(database: str, file: str, session: str | None) -> None:
    transcript = Transcript(Path(file))  # first, so that a wrong file leaves no new database behind
    async with foldlog.open(database) as engine:
        stored = await import_transcript(engine.log, transcript, session)
    main, *others = stored.sessions
    more = f" and {counted(len(others), 'more session')}" if others else ""
    verb = "The database already had" if stored.unchanged == len(stored.sessions) else "Imported"
    say(f"{verb} session ", (main, "bold"), f"{more}, from this {transcript.format} transcript.")
    for odd in transcript.odd_lines:
        say(f"{odd.handling}: {odd.problem}, at {odd.where}.")
