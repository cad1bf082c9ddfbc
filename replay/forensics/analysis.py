"""The post-mortem of a database, a transcript or a folder of them."""

import os
from collections.abc import Callable
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from foldlog.projections.errors import FoldlogError
from foldlog.replay.forensics.accounts import Counts, Family
from foldlog.replay.forensics.discretion import Discretion
from foldlog.replay.forensics.families import read_families
from foldlog.replay.forensics.findings import Incident
from foldlog.replay.pages import NoSuchSession, OddLines, Source
from foldlog.replay.sources import find_sources
from foldlog.replay.wording import counted, rounded

FAMILIES_IN_DETAIL = 10
"""Only the worst keep the facts of each request."""

_REASON_CHARACTERS = 400
_ESTIMATES = "Providers count whole requests, so the tokens of each item are an estimate."
_IMPORTED = "An imported session lacks all that its transcript did. An analysis of the transcript says what."

OnProgress = Callable[[int, int], None]
"""Gets the bytes read so far, and their total."""


class Analysis(Struct, kw_only=True):
    source: str
    redacted: bool
    charts: bool
    formats: list[str] = field(default_factory=list)
    families: list[Family] = field(default_factory=list)
    """Worst first."""
    blind_spots: list[str] = field(default_factory=list)
    odd_lines: dict[str, list[OddLines]] = field(default_factory=dict)
    """By source."""
    skipped: dict[str, str] = field(default_factory=dict)
    """What could not be read, and why."""

    def __repr__(self) -> str:
        """The default would spell out every request, and `asyncio.run` asks for its result's."""
        return f"<Analysis of {self.source}: {self.verdict}>"

    @property
    def counts(self) -> Counts:
        """Child agents are left out."""
        return Counts.total([family.root.counts for family in self.families])

    @property
    def incidents(self) -> list[Incident]:
        """Worst first, and those of child agents among them."""
        found = [incident for family in self.families for incident in family.incidents]
        return sorted(found, key=lambda incident: -incident.severity)

    @property
    def verdict(self) -> str:
        if incidents := self.incidents:
            return incidents[0].headline
        if self.skipped:
            return "No incidents in what could be read."
        return "No incidents." if self.counts.requests else "No incidents are recorded."

    @property
    def overview(self) -> str:
        counts, sessions = self.counts, len(self.families)
        children = sum(len(family.accounts) - 1 for family in self.families)
        is_mixed = 0 < counts.requests < counts.attempts
        measured = f" ({counts.requests:,} accepted and measured)" if is_mixed else ""
        parts = [
            counted(sessions, "session") if sessions > 1 else "",
            counted(counts.attempts, "request") + measured,
            counted(counts.tool_calls, "tool call"),
            counted(counts.compactions, "fold"),
            counted(children, "child agent") if children else "",
        ]
        return f"{', '.join(filter(None, parts))}. {self._size}".rstrip()

    @property
    def _size(self) -> str:
        if peak := self.counts.peak_input_tokens:
            return f"The largest accepted input was {peak:,} tokens."
        largest = max([family.root.largest_input_tokens for family in self.families], default=0)
        return (
            f"None was measured. The largest input was about {rounded(largest):,} tokens." if largest else ""
        )

    @property
    def remarks(self) -> list[str]:
        """What could not be read, or was odd without being an incident."""
        remarks = [
            f"Skipped: {why}" if name in why else f"Skipped {name}: {why}"
            for name, why in self.skipped.items()
        ]
        for name, problems in self.odd_lines.items():
            for odd in problems:
                where = odd.where if name == self.source else f"{odd.where} of {name}"
                remarks.append(f"{odd.handling} {where}: {odd.problem}.")
        return remarks + (self.families[0].root.notes if len(self.families) == 1 else [])


async def analyze(
    source: str | os.PathLike[str],
    *,
    session: str | None = None,
    redact: bool = False,
    charts: bool = True,
    on_progress: OnProgress = lambda done, total: None,
) -> Analysis:
    """With `session`, only that one and its children. With `redact`, no content or name is kept.

    Without `charts` it is quicker and finds the same, but lacks what a report shows of each request.
    """
    found, discretion = await find_sources(source), Discretion(redact)
    name = os.fspath(source) if found.is_folder else found.sources[0].name
    analysis = Analysis(source=discretion.name("source", name), redacted=redact, charts=charts)
    for path, reason in found.skipped.items():
        _skip(analysis, discretion.name("source", path), reason, discretion)
    done, total = 0, sum(each.size_bytes for each in found.sources)

    def report_progress(done: int, each: Source) -> None:
        on_progress(done + each.read_bytes, total)

    for each in found.sources:
        try:
            on_page = partial(report_progress, done, each)
            families = await read_families(each, session, discretion, charts, on_page)
            if each.damage and (session in each.damage or not families):
                raise next(iter(each.damage.values()))
            _take(analysis, each, families, discretion)
        except (FoldlogError, OSError) as problem:
            if not found.is_folder:
                raise
            if not isinstance(problem, NoSuchSession):
                _skip(analysis, discretion.name("source", each.name), str(problem), discretion)
        done += each.size_bytes
    if session is not None and not analysis.families:
        raise NoSuchSession(f"{name} has no session {session!r}. Without --session, all are listed.")
    analysis.blind_spots.append(_ESTIMATES)
    return analysis


def _skip(analysis: Analysis, what: str, reason: str, discretion: Discretion) -> None:
    analysis.skipped[what] = discretion.text(reason, _REASON_CHARACTERS) or "it is unreadable."


def _take(analysis: Analysis, source: Source, families: list[Family], discretion: Discretion) -> None:
    name = discretion.name("source", source.name)
    for session, damage in source.damage.items():
        _skip(
            analysis, f"the rest of {discretion.name('session', session)} in {name}", str(damage), discretion
        )
    if not families:
        return
    analysis.families += families
    analysis.families.sort(key=lambda family: family.rank, reverse=True)
    for family in analysis.families[FAMILIES_IN_DETAIL:]:
        for account in family.accounts:
            account.requests, account.happenings = [], []
    if source.format not in analysis.formats:
        analysis.formats.append(source.format)
        prefix = "" if name == analysis.source else f"{source.format}: "
        analysis.blind_spots += [prefix + spot for spot in source.blind_spots]
    is_copy = source.format == "foldlog" and any(family.root.imported for family in families)
    if is_copy and _IMPORTED not in analysis.blind_spots:
        analysis.blind_spots.append(_IMPORTED)
    if source.odd_lines:  # a problem may quote the type of a record
        analysis.odd_lines[name] = [
            replace(odd, problem=discretion.text(odd.problem) or "something odd") for odd in source.odd_lines
        ]
