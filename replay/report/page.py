"""Fills the template. The page's size is bounded, however large the source."""

import os
from base64 import b64encode
from datetime import UTC, datetime
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

import jinja2

from foldlog.projections.errors import Misuse
from foldlog.replay.forensics.analysis import Analysis
from foldlog.replay.forensics.findings import ENDINGS
from foldlog.replay.report.details import details_of
from foldlog.replay.report.lanes import lanes_of
from foldlog.replay.wording import counted, place, rounded

INCIDENTS_SHOWN, SESSIONS_LISTED, REMARKS_SHOWN = 20, 100, 50
_OPENING = "<!doctype html"


def render_report(analysis: Analysis) -> str:
    if not analysis.charts:
        raise Misuse("This analysis was made with charts=False. Analyse again without that for a report.")
    assets = files(__package__) / "assets"
    template, style, script = (
        (assets / name).read_text("utf-8") for name in ("report.html", "report.css", "report.js")
    )
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"n": "{:,}".format, "rounded": rounded, "counted": counted, "utc": _utc}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    incidents = analysis.incidents
    lanes = lanes_of(analysis.families, incidents[:INCIDENTS_SHOWN])
    lane_indexes = {id(incident): at for at, lane in enumerate(lanes) for incident in lane.account.incidents}
    return environment.from_string(template).render(
        analysis=analysis,
        incidents=incidents[:INCIDENTS_SHOWN],
        incidents_left_out=len(incidents[INCIDENTS_SHOWN:]),
        lanes=lanes,
        lane_of=lambda incident: lane_indexes.get(id(incident)),
        drawn={kind for lane in lanes for kind in lane.chart.kinds},
        details=details_of(lanes),
        sessions_listed=SESSIONS_LISTED,
        remarks_shown=REMARKS_SHOWN,
        endings=ENDINGS,
        place=place,
        style=style,
        script=script,
        policy=f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}; "
        "base-uri 'none'; form-action 'none'",
    )


def write_report(analysis: Analysis, path: str | os.PathLike[str]) -> None:
    """Replaces only a page, so that a slip cannot destroy a source. A new file is for its owner only."""
    path = Path(path)
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(_OPENING)).lower() not in (b"", _OPENING.encode()):
                raise Misuse(f"{path} exists and is not a page. Name another file for the report.")
    page = render_report(analysis)
    path.touch(0o600)
    path.write_text(page, "utf-8", newline="\n")


def _allowed(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _utc(at_ms: int) -> str:
    return f"{datetime.fromtimestamp(at_ms // 1_000, UTC):%Y-%m-%d %H:%M:%S} UTC" if at_ms > 0 else ""
