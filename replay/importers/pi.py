"""pi's session files: a list of entries in version 1, and a tree from version 2."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from foldlog.projections.answers import Usage
from foldlog.projections.events import ToolsChanged
from foldlog.projections.messages import Part
from foldlog.projections.setup import ToolSpec
from foldlog.replay.importers.blocks import Content, parts_of, text_of
from foldlog.replay.importers.branches import Branches
from foldlog.replay.importers.importer import Importer, failure_of
from foldlog.replay.importers.lines import Oddities, Reader, lines_of
from foldlog.replay.importers.scribe import Scribe


class _Counts(Struct, rename="camel", gc=False):
    input: int | None = None
    output: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    reasoning: int | None = None

    def usage(self) -> Usage:
        cached = self.cache_read or 0
        input_tokens = (self.input or 0) + cached + (self.cache_write or 0)
        return Usage(input_tokens, self.output or 0, cached, self.reasoning or 0)


class _Tool(Struct, gc=False):
    name: str
    description: str = ""
    parameters: dict[str, Any] = {}


class _Said(Struct, rename="camel", gc=False):
    role: str = ""
    content: Content = None
    model: str | None = None
    usage: _Counts | None = None
    stop_reason: str | None = None
    error_message: str | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    command: str | None = None
    output: str | None = None
    exclude_from_context: bool | None = None
    sections: dict[str, str | None] | None = None
    tools_added: list[_Tool] | None = None
    tools_removed: list[_Tool] | None = None


class _Entry(Struct, rename="camel", gc=False):
    type: str
    id: str | None = None
    parent_id: str | None = None
    timestamp: str | None = None
    message: _Said | None = None
    content: Content = None
    summary: str | None = None
    first_kept_entry_index: int | None = None
    first_kept_entry_id: str | None = None
    target_id: str | None = None
    replacement: _Said | None = None


_ENTRY = msgspec.json.Decoder(_Entry, strict=False)
_NOT_SENT = ("model_change", "thinking_level_change", "custom", "label", "session_info", "usage")


class Pi(Importer):
    blind_spots = (
        "The window, the output cap and summary requests are not recorded.",
        "Only recent versions record the system text and tool schemas.",
        "Whether a compaction was asked for is not recorded.",
        "The file is what pi kept, and a request may have differed from it.",
    )

    def _read(self) -> Iterator[None]:
        for line, first in islice(Reader().records(self.path, lines_of(self.path), _ENTRY.decode), 1):
            scribe = self._begin(first.id if first.type == "session" else None, line, first.timestamp)
            tree = _Tree(scribe, self.reader.oddities)
            for batch in lines_of(self.path):
                tree.take_all(self.reader.decoded(self.path, batch, _ENTRY.decode))
                yield


class _Tree:
    def __init__(self, scribe: Scribe, oddities: Oddities) -> None:
        self._scribe, self._branches, self._oddities = scribe, Branches(scribe), oddities
        self._places: dict[str | int | None, tuple[int, int]] = {}
        """The places before and after each entry, by its id or in version 1 by its index."""
        self._index = 0
        self._leaf: str | None = None
        self._instructions: list[str] = []
        self._sections: dict[str, str | None] = {}

    def take_all(self, entries: list[tuple[int, _Entry]]) -> None:
        """Two short loops are quicker than one long one, whose code does not fit the processor's cache."""
        contents = [parts_of((entry.message or entry).content) for _, entry in entries]
        for (line, entry), parts in zip(entries, contents, strict=True):
            self._take(line, entry, parts)

    def _take(self, line: int, entry: _Entry, parts: tuple[Part, ...]) -> None:
        scribe, said = self._scribe, entry.message
        if entry.type == "session":
            self._index, self._places = 1, {None: (scribe.state.position,) * 2}
            return
        scribe.at(line, entry.timestamp)
        if entry.parent_id != self._leaf and entry.id and entry.parent_id in self._places:
            self._branches.return_to(self._places[entry.parent_id][1])
        before = scribe.state.position
        if said is None:
            self._other(line, entry)
        elif said.role == "assistant":
            self._reply(said, parts)
        elif said.role == "toolResult":
            scribe.result(said.tool_call_id or "", parts, said.is_error is True)
        else:
            self._prompt(said, parts)
        self._places[entry.id or self._index] = before, scribe.state.position
        self._index, self._leaf = self._index + 1, entry.id

    def _prompt(self, said: _Said, parts: tuple[Part, ...]) -> None:
        if said.role == "system":
            self._system(said)
        elif said.role != "bashExecution":
            self._scribe.say(parts)
        elif not said.exclude_from_context:
            self._scribe.say(parts_of(f"The user ran `{said.command}`:\n{said.output or ''}"))

    def _reply(self, said: _Said, parts: tuple[Part, ...]) -> None:
        """A stream that broke or was aborted keeps what had arrived, its usage included."""
        scribe, stop = self._scribe, said.stop_reason
        usage = said.usage.usage() if said.usage else None
        scribe.connect(said.model)
        if parts or (usage and usage.input_tokens) or stop not in ("error", "aborted"):
            scribe.request()
            scribe.reply(parts, usage, "length" if stop == "length" else "stop")
        if stop == "aborted":
            scribe.abort()
        elif stop == "error":
            scribe.abandon_calls()
            scribe.fail(failure_of(None, said.error_message or ""))

    def _system(self, patch: _Said) -> None:
        scribe = self._scribe
        self._instructions.append(text_of(patch.content))
        self._sections |= patch.sections or {}
        scribe.instruct("\n\n".join(filter(None, [*self._instructions, *self._sections.values()])))
        added, removed = patch.tools_added or [], patch.tools_removed or []
        if gone := {tool.name for tool in added + removed}:
            kept = [tool for tool in scribe.state.tools if tool.name not in gone]
            new = [ToolSpec(tool.name, tool.description, tool.parameters) for tool in added]
            scribe.emit(ToolsChanged((*kept, *new)))

    def _other(self, line: int, entry: _Entry) -> None:
        scribe = self._scribe
        if entry.type == "compaction":
            first = entry.first_kept_entry_id or entry.first_kept_entry_index or ""
            place = self._places[first][0] if first in self._places else scribe.state.position
            scribe.fold(entry.summary or "", lambda kept: kept[0].position > place)
        elif entry.type in ("branch_summary", "custom_message"):
            scribe.say(parts_of(entry.summary or entry.content))
        elif entry.type == "context_edit":
            before, after = self._places.get(entry.target_id or "", (0, 0))
            self._branches.revise(
                range(before + 1, after + 1),
                parts_of(entry.replacement.content) if entry.replacement else None,
            )
        elif entry.type not in _NOT_SENT:
            self._oddities.unknown(line, entry.type)
