"""Ready scripts. They keep no state, so they carry on across crashes, restarts and folds."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

from foldlog.projections.errors import Misuse
from foldlog.projections.messages import Message
from foldlog.projections.request import Request
from foldlog.replay.testing.replies import Reply, call
from foldlog.replay.testing.tokens import count_tokens, message_tokens

FACT = re.compile(r"\[\[fact: ([^\[\]]*)\]\]")
PROGRESS = re.compile(r"\[\[round (\d+)( done)?\]\]")
INPUT_TOKENS_PER_SUMMARY_TOKEN = 25
MAX_PADDED_SUMMARY_TOKENS = 640
PADDING = " The work went on as planned."


def fact(text: object) -> str:
    """Mark a fact, so that `summarise` keeps it and `facts_in` finds it."""
    if not FACT.fullmatch(marked := f"[[fact: {text}]]"):
        raise Misuse(f"A fact cannot hold square brackets, as {text!r:.80} does: it would never be found.")
    return marked


def facts_in(shown: str | Request | Sequence[Message]) -> list[str]:
    """Each marked fact once, in order of appearance."""
    if isinstance(shown, Request):
        shown = shown.messages
    text = shown if isinstance(shown, str) else "\n".join(message.text for message in shown)
    return list(dict.fromkeys(FACT.findall(text)))


def summarise(request: Request) -> str:
    """Every fact shown and a `ToolLoop`'s progress, padded to a length that follows the input's."""
    lines = ["Summary so far.", *map(fact, facts_in(request))]
    rounds, answered = _progress(request.messages)
    if rounds:
        lines.append(_progress_mark(rounds, answered))
    summary = "\n".join(lines)
    input_tokens = sum(map(message_tokens, request.messages))
    wanted_tokens = min(MAX_PADDED_SUMMARY_TOKENS, input_tokens // INPUT_TOKENS_PER_SUMMARY_TOKEN)
    return summary + PADDING * ((wanted_tokens - count_tokens(summary)) // count_tokens(PADDING))


@dataclass(frozen=True)
class ToolLoop:
    """In each turn, `rounds` rounds of `parallel` calls of `tool`, and then `answer`.

    Calls are numbered from 1 through the whole session. Each reply notes its round, and the loop goes on
    from the highest round that it is shown, in a reply or a summary. What it can't see, it does again.
    """

    rounds: int
    _: KW_ONLY
    parallel: int = 1
    tool: str = "read"
    arguments: Callable[[int], Mapping[str, object]] = lambda number: {"page": number}
    answer: str = "All done."

    def __call__(self, request: Request) -> Reply:
        done, answered = _progress(request.messages)
        if not self.rounds or (done and done % self.rounds == 0 and not answered):
            return f"{self.answer} {_progress_mark(done, answered=True)}"
        numbers = range(done * self.parallel + 1, (done + 1) * self.parallel + 1)
        calls = [call(self.tool, **self.arguments(number)) for number in numbers]
        return [_progress_mark(done + 1, answered=False), *calls]


def _progress_mark(rounds: int, answered: bool) -> str:
    return f"[[round {rounds}{' done' if answered else ''}]]"


def _progress(messages: Sequence[Message]) -> tuple[int, bool]:
    """The rounds made, and whether the final answer has followed them."""
    text = "\n".join(message.text for message in messages if message.role != "tool" and _whole(message))
    return max(((int(rounds), bool(done)) for rounds, done in PROGRESS.findall(text)), default=(0, False))


def _whole(message: Message) -> bool:
    # No wire carries the `cut` flag back, but unfinished arguments give a cut away.
    return not message.cut and all(made.arguments.endswith("}") for made in message.calls)
