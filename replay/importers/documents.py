"""One JSON document. Its list of messages may be too large to hold, so it is read in batches, like lines."""

import json
import mmap
import re
from array import array
from bisect import bisect_left
from codecs import BOM_UTF8
from collections.abc import Iterator
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from foldlog.replay.importers import lines

_LONG_LINE_BYTES = 2**22
_MAPPED_BYTES = 2**25
"""Mapping saves a copy, but kills the process if the file is cut short meanwhile. So only large ones are."""
_COMMA, _CLOSING = re.compile(rb"\s*,\s*"), re.compile(rb"\s*\]")
_MASKS = {b"NaN": b"111", b"Infinity": b"11111111", b"\\ud": b"\\u1", b"\\uD": b"\\u1"}
"""What Python's `json` writes and msgspec refuses, and something of the same length that it takes."""
_read_value = json.JSONDecoder().raw_decode

_Bytes = bytearray | mmap.mmap
_Other = dict[str, Raw] | str | float | bool | None


class _Lists(Struct):
    messages: list[Raw] | _Other = None
    input: list[Raw] | _Other = None
    history: list[Raw] | _Other = None


LIST_KEYS = _Lists.__struct_fields__
_OUTLINE = msgspec.json.Decoder(list[Raw] | _Lists | str | float | bool | None)


class Document(NamedTuple):
    path: Path
    bounds: "array[int]"
    """The offset at which each item of its list begins, and then that at which the last one ends."""

    @classmethod
    def at(cls, path: Path) -> "Document":
        """Raises `ValueError` unless the file is one JSON value."""
        data = _bytes_of(path)
        opening, items = _list_in(_outline(data))
        for found in re.finditer(opening, data) if items else ():
            if (bounds := _bounds(data, found.end(), items)) is not None:
                return cls(path, bounds)
        return cls(path, array("q", [0]))  # it is read whole

    @property
    def has_items(self) -> bool:
        return len(self.bounds) > 1

    def without_items(self) -> Any:
        with self.path.open("rb") as file:
            before = file.read(self.bounds[0])
            file.seek(self.bounds[-1])
            return json.loads((before + file.read()).decode("utf-8-sig"))

    def items(self) -> Iterator[lines.Batch]:
        with self.path.open("rb", buffering=lines.BATCH_BYTES) as file:
            line, first = 1 + _newlines(file.read(self.bounds[0])), 0
            while first < len(self.bounds) - 1:
                last = bisect_left(self.bounds, self.bounds[first] + lines.BATCH_BYTES, first + 1)
                bounds, first = self.bounds[first : last + 1], last
                pieces = [file.read(end - start) for start, end in pairwise(bounds)]
                *numbers, line = accumulate(map(_newlines, pieces), initial=line)
                texts = [piece.rstrip(b", \t\r\n") for piece in pieces]
                yield lines.Batch(numbers, texts, bounds[-1] - bounds[0])


def is_one_long_line(path: Path) -> bool:
    """As a program writes a large document when it does not indent."""
    with path.open("rb") as file:
        length_bytes = 0
        while block := file.read(lines.BATCH_BYTES):
            if not length_bytes:
                block = block.removeprefix(BOM_UTF8).lstrip()
            line, ended, rest = block.partition(b"\n")
            length_bytes += len(line)
            if ended:
                return length_bytes >= _LONG_LINE_BYTES and not (rest + file.read(lines.BATCH_BYTES)).strip()
        return length_bytes >= _LONG_LINE_BYTES


def begins_with_a_record(path: Path) -> bool:
    """Its first line is whole JSON, which that of an indented document is not."""
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        texts = iter(lambda: file.readline(lines.MAX_LINE_BYTES), "")
        first = next(filter(None, map(str.strip, texts)), "")
    try:
        _read_value(first)
    except ValueError:
        return False
    return True


def _bytes_of(path: Path) -> _Bytes:
    """A private copy, in which a BOM is blank space."""
    with path.open("rb") as file:
        is_large = path.stat().st_size >= _MAPPED_BYTES
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) if is_large else bytearray(file.read())
    if data[: len(BOM_UTF8)] == BOM_UTF8:
        data[: len(BOM_UTF8)] = b" " * len(BOM_UTF8)
    return data


def _outline(data: _Bytes) -> object:
    try:
        return _OUTLINE.decode(data)
    except msgspec.DecodeError:
        for refused, mask in _MASKS.items():
            for found in re.finditer(re.escape(refused), data):
                data[found.start() : found.end()] = mask
    try:
        return _OUTLINE.decode(data)
    except msgspec.DecodeError as error:
        problem, _, offset = str(error).removeprefix("JSON is malformed: ").partition(" (byte ")
        end = int(offset[:-1]) if offset else len(data)
        pieces = (data[at : min(at + lines.BATCH_BYTES, end)] for at in range(0, end, lines.BATCH_BYTES))
        raise ValueError(f"{problem.lower()}: line {1 + sum(map(_newlines, pieces)):,}") from None


def _list_in(outline: object) -> tuple[bytes, list[Raw]]:
    """A pattern for what stands before its first item, and the items."""
    for key in LIST_KEYS:
        if isinstance(items := getattr(outline, key, None), list):
            return rb'"%b"\s*:\s*\[\s*' % key.encode(), items
    return rb"\[\s*", outline if isinstance(outline, list) else []


def _bounds(data: _Bytes, start: int, items: list[Raw]) -> "array[int] | None":
    """None if the list at `start` is another, which has the same key in an inner object."""
    bounds = array("q", [start])
    for item in items[:-1]:
        if not (comma := _COMMA.match(data, bounds[-1] + len(item))):
            return None
        bounds.append(comma.end())
    bounds.append(bounds[-1] + len(items[-1]))
    begins_alike = data[start : start + len(items[0])] == bytes(items[0])
    return bounds if begins_alike and _CLOSING.match(data, bounds[-1]) else None


def _newlines(text: bytes | bytearray) -> int:
    """Five times as fast as `count`."""
    return len(text) - len(text.replace(b"\n", b""))
