"""The records of a JSON Lines file, with whatever can be salvaged from its odd lines."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from foldlog.engine.wires.outgoing import well_formed_json
from foldlog.replay.pages import OddLines, UnreadableSource

T = TypeVar("T")
Decode = Callable[[bytes], T]

MAX_LINE_BYTES = 256 * 2**20
BATCH_BYTES = 2**17
"""All that is made of a batch is then still in the processor's cache when it is read and freed."""
_LINES_NAMED = 10
_PROBLEMS_NAMED = 40
_RESTARTS_TRIED = 32
_read_value = json.JSONDecoder(strict=False).raw_decode


class Oddities:
    """Counts odd lines by their problem."""

    def __init__(self) -> None:
        self.found: dict[str, OddLines] = {}

    def note(self, line: int, problem: str, *, salvaged: bool = False) -> None:
        if problem not in self.found and len(self.found) >= _PROBLEMS_NAMED:
            problem, salvaged = "other problems", False
        odd = self.found.setdefault(problem, OddLines(problem, salvaged, 0, []))
        odd.count += 1
        if len(odd.lines) < _LINES_NAMED:
            odd.lines.append(line)

    def unknown(self, line: int, kind: str) -> None:
        self.note(line, f"a record of unknown type {kind[:40]!r}")


class Batch(Struct):
    """The texts of some records, and the line on which each begins."""

    numbers: Sequence[int]
    texts: list[bytes]
    size_bytes: int


def lines_of(path: Path) -> Iterator[Batch]:
    """Only LF ends a line."""
    with path.open("rb") as file:
        first = 1
        while texts := BytesIO(block := file.read(BATCH_BYTES)).readlines():
            texts[-1] += (rest := b"" if block.endswith(b"\n") else file.readline(MAX_LINE_BYTES))
            yield Batch(range(first, first + len(texts)), texts, len(block) + len(rest))
            first += len(texts)


class Reader:
    """Decodes the records of one transcript, which may have several files."""

    def __init__(self) -> None:
        self.oddities = Oddities()
        self.read_bytes = 0

    def records(self, path: Path, batches: Iterable[Batch], decode: Decode[T]) -> Iterator[tuple[int, T]]:
        return chain.from_iterable(self.decoded(path, batch, decode) for batch in batches)

    def decoded(self, path: Path, batch: Batch, decode: Decode[T]) -> list[tuple[int, T]]:
        """Each record with its line."""
        if len(batch.texts[-1]) > MAX_LINE_BYTES:  # a text that long ends its batch
            limit = f"the limit of {MAX_LINE_BYTES // 2**20} MiB"
            raise UnreadableSource(
                f"Line {batch.numbers[-1]:,} of {path} is over {limit}. Remove or shorten it."
            )
        self.read_bytes += batch.size_bytes
        with suppress(ValueError, RecursionError):
            return [*zip(batch.numbers, [decode(text) for text in batch.texts], strict=True)]
        records = []
        for number, text in zip(batch.numbers, batch.texts, strict=True):
            try:
                records.append((number, decode(text)))
            except (ValueError, RecursionError):
                records += [(number, record) for record in self._salvaged(path, number, text, decode)]
        return records

    def _salvaged(self, path: Path, number: int, line: bytes, decode: Decode[T]) -> Iterator[T]:
        if b"\0" in line:
            self.oddities.note(number, "NUL bytes", salvaged=True)
        text = line.replace(b"\0", b"").decode("utf-8-sig", "replace")
        if text.count("\ufffd") > line.count("\ufffd".encode()):
            self.oddities.note(number, "bytes that are not UTF-8", salvaged=True)
        try:
            for value in self._values(number, text.strip()):
                try:
                    yield decode(well_formed_json(value))
                except ValueError:
                    self.oddities.note(number, "a record of an unexpected shape")
        except RecursionError:
            raise too_deep(f"Line {number:,} of {path}") from None

    def _values(self, number: int, text: str) -> list[Any]:
        values: list[Any] = []
        start = 0
        while start < len(text):
            try:
                value, start = _read_value(text, start)
            except ValueError:
                self.oddities.note(number, "a torn record" if text[start] == "{" else "text that is not JSON")
                return [*values, *_written_after_tear(text[start:])]
            values.append(value)
            while start < len(text) and text[start] in " \t\r\ufeff":
                start += 1
        if len(values) > 1:
            self.oddities.note(number, "several records on one line", salvaged=True)
        return values


def _written_after_tear(text: str) -> list[Any]:
    """A writer that was killed in mid-line goes on, when it restarts, on that same line."""
    opening, start = text.partition(":")[0], 0
    for _ in range(_RESTARTS_TRIED if opening.startswith('{"') else 0):
        if (start := text.find(opening, start + 1)) < 0:
            break
        try:
            value, end = _read_value(text, start)
        except ValueError:
            continue
        if end == len(text) and "timestamp" in value:  # as a whole record has, and a block inside one lacks
            return [value]
    return []


def too_deep(what: str) -> UnreadableSource:
    return UnreadableSource(f"{what} is nested beyond the limit of about 900 levels. Remove or flatten it.")
