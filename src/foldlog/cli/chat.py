"""`foldlog chat`: its options, and the loop that reads what the user types."""

import asyncio
import os
import sys
from collections.abc import Callable, Coroutine
from typing import Any

from click import option
from msgspec.structs import replace

import foldlog
from foldlog.cli.chat_input import typed_lines
from foldlog.cli.chat_turns import Chat
from foldlog.cli.failures import explained
from foldlog.cli.terminal import complain, say
from foldlog.engine.names import checked_id
from foldlog.engine.providers.http_provider import HttpProvider

KEY_VARIABLE = "FOLDLOG_API_KEY"

_PROVIDERS: dict[str, type[HttpProvider]] = {
    provider.wire.name: provider
    for provider in (foldlog.OpenAIChat, foldlog.OpenAIResponses, foldlog.Anthropic)
}
_PRESETS: dict[str, Callable[..., foldlog.Policy]] = {
    "default": foldlog.Policy,
    "provider-decides": foldlog.Policy.provider_decides,
    "fixed-reserve": foldlog.Policy.fixed_reserve,
}


@option("--base-url", required=True, help="The API's base, usually ending in /v1.")
@option("--model", required=True, help="The model's name.")
@option("--wire", default="openai-chat", help=", ".join(_PROVIDERS))
@option("--key-env", default=KEY_VARIABLE, help="The environment variable that holds the key.")
@option("--db", default="chat.db", help="The database. It is created if need be.")
@option("--session", default="chat", help="The session to start or go on with.")
@option("--system", help="The system text.")
@option("--preset", help=", ".join(_PRESETS))
@option("--context-window", type=int, help="The model's window, in tokens.")
@option("--target-window", type=int, help="Fold above this many tokens.")
@option("--max-output-tokens", type=int, help="The cap on a reply.")
@option("--retries", type=int, help="How often to retry after an outage.")
def command(
    base_url: str,
    model: str,
    wire: str,
    key_env: str,
    db: str,
    session: str,
    system: str | None,
    preset: str | None,
    context_window: int | None,
    target_window: int | None,
    max_output_tokens: int | None,
    retries: int | None,
) -> None:
    provider = _chosen("--wire", wire, _PROVIDERS)(model, base_url=base_url, api_key=_key_in(key_env))
    settings = {
        "context_window": context_window,
        "target_window": target_window,
        "max_output_tokens": max_output_tokens,
        "retries": retries,
    }
    given: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    policy = _chosen("--preset", preset or "default", _PRESETS)(**given)
    checked_id(session)

    async def start(engine: foldlog.Engine) -> Chat:
        known = None if preset else (await engine.session(session)).state.declared_policy
        chosen = replace(known, **given) if known else policy
        return Chat(await engine.session(session, provider=provider, system=system, policy=chosen))

    # The loop runs only while the chat works, so that the prompt has the terminal and Ctrl-C to itself.
    with asyncio.Runner() as runner:
        engine = runner.run(foldlog.open(db).__aenter__())
        try:
            _converse(runner.run(start(engine)), runner)
        finally:
            runner.run(engine.close())


def _converse(chat: Chat, runner: asyncio.Runner) -> None:
    def attempt(work: Coroutine[Any, Any, None]) -> None:
        try:
            runner.run(work)
        except KeyboardInterrupt:
            if not sys.stdin.isatty():
                raise
            runner.run(chat.stop())
        except foldlog.FoldlogError as error:
            message = f"{explained(error)} {chat.what_next(error)}".strip()
            if not sys.stdin.isatty():  # the lines to come count on this one's reply
                raise foldlog.FoldlogError(message) from error
            complain(message)
        chat.say_hints()

    say((chat.session.id, "bold"), (f" in {chat.session.engine.log.name}. /help lists the commands.", "dim"))
    attempt(chat.begin())
    for line in typed_lines():
        if line.strip() in ("/quit", "/exit"):
            return
        attempt(chat.take(line))


def _chosen(option: str, name: str, choices: dict[str, Any]) -> Any:
    if name not in choices:
        raise foldlog.InvalidSetting(f"{option} is one of {', '.join(choices)}, not {name!r}.")
    return choices[name]


def _key_in(variable: str) -> str | None:
    if variable != KEY_VARIABLE and not os.environ.get(variable):
        # Not repeated here, in case it is the key itself.
        raise foldlog.InvalidSetting("--key-env must name an environment variable that is set.")
    return os.environ.get(variable) or None
