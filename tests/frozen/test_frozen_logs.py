"""What any release has stored opens in this one. Each numbered folder holds a log as it was written then."""

import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pytest

from foldlog.engine.store.compression import COMMON_TEXT
from foldlog.engine.store.journal import SNAPSHOT_VERSION
from foldlog.projections.digests import DigestChecker
from foldlog.projections.entries import Entries
from foldlog.projections.events import EVENT_TYPES
from foldlog.projections.evolve import evolve
from foldlog.projections.state import BEGINNING, State
from foldlog.projections.values import to_json
from foldlog.testing import SimulatedProvider
from tests.frozen.shapes import shape_of, shape_of_events
from tests.support import recorded_requests

FOLDERS = sorted(Path(__file__).parent.glob("[0-9]*"), key=lambda folder: int(folder.name))
FREEZE = f"Keep old logs readable, then run `python -m tests.frozen.freeze {len(FOLDERS) + 1}`."
every_log = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


@pytest.fixture
def thaw(open_engine, path):
    async def thaw(folder):
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript((folder / "database.sql").read_text("utf-8"))
        return await open_engine()

    return thaw


@every_log
async def test_a_frozen_database_verifies_rebuilds_each_request_and_goes_on(thaw, folder):
    engine = await thaw(folder)
    verdict = await engine.verify()
    requests = list(recorded_requests(await engine.log.read("fork")))
    assert (verdict.damage, verdict.requests) == ((), len(requests))
    assert [started for state, started, _ in requests if not DigestChecker().matches(state, started)] == []

    session = await engine.session("main", provider=SimulatedProvider("Still here."))
    assert (await session.run("Hello again.")).text == "Still here."


@every_log
async def test_a_frozen_export_imports_as_the_same_events(thaw, open_engine, folder):
    original, copy = await thaw(folder), await open_engine(":memory:")
    assert (await copy.import_from(folder / "export.jsonl")).imported == 3
    for extent in await original.log.extents():
        assert await copy.log.read(extent.name) == await original.log.read(extent.name)


async def test_the_newest_frozen_log_has_every_event(thaw):
    followed = await (await thaw(FOLDERS[-1])).log.follow(0, 1_000)
    assert {record.event.topic for _, record in followed} == EVENT_TYPES.keys(), FREEZE


def test_no_event_field_or_default_changes_without_a_new_frozen_log():
    assert shape_of_events() == (FOLDERS[-1] / "shape.txt").read_text("utf-8"), FREEZE


async def test_the_snapshot_version_is_a_hash_of_the_states_shape_and_of_what_evolve_does(thaw):
    state, fingerprint = BEGINNING, sha256(shape_of(State).encode())
    for record in await (await thaw(FOLDERS[-1])).log.read("fork"):
        state = evolve(state, record.event)
        fingerprint.update(to_json(state))
    fingerprint.update(to_json(Entries().ending(0, ((),) * 1_000)))  # how a long view is divided
    wanted = f"{fingerprint.hexdigest()[:8]}:".encode()
    assert wanted == SNAPSHOT_VERSION, f"Old snapshots would mislead. Set SNAPSHOT_VERSION = {wanted!r}."


def test_the_dictionary_of_format_2_never_changes():
    assert sha256(COMMON_TEXT).hexdigest().startswith("685079ab15b987d8")
