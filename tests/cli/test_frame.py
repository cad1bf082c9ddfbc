import subprocess
import sys

import pytest

from foldlog.cli import COMMANDS
from foldlog.cli.failures import reporting_failures
from foldlog.cli.terminal import console, fitted, say, styled
from tests.cli.support import in_engine
from tests.replay.transcripts import claude_sample, write

HOSTILE = "[red]a\x1b[2Jb\x9bc\rd\0e\u202ef\ud800"
SPELT_OUT = r"[red]a\x1b[2Jb\x9bc\rd\x00e\u202ef\ud800"


def test_help_lists_every_command(cli):
    listed = [line.split()[0] for line in cli("--help").out.partition("Commands:\n")[2].splitlines()]
    assert set(COMMANDS) <= set(listed)


def imports_of(*arguments):
    program = f"import sys, foldlog.cli\ntry: foldlog.cli.main({arguments})\nfinally: print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1].split())


def test_help_imports_no_command_and_no_engine():
    assert not imports_of("--help") & {"foldlog.cli.demo", "foldlog.engine", "asyncio", "msgspec"}


def test_the_analysis_of_a_transcript_imports_no_store(tmp_path):
    imported = imports_of("analyze", str(write(tmp_path / "s.jsonl", claude_sample())))
    assert "foldlog.replay.importers.claude_code" in imported
    assert not imported & {"foldlog.engine.store", "eventsourcing", "sqlite3", "jinja2"}


def test_foreign_text_stays_text(capsys):
    say(HOSTILE, (HOSTILE, "bold"))
    console().print(styled(HOSTILE))
    assert capsys.readouterr().out == f"{SPELT_OUT}{SPELT_OUT}\n{SPELT_OUT}\n"


def test_a_line_is_fitted_by_the_cells_that_it_takes():
    assert fitted("one\ntwo", 20) == "one two"
    assert fitted("导" * 15, 21) == "导" * 10 + "…"


@pytest.mark.parametrize(
    ("error", "status", "line"),
    [
        (KeyboardInterrupt(), 130, "Interrupted."),
        (OSError(28, "No space left on device", "out\x1b.txt"), 1, r"No space left on device: out\x1b.txt"),
    ],
)
def test_a_failure_is_one_line(capsys, error, status, line):
    def command():
        raise error

    with pytest.raises(SystemExit) as exit:
        reporting_failures(command)()
    assert (exit.value.code, capsys.readouterr().err) == (status, f"foldlog: {line}\n")


def test_show_is_silent_about_a_closed_pipe_and_imports_only_what_it_needs(path):
    async def fill(engine):
        await (await engine.session("s")).append("word " * 100_000)

    in_engine(path, fill)
    command = [sys.executable, "-X", "importtime", "-m", "foldlog", "show", path, "s", "--full"]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    process.stdout.close()
    with process.stderr:
        lines = process.stderr.read().splitlines()
    assert process.wait() == 141
    assert all(line.startswith("import time:") for line in lines)
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "click" in imported and not imported & {"aiohttp", "aiosqlite", "rich", "foldlog.testing"}
