"""foldlog's pytest plugin. It stands outside the package, which only its fixtures import."""

from collections.abc import Callable
from pathlib import Path
from shlex import quote
from tempfile import mkdtemp
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("foldlog", "crash testing with foldlog")
    group.addoption("--crash-at", metavar="POINT", help="crash at this point alone, as a failure names it")
    group.addoption("--crash-kill", action="store_true", help="crash real processes, with SIGKILL")


@pytest.fixture
def crash_sweep(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """`foldlog.testing.crash_sweep`, under the options --crash-at and --crash-kill."""
    from foldlog import testing

    given = {"only": request.config.getoption("crash_at"), "kill": request.config.getoption("crash_kill")}

    def sweep(agent: Callable[..., Any], **options: Any) -> testing.SweepReport:
        __tracebackhide__ = True
        try:
            report = testing.crash_sweep(agent, **options | {name: on for name, on in given.items() if on})
        except testing.CrashTestFailed as failure:
            if point := " > ".join(failure.run.crashes):
                kill = " --crash-kill" if given["kill"] else ""
                test = quote(str(request.config.cwd_relative_nodeid(request.node.nodeid)))
                failure.rerun += f" Or:\n    pytest {test} --crash-at {quote(point)}{kill}"
            raise
        print(report)
        return report

    return sweep


@pytest.fixture
def crash_folder(tmp_path: Path) -> Callable[[], Path]:
    """For `world=`: gives each run an empty folder, which outlives real kills too."""
    return lambda: Path(mkdtemp(dir=tmp_path))
