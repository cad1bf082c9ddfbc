"""The gateway with programs that know nothing of it: the gauntlet, real clients and a real llama-server."""

import asyncio
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import openai
import pytest

from foldlog import events
from foldlog.testing import SimulatedProvider, ToolLoop, facts_in
from tests.engine.gateway.rig import Rig
from tests.live.conftest import server_url

pytestmark = pytest.mark.outside

HERE = Path(__file__).parent
WINDOW, ROUNDS = 6_000, 18  # a page is a thousand simulated tokens


def test_a_plain_client_is_clean_on_every_scenario_of_the_gauntlet():
    folder = os.environ.get("FOLDLOG_GAUNTLET") or pytest.skip("FOLDLOG_GAUNTLET is not set")
    command = [sys.executable, Path(folder, "gauntlet.py"), "--", sys.executable, HERE / "gateway_agent.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout.endswith("18 of 18 finished, 18 clean\n"), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("client", "loops"),
    [("openai", 4), ("anthropic", 2), ("agents", 4), ("langchain", 4), ("pydantic_ai", 6)],
)
async def test_a_real_client_finishes_a_tool_loop_three_windows_long(client, loops, path):
    if not find_spec(client):
        pytest.skip(f"{client} is not installed: it comes with the extra `clients`")
    provider = SimulatedProvider(ToolLoop(ROUNDS), window=WINDOW, reasons=True)
    async with provider.serve() as upstream, Rig(None, path, upstream) as rig:
        command = [sys.executable, HERE / "gateway_clients.py", client, rig.gateway.url]
        environment = {"HOME": str(path.parent)}
        done = await asyncio.to_thread(
            subprocess.run, command, capture_output=True, text=True, env=environment
        )
        assert done.stdout.splitlines() == [f"All done. [[round {ROUNDS} done]]"] * loops, done.stderr

        answered = [asked for asked in provider.main_requests if asked.completion]
        lasts = [asked for asked in answered if not asked.completion.message.calls]
        assert [len(facts_in(asked.request)) for asked in lasts] == [ROUNDS] * loops
        assert [asked.request.streamed for asked in lasts] == [False, True] * (loops // 2)
        sessions = list(await rig.engine.catalogue.sessions())
        assert [(info.usage.steps, info.usage.folds >= 3) for info in sessions] == [
            (ROUNDS + 1, True)
        ] * loops
        for info in sessions:
            assert not await rig.logged(
                info.id, (events.MessageDeleted, events.MessageEdited, events.Rewound)
            )


async def test_a_chat_outgrows_a_real_llama_servers_window_and_goes_on(path):
    # The grammar holds the tiny model's replies to a few words. A summary is free of it.
    grammar = {"grammar": 'root ::= [A-Z] [a-z]{1,8} (" " [a-z]{1,8}){1,3} "."'}
    settings = {"model": "smol", "temperature": 0, "max_tokens": 48, "extra_body": grammar}
    async with (
        Rig(None, path, server_url("FOLDLOG_LLAMA_URL")) as rig,
        openai.AsyncOpenAI(base_url=f"{rig.gateway.url}/v1", api_key="any", max_retries=0) as client,
    ):
        assert [model.id async for model in client.models.list()] == ["smol"]
        messages = []
        for number in range(3):  # about 370 tokens each, in a window of 1,024
            messages.append(
                {
                    "role": "user",
                    "content": f"Note {number}." + " The river is long and the hill is high." * 36,
                }
            )
            if number % 2:
                reply = (
                    (await client.chat.completions.create(messages=messages, **settings)).choices[0].message
                )
            else:
                async with client.chat.completions.stream(messages=messages, **settings) as stream:
                    reply = (await stream.get_final_completion()).choices[0].message
            assert reply.content.endswith(".")
            messages.append({"role": "assistant", "content": reply.content})
        (info,) = await rig.engine.catalogue.sessions()
        rejection = (await rig.logged(info.id, events.RequestFailed))[0].failure
        assert (rejection.kind, rejection.window, info.usage.steps) == ("context_overflow", 1_024, 3)
        assert info.usage.folds + info.usage.truncations >= 1
