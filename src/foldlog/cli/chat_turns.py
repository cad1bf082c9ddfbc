"""What a chat does with each line: a turn, or a command."""

import re
from contextlib import aclosing

from foldlog.cli.chat_input import HINT_KEY
from foldlog.cli.terminal import columns, fitted, say, say_table
from foldlog.cli.timeline import content_of, line_for
from foldlog.engine.providers.protocol import Delta
from foldlog.engine.sessions.reply import Reply
from foldlog.engine.sessions.session import Session
from foldlog.projections import events as e
from foldlog.projections.errors import FoldlogError, Misuse, ProviderError
from foldlog.projections.hints import Hints
from foldlog.projections.messages import Message

_HELP = {
    "/compact": "Fold the conversation into a summary now.",
    "/unfold": "Undo the newest fold or truncation.",
    "/retry": "Go on with a failed turn, or else write the last reply anew.",
    "/edit TEXT": "Replace your last message, and get a new reply.",
    "/edit #N TEXT": "Change the message at position N, and keep what follows.",
    "/apply": f"Apply the newest hint. So does {HINT_KEY}.",
    "/quit": "Leave. So does Ctrl-D. Ctrl-C only stops a reply.",
    "//TEXT": "Send a message that starts with a slash.",
}
_RECALLED_MESSAGES = 4
_WORTH_TELLING = (e.FoldStarted, e.Folded, e.FoldFailed, e.Truncated, e.RetryScheduled, e.ToolFinished)
_POSITION = re.compile(r"#(\d{1,18})(?:\s+(.*))?", re.DOTALL)


class Chat:
    def __init__(self, session: Session) -> None:
        self.session = session
        self._hints_said: Hints = ()
        self._open_line: str | None = None
        """The kind of delta that the cursor stands behind."""

    async def begin(self) -> None:
        for message in [*self.session.state.view.messages()][-_RECALLED_MESSAGES:]:
            self._note(f"{message.role}: {content_of(message.parts)}")
        if self.session.status == "unfinished" and self.session.state.turn:
            self._note("Resuming the interrupted turn.")
            await self._stream()
        elif reply := await self.session.resume():
            self._say_whole(reply)

    async def take(self, line: str) -> None:
        if not line.startswith("/") or line.startswith("//"):
            await self._stream(line.removeprefix("/"))
            return
        match line.split(maxsplit=1):
            case ["/help"]:
                say_table(["COMMAND", ""], [[(name, "bold"), job] for name, job in _HELP.items()])
            case ["/compact"]:
                folded = await self.session.compact()
                self._note("Folded. /unfold undoes it." if folded else "There is nothing to fold yet.")
            case ["/unfold"]:
                await self.session.unfold()
                self._note("Unfolded.")
            case ["/retry"]:
                await self._retry()
            case ["/edit", text]:
                await self._edit(text)
            case ["/apply"]:
                await self._apply()
            case _:
                raise Misuse(f"{line!r:.40} is not a whole command. /help lists them, and // sends a slash.")

    async def stop(self) -> None:
        await self.session.cancel()
        say()
        self._note("Stopped. /retry goes on." if self.session.state.turn else "Stopped.")

    def what_next(self, error: FoldlogError) -> str:
        is_saved = isinstance(error, ProviderError) and self.session.state.turn
        return "Your message is saved: /retry sends it again, and /edit changes it." if is_saved else ""

    def say_hints(self) -> None:
        hints, applicable = self.session.hints, self._applicable_hints()
        for hint in hints:
            if hint not in self._hints_said:
                offer = f" {HINT_KEY} or /apply: {hint.action}." if (hint,) == applicable[-1:] else ""
                say(("hint: ", "bold yellow"), (hint.text, "yellow"), (offer.replace("_", " "), "bold"))
        self._hints_said = hints

    async def _retry(self) -> None:
        state = self.session.state
        if state.turn and state.turn.stopped == "rejected":  # only `retry` sends a rejected request again
            self._say_whole(await self.session.retry())
            return
        if not state.turn:
            await self.session.rewind((await self._last_user_message()).position)
        await self._stream()

    async def _edit(self, text: str) -> None:
        if placed := _POSITION.fullmatch(text):
            if not placed[2]:
                raise Misuse(f"Give the new text of the message, as in /edit #{placed[1]} TEXT.")
            await self.session.edit(int(placed[1]), placed[2])
            self._note("Edited.")
            return
        position = (await self._last_user_message()).position
        await self.session.edit(position, text)
        await self.session.rewind(position)
        await self._stream()

    async def _apply(self) -> None:
        if not (hints := self._applicable_hints()):
            raise Misuse("There is no hint to apply.")
        reply = await self.session.apply(hint := hints[-1])
        self._hints_said = ()
        self._note(f"Applied {hint.kind}: {hint.action}" + (f" is {hint.value:,}." if hint.value else "."))
        if reply:
            self._say_whole(reply)

    def _applicable_hints(self) -> Hints:
        return tuple([hint for hint in self.session.hints if hint.action])

    async def _last_user_message(self) -> Message:
        for message in reversed(await self.session.history()):
            if message.role == "user":
                return message
        raise Misuse("You have sent no message yet.")

    async def _stream(self, *content: str) -> None:
        try:
            async with aclosing(self.session.stream(*content)) as updates:
                async for update in updates:
                    if isinstance(update, Delta):
                        self._say_delta(update)
                    elif isinstance(update, e.Record):
                        self._say_event(update.event)
        finally:
            self._end_line()
        self._say_meter()

    def _say_delta(self, delta: Delta) -> None:
        if delta.kind != self._open_line:
            self._end_line()
        self._open_line = delta.kind
        say((delta.text, "dim italic" if delta.kind == "reasoning" else ""), end="", flush=True)

    def _say_event(self, event: e.Event) -> None:
        if isinstance(event, _WORTH_TELLING) or (
            isinstance(event, e.RequestFailed) and event.failure.about_size
        ):
            label, text, style = line_for(event)
            self._note(f"{label}: {text}", style)

    def _say_whole(self, reply: Reply) -> None:
        say(reply.text)
        self._say_meter()

    def _say_meter(self) -> None:
        self._note(f"context: {self.session.meter}")

    def _note(self, text: str, style: str = "dim") -> None:
        self._end_line()
        say((fitted(f"· {text}", columns()), style), flush=True)

    def _end_line(self) -> None:
        if self._open_line:
            say(flush=True)
        self._open_line = None
