"""A SQLite log among other processes, and on a disk that fails."""

import asyncio
import os
import sqlite3
import threading
from contextlib import closing

import pytest

from foldlog.engine.store import sqlite_file
from foldlog.engine.store.log import Log
from foldlog.projections.errors import StoreError
from tests.engine.store.support import finish, said, start, texts


def noise(size_bytes):
    return os.urandom(size_bytes).hex()


async def test_processes_create_and_race_for_the_same_files(open_log, tmp_path):
    racer = """
        for file in sys.stdin:
            log, won = await Log.open(os.path.join(path, file.strip())), 0
            for _ in range(10):
                try:
                    await log.append("a", await log.head("a"), said(*arguments, *arguments))
                    won += 2
                except Conflict:
                    pass
            await log.close()
            print(won)
    """
    racers = {name: start(racer, tmp_path, name) for name in "wxyz"}
    for file in map(str, range(12)):
        for process in racers.values():
            print(file, file=process.stdin, flush=True)
        won = {name: int(process.stdout.readline() or finish(process)) for name, process in racers.items()}
        history = texts(await (await open_log(tmp_path / file)).read("a"))
        assert {name: history.count(name) for name in racers} == won
        assert history[::2] == history[1::2] != []
    for process in racers.values():
        finish(process)


async def test_a_killed_writer_loses_nothing_acknowledged(open_log, path):
    writer = """
        log = await Log.open(path)
        for head in range(0, 10**9, 3):
            await log.append("a", head, said("x", "y", "z"))
            print(head + 3)
    """
    with start(writer, path) as process:
        lines = [process.stdout.readline() for _ in range(20)]
        process.kill()
        acknowledged = max(map(int, lines + process.stdout.readlines()))
    history = texts(await (await open_log(path)).read("a"))
    assert len(history) >= acknowledged
    assert history == ["x", "y", "z"] * (len(history) // 3)


def test_an_interpreter_exits_without_closing_the_log(path):
    host = """
        global log
        log = await Log.open(path)
        await log.append("a", 0, said("one"))
        log.append("a", 1, said("two"))
        print("leaving")
    """
    assert finish(start(host, path)) == "leaving\n"


def test_a_log_inherited_through_a_fork_is_refused(path):
    host = """
        import warnings
        warnings.simplefilter("ignore")
        log = await Log.open(path)
        if os.fork() == 0:
            try:
                log.append("a", 0, said("one"))
            except StoreError as error:
                print(error)
            await log.close()
            os._exit(0)
        os.wait()
    """
    assert "before a fork" in finish(start(host, path))


def test_importing_the_log_loads_no_heavy_library(path):
    loaded = finish(start("print(*sys.modules)", path)).split()
    assert not {"aiohttp", "aiosqlite", "click", "rich", "structlog"} & set(loaded)


@pytest.mark.parametrize("is_closed", [True, False])
async def test_a_closed_or_forgotten_log_ends_its_threads(path, is_closed):
    before = set(threading.enumerate())
    log = await Log.open(path)
    threads = [thread for thread in set(threading.enumerate()) - before if "foldlog" in thread.name]
    if is_closed:
        await log.close()
    else:
        del log
    for thread in threads:
        thread.join(30)
    assert [thread.is_alive() for thread in threads] == [False, False]


def test_a_log_outlives_its_event_loop(path):
    async def append_and_leave(log):
        log.append("a", 0, said("one"))

    async def carry_on(log):
        await log.append("a", 1, said("two"))
        history = await log.read("a")
        await log.close()
        return texts(history)

    log = asyncio.run(Log.open(path))
    asyncio.run(append_and_leave(log))
    assert asyncio.run(carry_on(log)) == ["one", "two"]


async def test_a_loop_that_is_never_idle_does_not_starve_the_log(file_log):
    async def write_and_read():
        await file_log.append("a", 0, said(*["x" * 1000] * 200))
        return await file_log.read("a")

    work = asyncio.create_task(write_and_read())
    for _ in range(20_000):
        if work.done():
            break
        sum(range(30_000))
        await asyncio.sleep(0)
    assert len(work.result()) == 200


async def test_a_caller_that_only_looks_up_keys_lets_other_tasks_run(file_log):
    turns = []
    asyncio.get_running_loop().call_soon(turns.append, "taken")
    for _ in range(1_000):
        await file_log.head("a")
    assert turns == ["taken"]


async def test_waiting_appends_share_one_commit(open_log, path):
    ticks = iter(range(1000))
    log = await open_log(path, clock=lambda: next(ticks))
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        appends = [log.append(f"s{n}", 0, said("x")) for n in range(512)]
        assert await log.head("s0") == 0  # reading goes on while the writer waits
    assert len(set(await asyncio.gather(*appends))) <= 2


async def test_a_locked_database_is_a_clear_error_and_passes(open_log, path, monkeypatch):
    monkeypatch.setattr(sqlite_file, "LOCK_TIMEOUT_SECONDS", 0.05)
    log = await open_log(path)
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(StoreError, match=r"agents\.db.*locked for 0\.05 s"):
            await log.append("a", 0, said("one"))
    await log.append("a", 0, said("two"))
    assert texts(await log.read("a")) == ["two"]


@pytest.mark.parametrize("events", [2, 1000])
async def test_a_full_database_is_a_clear_error_and_passes(file_log, events):
    connection = file_log._recorder.datastore.writing
    large = said(*[noise(400_000 // events) for _ in range(events)])
    await file_log.append("a", 0, said("one"))
    connection.execute("PRAGMA max_page_count = 80")
    with pytest.raises(StoreError, match=r"agents\.db.*disk is full"):
        await file_log.append("a", 1, large)
    assert texts(await file_log.read("a")) == ["one"]
    connection.execute("PRAGMA max_page_count = 10000")
    await file_log.append("a", 1, large)
    assert await file_log.head("a") == 1 + events


async def test_a_disk_that_refuses_writes_is_a_clear_error_and_passes(open_log, path):
    host = """
        import resource
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        for room_bytes in 0, 100_000:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, limits[1]))
            try:
                log = await Log.open(path)
                await log.append("a", 0, said("one"))
                await log.append("a", 1, said("lost", os.urandom(200_000).hex()))
            except StoreError as error:
                print(error)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        await log.append("a", 1, said("two"))
    """
    opening, writing = finish(start(host, path)).splitlines()
    assert opening.startswith(f"Cannot open {path}: the disk refused, and may be full")
    assert writing.startswith(f"Cannot write to {path}: the disk refused, and may be full")
    assert texts(await (await open_log(path)).read("a")) == ["one", "two"]


async def test_an_event_too_large_to_store_fails_only_its_session(file_log):
    file_log._recorder.datastore.writing.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 10_000)
    large, small = file_log.append("a", 0, said(noise(20_000))), file_log.append("b", 0, said("x"))
    with pytest.raises(StoreError, match="'a' is too large"):
        await large
    assert await small > 0
