"""Who takes part. Each one's loop is a module here, imported only in the process that runs it."""

import os
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Literal

from benchmarks.contenders.loop import Loop

# Here, because no peer's module can be imported before this one.
os.environ.update(
    DO_NOT_TRACK="1",
    LANGCHAIN_TRACING_V2="false",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)


@dataclass(frozen=True)
class Contender:
    name: str
    role: Literal["ours", "floor", "peer"]
    loop_name: str
    imports: str
    """The least that a program must import to run an agent with its store."""
    packages: tuple[str, ...]
    durable_in_a_step: str | None
    """None if nothing is: such a contender is left out wherever steps are timed."""

    @property
    def loop(self) -> type[Loop]:
        return resolve_name(f"{__name__}.{self.loop_name}")


_LANGGRAPH = (
    "import langchain.agents, langgraph.checkpoint.sqlite.aio",
    ("langgraph", "langgraph-checkpoint-sqlite", "langchain", "langchain-openai"),
)
_PYDANTIC_AI = ("pydantic-ai-slim", "pydantic-ai-harness")

CONTENDERS = (
    Contender(
        "foldlog",
        "ours",
        "ours:FoldlogLoop",
        "from foldlog import OpenAIChat, Policy, open",
        ("foldlog", "eventsourcing", "msgspec", "aiohttp"),
        "The request before it is sent; the reply, its usage and the start of its call before the tool runs; "
        "the result before the next request.",
    ),
    Contender(
        "floor",
        "floor",
        "floor:BareLoop",
        "import asyncio, sqlite3, msgspec",
        (),
        "The same two commits, with bare sqlite3 on the event loop. It checks and compresses nothing.",
    ),
    Contender(
        "openai-agents",
        "peer",
        "openai_agents:AgentsLoop",
        "from agents import Agent, Runner, SQLiteSession",
        ("openai-agents", "openai"),
        "The call with its result, once the tool has run. No usage.",
    ),
    Contender(
        "langgraph",
        "peer",
        "langgraph:GraphLoop",
        *_LANGGRAPH,
        "A checkpoint of the whole state after the model, and another after the tools.",
    ),
    Contender(
        "langgraph-delta",
        "peer",
        "langgraph:DeltaLoop",
        *_LANGGRAPH,
        "A checkpoint of the new messages after the model, and another after the tools.",
    ),
    Contender(
        "pydantic-ai-steps",
        "peer",
        "pydantic_ai:StepsLoop",
        "import pydantic_ai, pydantic_ai_harness.step_persistence",
        _PYDANTIC_AI,
        "The start and end of the request and of the call; a snapshot of the messages once the tool has run.",
    ),
    Contender(
        "pydantic-ai-conversations",
        "peer",
        "pydantic_ai:ConversationsLoop",
        "import pydantic_ai, pydantic_ai_harness.conversation_store",
        _PYDANTIC_AI,
        None,
    ),
)
