"""A transcript as a source, its format recognised by its content."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator, Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from foldlog.replay.importers.claude_code import ClaudeCode
from foldlog.replay.importers.codex import Codex
from foldlog.replay.importers.documents import Document, begins_with_a_record, is_one_long_line
from foldlog.replay.importers.importer import Importer
from foldlog.replay.importers.lines import Reader, lines_of, too_deep
from foldlog.replay.importers.pi import Pi
from foldlog.replay.pages import Format, HeadStart, NoSuchSession, Page, Source, UnreadableSource

_IMPORTERS: dict[Format, type[Importer]] = {"claude-code": ClaudeCode, "codex": Codex, "pi": Pi}
_EXPORT_LINE = re.compile(r'\s*\{[^\n]{0,40}"line"\s*:\s*"(foldlog-export|session|event|end)"')
_RECORDS_SNIFFED = 200
_TURN_SECONDS = 0.002
_KNOWN = "a foldlog database, a transcript of Claude Code, Codex or pi, or OpenAI or Anthropic messages"


class Transcript(Source):
    def __init__(self, path: Path) -> None:
        """Raises `UnreadableSource`, with the cause, unless the file is of a known format."""
        self._path, self._version = path, _version_of(path)
        self._new_importer = _recognised(path)
        importer = self._new_importer()
        self.name, self.format, self.blind_spots = str(path), importer.format, importer.blind_spots
        self.other_files = importer.other_files(path)
        self.size_bytes = sum(file.stat().st_size for file in [path, *self.other_files])

    async def pages(
        self,
        session: str | None = None,
        *,
        with_children: bool = False,
        whole_views: bool = True,
        head_start: HeadStart | None = None,
    ) -> AsyncGenerator[Page, None]:
        if (version := _version_of(self._path)) != self._version:  # a document's items may have moved
            self._new_importer, self._version = await asyncio.to_thread(_recognised, self._path), version
        importer = self._new_importer()
        sessions: dict[str | None, bool] = {}
        """Whether each is wanted."""
        turn_ends = 0.0
        for page in importer.pages(whole_views):
            self.read_bytes = min(importer.reader.read_bytes, self.size_bytes)
            is_child = with_children and (page.parent == session or sessions.get(page.parent, False))
            if sessions.setdefault(page.session, session in (None, page.session) or is_child):
                yield page
            if time.monotonic() > turn_ends:
                await asyncio.sleep(0)
                turn_ends = time.monotonic() + _TURN_SECONDS
        self.read_bytes, self.odd_lines = self.size_bytes, list(importer.reader.oddities.found.values())
        if not sessions:
            raise UnreadableSource(f"{self.name} is a {self.format} transcript that holds no messages yet.")
        if not any(sessions.values()):
            some = ", ".join(map(str, islice(sessions, 10)))
            raise NoSuchSession(f"{self.name} has no session {session!r}. It has: {some}.")


def is_export(start: bytes) -> bool:
    return _EXPORT_LINE.match(start.decode("utf-8-sig", "replace")) is not None


def _version_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _recognised(path: Path) -> Callable[[], Importer]:
    with path.open("rb") as file:
        start = file.read(4_096)
    if not start.decode("utf-8-sig", "replace").strip() and path.stat().st_size <= len(start):
        raise UnreadableSource(f"{path} is empty. Give {_KNOWN}.")
    if is_export(start):
        raise UnreadableSource(f"{path} is a foldlog export. `foldlog import` makes a database of it.")
    if "\ufffd" in start.decode("utf-8", "replace")[:4]:
        raise UnreadableSource(f"{path} is not UTF-8 text. Decompress it, or save it as UTF-8.")
    try:
        new_importer = _importer_for(path)
    except RecursionError:
        raise too_deep(str(path)) from None
    except UnicodeDecodeError:
        raise UnreadableSource(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as problem:
        raise UnreadableSource(
            f"{path} is of no known format: it is not valid JSON or JSON Lines ({problem}). Give {_KNOWN}."
        ) from None
    if new_importer is None:
        raise UnreadableSource(
            f"{path} is of no known format: it is JSON, but holds no messages, nor an agent's records "
            f"with one on each line. Give {_KNOWN}."
        )
    return new_importer


def _importer_for(path: Path) -> Callable[[], Importer] | None:
    has_lines = not is_one_long_line(path)
    if has_lines and (format := _agents_format(path)):
        return partial(_IMPORTERS[format], path, format)
    from foldlog.replay.importers.message_lists import MessageList, conversations_in  # it loads the wires

    document = None if has_lines and begins_with_a_record(path) else Document.at(path)
    first = next(conversations_in(path, document, Reader()), None)
    return first and partial(MessageList, path, first.format, document)


def _agents_format(path: Path) -> Format | None:
    for _, record in islice(Reader().records(path, lines_of(path), msgspec.json.decode), _RECORDS_SNIFFED):
        if isinstance(record, dict) and "type" in record and (format := _written_by(record)):
            return format
    return None


def _written_by(record: dict[str, Any]) -> Format | None:
    kind = record["type"]
    if record.keys() & {"parentUuid", "sessionId", "leafUuid"} or kind == "file-history-snapshot":
        return "claude-code"
    if "payload" in record and kind in ("session_meta", "response_item", "event_msg", "turn_context"):
        return "codex"
    if "timestamp" in record and (kind == "session" or (kind == "message" and "message" in record)):
        return "pi"
    return None
