"""One pass over a source, which gives the accounts of its sessions with each child beside its parent."""

from bisect import bisect_right
from collections.abc import Callable
from contextlib import aclosing

from foldlog.projections.state import State
from foldlog.replay.forensics.accounts import Account, Family
from foldlog.replay.forensics.diagnosis import reveal
from foldlog.replay.forensics.discretion import Discretion
from foldlog.replay.forensics.inventory import EntriesNeeded
from foldlog.replay.forensics.survey import Survey
from foldlog.replay.pages import Source

_FORK_POINTS_KEPT = 32


async def read_families(
    source: Source, session: str | None, discretion: Discretion, charts: bool, on_page: Callable[[], None]
) -> list[Family]:
    """Of every session, or only of `session` and its descendants."""
    try:
        return await _read(source, session, discretion, charts, on_page)
    except EntriesNeeded:  # with charts, each entry is described before it is forgotten
        return await _read(source, session, discretion, True, on_page)


async def _read(
    source: Source, session: str | None, discretion: Discretion, charts: bool, on_page: Callable[[], None]
) -> list[Family]:
    surveys: dict[str, Survey] = {}
    accounts: dict[str, Account] = {}
    forks = _ForkPoints(surveys)
    pages = source.pages(session, with_children=True, whole_views=False, head_start=forks.head_start)
    async with aclosing(pages):
        async for page in pages:
            id = page.session
            if id not in surveys:
                surveys[id] = Survey(id, discretion, charts, forks.keep)
            surveys[id].read(page)
            if page.last:
                accounts[id] = Account.of(surveys[id], discretion.name("source", page.file or source.name))
            on_page()
    return _families({id: surveys[id] for id in accounts}, accounts)


class _ForkPoints:
    """Lets a fork go on from where the last fork of its source began, and not survey that source again."""

    def __init__(self, surveys: dict[str, Survey]) -> None:
        self._surveys = surveys
        self._reached: dict[str, tuple[State, Survey]] = {}

    def keep(self, survey: Survey, source: str, state: State) -> None:
        reached = state, survey.for_fork(survey.session, state.position)
        self._reached.pop(source, None)
        self._reached[source] = self._reached[survey.session] = reached
        self._reached = dict([*self._reached.items()][-_FORK_POINTS_KEPT:])

    def head_start(self, fork: str, source: str, position: int) -> State | None:
        if source not in self._reached or self._reached[source][0].position > position:
            return None
        state, survey = self._reached[source]
        self._surveys[fork] = survey.for_fork(fork, state.position)
        return state


def _families(surveys: dict[str, Survey], accounts: dict[str, Account]) -> list[Family]:
    children: dict[str, list[str]] = {}
    for id, survey in surveys.items():
        if survey.parent and survey.parent.parent in surveys:
            _adopt(survey, accounts[id], surveys[survey.parent.parent])
            children.setdefault(survey.parent.parent, []).append(id)
    families, placed = [], set()
    for root in sorted(surveys, key=lambda id: accounts[id].parent is not None):
        members = [] if root in placed else [root]
        for member in members:
            placed.add(member)
            members += [child for child in children.get(member, ()) if child not in placed]
        if members:
            families.append(Family([accounts[member] for member in members]))
    return families


def _adopt(child: Survey, account: Account, parent: Survey) -> None:
    assert child.parent
    account.parent = parent.name
    began = bisect_right(parent.requests, child.parent.position, key=lambda request: request.position)
    account.parent_request = began or None
    for incident in account.incidents:
        incident.parent = parent.name
    if account.incidents:
        reveal(child, account.incidents, parent)
