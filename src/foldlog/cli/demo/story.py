"""The demo's story, told from the events that the agent left in the log."""

import asyncio
import json
import sys
import textwrap

from foldlog.cli.demo.world import WINDOW_TOKENS, Payment, payments_shown
from foldlog.cli.terminal import columns, say
from foldlog.projections import events as e
from foldlog.projections.answers import Completion, Failure
from foldlog.projections.evolve import evolve
from foldlog.projections.state import BEGINNING
from foldlog.replay.wording import counted

_BAR_CELLS, _TEXT_COLUMNS = 36, 78
_STEP_SECONDS, _BEAT_SECONDS = 0.07, 0.6


class Story:
    def __init__(self) -> None:
        self.state = BEGINNING

    async def tell(self, event: e.Event) -> None:
        before = self.state
        self.state = evolve(before, event)
        match event:
            case e.MessageAppended(message):
                await beat("user", message.text, "cyan")
            case e.ReplyReceived(completion) if not before.fold:
                await self._step(completion)
            case e.RequestFailed(failure) if failure.about_size and not before.fold:
                await self._overflow(failure)
            case e.Folded():
                gone = len([*before.view.messages()]) - len([*self.state.view.messages()])
                early = before.fold and before.fold.proactive
                why = "before the window is full" if early else "and the request is sent again"
                await beat("fold", f"{gone} messages become a summary, {why}.", "magenta")
            case e.ToolFinished(result, _, "unknown"):
                await beat(
                    "resume", f'The tool is not run again. The model is told: "{result.text}"', "yellow"
                )

    def say_verdict(self, ledger: list[Payment]) -> bool:
        """Holds what the model can still see against what the bank did."""
        state = self.state
        shown = set(payments_shown(state.shown))
        kept, repeated = len(shown.intersection(ledger)), len(ledger) - len(dict(ledger))
        dollars, folds = sum(amount for _, amount in ledger), counted(state.totals.folds, "fold")
        checks = {
            f"The bank's ledger: {len(ledger)} payments, ${dollars:,}, {repeated} made twice.": not repeated,
            f"The model still knows {kept} of {len(ledger)}, after {folds}.": kept == len(ledger),
        }
        say()
        for text, holds in checks.items():
            say(("  ✓ ", "bold green") if holds else ("  ✗ ", "bold red"), text)
        return all(checks.values())

    async def _step(self, reply: Completion) -> None:
        calls = [f"{call.name}({json.loads(call.arguments)['invoice']})" for call in reply.message.calls]
        _say_bar(", ".join(calls) or "answer", self.state.baseline.tokens or 0)
        await _pause(_STEP_SECONDS)
        if not calls:
            await beat("model", reply.message.text, "cyan")

    async def _overflow(self, failure: Failure) -> None:
        _say_bar("rejected", failure.prompt_tokens or 0)
        text = f"foldlog learns the window, {failure.window:,}, from the provider's error."
        await beat("overflow", text, "red")


async def beat(label: str, text: str, colour: str) -> None:
    margin = f"  {label:<10} "
    first, *rest = textwrap.wrap(text, max(20, min(columns(), _TEXT_COLUMNS) - len(margin)))
    say((margin, f"bold {colour}"), (first, colour), flush=True)
    for line in rest:
        say(" " * len(margin), (line, colour), flush=True)
    await _pause(_BEAT_SECONDS)


def _say_bar(label: str, tokens: int) -> None:
    share = tokens / WINDOW_TOKENS
    cells = min(_BAR_CELLS, round(share * _BAR_CELLS))
    colour = "red" if share > 1 else "yellow" if share > 0.7 else "green"
    bar = ("█" * cells, colour), ("·" * (_BAR_CELLS - cells), "dim")
    say(f"  {label:<10} ", *bar, f" {share:>4.0%}", (f" {tokens:>6,} tokens", "dim"), flush=True)


async def _pause(seconds: float) -> None:
    if sys.stdout.isatty():  # only a person needs the time
        await asyncio.sleep(seconds)
