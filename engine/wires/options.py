"""The fields of a body besides its conversation: the connection's options, as one request needs them."""

from foldlog.engine.wires.extras import Json
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection

MIN_THINKING_BUDGET_TOKENS = 1_024

# Options that would bend a summary into another shape, or end it early.
_FORMATS = ("response_format", "output_format", "grammar", "json_schema", "structured_outputs")
_GUIDES = ("guided_json", "guided_regex", "guided_choice", "guided_grammar")
_ENDINGS = ("stop", "stop_sequences")


def is_streamed(connection: Connection, request: Request) -> bool:
    return request.streamed or bool(connection.dialect and connection.dialect.get("stream"))


def output_cap(connection: Connection, request: Request) -> int | None:
    cap = request.max_output_tokens
    return connection.required_output_cap if cap is None else cap


def body_of(
    connection: Connection, request: Request, tools: list[Json], conversation: Json, cap_parameter: str
) -> Json:
    """What changes from one request to the next comes last, so that the bytes share a prefix too."""
    options = dict(connection.options or ())
    body: Json = {"model": connection.model} if connection.model else {}
    if tools:
        body["tools"] = [*tools, *(options.pop("tools", None) or ())]
    cap, streamed = output_cap(connection, request), is_streamed(connection, request)
    if request.is_summary:
        _free_the_reply(options, has_tools=bool(tools or options.get("tools")), streamed=streamed)
    if cap is not None:
        options[cap_parameter] = cap
        if request.cap_lowered:
            _limit_thinking(options, cap // 2)
    if streamed:
        options["stream"] = True
    return body | conversation | options


def _free_the_reply(options: Json, *, has_tools: bool, streamed: bool) -> None:
    unwanted = [*_FORMATS, *_GUIDES, *_ENDINGS]
    unwanted += [name for name in ("tool_choice", "function_call") if _forces_a_call(options.get(name))]
    if not has_tools:
        unwanted += ["tool_choice", "parallel_tool_calls"]
    if options.get("continue_final_message"):  # vLLM would go on with the instruction
        unwanted += ["continue_final_message", "add_generation_prompt"]
    if not streamed:
        unwanted += ["stream_options"]
    for name in unwanted:
        options.pop(name, None)
    for name in ("text", "output_config"):
        if isinstance(options.get(name), dict):
            options[name] = {key: value for key, value in options[name].items() if key != "format"}
            if not options[name]:
                del options[name]


def _forces_a_call(choice: object) -> bool:
    mode = choice.get("mode", choice.get("type")) if isinstance(choice, dict) else choice
    return mode not in (None, "auto", "none")


def _limit_thinking(options: Json, limit_tokens: int) -> None:
    """Anthropic's spelling of a budget, then OpenRouter's, then Qwen's."""
    for name, key, off in (
        ("thinking", "budget_tokens", {"type": "disabled"}),
        ("reasoning", "max_tokens", {"enabled": False}),
    ):
        setting = options.get(name)
        if isinstance(setting, dict) and _exceeds(setting.get(key), limit_tokens):
            options[name] = (
                {**setting, key: limit_tokens} if limit_tokens >= MIN_THINKING_BUDGET_TOKENS else off
            )
    if _exceeds(options.get("thinking_budget"), limit_tokens):
        options["thinking_budget"] = limit_tokens


def _exceeds(budget: object, limit_tokens: int) -> bool:
    return isinstance(budget, int) and budget > limit_tokens
