"""The client sends its whole history each time, and the log gets only what is new."""

import asyncio
import base64
import json
import random

import pytest

from foldlog import events
from foldlog.testing import ToolLoop, faults
from tests.engine.gateway.clients import WIRES, Chat, Messages, user
from tests.engine.gateway.rig import assert_transparent

REVISIONS = (events.Rewound, events.MessageDeleted, events.MessageEdited)


def echo(request):
    return f"You said: {request.messages[-1].text}"


async def chatted(rig, provider, turns, **options):
    provider.model = echo
    client = rig.client(**options)
    for number in range(turns):
        await client.turn(f"Note {number}." + " filler" * 50)
    return client


async def test_an_echo_in_another_form_is_the_same_reply(rig, provider):
    provider.reasons = True
    client = rig.client()
    client.history.append(user("Read."))
    while await client.step():
        reply = client.history[-2]
        call = reply["tool_calls"][0]
        call["function"]["arguments"] = json.dumps(json.loads(call["function"]["arguments"]), indent=2)
        client.history[-2] = {
            "tool_calls": [call],
            "refusal": None,
            "content": reply["content"],
            "role": "assistant",
        }
    assert_transparent(provider, client)
    assert not await rig.logged(client.session, REVISIONS)
    assert len(await rig.logged(client.session, events.MessageRestated)) == 3
    await rig.assert_log_rebuilds(client.session, provider.requests)


async def test_an_echo_with_other_words_stays_in_the_session(rig, provider):
    client = await chatted(rig, provider, 1)
    for number in range(3):
        client.history[-1]["content"] = f"Tidied {number}"
        await client.turn("Go on.")
    assert_transparent(provider, client)
    assert len(set(client.sessions)) == 1
    assert not await rig.logged(client.session, REVISIONS)


async def test_moving_cache_markers_void_no_summary_and_leave_none_behind(rig, provider):
    provider.model = ToolLoop(16)
    await rig.start(window=4_000)
    client = rig.client(Messages)
    client.history.append(user([{"type": "text", "text": "Read."}]))
    goes_on = True
    while goes_on:
        marked = client.history[-1]["content"][-1]
        marked["cache_control"] = {"type": "ephemeral"}
        goes_on = await client.step()
        del marked["cache_control"]
    assert {exchange.body.count(b"cache_control") for exchange in provider.main_requests} == {1}
    assert 1 < len(provider.summary_requests) < 6
    assert not await rig.logged(client.session, REVISIONS)
    await rig.assert_log_rebuilds(client.session, provider.requests)


async def test_a_cache_marker_may_move_anywhere_and_each_request_keeps_its_true_digest(rig, provider):
    chance, provider.model, client = random.Random(5), "Noted.", rig.client(Messages)
    for number in range(24):
        client.history.append(user([{"type": "text", "text": f"Note {number}."}]))
        marked = chance.choice([client.history[-1], chance.choice(client.history)])["content"][-1]
        marked["cache_control"] = {"type": "ephemeral"}
        client.fields["system"] = f"Version {number // 10}."
        await client.step()
        del marked["cache_control"]
    assert_transparent(provider, client)
    await rig.assert_log_rebuilds(client.session, provider.requests)


async def test_long_histories_that_come_at_once_each_reach_the_provider_whole(rig, provider):
    clients, provider.model = [rig.client() for _ in range(3)], "Noted."
    for name, client in enumerate(clients):
        client.history = [user(f"I am {name}."), *[{"role": "assistant", "content": "So?"}, user("So.")] * 90]
    await asyncio.gather(*[client.step() for client in clients])
    arrived = sorted(
        (json.loads(exchange.body) for exchange in provider.requests), key=lambda body: str(body["messages"])
    )
    assert arrived == [json.loads(client.sent[0]) for client in clients]


async def test_storage_follows_the_conversation_though_system_tools_and_cap_change_each_time(rig, provider):
    rules = "".join(f"Rule {number} is to be kept. " for number in range(500))
    big = {"type": "function", "function": {"name": "big", "description": rules}}
    client = await chatted(rig, provider, 0)
    client.history.append({})
    sizes = []
    for number in range(20):
        client.history[0] = {"role": "system", "content": f"Time {number**5}. {rules} Left: {99 - number}."}
        client.fields |= {"max_tokens": 900 - number, "tools": [big, *[client.tool] * (number % 2)]}
        await client.turn(f"Note {number}." + " filler" * 100)
        sizes.append(await rig.stored_bytes())
    assert_transparent(provider, client)
    await rig.assert_log_rebuilds(client.session, provider.requests)
    assert sizes[-1] - sizes[-2] < 1.05 * (sizes[3] - sizes[2])
    assert sizes[-1] < 2 * len(client.sent[-1]) < sum(map(len, client.sent)) / 5


async def test_a_changing_cap_and_metadata_do_not_hide_that_the_provider_drops_context(rig, provider):
    provider.model, provider.window, provider.drops_oldest = ToolLoop(12), 4_000, True
    client = rig.client()
    client.history.append(user("Read."))
    while await client.step():
        client.fields |= {"max_tokens": 400 - len(client.sent), "metadata": {"request": len(client.sent)}}
    assert (await rig.logged(client.session, events.FoldStarted))[0].cause == "dropping"


@pytest.mark.parametrize("wire", WIRES)
async def test_another_model_gets_the_history_as_the_client_wrote_it_and_a_new_baseline(rig, provider, wire):
    provider.reasons = True
    await (client := rig.client(wire)).turn("Read.")
    restated = len(await rig.logged(client.session, events.MessageRestated))
    client.fields["model"] = "another"
    client.history.append(user("Again."))
    provider.inject(faults.auth_failure())
    await client.post()
    assert_transparent(provider, client)
    assert (await rig.state(client.session)).baseline.reason == "connection_changed"
    assert len(await rig.logged(client.session, events.MessageRestated)) <= restated + 1


async def test_a_resent_request_is_asked_again_and_stores_its_history_once(rig, provider):
    client = await chatted(rig, provider, 5)
    client.history.append(user("Short."))
    before = await rig.stored_bytes()
    for _ in range(4):
        await client.post()
    assert_transparent(provider, client)
    assert len(set(client.sessions)) == 1
    assert await rig.stored_bytes() - before < len(client.sent[-1]) / 2
    await rig.assert_log_rebuilds(client.session, provider.requests)
    assert len(list((await rig.state(client.session)).view.messages())) == 12


async def test_a_retry_keeps_a_fold_that_reached_the_last_message(rig, provider):
    client = rig.client()
    client.history.append(user("Read."))
    await client.step()
    provider.inject(
        faults.error(400, '{"error": {"code": "context_length_exceeded", "message": "Too long"}}')
    )
    await client.post()
    await client.post()
    assert len(provider.summary_requests) == 1
    assert provider.requests[-1].body == provider.requests[-2].body


async def test_two_conversations_with_one_opening_part_and_each_keeps_its_session(rig, provider):
    numbers = iter(range(99))
    provider.model = lambda request: f"Reply {next(numbers)}"
    one, other = rig.client(), rig.client()
    for text in "Hello", "Go on", "And on", "End":
        await one.turn(text)
        await other.turn(text)
    assert len(set(one.sessions[1:])) == len(set(other.sessions[1:])) == 1
    assert one.session != other.session
    for client in one, other:
        shown = (await rig.state(client.session)).view.messages()
        assert [message.text for message in shown] == [message["content"] for message in client.history]


async def test_identical_requests_at_once_do_not_wait_for_each_other(rig, provider):
    client = await chatted(rig, provider, 1)
    for history in [user("Hello")], [*client.history, user("Go on")]:
        slow, quick = rig.client(), rig.client()
        slow.history, quick.history = list(history), list(history)
        hang = provider.inject(faults.hang())
        waiting = asyncio.create_task(slow.step())
        await hang.reached.wait()
        await quick.step()
        hang.release()
        await waiting
        assert slow.session != quick.session
        for one in slow, quick:
            assert len(list((await rig.state(one.session)).view.messages())) == len(history) + 1


async def test_a_shortened_history_branches_off_and_copies_nothing(rig, provider):
    client = await chatted(rig, provider, 6)
    trunk, branch, before = client.session, rig.client(), await rig.stored_bytes()
    branch.history = client.history[:8]
    await branch.turn("Another way.")
    assert await rig.logged(branch.session, events.Forked) == [events.Forked(trunk)]
    assert await rig.stored_bytes() - before < 500
    await client.turn("The first way.")
    assert client.session == trunk
    assert not await rig.logged(trunk, REVISIONS)


@pytest.mark.parametrize("name", [None, "mine"])
async def test_a_sliding_window_and_cleared_results_are_revisions_of_one_session(rig, provider, name):
    client = rig.client(name=name)
    await client.turn("Read.")
    await client.turn("Read more.")
    client.history[2]["content"] = "[cleared]"
    await client.turn("And more.")
    del client.history[:8]
    await client.turn("And the rest.")
    assert_transparent(provider, client)
    assert len(set(client.sessions)) == 1
    assert len(await rig.logged(client.session, events.MessageEdited)) == 1
    assert len(await rig.logged(client.session, events.ToolFinished)) == 12


async def test_a_passing_reminder_at_the_end_costs_no_fold(rig, provider):
    provider.model = ToolLoop(16)
    await rig.start(window=4_000)
    client = rig.client()
    client.history.append(user("Read."))
    while client.take(
        (await client.post({**client.body, "messages": [*client.history, user("Be brief.")]})).json
    ):
        pass
    assert len(set(client.sessions)) == 1
    assert 1 < len(provider.summary_requests) < 6


async def test_an_edit_in_folded_history_voids_the_summary(rig, provider):
    await rig.start(window=1_000)
    client = await chatted(rig, provider, 10)
    assert (await rig.state(client.session)).view.summary
    await rig.start(window=100_000)
    client.history[2] = user("Something else.")
    await client.turn("Go on.")
    assert json.loads(provider.requests[-1].body) == json.loads(client.sent[-1])
    assert len(set(client.sessions)) == 1


async def test_one_key_never_reaches_the_session_of_another(rig, provider):
    ann = await chatted(rig, provider, 2, name="shared")
    position = (await rig.state(ann.session)).position
    for name in None, "shared", ann.session:
        bob = rig.client(key="key-of-bob", name=name)
        bob.history = list(ann.history)
        await bob.turn("Go on.")
        assert bob.session != ann.session
        assert not await rig.logged(bob.session, events.Forked)
    assert (await rig.state(ann.session)).position == position


async def test_a_session_that_left_memory_goes_on_with_its_folds(rig, provider):
    provider.model = ToolLoop(14)
    await rig.start(window=4_000, resident_sessions=1)
    clients = [rig.client(), rig.client(key="key-of-bob")]
    for client in clients:
        client.history.append(user("Read."))
    while all([await client.step() for client in clients]):
        pass
    assert [len(set(client.sessions)) for client in clients] == [1, 1]
    assert len(provider.summary_requests) == 2 * (await rig.state(clients[0].session)).totals.folds < 10
    assert (
        b"foldlog_resident_sessions 1\n"
        in (await rig.request("GET", "/metrics", headers={"x-foldlog-token": rig.gateway.token})).body
    )


async def test_a_write_by_another_process_is_caught_up_with(rig, provider, open_engine):
    client = await chatted(rig, provider, 2)
    await (await (await open_engine()).session(client.session)).append("From elsewhere.")
    await client.turn("Go on.")
    assert_transparent(provider, client)
    assert len(set(client.sessions)) == 1


@pytest.mark.parametrize("name", [None, "mine"])
async def test_a_session_that_was_deleted_starts_again_from_the_clients_history(
    rig, provider, open_engine, name
):
    client = await chatted(rig, provider, 2, name=name)
    await (await open_engine()).delete(client.session)
    await client.turn("Go on.")
    assert_transparent(provider, client)
    await rig.assert_log_rebuilds(client.session, provider.requests[-1:])


async def test_an_encrypted_log_finds_its_sessions_after_a_restart(rig, provider, monkeypatch):
    monkeypatch.setenv("FOLDLOG_KEY", base64.b64encode(bytes(range(32))).decode())
    rig.path = rig.path.with_name("encrypted.db")
    await rig.start()
    client = await chatted(rig, provider, 2)
    await rig.start()
    await client.turn("Go on.")
    assert len(set(client.sessions)) == 1


@pytest.mark.parametrize(("wire", "name"), [(Chat, None), (Chat, "mine"), (Messages, None)])
async def test_whatever_a_client_does_to_its_history_the_provider_gets_just_that(rig, provider, wire, name):
    chance, provider.model = random.Random(7), ToolLoop(2, parallel=2)
    client = rig.client(wire, name=name)
    client.history, earlier = [user("Read.")], []
    for number in range(40):
        history = client.history
        at = chance.randrange(len(history))
        match chance.choice(["grow", "grow", "edit", "cut", "drop", "insert", "return"]):
            case "edit" if isinstance(history[at]["content"], str):
                history[at] = {**history[at], "content": chance.choice(["Same.", f"Edit {number}."])}
            case "cut":
                del history[at + 1 :]
            case "drop" if at:
                del history[at : at + chance.choice([1, 2, 3])]
            case "insert":
                history.insert(at, user("Same."))
            case "return" if earlier:
                history[:] = chance.choice(earlier)
        history += [user("Go on.")] if history[-1]["role"] == "assistant" else []
        if (answer := await client.post()).status == 200:
            client.take(answer.json)
            earlier.append(list(history))
        else:
            history[:] = earlier[-1]
    assert_transparent(provider, client)


@pytest.mark.parametrize("remains", [None, b"", b"Not a database. " * 64])
async def test_a_lost_index_is_made_again_from_the_log(rig, provider, remains):
    await rig.start(window=1_000)
    trunk, branch = await chatted(rig, provider, 10), rig.client()
    branch.history = trunk.history[:4]
    await branch.turn("Another way.")
    await (await rig.engine.session("of-the-library")).append("Hello.")
    await rig.stop()
    index = rig.path.with_name(f"{rig.path.name}-index")
    index.unlink() if remains is None else index.write_bytes(remains)
    await rig.start(window=1_000)
    for client in branch, trunk:
        await client.turn("Go on.")
        assert len(set(client.sessions)) == 1
    assert b"Summary so far" in provider.requests[-1].body
