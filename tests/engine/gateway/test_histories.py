"""What the gateway remembers of earlier requests never changes how it reads one."""

import json
import random
import tracemalloc
from dataclasses import replace

import pytest

from foldlog.engine.gateway import bodies, histories
from foldlog.engine.gateway.memory import Memory
from foldlog.engine.gateway.refusals import Refused, Unmanageable
from foldlog.engine.gateway.requests import RequestReader
from foldlog.engine.wires.prefills import as_sent
from foldlog.engine.wires.registry import ANTHROPIC, OPENAI_CHAT, OPENAI_RESPONSES
from tests.engine.gateway.clients import user
from tests.engine.wires import client_bodies
from tests.engine.wires.client_bodies import turn

STYLES = [{}, {"separators": (",", ":"), "ensure_ascii": False}, {"indent": 1}]


async def read(reader, wire, body, owner="ann", endpoint="", **style):
    data = body if isinstance(body, bytes) else json.dumps(body, **style).encode("utf-8", "surrogatepass")
    return await reader.read(bodies.split(data, wire), wire, endpoint, owner)


def rounds(count):
    return [
        item
        for number in range(count)
        for item in (turn("assistant", f"Yes {number}."), user(f"And {number}?"))
    ]


@pytest.mark.parametrize(
    ("wire", "samples"),
    [
        (OPENAI_CHAT, client_bodies.CHAT),
        (ANTHROPIC, client_bodies.ANTHROPIC),
        (OPENAI_RESPONSES, client_bodies.RESPONSES),
    ],
)
@pytest.mark.parametrize("joined", [2, 16])
async def test_a_history_that_is_read_in_segments_is_the_one_that_is_decoded_whole(
    monkeypatch, wire, samples, joined
):
    monkeypatch.setattr(histories, "_SEGMENTS_JOINED", joined)
    chance, reader, history, managed = random.Random(3), RequestReader(), [], 0
    pieces = [[user("Café ☕ }, {")], [turn("assistant", "Ja.")], [user("Go")], rounds(2)] * 2
    pieces += [body[wire.history_field] for body in samples if isinstance(body.get(wire.history_field), list)]
    for _ in range(400):
        at = chance.choice([len(history), len(history), chance.randint(0, len(history))])
        history[at : at + chance.randrange(2)] = [chance.choice(pieces)]
        history = history[-3:] if len(history) > 9 else history
        items = [item for piece in history for item in piece]
        body = {"model": "m", wire.history_field: items[: len(items) - chance.randrange(3)]}
        try:
            asked = await read(reader, wire, body, **STYLES[len(history) // 4])
        except Unmanageable:
            with pytest.raises(Unmanageable):
                await read(RequestReader(), wire, body)
            continue
        whole = wire.decode_request(body, asked.connection.origin).request.messages
        assert as_sent((*asked.system, *[said.message for said in asked.history])) == whole
        assert asked.history == (await read(RequestReader(), wire, body)).history
        managed += 1
    assert managed > 100


async def test_only_what_is_new_to_an_owner_is_decoded():
    decoded, reader = [], RequestReader()

    def decode_items(items, *place):
        decoded.extend(items)
        return OPENAI_CHAT._decode_items(items, *place)

    async def count(history, owner="ann"):
        decoded.clear()
        await read(reader, replace(OPENAI_CHAT, _decode_items=decode_items), {"messages": history}, owner)
        return len(decoded)

    assert await count([user("Go"), *rounds(50)]) == 101
    assert await count([user("Go"), *rounds(51)]) == 2
    assert await count([turn("system", "It is noon."), user("Go"), *rounds(51)]) == 2
    assert await count([user("Go"), *rounds(51)[20:]]) == 0
    assert await count([user("Go"), *rounds(51)], owner="bob") == 103


async def test_long_histories_that_take_turns_are_recalled_in_few_steps_and_survive_edits(monkeypatch):
    reader, recalls, recall = RequestReader(), [], Memory.get
    monkeypatch.setattr(Memory, "get", lambda self, key: recalls.append(key) or recall(self, key))
    for count in range(400, 404):
        for task in "AB":
            recalls.clear()
            await read(reader, OPENAI_CHAT, {"messages": [user(task), *rounds(count)]})
    assert len(recalls) < 50
    for at in 1, 2, 33, 34, 400, 799:
        for rest in [], [user("Also"), *rounds(403)[at:]]:
            body = {"messages": [user("B"), *rounds(403)[:at], *rest]}
            asked = await read(reader, OPENAI_CHAT, body)
            assert asked.history == (await read(RequestReader(), OPENAI_CHAT, body)).history


async def test_a_history_that_goes_to_another_endpoint_is_that_endpoints_own():
    reader, body = RequestReader(), {"messages": [user("Go"), *rounds(2)]}
    for endpoint in "http://localhost/api", "http://localhost/api/v1":
        asked = await read(reader, OPENAI_CHAT, body, endpoint=endpoint)
        assert {said.message.origin for said in asked.history} == {asked.connection.origin}


@pytest.mark.parametrize("text", ["x" * 20_000, "😀" + "x" * 20_000], ids=["plain", "with an emoji"])
async def test_remembered_histories_take_no_more_memory_than_the_limit(monkeypatch, text):
    monkeypatch.setattr(histories, "REMEMBERED_BYTES", limit_bytes := 2**21)
    reader, held_bytes = RequestReader(), []
    tracemalloc.start()
    try:
        for number in range(150):
            await read(reader, OPENAI_CHAT, {"messages": [user(f"{number} {text}")]})
            held_bytes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert limit_bytes / 2 < max(held_bytes) < limit_bytes * 1.1


async def test_a_history_of_megabytes_may_hold_a_lone_surrogate():
    text = "\ud83d" + "x" * 2**20
    asked = await read(RequestReader(), OPENAI_CHAT, {"messages": [user(text)], "\ud83d": 1})
    assert asked.history[0].message.text == text


@pytest.mark.parametrize("place", [b'"messages":[{"role":"user","content":"\xff"}]', b'"tools":["\xff"]'])
async def test_bytes_that_are_not_utf8_are_refused(place):
    with pytest.raises(Refused, match="not a JSON object"):
        await read(RequestReader(), OPENAI_CHAT, b'{"messages":[],%s}' % place)


def test_memory_keeps_what_is_asked_for_and_forgets_the_rest():
    memory = Memory(limit_bytes=100)
    for number in range(100):
        memory.put(number, str(number), size_bytes=10)
        assert memory.get(0) == "0"
    assert (memory.get(50), memory.get(99)) == (None, "99")
