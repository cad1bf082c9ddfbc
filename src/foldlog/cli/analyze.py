"""`foldlog analyze`."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from click import argument, option

from foldlog.cli.reading import json_option
from foldlog.cli.terminal import say, say_json
from foldlog.cli.verdict import say_analysis
from foldlog.replay.forensics.analysis import OnProgress, analyze
from foldlog.replay.forensics.plain_data import as_data

_OBJECTS_PER_COLLECTION = 500_000


@argument("source", help="A database, a transcript or a folder.")
@option("--session", help="Only this session and its child agents.")
@json_option
@option("--html", type=Path, metavar="FILE", help="Write the report as one page.")
@option("--redact", is_flag=True, help="Leave out all content and names.")
async def command(source: str, session: str | None, as_json: bool, html: Path | None, redact: bool) -> None:
    with _progress_bar() as on_progress, _rare_collections():
        analysis = await analyze(
            source, session=session, redact=redact, charts=bool(html), on_progress=on_progress
        )
    if html:
        from foldlog.replay import write_report

        write_report(analysis, html)
    if as_json:
        say_json(as_data(analysis), indent=2 if sys.stdout.isatty() else None)
        return
    say_analysis(analysis)
    say()
    if html:
        say("Wrote the report", "." if redact else f" to {html}")
    else:
        say(("--html FILE writes the whole report, with a chart of every request.", "dim"))


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Reading makes millions of objects and no cycles. Looking for some would add a twentieth."""
    usual = gc.get_threshold()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.freeze()  # or the first collection would look through all that was kept
        gc.set_threshold(*usual)


@contextmanager
def _progress_bar() -> Iterator[OnProgress]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("Reading", total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
