"""Finding the session that a request belongs to, with a bounded number of them in memory."""

from collections import OrderedDict
from weakref import WeakValueDictionary

from foldlog.engine.engine import Engine
from foldlog.engine.gateway.branch import (
    is_continued_by,
    last_reply,
    parts_at_prefill,
    replaces_last_exchange,
    shared_length,
)
from foldlog.engine.gateway.conversation import Conversation
from foldlog.engine.gateway.index import Index, IndexEntry
from foldlog.engine.gateway.managed import ManagedRequest, exchange_hash
from foldlog.engine.gateway.metrics import Metrics
from foldlog.engine.gateway.owners import new_session_id
from foldlog.engine.gateway.pace import Pace
from foldlog.engine.gateway.settings import Settings
from foldlog.engine.store.journal import Journal
from foldlog.projections.state import State


class Conversations:
    def __init__(self, engine: Engine, index: Index, metrics: Metrics, settings: Settings) -> None:
        self._metrics, self._pace = metrics, Pace()
        self._engine, self._index, self._settings = engine, index, settings
        self._alive: WeakValueDictionary[str, Conversation] = WeakValueDictionary()
        self._resident: OrderedDict[str, Conversation] = OrderedDict()

    def __len__(self) -> int:
        return len(self._alive)

    def named(self, id: str) -> Conversation:
        conversation = self._alive.get(id)
        if conversation is None or conversation.is_outdated:
            conversation = self._made(Journal(self._engine.log, id))
        return self._kept(conversation)

    async def matching(self, asked: ManagedRequest) -> Conversation:
        """The session with the longest matching history, a fork of it, or a new one.

        No other request is being answered in it, so the caller must start on it before it awaits anything.
        """
        entry, known = await self._look_up(asked)
        if entry:
            found = self.named(entry.session)
            await found.load(with_branch=True)
            if _goes_on_in(found, asked, known):
                return found
            has_past = any(said.message.role == "assistant" for said in asked.history[: known or None])
            if has_past and entry.position <= found.state.position:
                return self._kept(self._made(await found.forked(new_session_id(asked.owner), entry.position)))
        return self.named(new_session_id(asked.owner))

    async def _look_up(self, asked: ManagedRequest) -> tuple[IndexEntry | None, int]:
        """With the number of messages that it vouches for. One exchange alone vouches for none."""
        history, reply = asked.history, last_reply(asked.history)
        latest = {history[at].history_hash: at + 1 for at in reversed(range(max(reply, 0), len(history)))}
        if entry := self._index.first_recent(latest):
            return entry, latest[entry.history_hash]
        if reply > 0:
            latest[exchange_hash(asked.owner, history[reply - 1], history[reply].content_hash)] = 0
        hashes = latest | {history[at].history_hash: at + 1 for at in reversed(range(reply))}
        entry = await self._index.first_of([*hashes])
        return entry, hashes[entry.history_hash] if entry else 0

    def _made(self, journal: Journal) -> Conversation:
        journal.listeners.append(self._metrics.committed)
        made = Conversation(journal, self._index, self._engine.effects, self._settings, self._pace)
        self._alive[made.id] = made
        return made

    def _kept(self, conversation: Conversation) -> Conversation:
        self._resident[conversation.id] = conversation
        self._resident.move_to_end(conversation.id)
        if len(self._resident) > self._settings.resident_sessions:
            self._resident.popitem(last=False)
        return conversation


def _goes_on_in(found: Conversation, asked: ManagedRequest, known: int) -> bool:
    if found.answering or not found.branch:
        return False
    shared = shared_length(found.branch, asked.history)
    if shared < known and not parts_at_prefill(found.branch, shared):
        return False  # the session once held more of this history, so another conversation has it now
    if is_continued_by(found.branch, asked.history, shared):
        return True
    return replaces_last_exchange(found.branch, shared) and _rewinds_without_loss(found.state, asked)


def _rewinds_without_loss(state: State, asked: ManagedRequest) -> bool:
    """Or else a fork does better, as it has the measurements from before the last exchange."""
    has_answered_before = state.totals.steps > 1  # and does not only share a prompt's worked examples
    is_same_model = state.connection.identity == asked.connection.identity
    return has_answered_before and is_same_model and not state.calibration.flat
