"""Reading logs after the fact: analysis, time travel and what-if."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from foldlog.replay.forensics.analysis import Analysis as Analysis
    from foldlog.replay.forensics.analysis import analyze as analyze
    from foldlog.replay.forensics.difference import Difference as Difference
    from foldlog.replay.forensics.difference import diff as diff
    from foldlog.replay.forensics.findings import Incident as Incident
    from foldlog.replay.forensics.history import History as History
    from foldlog.replay.forensics.history import PastRequest as PastRequest
    from foldlog.replay.pages import UnreadableSource as UnreadableSource
    from foldlog.replay.report.page import render_report as render_report
    from foldlog.replay.report.page import write_report as write_report
    from foldlog.replay.sources import find_sources as find_sources
    from foldlog.replay.whatif.comparison import Comparison as Comparison
    from foldlog.replay.whatif.comparison import what_if as what_if
else:
    from foldlog.lazy import offer

    offer(
        globals(),
        {
            "replay.forensics.analysis": "Analysis analyze",
            "replay.forensics.difference": "Difference diff",
            "replay.forensics.findings": "Incident",
            "replay.forensics.history": "History PastRequest",
            "replay.pages": "UnreadableSource",
            "replay.report.page": "render_report write_report",
            "replay.sources": "find_sources",
            "replay.whatif.comparison": "Comparison what_if",
        },
    )
