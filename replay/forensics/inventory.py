"""What requests were made of. Most are never shown, so each is described only when that is asked for."""

from collections.abc import Iterable, Sequence
from copy import copy
from itertools import accumulate
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import astuple, replace

from foldlog.projections.entries import Entries, Entry
from foldlog.projections.events import SummaryPlan
from foldlog.projections.messages import Text, ToolCall
from foldlog.projections.setup import Connection
from foldlog.projections.state import State
from foldlog.projections.weight import weigh, weigh_tools
from foldlog.replay.forensics.discretion import Discretion
from foldlog.replay.forensics.facts import UNDESCRIBED, Item, ItemKind, Makeup, RequestFacts

ITEMS_KEPT = 6

_SLOTS = {kind: slot for slot, kind in enumerate(Makeup.__struct_fields__)}
_KINDS: dict[str, ItemKind] = {"system": "system", "user": "user", "assistant": "reply", "tool": "result"}
_weight = attrgetter("weight")


class EntriesNeeded(Exception):
    """The request holds entries that its state has forgotten, and that no earlier description covered."""


class _Sent(Struct, gc=False):
    """A main request, with all that it takes to describe it later."""

    request: RequestFacts
    state: State
    stretch: int
    """The position of the first request since which the view has only grown."""
    entries: int
    """How many it held, forgotten ones included."""


class Inventory:
    def __init__(self, discretion: Discretion, lines: Sequence[int | None]) -> None:
        """`lines` is by position, and grows as the session is read."""
        self._discretion, self._lines = discretion, lines
        self.forget()

    def copy(self, lines: Sequence[int | None]) -> "Inventory":
        twin = copy(self)
        twin._lines, twin._recent, twin._items = lines, [*self._recent], [*self._items]
        return twin

    def forget(self) -> None:
        self._recent: list[_Sent] = []
        """The last accepted step, and every main request after it."""
        self._set_aside: _Sent | None = None
        self._described: _Sent | None = None
        self._items: list[Item] = []
        """One for each message in the entries of the request that was described last."""

    def sent(self, request: RequestFacts, state: State) -> None:
        """Notes a main request, and the state just before it."""
        entries = state.view.entries.length
        last = self._recent[-1] if self._recent else None
        if last and state.mark:
            self._recent.append(
                _Sent(request, state, last.stretch, last.entries + entries - state.mark.entries)
            )
        else:
            self._recent.append(_Sent(request, state, request.position, entries))
            self._compare(request, last.state if last else State(), state)

    def step_accepted(self) -> None:
        del self._recent[:-1]

    def describe_recent(self) -> None:
        for sent in self._recent:
            self._describe(sent)

    def describe_last(self) -> None:
        self._describe(self._recent[-1])

    def set_last_aside(self) -> None:
        self._set_aside = self._recent[-1]

    def describe_set_aside(self) -> None:
        if self._set_aside:
            self._describe(self._set_aside)

    def describe_summary(self, request: RequestFacts, state: State, plan: SummaryPlan) -> None:
        entries = tuple(state.view.entries)[plan.start : plan.stop]
        _sum_up(request, self._opening_of(state) + self._items_of(entries, state.connection))

    def _describe(self, sent: _Sent) -> None:
        """Each entry is looked at once, however many requests hold it."""
        request, state, last = sent.request, sent.state, self._described
        if request.makeup is not UNDESCRIBED:
            return
        entries = state.view.entries
        if last and last.stretch == sent.stretch and last.entries <= sent.entries:
            if (start := entries.length - (sent.entries - last.entries)) < 0:
                raise EntriesNeeded
            self._items += (items := self._items_of(entries.since(start), state.connection))
            _sum_up(request, items, last.request)
        else:
            if entries.length < sent.entries:
                raise EntriesNeeded
            self._items = self._items_again(state)
            _sum_up(request, self._opening_of(state) + self._items)
        self._described = sent
        if state.mark and sent.stretch != request.position:
            messages = sum(map(len, entries.since(state.mark.entries)))
            _note_added(request, self._items[len(self._items) - messages :])

    def _items_again(self, state: State) -> list[Item]:
        """Those of a view that was rearranged since the last description."""
        last = self._described
        old = last.state.view.entries if last and last.state.connection is state.connection else Entries()
        starts = dict(zip(map(id, old), accumulate(map(len, old), initial=0), strict=False))
        items: list[Item] = []
        for entry in state.view.entries:
            if (start := starts.get(id(entry))) is None:
                items += self._items_of([entry], state.connection)
            else:
                items += self._items[start : start + len(entry)]
        return items

    def _compare(self, request: RequestFacts, old: State, new: State) -> None:
        """What came and what went. A message that is written anew, and looks the same, did neither."""
        was, now = old.view.entries, new.view.entries
        same = set(map(id, was)) if old.connection is new.connection else set()  # weights depend on the model
        fresh = {entry[0].position: entry for entry in now if id(entry) not in same}
        opening, old_opening = self._opening_of(new), self._opening_of(old)
        rewritten = [entry for entry in was if entry[0].position in fresh]
        known = {*old_opening, *self._items_of(rewritten, old.connection)}
        came = opening + self._items_of(fresh.values(), new.connection)
        _note_added(request, [item for item in came if item not in known])
        stayed = len(opening) + sum(map(len, now)) - request.added_count
        request.removed_count = len(old_opening) + sum(map(len, was)) - stayed

    def _opening_of(self, state: State) -> list[Item]:
        def items(kind: ItemKind, messages: Entry) -> list[Item]:
            return [replace(item, kind=kind) for item in self._items_of([messages], state.connection)]

        fixed = items("system", state.fixed_messages)
        if weight := weigh_tools(state.tools):
            names = self._discretion.text(", ".join(tool.name for tool in state.tools))
            fixed.append(Item("tools", weight, weight, preview=names))
        return fixed + items("summary", state.view.preface)

    def _items_of(self, entries: Iterable[Entry], connection: Connection) -> list[Item]:
        items, discretion, lines = [], self._discretion, self._lines
        calls: dict[str | None, ToolCall] = {}
        for entry in entries:
            for message in entry:
                characters, about, tool = 0, "", ""
                if call := calls.get(message.call_id):
                    about, tool = call.arguments, discretion.name("tool", call.name)
                for part in message.parts:
                    if type(part) is Text:
                        characters += len(part.text)
                        about = about or part.text
                    elif type(part) is ToolCall:
                        characters += len(part.arguments)
                        about, calls[part.id] = about or part.name, part
                kind, weight, at = _KINDS[message.role], weigh((message,), connection), message.position
                line = lines[at] if at < len(lines) else None
                items.append(Item(kind, weight, characters, at, line, tool, discretion.text(about)))
        return items


def _sum_up(request: RequestFacts, items: list[Item], earlier: RequestFacts | None = None) -> None:
    """The request holds these items, and all those of the `earlier` one."""
    weights = [*astuple(earlier.makeup if earlier else Makeup())]
    largest = earlier.largest if earlier else ()
    to_beat, contenders = largest[-1].weight if len(largest) == ITEMS_KEPT else 0, []
    for item in items:
        weights[_SLOTS[item.kind]] += item.weight
        if item.weight > to_beat:
            contenders.append(item)
    request.makeup = Makeup(*weights)
    request.largest = _heaviest([*largest, *contenders]) if contenders else largest


def _note_added(request: RequestFacts, items: list[Item]) -> None:
    request.added = tuple(items) if len(items) <= ITEMS_KEPT else _heaviest(items)
    request.added_count = len(items)
    request.added_results = tuple([item.characters for item in items if item.kind == "result"])


def _heaviest(items: list[Item]) -> tuple[Item, ...]:
    return tuple(sorted(items, key=_weight, reverse=True)[:ITEMS_KEPT])
