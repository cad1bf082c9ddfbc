"""The rows of one Claude Code agent: the main one, or a child."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from foldlog.engine.wires.replies import json_text
from foldlog.projections.answers import Failure, Finish, Usage
from foldlog.projections.events import Irregularity
from foldlog.projections.messages import Part, ToolCall
from foldlog.replay.importers.blocks import Block, Content, parts_of, text_of
from foldlog.replay.importers.branches import Branches
from foldlog.replay.importers.claude_rows import Compaction, Row, Said
from foldlog.replay.importers.importer import failure_of
from foldlog.replay.importers.scribe import Scribe

OnAgentResult = Callable[["Agent", int, Row, Block], str | None]
"""Gives the id of the child's session if the result hides its failure."""

_AGENT_TOOLS = ("Task", "Agent")
_MADE_UP_MODEL = "<synthetic>"
_FINISHES: dict[str | None, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "window",
    "refusal": "filtered",
}


@dataclass(slots=True)
class _Reply:
    """A reply has a row for each block, and results may stand between them. They wait until it is whole."""

    id: str | None
    parts: tuple[Part, ...] = ()
    usage: Usage | None = None
    finish: Finish = "stop"
    followers: list[tuple[int, Row, Said, str | None]] = field(default_factory=list)


class Agent:
    def __init__(self, scribe: Scribe, on_agent_result: OnAgentResult) -> None:
        self.scribe, self._on_agent_result = scribe, on_agent_result
        self.reply_position = 0
        self._reply: _Reply | None = None
        self._boundary: Compaction | None = None
        self._branches = Branches(scribe)
        self._reply_ids: set[str | None] = set()
        self._agent_calls: set[str | None] = set()
        self._places: dict[str | None, int] = {}
        """By uuid, the place just before each row."""
        self._forks: dict[str | None, int] = {}
        """By the uuid of its parent, the place just before each prompt."""

    def take(self, line: int, row: Row) -> None:
        if row.uuid and row.uuid in self._places:  # written again, as after a resume
            return
        said = row.message
        if not isinstance(said, Said):
            self._system(line, row)
        elif row.type == "assistant":
            self._assistant(line, row, said)
        else:
            self._user(line, row, said)

    def flush(self) -> None:
        """Writes what was waiting for further rows."""
        if reply := self._reply:
            self._reply = None
            self.scribe.reply(reply.parts, reply.usage, reply.finish)
            for follower in reply.followers:
                self._write_user(*follower)
        if self._boundary:
            self._fold("")

    def _assistant(self, line: int, row: Row, said: Said) -> None:
        scribe, reply, id = self.scribe, self._reply, said.id or row.request_id or row.uuid
        if not reply or reply.id != id:
            self.flush()
            scribe.at(line, row.timestamp)
            if row.is_api_error_message or said.model == _MADE_UP_MODEL:
                self._made_up(row, said)
                return
            scribe.connect(said.model)
            scribe.request()
            self._reply = reply = _Reply(id)
            self.reply_position = scribe.state.position + 1
        self._places[row.uuid] = self.reply_position - 1
        for part in (parts := parts_of(said.content)):
            if isinstance(part, ToolCall) and part.name in _AGENT_TOOLS:
                self._agent_calls.add(part.id)
        reply.parts += parts
        reply.finish = _FINISHES.get(said.stop_reason, reply.finish)
        if said.usage and (reply.usage or id not in self._reply_ids):
            usage = said.usage.usage()
            if usage.input_tokens and (not reply.usage or usage.output_tokens > reply.usage.output_tokens):
                reply.usage = usage
                self._reply_ids.add(id)

    def _made_up(self, row: Row, said: Said) -> None:
        """No model wrote it: it is an error, or a note such as "No response requested."."""
        self._places[row.uuid] = self.scribe.state.position
        if row.is_api_error_message:
            self.scribe.fail(failure_of(row.api_error_status, text_of(said.content)))
        else:
            self.scribe.say(parts_of(said.content), "assistant")

    def _user(self, line: int, row: Row, said: Said) -> None:
        hidden = None
        for result in _results_in(said) if self._agent_calls else ():
            if result.tool_use_id in self._agent_calls:
                self._agent_calls.remove(result.tool_use_id)
                hidden = self._on_agent_result(self, line, row, result)
        if self._reply:
            self._places[row.uuid] = self.reply_position
            self._reply.followers.append((line, row, said, hidden))
        else:
            self._write_user(line, row, said, hidden)

    def _write_user(self, line: int, row: Row, said: Said, failed_child: str | None) -> None:
        scribe, content = self.scribe, said.content
        if row.is_compact_summary:
            self._places[row.uuid] = scribe.state.position
            if not self._boundary:  # early versions wrote none
                scribe.at(line, row.timestamp)
            self._fold(text_of(content))
            return
        if self._boundary:
            self._fold("")
        scribe.at(line, row.timestamp)
        results = _results_in(said)
        if not (results or row.is_meta):
            self._branch(row)
        self._places[row.uuid] = scribe.state.position
        for result in results:
            if failed_child:
                scribe.emit(Irregularity("hidden_child_failure", result.tool_use_id or "", failed_child))
            scribe.result(result.tool_use_id or "", parts_of(result.content), bool(result.is_error))
        if not results:
            self._prompt(content)
        elif isinstance(content, list) and len(content) > len(results):
            scribe.say(parts_of([block for block in content if block.type != "tool_result"]))

    def _prompt(self, content: Content) -> None:
        if text_of(content).startswith("[Request interrupted by user"):
            self.scribe.abort()
        self.scribe.say(parts_of(content))

    def _branch(self, prompt: Row) -> None:
        """Parent pointers fan out and lead nowhere. Only two prompts with one parent show a rewind."""
        if prompt.parent_uuid is None and prompt.session_id is None:  # a copy in a progress row has neither
            return
        if prompt.parent_uuid in self._forks:
            self._branches.return_to(self._forks[prompt.parent_uuid])
        self._forks[prompt.parent_uuid] = self.scribe.state.position

    def _system(self, line: int, row: Row) -> None:
        if row.subtype not in ("compact_boundary", "microcompact_boundary", "api_error"):
            return
        self.flush()
        self.scribe.at(line, row.timestamp)
        self._places[row.uuid] = self.scribe.state.position
        if row.subtype == "compact_boundary":
            self._boundary = row.compact_metadata or Compaction()
        elif row.subtype == "api_error":
            self.scribe.fail(_retried_failure(row.error))
        else:
            self.scribe.clear_results(
                {*((row.microcompact_metadata or Compaction()).compacted_tool_ids or ())}
            )

    def _fold(self, summary: str) -> None:
        boundary, self._boundary = self._boundary or Compaction(), None
        kept = range(0)
        if (segment := boundary.preserved_segment) and segment.head_uuid in self._places:
            last = self._places.get(segment.tail_uuid, self.scribe.state.position)
            kept = range(self._places[segment.head_uuid] + 1, last + 2)
        self.scribe.fold(
            summary, lambda entry: entry[0].position in kept, manual=boundary.trigger == "manual"
        )


def _results_in(said: Said) -> list[Block]:
    content = said.content
    return [block for block in content if block.type == "tool_result"] if isinstance(content, list) else []


def _retried_failure(error: Any) -> Failure:
    """The row also holds the reply's headers, which name the account, and are left behind."""
    fields = error if isinstance(error, dict) else {"message": error}
    status = fields.get("status") if isinstance(fields.get("status"), int) else None
    body = fields.get("error") or fields.get("message") or ""
    failure = failure_of(status, body if isinstance(body, str) else json_text(body))
    return Failure("unreachable", body=failure.body) if failure.kind == "unknown" and not status else failure
