"""What only a server can get wrong."""

import asyncio
import socket
import sys
import threading
import traceback
from pathlib import Path

import psycopg
import pytest

from foldlog.engine.store import postgres, postgres_connection
from foldlog.engine.store.commits import Append
from foldlog.engine.store.log import Log
from foldlog.projections.errors import Conflict, DamagedLog, NewerFormat, StoreError
from tests.engine.store.support import said, texts


def on_server(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def drop_connection_once(monkeypatch, *, lands, meanwhile=lambda: None):
    fetch, once = postgres._fetch, iter([True])

    def dropping(query, values, connection):
        if query is not postgres._INSERT or not next(once, False):
            return fetch(query, values, connection)
        if lands:
            fetch(query, values, connection)
        connection.close()
        meanwhile()
        raise psycopg.OperationalError("server closed the connection unexpectedly")

    monkeypatch.setattr(postgres, "_fetch", dropping)


@pytest.mark.parametrize("lands", [True, False])
async def test_a_lost_acknowledgement_is_no_conflict(postgres_url, open_log, monkeypatch, lands):
    log = await open_log(postgres_url)
    drop_connection_once(monkeypatch, lands=lands)
    await asyncio.gather(*[log.append(name, 0, said(name)) for name in "abc"])
    assert texts(record for _, record in await log.follow(0, 10)) == ["a", "b", "c"]


async def test_a_rivals_identical_append_is_not_taken_for_ones_own(postgres_url, open_log, monkeypatch):
    log, rival = [await open_log(postgres_url, clock=lambda: 1.0) for _ in range(2)]

    async def win():
        await rival.append("a", 0, said("same"))

    drop_connection_once(monkeypatch, lands=False, meanwhile=lambda: asyncio.run(win()))
    with pytest.raises(Conflict):
        await log.append("a", 0, said("same"))


async def test_a_later_id_is_never_visible_before_an_earlier_one(postgres_url, open_log, monkeypatch):
    slow, quick = await open_log(postgres_url), await open_log(postgres_url)
    inserted, may_commit, insert = threading.Event(), threading.Event(), slow._recorder._insert

    def stall(events):
        insert(events)
        inserted.set()
        may_commit.wait(30)

    monkeypatch.setattr(slow._recorder, "_insert", stall)
    draft = slow.draft()
    draft.add(Append("a", 0, tuple(said("first"))), 1)
    first = asyncio.create_task(slow.commit_draft(draft))
    await asyncio.to_thread(inserted.wait, 30)
    second = quick.append("b", 0, said("second"))
    while not (second.done() or on_server(postgres_url, "SELECT 1 FROM pg_locks WHERE NOT granted")):
        await asyncio.sleep(0)
    early = await quick.follow(0, 10)
    may_commit.set()
    await asyncio.gather(first, second)
    draft.close()
    assert early == []
    assert texts(record for _, record in await quick.follow(0, 10)) == ["first", "second"]


async def test_a_server_that_stays_away_is_a_clear_error_and_passes(postgres_url, open_log, monkeypatch):
    log = await open_log(postgres_url)
    monkeypatch.setattr(postgres_connection, "OUTAGE_SECONDS", 0)
    monkeypatch.setattr(postgres_connection, "_REST_SECONDS", 0)
    drop_connection_once(monkeypatch, lands=False)
    with pytest.raises(StoreError, match=r"Cannot write to postgresql://.*closed the connection"):
        await log.append("a", 0, said("one"))
    await log.append("a", 0, said("two"))
    assert texts(await log.read("a")) == ["two"]


async def test_commits_are_durable_whatever_the_servers_defaults(postgres_url, open_log):
    log = await open_log(postgres_url + "%20-csynchronous_commit%3Doff")
    assert log._recorder._execute("SELECT current_setting('synchronous_commit')") == [("on",)]


async def test_hosts_may_all_create_the_log_at_once(postgres_url, open_log):
    logs = await asyncio.gather(*[open_log(postgres_url) for _ in range(4)])
    await asyncio.gather(*[log.append(f"s{n}", 0, said("x")) for n, log in enumerate(logs)])
    assert len(await logs[0].follow(0, 10)) == 4


@pytest.mark.parametrize("options", [{"create": False}, {"read_only": True}], ids=str)
async def test_a_database_with_no_log_is_refused_unless_creating(postgres_url, options):
    with pytest.raises(StoreError, match="holds no foldlog log"):
        await Log.open(postgres_url, **options)


async def test_a_newer_format_is_refused(postgres_url, open_log):
    await open_log(postgres_url)
    on_server(postgres_url, "UPDATE foldlog_settings SET value = '3' WHERE name = 'format'")
    with pytest.raises(NewerFormat, match="format 3"):
        await Log.open(postgres_url)


@pytest.mark.parametrize("change", ["DELETE FROM foldlog_events", "UPDATE foldlog_events SET state = NULL"])
async def test_damage_is_reported_with_its_position(postgres_url, open_log, change):
    log = await open_log(postgres_url)
    await log.append("a", 0, said(*"xyz"))
    on_server(postgres_url, f"{change} WHERE originator_version = 2")
    with pytest.raises(DamagedLog, match="'a' cannot be read at position 2"):
        await log.read("a")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://user:hunter2@{}/db",
        "postgres://{}/db?password=hunter2",
        "postgresql://user:x@hunter2@{}/db",
        "postgresql://user:hunter2/x@{}/db",
        "postgresql://user:hunter2%zz@{}/db",
        "postgresql://user:hunter2@{}/db?unknown=1",
        Path("postgresql://user:hunter2@{}/db"),
    ],
    ids=lambda _: "",
)
async def test_no_error_shows_the_password(url):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(StoreError) as refusal:
            await Log.open(type(url)(str(url).format(f"127.0.0.1:{deaf.getsockname()[1]}")))
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, postgres.__name__)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(StoreError, match=r"foldlog\[postgres\]"):
        await Log.open("postgresql://")
