import json
import random
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from foldlog.engine.wires.progress import Progress
from foldlog.engine.wires.registry import WIRES
from foldlog.projections.messages import Message, Reasoning, Text, ToolCall
from foldlog.projections.request import Request
from foldlog.projections.setup import Connection
from tests.engine.wires.histories import (
    AWKWARD_HISTORY,
    PICTURE,
    PROVIDERS,
    TOOLS,
    body,
    connection_for,
    encoded,
    history_of,
)
from tests.engine.wires.sdk_types import assert_sdk_accepts

every_wire = pytest.mark.parametrize("wire", PROVIDERS)
HELLO = [Message.user("Hello")]
MARKER = b',"cache_control":{"type":"ephemeral"}'


def round_of(*call_ids, arguments="{}"):
    calls = [ToolCall(call_id, "read", arguments) for call_id in call_ids]
    return [Message.assistant(*calls), *[Message.result(call_id, "done") for call_id in call_ids]]


@every_wire
def test_a_stored_request_rebuilds_to_the_same_bytes_in_every_release(wire):
    connection = connection_for(wire, options={"temperature": 0.5})
    sent = encoded(connection, AWKWARD_HISTORY, tools=TOOLS, max_output_tokens=100, streamed=True)
    assert sent == (Path(__file__).parent / "golden" / f"{wire}.json").read_bytes().strip()


@every_wire
def test_the_official_sdk_accepts_an_awkward_history(wire):
    sent = body(connection_for(wire), AWKWARD_HISTORY, tools=TOOLS, max_output_tokens=100, streamed=True)
    assert_sdk_accepts(wire, sent)


@every_wire
def test_the_sdk_check_notices_a_bad_block(wire):
    sent = body(connection_for(wire), AWKWARD_HISTORY)
    history_of(sent)[-1] = {"role": "user", "content": [{"type": "nonsense"}]}
    with pytest.raises((ValueError, AssertionError)):
        assert_sdk_accepts(wire, sent)


@every_wire
def test_what_another_connection_added_is_never_sent(wire):
    assert b"private" not in encoded(connection_for(wire), AWKWARD_HISTORY)


@every_wire
@pytest.mark.parametrize("arguments", ['{"a": ["\ud83d"]}', '{"a": ["\\ud83d"]}'])
def test_lone_surrogates_are_replaced_even_inside_arguments(wire, arguments):
    sent = encoded(connection_for(wire), [Message.user("\udc00"), *round_of("a", arguments=arguments)])
    assert sent.decode().count("\ufffd") == 2
    assert b"ud83d" not in sent


@every_wire
@pytest.mark.parametrize("arguments", ['{"page": ', "[1]", "", "null", '{"a":' * 100_000], ids=range(5))
def test_arguments_that_are_no_object_go_out_as_an_empty_one(wire, arguments):
    connection = connection_for(wire)
    assert encoded(connection, HELLO + round_of("a", arguments=arguments)) == encoded(
        connection, HELLO + round_of("a")
    )


texts = st.text(st.characters(), max_size=4)
results = st.lists(texts | st.just(PICTURE), max_size=2)
steps = st.tuples(
    texts, st.lists(st.tuples(st.sampled_from(["a", "b.c", "x" * 70]), results), max_size=3), texts
)


@every_wire
@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(steps, min_size=1, max_size=4))
def test_healthy_requests_only_grow(wire, steps):
    connection, messages = connection_for(wire), [Message.system("Rules"), *HELLO]
    for said, calls, user_text in steps:
        before = encoded(connection, messages, tools=TOOLS).replace(MARKER, b"")
        messages.append(Message.assistant(said, *[ToolCall(call_id, "read", "{}") for call_id, _ in calls]))
        messages += [Message.result(call_id, *content) for call_id, content in calls]
        messages += [Message.user(user_text)] if user_text or not calls else []
        after = encoded(connection, messages, tools=TOOLS).replace(MARKER, b"")
        assert after.startswith(before[: before.rindex(b"}]") + 1])


@every_wire
def test_a_summary_keeps_the_prefix_but_forces_no_call_or_format(wire):
    forcing = {
        "tool_choice": {"type": "any"} if wire == "anthropic" else "required",
        "response_format": {"type": "json_object"},
        "text": {"format": {"type": "json_object"}},
        "output_config": {"format": {"type": "json_schema"}},
        "stop": ["\n"],
    }
    forced = connection_for(wire, options={**forcing, "temperature": 0})
    free = connection_for(wire, options={"temperature": 0})
    assert body(forced, HELLO, tools=TOOLS, is_summary=True) == body(free, HELLO, tools=TOOLS)
    assert body(forced, HELLO, tools=TOOLS).items() >= forcing.items()


@every_wire
def test_a_summary_without_tools_has_no_options_about_tools(wire):
    connection = connection_for(wire, options={"tool_choice": "auto", "parallel_tool_calls": False})
    assert body(connection, HELLO, is_summary=True) == body(connection_for(wire), HELLO)


@every_wire
def test_the_providers_own_tools_follow_the_sessions(wire):
    connection = connection_for(wire, options={"tools": [{"type": "web_search"}]})
    assert body(connection, HELLO, tools=TOOLS)["tools"][2:] == [{"type": "web_search"}]


@pytest.mark.parametrize(
    ("cap", "lowered", "thinking"),
    [
        (6_000, False, {"type": "enabled", "budget_tokens": 4_000}),
        (9_000, True, {"type": "enabled", "budget_tokens": 4_000}),
        (2_048, True, {"type": "enabled", "budget_tokens": 1_024}),
        (2_047, True, {"type": "disabled"}),
    ],
)
def test_thinking_takes_at_most_half_of_a_lowered_cap(cap, lowered, thinking):
    connection = connection_for(
        "anthropic", options={"thinking": {"type": "enabled", "budget_tokens": 4_000}}
    )
    assert body(connection, HELLO, max_output_tokens=cap, cap_lowered=lowered)["thinking"] == thinking


def test_only_anthropic_gets_a_cap_that_was_not_asked_for():
    caps = {
        wire: [v for k, v in body(connection_for(wire), HELLO).items() if "max" in k] for wire in PROVIDERS
    }
    assert caps == {"openai-chat": [], "anthropic": [8_192], "openai-responses": []}
    thinker = connection_for("anthropic", options={"thinking": {"type": "enabled", "budget_tokens": 10_000}})
    assert body(thinker, HELLO)["max_tokens"] == 18_192


def test_anthropic_gets_alternating_turns_that_start_with_the_user_and_are_never_blank():
    turns = body(connection_for("anthropic"), [Message.assistant(" \n"), *AWKWARD_HISTORY[2:]])["messages"]
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * 4 + ["user"]
    blocks = [block for turn in turns for block in turn["content"]]
    assert all(block["text"].strip() for block in blocks if block["type"] == "text")
    call_ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    assert call_ids == [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
    assert len(set(call_ids)) == 3
    assert all(call_id.replace("_", "").isalnum() for call_id in call_ids)


def test_anthropic_marks_the_system_text_and_the_end_for_caching():
    messages = [Message.system("Rules"), *HELLO, *round_of("a")]
    sent = body(connection_for("anthropic"), messages, tools=TOOLS)
    assert "cache_control" in sent["system"][-1]
    assert "cache_control" in sent["messages"][-1]["content"][-1]
    assert json.dumps(sent).count("cache_control") == 2
    assert MARKER not in encoded(connection_for("anthropic", cache=False), messages)


def test_a_wide_round_keeps_the_previous_cache_entry_in_reach():
    turns = body(connection_for("anthropic"), HELLO + round_of(*"abcdefghijkl"))["messages"]
    assert "cache_control" in turns[0]["content"][-1]


def test_an_imported_historys_markers_never_exceed_anthropics_limit():
    connection = connection_for("anthropic")
    marked = Message(
        "user", (Text("Hi", {"cache_control": {"type": "ephemeral"}}),), origin=connection.origin
    )
    assert encoded(connection, [marked] * 6).count(MARKER) == 1


def test_chat_merges_neighbours_and_shows_a_tools_image_after_all_the_results():
    sent = body(connection_for("openai-chat"), AWKWARD_HISTORY)["messages"]
    assert [m["role"] for m in sent[:7]] == [
        "system",
        "user",
        "assistant",
        "tool",
        "tool",
        "user",
        "assistant",
    ]
    assert sent[0]["content"] == "Be brief.\n\nBe kind."
    assert sent[5]["content"][1]["image_url"]["url"] == PICTURE.url


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({}, "max_tokens"),
        ({"flavor": "openai"}, "max_completion_tokens"),
        ({"cap_parameter": "max_completion_tokens"}, "max_completion_tokens"),
    ],
)
def test_the_name_of_chats_cap(settings, name):
    sent = body(connection_for("openai-chat", **settings), HELLO, max_output_tokens=7)
    assert {key: value for key, value in sent.items() if "max" in key} == {name: 7}


def test_compatibles_get_what_they_demand_of_a_call_made_elsewhere():
    def reply(flavor, call_id="functions.read:0"):
        return body(connection_for("openai-chat", flavor=flavor), HELLO + round_of(call_id))["messages"][1]

    assert "reasoning_content" not in reply("generic")
    assert reply("deepseek")["reasoning_content"] == reply("kimi")["reasoning_content"] == " "
    assert reply("kimi")["tool_calls"][0]["id"] == "functions.read:0"
    assert reply("gemini")["tool_calls"][0]["extra_content"]["google"]["thought_signature"]
    assert len(reply("mistral")["tool_calls"][0]["id"]) == 9
    assert len(reply("openai", "x" * 41)["tool_calls"][0]["id"]) <= 40


@every_wire
def test_a_reply_of_nothing_but_reasoning_does_not_spoil_later_requests(wire):
    connection = connection_for(wire)
    reply = Message("assistant", (Reasoning("Hmm"),), cut=True, origin=connection.origin)
    assert "(empty)" in json.dumps(history_of(body(connection, [*HELLO, reply, *HELLO]))[1])


@every_wire
def test_reasoning_is_sent_only_if_the_connection_says_that_it_replays_it(wire):
    connection = connection_for(wire)
    reply = Message(
        "assistant", (Reasoning("Hmm", {"signature": "s"}), Text("Yes")), origin=connection.origin
    )
    assert b"Hmm" in encoded(connection, [*HELLO, reply])
    assert b"Hmm" not in encoded(replace(connection, replays_reasoning=False), [*HELLO, reply])


def test_mistral_never_sees_a_user_message_straight_after_a_result():
    sent = body(connection_for("openai-chat", flavor="mistral"), HELLO + round_of("a") + HELLO)["messages"]
    assert [message["role"] for message in sent] == ["user", "assistant", "tool", "assistant", "user"]


@every_wire
def test_an_encoder_that_goes_on_gives_the_bytes_of_one_that_starts_afresh(wire):
    plain, progress = Connection(wire, "model"), Progress()
    grown = [AWKWARD_HISTORY[:end] for end in range(1, len(AWKWARD_HISTORY) + 1)]
    for connection in plain, connection_for(wire):
        for messages in [*grown, AWKWARD_HISTORY, AWKWARD_HISTORY[3:], *reversed(grown)]:
            sent = WIRES[wire].encode_request(connection, Request(messages), progress)
            assert sent == encoded(connection, messages)


@every_wire
def test_an_encoder_keeps_nothing_of_the_histories_before_the_last(wire):
    connection, progress = connection_for(wire), Progress()
    tracemalloc.start()
    try:
        for number in range(100):
            messages = (Message.user("Hello"), *round_of(f"{number}{'x' * 10_000}"))
            WIRES[wire].encode_request(connection, Request(messages), progress)
        assert tracemalloc.get_traced_memory()[0] < 500_000
    finally:
        tracemalloc.stop()


@every_wire
def test_an_encoder_goes_back_to_whatever_has_changed(wire):
    chance, connection, progress = random.Random(1), connection_for(wire), Progress()
    pieces = [HELLO, round_of("a"), round_of("a", "b"), AWKWARD_HISTORY[4:7], [Message.assistant("Yes.")]]
    history = []
    for _ in range(300):
        at = chance.choice([len(history), max(0, len(history) - 2), chance.randint(0, len(history))])
        history[at : at + chance.randrange(3)] = chance.choices(pieces, k=chance.randrange(3))
        messages = tuple(message for piece in history for message in piece)
        sent = WIRES[wire].encode_request(connection, Request(messages), progress)
        assert sent == encoded(connection, messages)
