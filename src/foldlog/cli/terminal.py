"""All output goes through here, so that text from users, models, providers and files stays text.

Style is always passed beside the text, never inside it: `say("Session ", (name, "bold"))`.
"""

import json
import os
import re
import shutil
import sys
from collections.abc import Container, Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

import msgspec

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

Piece = str | tuple[str, str]
"""Text, or text and a rich style."""

# Controls but tab and newline, line separators, the marks that reorder text, and lone surrogates.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_BREAKS = str.maketrans("\n\t", "  ")
_PIPE_COLUMNS, _FEWEST_CELLS = 160, 12
_GAP = "  "


def harmless(text: str) -> str:
    """Spells out each character that a terminal would obey or refuse, as in `\\x1b`."""
    return _HARMFUL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, max_characters: int | None = None) -> str:
    """For a cell or a preview, where a newline could pass for the next row."""
    if max_characters is None:
        return " ".join(text.split())
    start = text[: max_characters * 8]  # enough for any ordinary spacing, however long the text is
    line = " ".join(start.split())
    fits = len(line) <= max_characters and len(start) == len(text)
    return line if fits else line[: max(max_characters - 1, 0)] + "…"


def fitted(text: str, cells: int) -> str:
    """One harmless line that takes at most so many cells of the terminal, where Chinese takes two each."""
    cells = max(cells, _FEWEST_CELLS)
    line = harmless(one_line(text, cells))
    if _cells_of(line) <= cells:
        return line
    from rich.cells import set_cell_size

    return set_cell_size(line, cells - 1) + "…"


def columns() -> int:
    return shutil.get_terminal_size((_PIPE_COLUMNS, 0)).columns


def say(*pieces: Piece, end: str = "\n", flush: bool = False) -> None:
    _write(sys.stdout, pieces, end)
    if flush:
        sys.stdout.flush()


def say_table(heads: Sequence[str], rows: Sequence[Sequence[Piece]], numeric: Container[str] = ()) -> None:
    """Only the last column is ever cut to fit, so that an id can always be copied."""
    table = [[(head, "dim") for head in heads]]
    table += [
        [(harmless(text).translate(_BREAKS), style) for text, style in map(_with_style, row)] for row in rows
    ]
    widths = [max([_cells_of(text) for text, _ in column]) for column in zip(*table, strict=True)]
    room = columns() - sum(widths[:-1]) - len(_GAP) * (len(heads) - 1)
    for row in table:
        pieces: list[Piece] = []
        for head, width, (text, style) in zip(heads, widths, row, strict=True):
            padding = " " * (width - _cells_of(text))
            if head in numeric:
                text = padding + text
            else:
                text = fitted(text, room) if head == heads[-1] else text + padding
            pieces += _GAP, (text, style)
        say(*pieces[1 : None if row[-1][0] else -2])


def remark(message: str) -> None:
    """On stderr, so that stdout holds only what was asked for."""
    _write(sys.stderr, [(message, "dim")], "\n")


def complain(message: str) -> None:
    _write(sys.stderr, [("foldlog: ", "bold red"), one_line(message)], "\n")


def say_json(value: object, indent: int | None = 2) -> None:
    """Structs become objects. The output is ASCII, so it is exact and harmless at once."""
    print(json.dumps(value, indent=indent, default=msgspec.to_builtins).replace("\x7f", "\\u007f"))


def styled(*pieces: Piece) -> "Text":
    """For the cells of a rich table or panel, which would read a plain string as markup."""
    from rich.text import Text

    return Text.assemble(*[(harmless(text), style) for text, style in map(_with_style, pieces)])


def console() -> "Console":
    """For tables and live displays. Give it text through `styled`."""
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def _write(stream: TextIO, pieces: Iterable[Piece], end: str) -> None:
    coloured = stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    line = "".join(
        [
            _painted(harmless(text), style) if style and coloured else harmless(text)
            for text, style in map(_with_style, pieces)
        ]
    )
    encoding = stream.encoding or "utf-8"
    stream.write(line.encode(encoding, "backslashreplace").decode(encoding) + end)


def _cells_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def _with_style(piece: Piece) -> tuple[str, str]:
    return (piece, "") if isinstance(piece, str) else piece


def _painted(text: str, style: str) -> str:
    from rich.style import Style

    return Style.parse(style).render(text)
