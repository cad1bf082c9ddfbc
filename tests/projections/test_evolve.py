import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldlog import DamagedLog, Message, Record, ToolCall, events
from foldlog.projections.entries import Entries
from foldlog.projections.evolve import rebuild

QUESTION = events.MessageAppended(Message.user("Read."))
CALLING = events.MessageAppended(Message.assistant(ToolCall("id", "read", "{}")))
REQUEST = events.RequestStarted("digest", weight=1)


@pytest.mark.parametrize(
    "history",
    [
        [QUESTION, REQUEST, REQUEST],
        [QUESTION, events.RequestInterrupted("crash")],
        [QUESTION, events.ToolFinished(Message.result("id", "text"))],
        [QUESTION, CALLING, CALLING],
        [QUESTION, CALLING, events.ToolApproved("id")],
        [QUESTION, events.Folded("summary", boundary=1)],
        [QUESTION, events.Unfolded()],
        [QUESTION, events.MessageDeleted(1), events.MessageDeleted(1)],
    ],
    ids=lambda history: history[-1].topic,
)
def test_an_event_that_makes_no_sense_stops_the_rebuild_with_its_position(history):
    records = [Record("test", position, 0, event) for position, event in enumerate(history, 1)]
    with pytest.raises(DamagedLog, match=f"position {len(history)}: {history[-1].topic}"):
        rebuild(records)


LENGTHS = st.sampled_from([0, 1, 63, 64, 65, 128, 150])


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.tuples(LENGTHS, LENGTHS), max_size=4))
def test_entries_behave_as_a_tuple_across_their_chunks(changes):
    entries, expected = Entries(), ()
    for start, count in changes:
        start = min(start, len(expected))
        added = tuple((Message("user", (), position=start + offset),) for offset in range(count))
        entries, expected = entries.ending(start, added), expected[:start] + added
        assert (tuple(entries), tuple(reversed(entries)), len(entries)) == (
            expected,
            expected[::-1],
            len(expected),
        )
        assert entries.since(start) == added
        assert entries.index_of(start) == (start if added else None)
        assert entries == Entries().ending(0, expected)
        assert tuple(map(entries.at, range(len(expected)))) == expected
        assert entries.with_entry(()) == Entries().ending(0, (*expected, ()))
        for index in {start, len(expected) - 1} & {*range(len(expected))}:
            changed = (*expected[:index], (), *expected[index + 1 :])
            assert entries.with_changed(index, ()) == Entries().ending(0, changed)
