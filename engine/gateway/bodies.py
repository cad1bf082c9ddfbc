"""A body taken apart without decoding its history or its tools, most of which the gateway has seen before."""

import json
import re
from itertools import chain
from typing import Any, NamedTuple

import msgspec

from foldlog.engine.gateway.refusals import Refused, Unmanageable
from foldlog.engine.gateway.settings import MAX_DEPTH, MAX_HISTORY_ITEMS
from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.replies import json_object
from foldlog.engine.wires.wire import Wire
from foldlog.projections.values import to_json

UNKNOWN_SHAPE = "the body has a shape that foldlog does not know"

_SHORTEST_ITEM_BYTES = len('{"id":""},')
_FILLED_LIST = re.compile(rb"\[\s*[^\s\]]")
_GAP = re.compile(r"[\s,\]]*")

_raw_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_raw_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_item_at = json.JSONDecoder().raw_decode


class Body(NamedTuple):
    """Its two long lists stay JSON. Each byte is one character, as only a string can be read in part."""

    fields: Json
    """All the rest, with either list if it is empty."""
    history: str
    tools: str
    size_bytes: int


def split(data: bytes, wire: Wire) -> Body:
    names = wire.history_field, "tools"
    lists: dict[str, bytes | msgspec.Raw]
    try:
        raw = _raw_fields(data)
        lists = {name: raw.pop(name) for name in names if _FILLED_LIST.match(raw.get(name, b""))}
    except (ValueError, RecursionError):  # perhaps only a lone surrogate
        fields = _parsed(data)
        _check_length(fields.get(wire.history_field))
        filled = [name for name in names if isinstance(fields.get(name), list) and fields[name]]
        lists = {name: to_json(fields.pop(name)) for name in filled}
    else:
        fields = _parsed(msgspec.json.encode(raw))
        if len(items := lists.get(wire.history_field, b"")) > MAX_HISTORY_ITEMS * _SHORTEST_ITEM_BYTES:
            _check_length(_raw_items(items))
    history, tools = [str(lists.get(name, b""), "latin-1") for name in names]
    return Body(fields, history, tools, len(data))


def check_limits(data: bytes, wire: Wire) -> None:
    """For a body that is passed on unread."""
    _check_length(_parsed(data).get(wire.history_field))


def segment_at(history: str, start: int) -> str:
    """The shortest run of items from `start` on that decodes alone, with what parts it from the next."""
    at, last = start, Json()
    while at < len(history):
        try:
            item, stop = _item_at(history, _past_gap(history, at))
        except (ValueError, RecursionError):
            item = None
        if not isinstance(item, dict):
            raise Unmanageable(UNKNOWN_SHAPE)
        if _can_part(last, item):
            break
        at, last = _past_gap(history, stop), item
    return history[start:at]


def with_history(segment: str, wire: Wire) -> Json:
    """A body whose whole history is `segment`."""
    return _with_field(wire.history_field, f"[{segment[: segment.rindex('}') + 1]}]")


def with_tools(tools: str, wire: Wire) -> Json:
    return _with_field("tools", tools) | {wire.history_field: []}


def _with_field(name: str, value: str) -> Json:
    return _parsed(f'{{"{name}":{value}}}'.encode("latin-1"))


def _parsed(data: bytes) -> Json:
    try:
        value = json_object(data)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as problem:
        raise Refused(400, "invalid_json", f"The body is not a JSON object: {problem}.") from None
    if data.count(b"{") + data.count(b"[") > MAX_DEPTH:
        _check_depth(value)
    return value


def _past_gap(history: str, at: int) -> int:
    return _GAP.match(history, at).end()  # type: ignore[union-attr]


def _can_part(last: Json, item: Json) -> bool:
    """After a reply or, on the Responses wire, after its calls' outputs, which do not decode alone."""
    if last.get("role") == "assistant":
        return item.get("role") in ("user", "tool")
    return str(last.get("type")).endswith("_output") and not str(item.get("type")).endswith("_output")


def _check_length(history: object) -> None:
    if isinstance(history, list) and len(history) > MAX_HISTORY_ITEMS:
        raise Refused(413, "history_too_long", f"The history has more than {MAX_HISTORY_ITEMS:,} items.")


def _check_depth(value: Json) -> None:
    level: list[Any] = [value]
    for _ in range(MAX_DEPTH):
        inner = chain.from_iterable(item.values() if isinstance(item, dict) else item for item in level)
        if not (level := [item for item in inner if isinstance(item, dict | list)]):
            return
    raise _too_deep()


def _too_deep() -> Refused:
    return Refused(400, "body_too_deep", f"The body is nested more than {MAX_DEPTH} levels deep.")
