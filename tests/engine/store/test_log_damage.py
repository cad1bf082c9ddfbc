import logging
import os
import struct
import zlib

import pytest

from foldlog.projections.errors import DamagedLog, NewerFormat
from tests.engine.store.support import said, sql, texts

SECOND = "WHERE originator_id = 'a' AND originator_version = 2"


@pytest.fixture
async def filled(file_log):
    await file_log.append("a", 0, said("one", "two " * 500, "three"))
    await file_log.append("b", 0, said("uno", "dos"))
    return file_log


def row_as_documented(body, *, version=1, flags=0):
    checked = struct.pack("<BBqI", version, flags, 1234, 7) + body
    return struct.pack("<I", zlib.crc32(b"a\x002\x00message.appended\x00" + checked)) + checked


async def assert_damaged_at_second(log, problem, **bounds):
    with pytest.raises(DamagedLog, match=problem) as damage:
        await log.read("a", **bounds)
    assert (damage.value.session, damage.value.position) == ("a", 2)
    assert texts(await log.read("b")) == ["uno", "dos"]


@pytest.mark.parametrize("bounds", [{}, {"after": 1}, {"through": 2}])
async def test_a_gap_is_never_taken_for_the_end(filled, path, bounds):
    sql(path, f"DELETE FROM stored_events {SECOND}")
    await assert_damaged_at_second(filled, "missing", **bounds)


async def test_a_change_to_any_byte_is_damage(filled, path):
    [(state,)] = sql(path, f"SELECT state FROM stored_events {SECOND}")
    for index, byte in enumerate(state):
        changed = state[:index] + bytes([byte ^ 2]) + state[index + 1 :]
        sql(path, f"UPDATE stored_events SET state = ? {SECOND}", changed)
        await assert_damaged_at_second(filled, "checksum")


@pytest.mark.parametrize(
    "change",
    [
        "state = x''",
        "state = 'text where there should be bytes'",
        "state = 7",
        "topic = 'view.unfolded'",
        "topic = CAST(x'ff' AS TEXT)",
        "state = (SELECT state FROM stored_events WHERE rowid = 1)",
        "state = (SELECT state FROM stored_events WHERE rowid = 5)",
    ],
)
async def test_a_garbled_or_misplaced_row_is_damage(filled, path, change):
    sql(path, f"UPDATE stored_events SET {change} {SECOND}")
    await assert_damaged_at_second(filled, "backup")
    followed = await filled.follow(0, 10)
    assert [isinstance(found, DamagedLog) for _, found in followed] == [False, True, False, False, False]


async def test_a_destroyed_page_is_damage_and_spares_other_sessions(open_log, file_log, path):
    await file_log.append("a", 0, said(*[f"event {n} of a" for n in range(300)]))
    await file_log.append("b", 0, said(*[f"event {n} of b" for n in range(300)]))
    await file_log.close()
    data = path.read_bytes()
    start = data.index(b"event 150 of a") // 4096 * 4096
    lost = [n + 1 for n in range(300) if b"event %d of a" % n in data[start : start + 4096]]
    path.write_bytes(data[:start] + bytes(4096) + data[start + 4096 :])
    log = await open_log(path)
    with pytest.raises(DamagedLog, match="garbled") as damage:
        await log.read("a")
    assert damage.value.position == lost[0]
    assert len(await log.read("b")) == 300
    followed = [found for _, found in await log.follow(0, 1000)]
    assert len(followed) == 600
    assert [found.position for found in followed if isinstance(found, DamagedLog)] == lost


@pytest.mark.parametrize(("flags", "squeeze"), [(0, bytes), (1, zlib.compress)])
async def test_a_row_of_format_1_is_read(filled, path, flags, squeeze):
    body = squeeze(b'{"message":{"role":"user","parts":[{"type":"text","text":"hello"}]}}')
    sql(path, f"UPDATE stored_events SET state = ? {SECOND}", row_as_documented(body, flags=flags))
    [record] = await filled.read("a", 1, 2)
    assert (record.at_ms, record.event.message.text) == (1234, "hello")


@pytest.mark.parametrize("novelty", [{"version": 3}, {"flags": 128}])
async def test_a_newer_row_stops_the_read_with_its_position(filled, path, novelty):
    sql(path, f"UPDATE stored_events SET state = ? {SECOND}", row_as_documented(b"{}", **novelty))
    with pytest.raises(NewerFormat, match=r"'a'.*position 2.*Upgrade"):
        await filled.read("a")


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("VACUUM", (3, b"state" * 1000)),
        ("UPDATE snapshots SET state = substr(state, 1, 30)", None),
        ("UPDATE snapshots SET position = 2", None),
        ("ALTER TABLE snapshots DROP COLUMN state", None),
        ("DROP TABLE snapshots", None),
    ],
)
async def test_a_snapshot_outlives_the_log_unless_damaged(open_log, filled, path, statement, expected):
    filled.save_snapshot("a", 3, b"state" * 1000)
    await filled.close()
    sql(path, statement)
    assert await (await open_log(path)).load_snapshot("a") == expected


async def test_a_snapshot_that_cannot_be_saved_is_only_logged(filled, path, caplog):
    sql(path, "CREATE TABLE snapshots (unsuitable)")
    with caplog.at_level(logging.WARNING, "foldlog"):
        filled.save_snapshot("a", 3, b"state")
        await filled.append("a", 3, said("four"))
        await filled.close()
    assert "snapshots_not_saved" in caplog.text


async def test_the_global_order_survives_a_vacuum(filled, path):
    sql(path, "DELETE FROM stored_events WHERE originator_id = 'a'")
    sql(path, "VACUUM")
    assert [number for number, _ in await filled.follow(0, 10)] == [4, 5]


async def test_a_snapshot_takes_the_pages_of_the_one_that_it_replaces(filled, path):
    for size_bytes in 200_000, 210_000:
        filled.save_snapshot("a", 3, os.urandom(size_bytes))
        await filled.flush_snapshots()
    assert sql(path, "PRAGMA freelist_count") == [(0,)]


async def test_a_compressed_body_that_is_cut_short_is_damage_even_under_a_good_checksum(filled, path):
    [(row,)] = sql(path, f"SELECT state FROM stored_events {SECOND}")
    sql(
        path,
        f"UPDATE stored_events SET state = ? {SECOND}",
        row_as_documented(row[18:-2], version=2, flags=1),
    )
    await assert_damaged_at_second(filled, "cut short")
