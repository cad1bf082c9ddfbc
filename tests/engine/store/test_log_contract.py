"""What every kind of database must do."""

import asyncio
import random

import pytest

from foldlog.engine.store.codec import Payload
from foldlog.engine.store.reading import PAGE_BYTES, PAGE_EVENTS
from foldlog.projections.errors import Conflict, DamagedLog, Misuse, NewerFormat, StoreError
from tests.engine.store.support import said, texts


async def outcomes(*appends):
    """For each append, `int` if it was committed, or the class of its error."""
    return [type(outcome) for outcome in await asyncio.gather(*appends, return_exceptions=True)]


async def test_events_come_back_with_their_positions_and_commit_times(open_log, target):
    log = await open_log(target, clock=iter([1.5, 2.25]).__next__)
    assert await log.append("a", 0, said("one", "two")) == 1500
    assert await log.append("a", 2, said("three")) == 2250
    records = await log.read("a")
    assert texts(records) == ["one", "two", "three"]
    assert [(r.session, r.position, r.at_ms) for r in records] == [
        ("a", 1, 1500),
        ("a", 2, 1500),
        ("a", 3, 2250),
    ]
    assert await log.head("a") == 3


async def test_an_unknown_session_is_empty(log):
    assert (await log.read("a"), await log.head("a"), await log.follow(0, 10)) == ([], 0, [])
    assert [page async for page in log.pages("a")] == []


@pytest.mark.parametrize(
    ("after", "through", "expected"),
    [
        (1, None, "bcd"),
        (0, 2, "ab"),
        (1, 3, "bc"),
        (2, 2, ""),
        (3, 1, ""),
        (0, 0, ""),
        (2, 9, "cd"),
        (9, None, ""),
    ],
)
async def test_a_range_can_be_read(log, after, through, expected):
    await log.append("a", 0, said(*"abcd"))
    assert texts(await log.read("a", after, through)) == list(expected)


async def test_any_string_survives(log):
    rng = random.Random(1)
    awkward = '\0\ud800\udfff\ud83d\ude00\ufeff\uffff\U0001f600"\\\r\n\x7fé字u'
    strings = ["", *("".join(rng.choices(awkward, k=rng.choice([1, 2, 9, 2000]))) for _ in range(200))]
    await log.append("a", 0, said(*strings))
    assert texts(await log.read("a")) == strings


async def test_similar_names_are_different_sessions(log):
    names = ["a", "A", "a ", "1", "01", "1.0", "%", "'; --", "é", "e\u0301", "字" * 2000]
    await asyncio.gather(*[log.append(name, 0, said(name)) for name in names])
    assert [texts(await log.read(name)) for name in names] == [[name] for name in names]


@pytest.mark.parametrize("expected", [-1, 0, 1, 3, 50])
async def test_an_append_anywhere_but_at_the_head_conflicts_and_writes_nothing(log, expected):
    await log.append("a", 0, said("one", "two"))
    with pytest.raises(Conflict, match=f"'a' is not at position {expected}"):
        await log.append("a", expected, said("x", "y", "z"))
    assert texts(await log.read("a")) == ["one", "two"]


async def test_of_identical_appends_at_the_same_instant_one_wins(open_log, target):
    log = await open_log(target, clock=lambda: 1.0)
    assert await outcomes(*[log.append("a", 0, said("x")) for _ in range(3)]) == [int, Conflict, Conflict]


async def test_a_conflict_fails_only_its_own_session(log):
    stale = {3, 4, 77, 299}
    appends = [log.append(f"s{n}", int(n in stale), said("x", "y")) for n in range(300)]
    assert await outcomes(*appends) == [Conflict if n in stale else int for n in range(300)]
    assert [await log.head(f"s{n}") for n in range(300)] == [0 if n in stale else 2 for n in range(300)]


async def test_appends_need_not_wait_for_each_other(log):
    await asyncio.gather(*[log.append("a", n, said(str(n))) for n in range(50)])
    assert texts(await log.read("a")) == [str(n) for n in range(50)]


async def test_an_append_behind_a_failed_one_leaves_no_gap(log):
    await log.append("a", 0, said("one"))
    assert await outcomes(log.append("a", 0, said("x", "y")), log.append("a", 2, said("z"))) == [Conflict] * 2
    assert await log.head("a") == 1


async def test_an_empty_append_is_refused(log):
    with pytest.raises(Misuse, match="at least one event"):
        log.append("a", 0, [])


async def test_a_cancelled_append_lands_and_disturbs_no_other(log):
    log.append("a", 0, said("one")).cancel()
    await log.append("a", 1, said("two"))
    assert texts(await log.read("a")) == ["one", "two"]


async def test_an_append_yields_to_the_loop(log):
    others = []
    asyncio.get_running_loop().call_soon(others.append, "ran")
    await log.append("a", 0, said("one"))
    assert others == ["ran"]


async def test_a_failing_clock_fails_the_append_and_not_the_log(open_log, target):
    log = await open_log(target, clock=iter([None, 1.0]).__next__)
    with pytest.raises(StoreError, match="TypeError"):
        await log.append("a", 0, said("one"))
    assert await log.append("a", 0, said("one")) == 1000


async def test_an_error_after_a_commit_that_landed_is_a_success(log, monkeypatch):
    insert = log._recorder.insert_events

    def lose_acknowledgement(events):
        insert(events)
        raise StoreError("The connection was lost.")

    monkeypatch.setattr(log._recorder, "insert_events", lose_acknowledgement)
    assert await outcomes(log.append("a", 0, said("x")), log.append("b", 0, said("y"))) == [int, int]
    assert texts(await log.read("a")) == ["x"]


async def test_an_outcome_that_cannot_be_found_out_is_reported_as_such(log, monkeypatch):
    def fail(_):
        raise StoreError("The connection was lost.")

    monkeypatch.setattr(log._recorder, "insert_events", fail)
    monkeypatch.setattr(log._recorder, "holds", fail)
    with pytest.raises(StoreError, match=r"was lost\. Reopen session 'a' to see whether"):
        await log.append("a", 0, said("x"))


async def test_pages_are_bounded_in_events(log):
    history = [str(n) for n in range(2 * PAGE_EVENTS + 1)]
    await log.append("a", 0, said(*history))
    assert [len(page) async for page in log.pages("a")] == [PAGE_EVENTS, PAGE_EVENTS, 1]
    assert texts(await log.read("a")) == history
    assert texts(await log.read("a", 1, PAGE_EVENTS + 1)) == history[1 : PAGE_EVENTS + 1]


async def test_pages_are_bounded_in_bytes(log):
    await log.append("a", 0, said(*["x" * (PAGE_BYTES // 2)] * 3))
    assert [len(page) async for page in log.pages("a")] == [2, 1]


@pytest.mark.parametrize(
    ("payload", "error"),
    [(Payload("tool.started", b"{"), DamagedLog), (Payload("tool.invented", b"{}"), NewerFormat)],
)
async def test_an_unreadable_event_stops_its_session_only(log, payload, error):
    await log.append("a", 0, [*said("one"), payload])
    await log.append("b", 0, said("two"))
    with pytest.raises(error, match="'a' cannot be read at position 2"):
        await log.read("a")
    first, unreadable, last = [found for _, found in await log.follow(0, 10)]
    assert texts([first, last]) == ["one", "two"]
    assert isinstance(unreadable, error)
    assert (unreadable.session, unreadable.position) == ("a", 2)


async def test_following_gives_every_event_once_in_commit_order(log):
    for n in range(7):
        await log.append("ba"[n % 2], n // 2, said(str(n)))
    seen, after = [], 0
    while found := await log.follow(after, 3):
        seen.append(texts(record for _, record in found))
        after = found[-1][0]
    assert seen == [["0", "1", "2"], ["3", "4", "5"], ["6"]]
    assert await log.follow(0, 0) == []


async def test_a_snapshot_replaces_the_one_before(log):
    await log.append("a", 0, said("one", "two"))
    assert await log.load_snapshot("a") is None
    for position, data in (1, b"old"), (2, b"\0new" * 1000):
        log.save_snapshot("a", position, data)
        assert await log.load_snapshot("a") == (position, data)
    assert await log.load_snapshot("b") is None


async def test_a_snapshot_ahead_of_the_log_is_ignored(log):
    log.save_snapshot("a", 1, b"state")
    assert await log.load_snapshot("a") is None


async def test_snapshots_can_be_dropped_and_saved_again(log):
    await log.append("a", 0, said("one"))
    log.save_snapshot("a", 1, b"old")
    await log.drop_snapshots()
    assert await log.load_snapshot("a") is None
    log.save_snapshot("a", 1, b"new")
    assert await log.load_snapshot("a") == (1, b"new")


async def test_closing_finishes_what_is_pending(log):
    appends = [log.append(f"s{n}", 0, said("x")) for n in range(100)]
    await asyncio.gather(log.close(), log.close())
    assert all(append.result() > 0 for append in appends)


async def test_a_closed_log_refuses_calls(log):
    await log.close()
    with pytest.raises(StoreError, match="is closed"):
        log.append("a", 0, said("x"))
    for call in log.read("a"), log.head("a"), log.follow(0, 1), log.load_snapshot("a"), log.drop_snapshots():
        with pytest.raises(StoreError, match="is closed"):
            await call


async def test_a_follower_of_some_topics_also_gets_the_last_event_so_that_it_moves_on(log):
    other = Payload("tool.started", b'{"call_id":"x"}')
    await log.append("a", 0, [other, *said("one"), other, other, *said("two")])
    for limit, positions in (4, [2, 4]), (5, [2, 5]):
        followed = await log.follow(0, limit, topics={"message.appended"})
        assert [record.position for _, record in followed] == positions
