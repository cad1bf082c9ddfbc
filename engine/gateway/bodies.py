"""A body taken apart without decoding it, since the gateway has seen most of it before."""

import json
import re
from itertools import chain
from typing import Any

import msgspec

from foldlog.engine.gateway.refusals import Refused, Unmanageable
from foldlog.engine.gateway.settings import MAX_DEPTH, MAX_HISTORY_ITEMS
from foldlog.engine.wires.extras import Json
from foldlog.engine.wires.outgoing import well_formed_json
from foldlog.engine.wires.replies import json_object
from foldlog.engine.wires.wire import Wire
from foldlog.projections.values import to_json

UNKNOWN_SHAPE = "the body has a shape that foldlog does not know"

_SHORTEST_ITEM_BYTES = len('{"id":""},')
_FILLED_LIST = re.compile(rb"\[\s*[^\s\]]")
_GAP = re.compile(r"\s*,?\s*")

_raw_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_raw_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_item_at = json.JSONDecoder().raw_decode


class Body(msgspec.Struct, frozen=True):
    fields: Json
    """All but the history and the tools, if those are lists with something in them."""
    written_fields: bytes
    written_tools: bytes
    history: str
    """The JSON between its brackets. Each byte is one character, as only a string can be parsed in part."""
    size_bytes: int


def split(data: bytes, wire: Wire) -> Body:
    try:
        raw = _raw_fields(data)
    except (ValueError, RecursionError):  # perhaps only a lone surrogate
        raw = {name: msgspec.Raw(to_json(value)) for name, value in parsed(data).items()}
    history, tools = [
        memoryview(raw.pop(name) if _FILLED_LIST.match(raw.get(name, b"")) else b"")
        for name in (wire.history_field, "tools")
    ]
    if len(history) > MAX_HISTORY_ITEMS * _SHORTEST_ITEM_BYTES:
        _check_length(_raw_items(history))
    written = well_formed_json(raw)
    return Body(parsed(written), written, bytes(tools), str(history[1:-1], "latin-1").rstrip(), len(data))


def check_limits(data: bytes, wire: Wire) -> None:
    """For a body that is passed on unread."""
    _check_length(parsed(data).get(wire.history_field))


def segment_at(history: str, start: int) -> tuple[str, list[Json]]:
    """The items from `start` up to the next reply, as they are written and as values. They decode alone."""
    at, items = start, list[Json]()
    while at < len(history):
        try:
            item, stop = _item_at(history, _GAP.match(history, at).end())  # type: ignore[union-attr]
        except (ValueError, RecursionError):
            item = None
        if not isinstance(item, dict):
            raise Unmanageable(UNKNOWN_SHAPE)
        if items and is_models(item) and not is_models(items[-1]):
            break
        at = stop
        items.append(item)
    return history[start:at], items


def is_models(item: Json) -> bool:
    """The Responses wire gives a role only to messages."""
    role = item.get("role")
    return role == "assistant" if role else not str(item.get("type")).endswith("_output")


def checked_items(written: str, items: list[Json]) -> list[Json]:
    """A segment's values, within the limit of depth and with its bytes read as UTF-8."""
    if written.isascii() and written.count("{") + written.count("[") < MAX_DEPTH - 1:
        return items
    values: list[Json] = parsed(b'{"":[%s]}' % written[written.index("{") :].encode("latin-1"))[""]
    return values


def parsed(data: bytes) -> Json:
    try:
        value = json_object(data)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as problem:
        raise Refused(400, "invalid_json", f"The body is not a JSON object: {problem}.") from None
    if data.count(b"{") + data.count(b"[") > MAX_DEPTH:
        _check_depth(value)
    return value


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
