"""Typed Python functions as tools."""

import asyncio
import inspect
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, get_type_hints, overload

import msgspec

from foldlog.projections.errors import InvalidSetting, StoreError
from foldlog.projections.events import ToolDeferred
from foldlog.projections.messages import Image, Message, Text, ToolCall
from foldlog.projections.setup import ToolSpec
from foldlog.projections.values import Value, from_json, to_json

if TYPE_CHECKING:
    from foldlog.engine.sessions.session import Session

Function = Callable[..., Any]
Answer = Message | ToolDeferred

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_OBJECT = msgspec.json.Decoder(dict[str, Any])


class CallDeferred(Exception):
    """A tool raises this to leave its call waiting, for the host to answer or to approve another run."""


class ToolContext(Value, frozen=True, gc=True):
    """Given to a parameter of this type, which the model does not see."""

    session: "Session"
    call_id: str
    key: str
    """The same on every run of this call, and on no other that the database has had: an idempotency key.

    It is also the id of the call's child session, if it has one.
    """


class Tool:
    """Made by `tool`. Calling it calls the function."""

    def __init__(
        self, function: Function, name: str | None, description: str | None, idempotent: bool, approval: bool
    ) -> None:
        plain = function.func if isinstance(function, partial) else function
        name = name or getattr(plain, "__name__", repr(plain))
        if not callable(function) or not _NAME.fullmatch(name):
            raise InvalidSetting(
                f"{name} cannot be a tool: it must be a function, with a name of up to 64 letters, digits, "
                "'_' or '-'. tool(function, name=...) gives it one."
            )
        self.function = function
        try:
            self._arguments, self._context_names = _arguments_of(function, plain)
            schema = _schema_of(self._arguments)
        except (NameError, TypeError, ValueError) as problem:
            raise InvalidSetting(
                f"The parameters of tool {name!r} cannot be described as JSON: {problem}"
            ) from None
        description = description or inspect.getdoc(plain) or ""
        self.spec = ToolSpec(name, description, schema, "approve" if approval else "run", idempotent)
        self._is_async = inspect.iscoroutinefunction(function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    async def answer(self, call: ToolCall, context: ToolContext) -> Answer:
        """Bad arguments and exceptions become an error result, for the model to read."""
        try:
            given = from_json(call.arguments.encode(errors="surrogatepass").strip() or b"{}", _OBJECT)
            arguments = msgspec.structs.asdict(msgspec.convert(given, self._arguments, strict=False))
        except Exception as problem:  # an argument's own type may raise anything
            return Message.result(call.id, f"Bad arguments for {call.name}: {problem}", is_error=True)
        arguments |= dict.fromkeys(self._context_names, context)
        try:
            run = partial(self.function, **arguments)
            value = run() if self._is_async else await _in_own_thread(run)
            return Message.result(call.id, *_content_of(await value if inspect.isawaitable(value) else value))
        except CallDeferred:
            return ToolDeferred(call.id)
        except StoreError:  # a child's log has failed, or has another writer: no news for the model
            raise
        except Exception as error:
            return Message.result(call.id, f"{type(error).__name__}: {error}", is_error=True)


@overload
def tool(
    function: Function,
    *,
    name: str | None = None,
    description: str | None = None,
    idempotent: bool = False,
    needs_approval: bool = False,
) -> Tool: ...
@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    idempotent: bool = False,
    needs_approval: bool = False,
) -> Callable[[Function], Tool]: ...
def tool(
    function: Function | None = None,
    *,
    name: str | None = None,
    description: str | None = None,
    idempotent: bool = False,
    needs_approval: bool = False,
) -> Tool | Callable[[Function], Tool]:
    """Sets a tool's options. A plain function is a tool without this.

    An `idempotent` tool is run again if a crash hid its outcome. A call of one that `needs_approval`
    waits, across restarts, for `Session.approve` or `Session.deny`.
    """
    build = partial(Tool, name=name, description=description, idempotent=idempotent, approval=needs_approval)
    return build if function is None else build(function)


async def _in_own_thread(run: Callable[[], Any]) -> Any:
    """The loop's own pool is small, and slow tools there would hold up each other and every name lookup."""
    pool = ThreadPoolExecutor(1, "foldlog-tool")
    outcome = asyncio.get_running_loop().run_in_executor(pool, copy_context().run, _for_a_future, run)
    pool.shutdown(wait=False)
    return await outcome


def _for_a_future(run: Callable[[], Any]) -> Any:
    """A future cannot carry `StopIteration`, and whoever awaits it would wait for ever."""
    try:
        return run()
    except StopIteration as error:
        raise RuntimeError("the function raised StopIteration") from error


def _arguments_of(function: Function, plain: Function) -> tuple[type[msgspec.Struct], list[str]]:
    hints = get_type_hints(plain if inspect.isroutine(plain) else type(plain).__call__, include_extras=True)
    bound = function.keywords if isinstance(function, partial) else {}  # the host's, and perhaps secret
    fields: list[Any] = []
    context_names = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{parameter} cannot be given by name")
        hint = hints.get(name, Any)
        if hint is ToolContext:
            context_names.append(name)
        elif name not in bound:
            fields.append((name, hint, _default(parameter)))
    return msgspec.defstruct("arguments", fields, kw_only=True, forbid_unknown_fields=True), context_names


def _default(parameter: inspect.Parameter) -> Any:
    if parameter.default is parameter.empty:
        return msgspec.NODEFAULT
    if isinstance(parameter.default, str | int | float | None):
        return parameter.default
    return msgspec.field(default_factory=lambda: parameter.default)


def _schema_of(arguments: type[msgspec.Struct]) -> dict[str, Any]:
    definitions = msgspec.json.schema(arguments)["$defs"]
    schema = definitions.pop("arguments")
    del schema["title"]
    return _OBJECT.decode(to_json(schema | {"$defs": definitions} if definitions else schema))


def _content_of(value: object) -> list[str | Text | Image]:
    """Text and images go to the model as they are, and anything else as JSON."""
    if isinstance(value, str | Text | Image):
        return [value]
    if isinstance(value, list | tuple) and any(isinstance(item, Text | Image) for item in value):
        return [content for item in value for content in _content_of(item)]
    return [to_json(msgspec.to_builtins(value, enc_hook=str)).decode(errors="surrogatepass")]
