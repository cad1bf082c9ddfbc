"""What the view is made of. Each entry is looked at once, however often the view is rearranged."""

from collections.abc import Iterable, Sequence
from copy import copy
from itertools import accumulate
from operator import attrgetter

from msgspec.structs import replace

from foldlog.projections.entries import Entries, Entry
from foldlog.projections.messages import Text, ToolCall
from foldlog.projections.setup import Connection
from foldlog.projections.state import State
from foldlog.projections.weight import weigh, weigh_tools
from foldlog.replay.forensics.discretion import Discretion
from foldlog.replay.forensics.facts import Item, ItemKind, Makeup

ITEMS_KEPT = 6

_SLOTS = {kind: slot for slot, kind in enumerate(Makeup.__struct_fields__)}
_KINDS: dict[str, ItemKind] = {"system": "system", "user": "user", "assistant": "reply", "tool": "result"}
_weight = attrgetter("weight")


class Contents:
    """The sums and the largest items of one request."""

    def __init__(self, items: Sequence[Item] = ()) -> None:
        self.largest: tuple[Item, ...] = ()
        self.weights = [0] * len(_SLOTS)
        self._to_beat = 0
        self.add(items)

    def add(self, items: Sequence[Item]) -> None:
        weights, to_beat, contenders = self.weights, self._to_beat, []
        for item in items:
            weights[_SLOTS[item.kind]] += item.weight
            if item.weight > to_beat:
                contenders.append(item)
        if contenders:
            self.largest = heaviest([*self.largest, *contenders])
            self._to_beat = self.largest[-1].weight if len(self.largest) == ITEMS_KEPT else 0


class Inventory:
    def __init__(self, discretion: Discretion, lines: Sequence[int | None]) -> None:
        """`lines` is by position, and grows as the session is read."""
        self._discretion, self._lines = discretion, lines
        self.forget()

    def copy(self, lines: Sequence[int | None]) -> "Inventory":
        twin = copy(self)
        twin._lines, twin._shown, twin.contents = lines, [*self._shown], copy(self.contents)
        twin.contents.weights = [*self.contents.weights]
        return twin

    def forget(self) -> None:
        """All of these are of the last main request."""
        self.contents = Contents()
        self._opening: list[Item] = []
        self._entries = Entries()
        self._shown: list[Item] = []
        """One for each message of the entries."""
        self._connection: Connection | None = None

    def update(self, state: State) -> tuple[list[Item], int]:
        """Moves on to the main request that `state` would send. Gives what came, and how many items went."""
        if not state.mark:
            return self._rearranged(state)
        self._entries = state.view.entries
        added = self._items(self._entries.since(state.mark.entries), state.connection)
        self._shown += added
        self.contents.add(added)
        return added, 0

    def of_summary(self, state: State, start: int, stop: int) -> Contents:
        entries = tuple(state.view.entries)[start:stop]
        return Contents(self._opening_of(state) + self._items(entries, state.connection))

    def _rearranged(self, state: State) -> tuple[list[Item], int]:
        connection, starts = state.connection, accumulate(map(len, self._entries), initial=0)
        # What a reply weighs depends on the model.
        known = dict(zip(map(id, self._entries), starts)) if connection is self._connection else {}  # noqa: B905
        opening, shown, fresh = self._opening_of(state), list[Item](), list[Item]()
        for entry in state.view.entries:
            if (start := known.get(id(entry))) is None:
                fresh += (items := self._items((entry,), connection))
            else:
                items = self._shown[start : start + len(entry)]
            shown += items
        before, came = self._opening + self._shown, opening + fresh
        positions = {item.position for item in came}
        again = {item for item in before if item.position in positions}
        added = [item for item in came if item not in again]
        self._opening, self._entries, self._shown = opening, state.view.entries, shown
        self._connection, self.contents = connection, Contents(opening + shown)
        return added, len(before) + len(added) - len(opening) - len(shown)

    def _opening_of(self, state: State) -> list[Item]:
        def items(kind: ItemKind, messages: Entry) -> list[Item]:
            return [replace(item, kind=kind) for item in self._items([messages], state.connection)]

        fixed = items("system", state.fixed_messages)
        if weight := weigh_tools(state.tools):
            names = self._discretion.text(", ".join(tool.name for tool in state.tools))
            fixed.append(Item("tools", weight, weight, preview=names))
        return fixed + items("summary", state.view.preface)

    def _items(self, entries: Iterable[Entry], connection: Connection) -> list[Item]:
        items, discretion, lines = [], self._discretion, self._lines
        calls: dict[str | None, ToolCall] = {}
        for entry in entries:
            for message in entry:
                characters, about, tool = 0, "", ""
                if message.call_id in calls:
                    call = calls[message.call_id]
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


def heaviest(items: Iterable[Item]) -> tuple[Item, ...]:
    return tuple(sorted(items, key=_weight, reverse=True)[:ITEMS_KEPT])
