"""The layout of `extra`: a wire's own fields, as they came, and *notes* on how they were arranged.

A note's key starts with `~`. Notes steer the encoder and are never sent.
"""

from collections.abc import Container
from typing import Any

from foldlog.projections.messages import Extra

Json = dict[str, Any]

FORM = "~form"
"""How the content was written, where that is not the encoder's own way: one of the four values below."""
BLOCKS, STRING, NULL, ABSENT = "blocks", "string", "null", "absent"

ENVELOPE = "~envelope"
"""The fields of the wire's message or item that this value opens."""

NESTED = "~nested"
"""The unknown fields of an inner object, such as a call's `function`."""

WHOLE = "~whole"
"""A tool that is no function, exactly as the wire describes it."""

PAIRED_ID = "~id"
"""An item's id that is valid only beside the reasoning that led to the item."""


def note(extra: Extra, key: str) -> Any:
    return extra.get(key) if extra else None


def with_fields(target: Json, extra: Extra) -> Json:
    """`target`, with the wire's own fields put back."""
    if extra:
        target.update({key: value for key, value in extra.items() if not key.startswith("~")})
    return target


def other_fields(source: Json, *known: str) -> Json:
    fields = source.copy()
    for key in known:
        fields.pop(key, None)
    if fields and any(key.startswith("~") for key in fields):
        raise ValueError("a field's name starts with '~'")
    return fields


def unused_fields(source: Json, used_if_set: Container[str]) -> Json:
    """Null and empty values stay among the fields, since the neutral form can't tell them from none."""
    return other_fields(source, *[key for key, value in source.items() if value and key in used_if_set])


def noted(fields: Json, key: str, value: object) -> Json:
    return fields if value is None else {**fields, key: value}


def form_of(source: Json, key: str = "content") -> str | None:
    """None for a string with something in it, which needs no note."""
    if key not in source:
        return ABSENT
    content = source[key]
    if isinstance(content, str):
        return None if content.strip() else STRING
    return NULL if content is None else BLOCKS


def set_content(target: Json, content: object, form: str | None, key: str = "content") -> Json:
    """Empty content is written as the client wrote it. Content that was edited in since always wins."""
    if content or form != ABSENT:
        target[key] = None if form == NULL and not content else content
    return target
