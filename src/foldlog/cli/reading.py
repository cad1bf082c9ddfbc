"""What the commands that only read have in common."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from typing import TYPE_CHECKING

from click import argument, option

if TYPE_CHECKING:
    from foldlog.engine.store.log import Log

database_argument = argument("database", metavar="DB", help="A foldlog database.")
json_option = option("--json", "as_json", is_flag=True, help="Print JSON.")


@asynccontextmanager
async def read_only_log(database: str) -> AsyncIterator["Log"]:
    from foldlog.engine.store.log import Log  # a command that is given a transcript needs no store

    log = await Log.open(database, read_only=True, create=False)
    try:
        yield log
    finally:
        await log.close()


def local_time(at_ms: int) -> str:
    """As in 2026-01-31 09:30:00."""
    return datetime.fromtimestamp(at_ms // 1_000).isoformat(" ")
