"""An event-sourced session engine for LLM agents."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foldlog.engine.engine import Engine as Engine
    from foldlog.engine.engine import open as open
    from foldlog.engine.following.projection import ProjectionFailed as ProjectionFailed
    from foldlog.engine.providers.anthropic import Anthropic as Anthropic
    from foldlog.engine.providers.classification import Rule as Rule
    from foldlog.engine.providers.classification import classify as classify
    from foldlog.engine.providers.openai_chat import OpenAIChat as OpenAIChat
    from foldlog.engine.providers.openai_responses import OpenAIResponses as OpenAIResponses
    from foldlog.engine.providers.protocol import Delta as Delta
    from foldlog.engine.providers.protocol import Provider as Provider
    from foldlog.engine.sessions.reply import Reply as Reply
    from foldlog.engine.sessions.session import Session as Session
    from foldlog.engine.tools.agents import agent as agent
    from foldlog.engine.tools.functions import CallDeferred as CallDeferred
    from foldlog.engine.tools.functions import ToolContext as ToolContext
    from foldlog.engine.tools.functions import tool as tool
    from foldlog.projections import events as events
    from foldlog.projections.answers import Completion as Completion
    from foldlog.projections.answers import Failure as Failure
    from foldlog.projections.answers import Usage as Usage
    from foldlog.projections.errors import Conflict as Conflict
    from foldlog.projections.errors import DamagedLog as DamagedLog
    from foldlog.projections.errors import FoldError as FoldError
    from foldlog.projections.errors import FoldlogError as FoldlogError
    from foldlog.projections.errors import InvalidSetting as InvalidSetting
    from foldlog.projections.errors import Misuse as Misuse
    from foldlog.projections.errors import NewerFormat as NewerFormat
    from foldlog.projections.errors import ProviderError as ProviderError
    from foldlog.projections.errors import SessionGone as SessionGone
    from foldlog.projections.errors import StepLimitReached as StepLimitReached
    from foldlog.projections.errors import StoreError as StoreError
    from foldlog.projections.errors import TurnCancelled as TurnCancelled
    from foldlog.projections.events import Record as Record
    from foldlog.projections.hints import Hint as Hint
    from foldlog.projections.messages import Image as Image
    from foldlog.projections.messages import Message as Message
    from foldlog.projections.messages import Reasoning as Reasoning
    from foldlog.projections.messages import Text as Text
    from foldlog.projections.messages import ToolCall as ToolCall
    from foldlog.projections.policy import Policy as Policy
    from foldlog.projections.request import Request as Request
    from foldlog.projections.setup import Connection as Connection
    from foldlog.projections.setup import ToolSpec as ToolSpec
else:
    from foldlog.lazy import offer

    offer(
        globals(),
        {
            "engine.engine": "Engine open",
            "engine.following.projection": "ProjectionFailed",
            "engine.providers.anthropic": "Anthropic",
            "engine.providers.classification": "Rule classify",
            "engine.providers.openai_chat": "OpenAIChat",
            "engine.providers.openai_responses": "OpenAIResponses",
            "engine.providers.protocol": "Delta Provider",
            "engine.sessions.reply": "Reply",
            "engine.sessions.session": "Session",
            "engine.tools.agents": "agent",
            "engine.tools.functions": "CallDeferred ToolContext tool",
            "projections": "events",
            "projections.answers": "Completion Failure Usage",
            "projections.errors": "Conflict DamagedLog FoldError FoldlogError InvalidSetting Misuse "
            "NewerFormat ProviderError SessionGone StepLimitReached StoreError TurnCancelled",
            "projections.events": "Record",
            "projections.hints": "Hint",
            "projections.messages": "Image Message Reasoning Text ToolCall",
            "projections.policy": "Policy",
            "projections.request": "Request",
            "projections.setup": "Connection ToolSpec",
        },
    )
