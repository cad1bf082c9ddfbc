"""Where recorded sessions come from: a database, another tool's transcript, or a folder of them.

    for source in (await find_sources(target)).sources:
        async for page in source.pages():
            for record, before, after, line in page.steps():
                ...

`Source` and `Page` are described in `foldlog.replay.pages`.
"""

import asyncio
import os
from pathlib import Path

from msgspec import Struct

from foldlog.projections.errors import FoldlogError
from foldlog.replay.pages import Source, UnreadableSource

_SQLITE_HEADER = b"SQLite format 3\0"
_SUFFIXES = {".db", ".sqlite", ".sqlite3", ".json", ".jsonl", ".ndjson", ".traj"}


class Found(Struct):
    sources: list[Source]
    skipped: dict[str, str]
    """The files of a folder that looked like sources and are not, each with the reason."""
    is_folder: bool = False


async def find_sources(target: str | os.PathLike[str]) -> Found:
    """The one source at `target`, or all in that folder and below. A `FoldlogError` if there is none."""
    if not os.path.isdir(target):
        return Found([await open_source(target)], {})
    found = Found([], {}, is_folder=True)
    claimed: set[Path] = set()
    for path in await asyncio.to_thread(_candidates, Path(target)):
        try:
            if path not in claimed:
                found.sources.append(source := await open_source(path))
                claimed.update(source.other_files)
        except (FoldlogError, OSError) as problem:
            found.skipped[str(path)] = str(problem)
    if not found.sources:
        raise UnreadableSource(f"The folder {target} holds no foldlog database and no known transcript.")
    return found


async def open_source(target: str | os.PathLike[str]) -> Source:
    """A database's path or URL, or a transcript, which is recognised by its content. Nothing stays open."""
    if os.path.isfile(target) and not _is_sqlite(target):
        from foldlog.replay.importers.transcripts import Transcript

        return await asyncio.to_thread(Transcript, Path(target))
    from foldlog.replay.database import Database

    return await Database.at(target)


def _is_sqlite(path: str | os.PathLike[str]) -> bool:
    with open(path, "rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER


def _candidates(folder: Path) -> list[Path]:
    """The shallowest first, so that a transcript comes before the files of its children."""
    files = [path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES and path.is_file()]
    return sorted(files, key=lambda path: (len(path.parts), path))
