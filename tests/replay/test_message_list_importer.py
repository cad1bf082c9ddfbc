import json

import pytest
from msgspec.structs import replace

from foldlog import Connection, Image, Message, Reasoning, Request, ToolCall, ToolSpec, events
from foldlog.engine.wires.registry import WIRES
from foldlog.replay import UnreadableSource, analyze
from foldlog.replay.importers import documents, lines
from foldlog.replay.importers.plain_items import decode_item
from foldlog.replay.sources import open_source
from tests.replay.transcripts import chat_sample, read, read_one, write

REQUEST = Request(
    (
        Message.system("Be brief."),
        Message.user("Read."),
        Message.assistant("Reading.", ToolCall("c1", "read", "{}")),
        Message.result("c1", "The page."),
        Message.assistant("Done."),
    ),
    (ToolSpec("read", "Reads.", {"type": "object"}),),
    max_output_tokens=500,
)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("wire", WIRES)
async def test_a_request_body_of_each_wire_is_recognised_and_read_whole(tmp_path, wire, indent):
    body = json.loads(WIRES[wire].encode_request(Connection(wire, "m"), REQUEST))
    (path := tmp_path / "body.txt").write_text(json.dumps(body, indent=indent))
    source, sessions = await read(path)
    state = sessions["body"].state
    assert (source.format, state.connection.model, state.tools[0].name) == (wire, "m", "read")
    assert [m.text for m in (*state.system, *state.view.messages())] == [m.text for m in REQUEST.messages]
    assert [request.max_output_tokens for request in sessions["body"].of(events.RequestStarted)] == [500, 500]
    assert not sessions["body"].inputs


async def test_results_answer_calls_that_share_an_id_in_their_order(tmp_path):
    session = await read_one(write(tmp_path / "chat.jsonl", chat_sample()))
    assert session.view[-2:] == ["The page.", "The same page."]
    assert session.irregularities == [("reused_call_id", "c1")]


async def test_the_stand_in_for_a_repeated_id_serves_only_its_own_reply(tmp_path):
    said = [{"role": "user", "content": "Go."}]
    for ids, answered in (["a_1"], ["a_1"]), (["a", "a"], ["a", "a"]), (["a_1"], ["a"]):
        calls = [{"id": id, "function": {"name": "read"}} for id in ids]
        said += [{"role": "assistant", "tool_calls": calls}]
        said += [{"role": "tool", "tool_call_id": id, "content": "Done."} for id in answered]
    session = await read_one(write(tmp_path / "chat.jsonl", said))
    assert ("orphan_result", "a") in session.irregularities


async def test_each_message_of_a_document_has_its_line_and_a_bad_one_is_skipped(tmp_path):
    rows = ['{"notes": {"history": "]"},', '"history": [', '{"role": "user",', '"content": "a"},', "7,", ""]
    rows += ['{"role": "assistant", "content": "b", "usage": {"prompt_tokens": 9, "completion_tokens": 1}}]}']
    (path := tmp_path / "chat.json").write_text("\n".join(rows))
    source, sessions = await read(path)
    assert (sessions["chat"].lines[-3:], sessions["chat"].inputs) == ([3, 7, 7], [9])
    assert [(odd.lines, odd.salvaged) for odd in source.odd_lines] == [([5], False)]


async def test_each_line_of_bodies_is_a_session(tmp_path):
    _, sessions = await read(write(tmp_path / "log.jsonl", [{"messages": chat_sample()}] * 2))
    assert list(sessions) == ["log", "log~1"]


@pytest.mark.parametrize("indent", [None, 1])
async def test_a_document_is_read_alike_whatever_its_size(tmp_path, monkeypatch, indent):
    said = [*chat_sample(), {"role": "user", "content": "\U0001f600\\ NaN"}]
    decoys = {"inner": {"messages": said[:2]}, "other": {"messages": said[::-1]}}
    body = {"a": float("nan"), "b": ["\ud800"], **decoys, "messages": said, "max_tokens": 12345}
    text = json.dumps(body, indent=indent)
    (path := tmp_path / "chat.json").write_text(f"\ufeff\n{text}\r\n")
    monkeypatch.setattr(documents, "_LONG_LINE_BYTES", 100)
    whole = await read_one(path)
    assert whole.of(events.RequestStarted)[0].max_output_tokens == 12345
    assert whole.view == (await read_one(write(tmp_path / "chat.jsonl", said))).view

    monkeypatch.setattr(documents, "_MAPPED_BYTES", 100)
    for size_bytes in range(4, 400, 44):
        monkeypatch.setattr(lines, "BATCH_BYTES", size_bytes)
        assert await read_one(path) == whole
    for broken in text[:-1], text[:-99], text + "]", text.replace('"role"', "role"):
        path.write_text(broken)
        with pytest.raises(UnreadableSource, match=r"not valid JSON.*line \d"):
            await read(path)


@pytest.mark.parametrize("wire", WIRES)
def test_a_plain_item_holds_what_its_wire_would_read(wire):
    def said(messages):
        return [(m.role, m.call_id, replace(part, extra=None)) for m in messages for part in m.parts]

    connection = Connection(wire, "m", replays_reasoning=True)
    thought = Reasoning("Hm.", {"signature": "s"} if wire == "anthropic" else None)
    reply = replace(Message.assistant(thought, ToolCall("c2", "read", '{"a":1}')), origin=connection.origin)
    more = Message.user("More."), reply, Message.result("c2", "No.", is_error=True), Message.user("Stop.")
    body = json.loads(WIRES[wire].encode_request(connection, Request((*REQUEST.messages[1:], *more))))
    items = [decode_item(json.dumps(item).encode()) for item in body[WIRES[wire].history_field]]
    by_wire = WIRES[wire].decode_request(body, "transcript").request.messages
    assert said(message for item in items for message in item.as_messages()) == said(by_wire)


async def test_a_document_that_was_written_again_is_read_as_it_now_is(tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps({"messages": chat_sample()[:2]}, indent=1))
    source = await open_source(path)
    path.write_text(json.dumps({"model": "m", "messages": chat_sample()}, indent=2))
    assert (await source.whole_session("chat"))[-1].after == (await read_one(path)).state


async def test_an_item_that_is_not_plain_is_read_by_its_wire(tmp_path):
    image = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    session = await read_one(write(tmp_path / "chat.jsonl", [{"role": "user", "content": [image]}]))
    assert session.of(events.MessageAppended)[0].message.parts == (Image("https://example.com/a.png"),)


def user(*blocks, **fields):
    return {"role": "user", "content": [*blocks], **fields}


def sent_on(state):
    """What a provider is sent when the session is continued."""
    return WIRES["openai-chat"].encode_request(Connection("openai-chat", "m"), Request(state.shown)).decode()


URL = "https://example.com/a.png"
REFUSAL = {"type": "refusal", "refusal": "Never."}
WORDS = {"type": "text", "text": "Words."}
PIXELS = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "r"}
SHOWN = {
    "refusal": ([{"role": "assistant", "content": None, "refusal": "Never."}], ["Never."]),
    "refusal block": ([{"role": "assistant", "content": [REFUSAL]}], ["Never."]),
    "refusal item": (
        {"input": [{"type": "message", "role": "assistant", "content": [WORDS, REFUSAL]}]},
        ["Words.", "Never."],
    ),
    "audio": ([{"role": "assistant", "refusal": None, "audio": {"transcript": "Said."}}], ["Said."]),
    "names": (
        [user(WORDS, name="ada"), {"role": "assistant", "name": "bot", "content": "Hi."}],
        ["ada: Words.", "bot: Hi."],
    ),
    "name and image": ([user({"type": "image_url", "image_url": URL}, name="ada")], ["ada:", URL]),
    "developer": ([user(WORDS), {"role": "developer", "content": "Be brief."}], ["Be brief."]),
    "system beside chat": ({"system": "Be brief.", "messages": [user(WORDS), RESULT]}, ["Be brief."]),
    "image alone": ([user({"type": "input_image", "image_url": URL})], [URL]),
    "image of another wire": ([user(PIXELS), RESULT], ["data:image/png;base64,AAAA"]),
    "document": (
        [user({"type": "document", "title": "Title", "source": {"type": "text", "data": "Body."}})],
        ["Title", "Body."],
    ),
    "search result": ([user({"type": "search_result", "source": URL, "content": [WORDS]})], [URL, "Words."]),
}


@pytest.mark.parametrize("case", SHOWN)
async def test_what_a_model_was_shown_is_shown_to_the_next(tmp_path, case):
    saved, shown = SHOWN[case]
    sent = sent_on((await read_one(write(tmp_path / "chat.json", [saved]))).state)
    assert [text for text in shown if text not in sent] == []


async def test_function_calls_become_tool_calls(tmp_path):
    call = {"role": "assistant", "content": None, "function_call": {"name": "read", "arguments": '{"a":1}'}}
    result = {"role": "function", "name": "read", "content": "The page."}
    body = {"functions": [{"name": "read"}], "messages": [user(WORDS), call, result, call, result]}
    session = await read_one(path := write(tmp_path / "chat.json", [body]))
    _, reply, answer, *_ = session.state.view.messages()
    assert reply.parts == (ToolCall(answer.call_id, "read", '{"a":1}'),) and answer.text == "The page."
    assert (session.state.tools[0].name, session.irregularities) == ("read", [])
    assert (await analyze(path)).counts.tool_calls == 2


async def test_a_message_whose_text_is_not_found_is_reported(tmp_path):
    source, _ = await read(write(tmp_path / "chat.jsonl", [user(WORDS), {"role": "user", "parts": ["Hi."]}]))
    assert [(odd.lines, odd.problem) for odd in source.odd_lines] == [([2], "a message with no `content`")]
