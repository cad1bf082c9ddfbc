import os
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from foldlog.engine.store.log import Log
from foldlog.engine.store.sqlite_file import APPLICATION_ID
from foldlog.projections.errors import NewerFormat, StoreError
from tests.engine.store.support import finish, said, sql, start, texts

every_mode = pytest.mark.parametrize("options", [{}, {"create": False}, {"read_only": True}], ids=str)
not_creating = pytest.mark.parametrize("options", [{"create": False}, {"read_only": True}], ids=str)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


async def assert_refused(path, options, message, error=StoreError):
    before = contents(path.parent)
    with pytest.raises(error, match=message) as refusal:
        await Log.open(path, **options)
    assert str(path) in str(refusal.value)
    assert contents(path.parent) == before


async def test_a_new_file_is_marked_and_fully_durable(file_log, path):
    assert file_log.path == path
    assert sql(path, "SELECT * FROM pragma_application_id, pragma_user_version") == [(APPLICATION_ID, 2)]
    assert sql(path, "PRAGMA journal_mode") == [("wal",)]
    assert file_log._recorder.datastore.writing.execute("PRAGMA synchronous").fetchone() == (2,)


@pytest.mark.parametrize("is_empty_file", [False, True])
async def test_new_files_are_their_owners_alone(open_log, path, is_empty_file):
    if is_empty_file:
        path.touch(0o644)
    await (await open_log(path)).append("a", 0, said("one"))
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()}
    assert modes == dict.fromkeys(["agents.db", "agents.db-wal", "agents.db-shm"], 0o600)


@pytest.mark.parametrize(
    "name",
    ["a?mode=memory", "a#b", "a%20b", "a b", "~", "~root", "a:memory:", "file:a", "字", Path(":memory:")],
)
async def test_an_odd_name_is_just_a_file(open_log, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    log = await open_log(name)
    await log.append("a", 0, said("one"))
    await log.close()
    assert os.listdir() == [str(name)]
    assert texts(await (await open_log(name)).read("a")) == ["one"]


@every_mode
async def test_a_missing_folder_is_refused(tmp_path, options):
    with pytest.raises(StoreError, match=r"no folder .*absent"):
        await Log.open(tmp_path / "absent" / "agents.db", **options)
    assert os.listdir(tmp_path) == []


@every_mode
async def test_a_directory_is_refused(path, options):
    path.mkdir()
    await assert_refused(path, options, "is a directory")


@every_mode
@pytest.mark.parametrize("content", [b"\n", b"notes", b"notes\n" * 2000], ids=len)
async def test_a_file_that_is_no_database_is_refused(path, options, content):
    path.write_bytes(content)
    await assert_refused(path, options, "not a foldlog database")


@every_mode
@pytest.mark.parametrize("statement", ["CREATE TABLE stored_events (a)", "PRAGMA application_id = 7"])
async def test_another_programs_database_is_refused(path, options, statement):
    sql(path, statement)
    await assert_refused(path, options, "another program's")


async def test_another_programs_write_ahead_log_is_left_alone(path, tmp_path):
    live = tmp_path / "live.db"
    with closing(sqlite3.connect(live)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; CREATE TABLE notes (text)")
        crashed = [Path(shutil.copy(f"{live}{suffix}", f"{path}{suffix}")) for suffix in ("", "-wal")]
    before = [file.read_bytes() for file in crashed]
    with pytest.raises(StoreError, match="another program's"):
        await Log.open(path)
    assert [file.read_bytes() for file in crashed] == before


@every_mode
async def test_a_newer_format_is_refused(path, options):
    sql(path, f"PRAGMA application_id = {APPLICATION_ID}")
    sql(path, "PRAGMA user_version = 3")
    await assert_refused(path, options, r"format 3.*Upgrade", NewerFormat)


@not_creating
async def test_a_missing_or_empty_file_is_refused_unless_creating(path, options):
    await assert_refused(path, options, "no such file")
    path.touch()
    await assert_refused(path, options, "is empty")


@pytest.mark.parametrize(
    ("name", "message"), [("a\0b", "NUL"), ("a" * 5000, "too long")], ids=["nul", "long"]
)
async def test_an_impossible_path_is_refused(tmp_path, name, message):
    with pytest.raises(StoreError, match=message):
        await Log.open(tmp_path / name)


async def test_a_url_is_refused_without_showing_its_password():
    with pytest.raises(StoreError, match="mysql://") as refusal:
        await Log.open("mysql://user:secret@db.invalid/agents")
    assert "secret" not in str(refusal.value)


async def test_a_read_only_log_follows_a_live_writer(open_log, file_log, path):
    reader = await open_log(path, read_only=True)
    for n in range(3):
        await file_log.append("a", n, said("x"))
        assert len(await reader.read("a")) == n + 1


async def test_a_read_only_log_writes_nothing_even_after_a_crash(open_log, path):
    finish(start('log = await Log.open(path); await log.append("a", 0, said("one")); os._exit(0)', path))
    files = [path, Path(f"{path}-wal")]
    before = [file.read_bytes() for file in files]
    log = await open_log(path, read_only=True)
    assert texts(await log.read("a")) == ["one"]
    log.save_snapshot("a", 1, b"state")
    with pytest.raises(StoreError, match="read-only"):
        log.append("a", 1, said("two"))
    with pytest.raises(StoreError, match="read-only"):
        await log.drop_snapshots()
    await log.close()
    assert [file.read_bytes() for file in files] == before


async def test_a_backup_in_a_read_only_folder_can_be_read(open_log, file_log, path):
    await file_log.append("a", 0, said("one"))
    await file_log.close()
    path.parent.chmod(0o500)
    try:
        assert texts(await (await open_log(path, read_only=True)).read("a")) == ["one"]
    finally:
        path.parent.chmod(0o700)
