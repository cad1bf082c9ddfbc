"""The live providers and functions that stand behind what a session's log describes."""

from msgspec import Struct

from foldlog.engine.providers.protocol import Provider
from foldlog.engine.sessions.settings import Settings
from foldlog.engine.tools.functions import Tool
from foldlog.engine.tools.read_back import read_back
from foldlog.projections.errors import InvalidSetting
from foldlog.projections.state import State


class Bindings(Struct):
    provider: Provider | None = None
    summariser: Provider | None = None
    tools: dict[str, Tool] = {}

    def take(self, settings: Settings) -> None:
        self.provider = settings.provider or self.provider
        self.summariser = settings.summariser or self.summariser
        if settings.tools is not None:
            self.tools = {item.spec.name: item for item in settings.tools if isinstance(item, Tool)}

    def provider_for(self, state: State, is_summary: bool) -> Provider:
        role, provider, recorded = "provider", self.provider, state.connection
        if is_summary and state.summariser:
            role, provider, recorded = "summariser", self.summariser, state.summariser
        if provider is None or provider.connection != recorded:
            which = f" for model {recorded.model!r}" if recorded.model else ""
            raise InvalidSetting(f"This process has no {role}{which}. Pass {role}=... to engine.session().")
        return provider

    def tool_named(self, name: str) -> Tool:
        found = read_back if name == read_back.spec.name else self.tools.get(name)
        if found is None:
            raise InvalidSetting(
                f"This process has no function for tool {name!r}. Pass tools=[...] to engine.session()."
            )
        return found
