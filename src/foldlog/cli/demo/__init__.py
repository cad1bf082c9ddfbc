"""`foldlog demo`."""

import asyncio
import glob
import shlex
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from click import option

from foldlog.cli.demo.story import Story, beat
from foldlog.cli.demo.world import SESSION, STALLS_AT_INVOICE, WINDOW_TOKENS, payments_in
from foldlog.cli.reading import read_only_log
from foldlog.cli.terminal import say
from foldlog.engine.store.log import Log
from foldlog.projections.errors import FoldlogError
from foldlog.replay import analyze, write_report


@option("--folder", default=Path(), type=Path, help="Where to leave the database and its report.")
async def command(folder: Path) -> None:
    database = await _new_database(folder)
    say(("foldlog demo", "bold"), ": an agent pays invoices, and everything goes wrong.")
    say((f"The provider is simulated, and has a window of {WINDOW_TOKENS:,} tokens that foldlog is", "dim"))
    say(("not told of. The database, the processes and the kill are real.\n", "dim"), flush=True)
    story = Story()
    with TemporaryDirectory() as bank:
        ledger = Path(bank, "ledger")
        async with _agent(database, ledger, story) as first:
            first.kill()
            await first.wait()
            paid = f"Invoice {STALLS_AT_INVOICE} is paid, but the result was never recorded."
            await beat("SIGKILL", f"Process {first.pid} is killed in mid-tool. {paid}", "red")
        async with _agent(database, ledger, story, "A new process, {pid}, opens the same database."):
            if not story.say_verdict(payments_in(ledger.read_text())):
                raise FoldlogError(f"The demo went wrong. {database} holds what happened.")
    _say_what_next(database, story.state.position)
    write_report(await analyze(database), report := database.with_suffix(".html"))
    say("\nThe post-mortem of the overflow is a page for your browser:\n\n  ", (str(report), "bold"))


async def _new_database(folder: Path) -> Path:
    """Under a name that no file has, nor a report, nor the journal of a file that was deleted."""
    paths = (folder / f"foldlog-demo{f'-{number}' if number > 1 else ''}.db" for number in count(1))
    path = next(path for path in paths if not any(folder.glob(f"{glob.escape(path.stem)}.*")))
    path.touch(0o600, exist_ok=False)
    await (await Log.open(path)).close()
    return path


@asynccontextmanager
async def _agent(database: Path, ledger: Path, story: Story, greeting: str = "") -> AsyncIterator[Process]:
    """Starts the agent, and tells what it does until it stalls or ends."""
    arguments = "-P", "-m", "foldlog.cli.demo.agent", database, ledger
    agent = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE
    )
    assert agent.stdout and agent.stderr
    try:
        if greeting:
            await beat("restart", greeting.format(pid=agent.pid), "yellow")
        if not await agent.stdout.readline() and await agent.wait():
            last_words = (await agent.stderr.read()).decode(errors="replace").strip().rpartition("\n")[2]
            raise FoldlogError(f"The demo's agent stopped: {last_words}")
        async with read_only_log(str(database)) as log:
            records = await log.read(SESSION, story.state.position)
        for record in records:
            await story.tell(record.event)
        yield agent
    finally:
        if agent.returncode is None:
            agent.kill()
        await agent.communicate()


def _say_what_next(database: Path, events: int) -> None:
    name = shlex.quote(str(database))
    say(f"\nFolds only change the view: all {events} events are in the log. Explore it:\n")
    show = f"show {name} {SESSION}"
    for arguments in (f"analyze {name}", show, f"{show} --view", f"sessions {name}"):
        say("  ", (f"foldlog {arguments}", "bold"))
