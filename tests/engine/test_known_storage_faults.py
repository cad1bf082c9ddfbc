"""Ways in which agent frameworks are known to have lost what they stored."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from foldlog import OpenAIChat, StoreError, events
from foldlog.replay.importers.storing import import_transcript
from foldlog.replay.importers.transcripts import Transcript
from foldlog.testing import SimulatedProvider, ToolLoop
from tests.engine.store.support import sql
from tests.support import assert_state_is_the_logs, chat, note, read, texts

LINE_ENDS = "one\u2028two\u2029three\x85four\x0bfive\x0csix\x1cseven\reight"
"""All that `str.splitlines` takes for a line's end."""


def refuse(path, topic):
    """From now on the database fails each commit with such an event, after it has taken those before."""
    failure = "SELECT abs(-9223372036854775808)"  # an overflow: RAISE would pass for a rival's append
    when = f"WHEN NEW.topic = '{topic}'"
    sql(path, f"CREATE TRIGGER refusal AFTER INSERT ON stored_events {when} BEGIN {failure}; END")


def torn_copy(path, folder, cut):
    """The files as a machine that stopped in mid-write leaves them. `cut` shortens the write-ahead log."""
    folder.mkdir()
    copy = Path(shutil.copy(path, folder))
    Path(f"{copy}-wal").write_bytes(cut(Path(f"{path}-wal").read_bytes()))
    return copy


async def test_a_fold_whose_checkpoint_cannot_be_written_loses_nothing(engine, path, reopen):
    session = await engine.session("test", provider=SimulatedProvider())
    await chat(session, range(4))
    view, baseline = session.view, session.baseline
    refuse(path, events.Folded.topic)
    with pytest.raises(StoreError):
        await session.compact()
    reopened = await reopen(SimulatedProvider())
    for found in session, reopened:
        assert (found.view, found.baseline, found.summary) == (view, baseline, None)

    sql(path, "DROP TRIGGER refusal")
    assert await reopened.compact()
    assert await reopened.history() == view


@pytest.mark.parametrize("lost_bytes", [1, 2_000, 4_100])
async def test_an_append_after_a_torn_write_is_not_lost_with_it(engine, open_engine, path, lost_bytes):
    session = await engine.session("s")
    await session.append("Whole.")
    await session.append("Torn.")
    copy = torn_copy(path, path.parent / "torn", lambda written: written[:-lost_bytes])

    await (await (await open_engine(copy)).session("s")).append("Next.")
    later = await open_engine(copy)
    assert texts((await later.session("s")).view) == ["Whole.", "Next."]
    assert not (await later.verify()).damage


async def test_a_write_cut_inside_a_character_neither_stops_nor_silences_later_ones(
    engine, open_engine, path
):
    session = await engine.session("s")
    await session.append("完整。")
    await session.append("撕裂。")
    copy = torn_copy(path, path.parent / "torn", lambda written: written[: written.rindex("撕".encode()) + 1])

    session = await (await open_engine(copy)).session("s")
    await session.append("接着。")
    refuse(copy, events.MessageAppended.topic)
    with pytest.raises(StoreError, match="Cannot write"):
        await session.append("失败。")
    assert (
        texts(session.view)
        == texts((await (await open_engine(copy)).session("s")).view)
        == ["完整。", "接着。"]
    )


async def test_folds_and_unfolds_write_no_message_again(engine, path):
    session = await engine.session("s", provider=SimulatedProvider(ToolLoop(2)), tools=[read])
    rows = []
    for turn in range(3):
        await session.run(note(turn))
        assert await session.compact()
        await session.unfold()
        assert await session.compact()
        earlier, rows = rows, sql(path, "SELECT rowid, * FROM stored_events ORDER BY rowid")
        assert rows[: len(earlier)] == earlier

    records = await session.events()
    assert [record.position for record in records] == list(range(1, len(rows) + 1))
    topics = Counter(record.event.topic for record in records)
    assert (topics["message.appended"], topics["tool.finished"], topics["fold.checkpoint"]) == (3, 6, 6)
    history = await session.history()
    assert len({message.position for message in history}) == len(history) == 3 * (1 + 2 * 2 + 1)
    await assert_state_is_the_logs(session)


async def test_only_a_line_feed_ends_a_line_of_a_stream_an_export_or_a_transcript(
    engine, open_engine, tmp_path
):
    async with SimulatedProvider(LINE_ENDS).serve() as base_url:
        provider = OpenAIChat("simulated", base_url=base_url)
        session = await engine.session("s", provider=provider)
        [*_, reply] = [update async for update in session.stream(LINE_ENDS)]
        await provider.aclose()
    assert reply.text == LINE_ENDS

    await engine.export_to(export := tmp_path / "export.jsonl")
    assert "\u2028".encode() in export.read_bytes()
    other = await open_engine(tmp_path / "other.db")
    await other.import_from(export)
    assert texts((await other.session("s")).view) == [LINE_ENDS] * 2

    messages = [{"role": role, "content": LINE_ENDS} for role in ("user", "assistant")]
    transcript = tmp_path / "chat.jsonl"
    transcript.write_bytes("".join(json.dumps(one, ensure_ascii=False) + "\n" for one in messages).encode())
    await import_transcript(other.log, Transcript(transcript), "chat")
    assert texts((await other.session("chat")).view) == [LINE_ENDS] * 2
