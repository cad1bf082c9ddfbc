"""The catalogue is a cache: whatever befalls it, the answers are the log's."""

import asyncio
import base64
import stat
from functools import partial

import pytest

from foldlog.engine.catalogue import database, following, memory, states
from foldlog.engine.catalogue.catalogue import Catalogue
from foldlog.engine.store.codec import encode
from foldlog.engine.store.log import Log
from foldlog.projections.events import Unfolded
from foldlog.testing import SimulatedProvider, ToolLoop
from tests.conftest import POSTGRES
from tests.engine.catalogue.support import file_of, ids, talked
from tests.engine.store.support import finish, sql, start
from tests.support import read

KEY = base64.b64encode(bytes(range(32))).decode()


async def answers(catalogue):
    return await catalogue.sessions(), await catalogue.usage_by_model(), await catalogue.search("page")


async def busy_sessions(engine):
    providers = {f"s{n}": SimulatedProvider(ToolLoop(8), window=2_000, name=f"m{n % 2}") for n in range(4)}
    return await asyncio.gather(
        *[talked(engine, id, provider=p, tools=[read]) for id, p in providers.items()]
    )


async def test_it_takes_no_disk_until_it_is_asked_and_is_then_private(engine, path):
    await talked(engine, "s")
    await engine.catalogue.forget_deleted()
    assert not file_of(path).exists()
    await engine.catalogue.sessions()
    assert stat.S_IMODE(file_of(path).stat().st_mode) == 0o600


@pytest.mark.parametrize("mishap", ["rebuilt", "deleted", "garbage", "cut short", "older", "unwritable"])
async def test_the_answers_survive(engine, path, mishap):
    await engine.catalogue.search("page")
    await busy_sessions(engine)
    before, file = await answers(engine.catalogue), file_of(path)
    match mishap:
        case "rebuilt":
            sql(file, "UPDATE sessions SET status = 'stopped'")
            await engine.catalogue.rebuild()
        case "deleted":
            file.unlink()
        case "garbage":
            file.write_bytes(b"garbage" * 1_000)
        case "cut short":
            file.write_bytes(file.read_bytes()[:10_000])
        case "older":
            sql(file, "DROP TABLE usage")
            sql(file, "PRAGMA user_version = 7")
        case "unwritable":
            file.unlink()
            file.symlink_to(path.parent / "no such folder" / "file")
    assert await answers(engine.catalogue) == before


async def test_an_encrypted_log_gets_no_file(open_engine, path):
    engine = await open_engine(key=KEY)
    await talked(engine, "s", "A secret.")
    assert await engine.catalogue.search("secret")
    assert not file_of(path).exists()


async def test_a_full_disk_moves_it_to_memory(engine, monkeypatch):
    await talked(engine, "s")
    connected = database._connected

    async def on_a_full_disk(uri, job):
        async def without_room(tables):
            if "mode=memory" not in uri:
                await tables.rows("PRAGMA max_page_count = 1")
            return await job(tables)

        return await connected(uri, without_room)

    monkeypatch.setattr(database, "_connected", on_a_full_disk)
    await talked(engine, "large", labels={"note": "x" * 50_000})
    assert ids(await engine.catalogue.sessions()) == ["large", "s"]
    assert sql(file_of(engine.log.path), "SELECT * FROM sessions") == []


async def test_with_no_room_for_states_each_session_is_loaded_once(engine, monkeypatch):
    sessions = await busy_sessions(engine)
    before, loaded, load = await answers(engine.catalogue), [], engine.log.load_snapshot
    monkeypatch.setattr(states, "BUDGET_ENTRIES", 0)
    monkeypatch.setattr(following, "PAGE_EVENTS", 16)
    monkeypatch.setattr(engine.log, "load_snapshot", lambda session: loaded.append(session) or load(session))
    await engine.catalogue.rebuild()
    assert await answers(engine.catalogue) == before
    assert len(sessions) - 1 <= len(loaded) == len(set(loaded))  # the newest may have stayed


async def test_an_event_larger_than_a_page_holds_nothing_up(engine, monkeypatch):
    monkeypatch.setattr(following, "PAGE_BYTES", 1)
    session = await talked(engine, "s")
    [info] = await engine.catalogue.sessions()
    assert info.position == session.state.position


@pytest.mark.parametrize("turns", [1, 2, 3], ids=["shorter", "as long", "longer"])
async def test_it_notices_another_log_under_the_same_name(open_engine, path, turns):
    first = await open_engine()
    await talked(first, "old", "one", "two")
    assert await first.catalogue.search("one")
    await first.close()
    path.unlink()
    second = await open_engine()
    await talked(second, "new", *["other"] * turns)
    assert ids(await second.catalogue.sessions()) == ["new"]
    assert not await second.catalogue.search("one")


@pytest.mark.parametrize(
    "damage",
    ["UPDATE stored_events SET state = x'00' WHERE {}", "DELETE FROM stored_events WHERE {}"],
    ids=["garbled", "missing"],
)
async def test_a_damaged_session_is_shown_so_and_stops_no_other(engine, path, damage):
    for id in "before", "broken", "after":
        await talked(engine, id)
    sql(path, damage.format("originator_id = 'broken' AND originator_version = 3"))
    after, broken, before = await engine.catalogue.sessions()
    assert [info.status for info in (before, broken, after)] == ["idle", "damaged", "idle"]
    assert "'broken' cannot be read at position 3" in broken.problem
    assert len(await engine.catalogue.search("hello")) == 2
    assert not await engine.catalogue.resumable()


async def test_an_event_that_makes_no_sense_is_damage_too(engine):

    await engine.log.append("s", 0, [encode(Unfolded())])
    [info] = await engine.catalogue.sessions(status="damaged")
    assert "no fold" in info.problem


@pytest.mark.parametrize("is_open", [True, False])
@pytest.mark.parametrize("is_last", [True, False])
async def test_a_deleted_session_leaves_no_trace(engine, path, is_open, is_last):
    for id in ["kept", "marker"][:: 1 if is_last else -1]:
        await talked(engine, id, f"about {id}", labels={"name": id}, provider=SimulatedProvider(name=id))
    assert await engine.catalogue.search("marker")
    assert b"marker" in file_of(path).read_bytes()
    if is_open:
        await engine.delete("marker")
    else:
        await engine.log.erase(["marker"])  # as if the process had died before it reached the catalogue
        log = await Log.open(path, read_only=True)
        await Catalogue(log).sessions()
        await log.close()
    assert b"marker" not in file_of(path).read_bytes()
    assert ids(await engine.catalogue.sessions()) == ["kept"]
    assert [hit.session for hit in await engine.catalogue.search("about")] == ["kept"]


async def test_the_id_of_a_deleted_session_starts_afresh(engine, open_engine):
    await talked(engine, "s", "one", "two")
    await talked(engine, "other")
    await engine.catalogue.sessions()
    await (await open_engine()).delete("s")
    again = await talked(await open_engine(), "s", "three")
    [info] = await engine.catalogue.sessions(id="s")
    assert (info.status, info.usage, info.meter) == ("idle", again.usage, again.meter)


async def test_processes_that_write_and_query_at_once_count_everything_once(engine, path):
    host = """
        import foldlog
        from foldlog.testing import SimulatedProvider
        async with foldlog.open(path) as engine:
            session = await engine.session(arguments[0], provider=SimulatedProvider())
            print("ready")
            input()
            for turn in range(1, 7):
                await session.run("Hello.")
                if turn == 3:
                    await engine.catalogue.rebuild()
                assert await engine.catalogue.usage(id=session.id) == session.usage
                assert len(await engine.catalogue.search("hello", id=session.id)) == turn
    """
    hosts = [start(host, path, name) for name in "abc"]
    for process in hosts:
        process.stdout.readline()
    for process in hosts:
        print(file=process.stdin, flush=True)
    assert [finish(process) for process in hosts] == [""] * 3
    assert (await engine.catalogue.usage()).steps == 18


def events_read(log, monkeypatch):
    """The list grows by the number of each event that is followed from now on."""
    numbers, follow = [], log.follow

    async def noting(*arguments):
        page = await follow(*arguments)
        numbers.extend(number for number, _ in page)
        return page

    monkeypatch.setattr(log, "follow", noting)
    return numbers


@pytest.fixture(params=["file", "encrypted", POSTGRES])
def open_host(request, open_engine, path, monkeypatch):
    monkeypatch.setattr(memory, "SAVE_AFTER_EVENTS", 5)
    target = request.getfixturevalue("postgres_url") if request.param == "postgres" else path
    return partial(open_engine, target, key=KEY if request.param == "encrypted" else None)


async def test_a_new_process_reads_only_what_is_new(open_host, monkeypatch):
    first = await open_host()
    await talked(first, "old", "One page.", "Two.")
    await answers(first.catalogue)
    await first.log.flush_snapshots()  # and it never closes, as after a crash
    second = await open_host()
    known = await second.log.last_id()
    await talked(second, "new", "Another page.")
    numbers = events_read(second.log, monkeypatch)
    found = await answers(second.catalogue)
    assert min(numbers) == known  # the bookmark
    assert (ids(found[0]), len(found[2])) == (["new", "old"], 2)
    await second.catalogue.rebuild()
    assert await answers(second.catalogue) == found
    assert not (await second.verify()).damage


async def test_deleting_the_newest_sessions_makes_nobody_read_the_rest_again(open_host, monkeypatch):
    first = await open_host()
    await talked(first, "kept")
    known = await first.log.last_id()
    await talked(first, "child", parent=await talked(first, "parent"))
    await first.catalogue.sessions()
    numbers = events_read(first.log, monkeypatch)
    await first.delete("parent", children=True)
    await first.close()
    second = await open_host()
    later = events_read(second.log, monkeypatch)
    assert ids(await second.catalogue.sessions()) == ["kept"]
    assert min(numbers + later) == known


async def test_its_snapshot_keeps_no_trace_of_a_deleted_session(open_engine, monkeypatch):
    monkeypatch.setattr(memory, "SAVE_AFTER_EVENTS", 5)

    async def traces():
        log = (await open_engine(key=KEY)).log
        return [b"marker" in (await log.load_snapshot(name))[1] for name in await log.snapshot_positions()]

    engine = await open_engine(key=KEY)
    for id in "marker", "kept":
        await talked(engine, id, f"about {id}")
    assert await engine.catalogue.search("marker")
    await engine.log.flush_snapshots()
    assert await traces() == [True]
    await engine.delete("marker")
    assert await traces() == []
    await engine.close()
    assert await traces() == [False]


async def test_a_deletion_in_another_log_is_not_taken_for_one_in_its_own(open_engine, path):
    first = await open_engine()
    for id in "old", "last":
        await talked(first, id)
    await first.catalogue.sessions()
    await first.close()
    path.unlink()
    second = await open_engine()
    for id in "new", "last":
        await talked(second, id)
    await second.delete("last")
    assert ids(await second.catalogue.sessions()) == ["new"]
