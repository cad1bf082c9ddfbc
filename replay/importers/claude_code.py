"""Claude Code's session files: which agent each row belongs to, and how each child ended."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from foldlog.projections.answers import Failure
from foldlog.projections.events import ParentSet
from foldlog.projections.messages import Text
from foldlog.replay.importers.blocks import Block, parts_of
from foldlog.replay.importers.claude_agent import Agent
from foldlog.replay.importers.claude_rows import AgentReport, Row
from foldlog.replay.importers.importer import Importer, failure_of, session_id
from foldlog.replay.pages import Format

_ROW = msgspec.json.Decoder(Row, strict=False)
_SENT = frozenset({"user", "assistant", "system"})
_NOT_SENT = frozenset(
    {"summary", "file-history-snapshot", "queue-operation", "pr-link", "attachment", "last-prompt", "tag"}
    | {"custom-title", "ai-title", "agent-name", "agent-color", "agent-setting", "permission-mode", "mode"}
)
_ERROR_OPENINGS = ("Prompt is too long", "API Error")
_MAX_ERROR_CHARACTERS = 1_000


class _Ending(NamedTuple):
    """What a parent's transcript says of a child that has a file of its own."""

    parent: ParentSet
    failure: Failure | None


class ClaudeCode(Importer):
    blind_spots = (
        "The system text, tool schemas, attachments, window and output cap are not recorded.",
        "Summary requests are not recorded, and some versions undercount output tokens.",
        "The client can report an overflow without asking the provider.",
        "A child agent without a file of its own is seen through copies, which may lack its last request.",
    )

    def __init__(self, path: Path, format: Format) -> None:
        super().__init__(path, format)
        self._agents: dict[str | None, Agent] = {}
        """By agent id. The main agent has none."""
        self._session: str | None = None
        self._file: Path | None = None
        self._files = {file.stem.removeprefix("agent-"): file for file in self.other_files(path)}
        self._endings: dict[str, _Ending] = {}
        self._chains: dict[str | None, str] = {}

    @staticmethod
    def other_files(path: Path) -> list[Path]:
        return sorted((path.parent / path.stem / "subagents").glob("**/agent-*.jsonl"))

    def _read(self) -> Iterator[None]:
        yield from self._feed(self.path, _ROW.decode, self._take)
        for id in list(self._agents):
            self._close(id)
        for id, file in self._files.items():
            self._file = file
            yield from self._feed(file, _ROW.decode, self._take)
            if id in self._agents:
                self._close(id, self._endings[id].failure if id in self._endings else None)
        for id in list(self._agents):
            self._close(id)

    def _take(self, line: int, row: Row) -> None:
        if row.type in _SENT:
            id = row.agent_id or self._chain_of(row) if row.is_sidechain else None
            (self._agents.get(id) or self._open(id, line, row)).take(line, row)
        elif row.type == "progress":
            data = row.data
            if data and isinstance(data.message, Row) and data.agent_id and data.agent_id not in self._files:
                (self._agents.get(data.agent_id) or self._open(data.agent_id, line, row)).take(
                    line, data.message
                )
        elif row.type not in _NOT_SENT:
            self.reader.oddities.unknown(line, row.type)

    def _chain_of(self, row: Row) -> str:
        """Early versions gave children no id, so one is known by the row that its chain began with."""
        id = self._chains[row.uuid] = self._chains.get(row.parent_uuid) or (row.uuid or "child")[:8]
        return id

    def _open(self, id: str | None, line: int, row: Row) -> Agent:
        self._session = self._session or session_id(row.session_id or self.path.stem)
        name, parent = self._session, None
        if id is not None:
            main = self._agents.get(None)
            name, parent = f"{name}/{id}", ParentSet(name, main.reply_position if main else 0)
            parent = self._endings[id].parent if id in self._endings else parent
        agent = Agent(self._begin(name, line, row.timestamp, parent, self._file), self._agent_returned)
        self._agents[id] = agent
        return agent

    def _agent_returned(self, parent: Agent, line: int, row: Row, result: Block) -> str | None:
        report = _report_in(row)
        failure = _failure_in(result, report)
        id = report.agent_id or result.tool_use_id or ""
        child = session_id(f"{self._session}/{id}")
        if id in self._files:
            self._endings[id] = _Ending(ParentSet(parent.scribe.session, parent.reply_position), failure)
        elif failure or (id in self._agents and report.status == "completed"):
            if id not in self._agents:
                self._open(id, line, row).scribe.say(parts_of(report.prompt))
            child = self._agents[id].scribe.session
            self._close(id, failure, line)
        return child if failure and not result.is_error else None

    def _close(self, id: str | None, failure: Failure | None = None, line: int | None = None) -> None:
        agent = self._agents.pop(id)
        agent.flush()
        if failure and not agent.scribe.failure:
            if line:
                agent.scribe.at(line)
            agent.scribe.fail(failure)
        agent.scribe.close()


def _report_in(row: Row) -> AgentReport:
    try:
        return msgspec.json.decode(row.tool_use_result, type=AgentReport, strict=False)
    except ValueError:  # a failed call has its error there, as text
        return AgentReport()


def _failure_in(result: Block, report: AgentReport) -> Failure | None:
    """A child's last row is its answer, even if that is an error. An answer may also quote one."""
    text = next((part.text for part in parts_of(result.content) if isinstance(part, Text)), "")
    if len(text) > _MAX_ERROR_CHARACTERS:
        return None
    if text.startswith(_ERROR_OPENINGS) and (not report.total_tokens or text in _ERROR_OPENINGS):
        return failure_of(None, text)
    if (result.is_error or report.total_tokens == 0) and (failure := failure_of(None, text)).about_size:
        return failure
    return None
