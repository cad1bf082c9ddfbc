"""The latency that the gateway adds to a request, beside that of LiteLLM's proxy, in one run.

    python -m venv /tmp/litellm && /tmp/litellm/bin/pip install 'litellm[proxy]'
    python benchmarks/gateway_latency.py --litellm /tmp/litellm/bin/litellm

All is on loopback, and the upstream is a stub that answers at once. Each conversation is a tool loop that
grows by one round with every request, from 20 messages below the size to 20 above it. The same body goes to
the upstream and to each proxy in a shuffled order, and what a proxy adds is its time less the direct one.
A conversation's first request, which brings its whole history, is reported apart.
LiteLLM is set up for Chat Completions, so only the two `chat` clients can be compared with it.
"""

import argparse
import http.client
import json
import multiprocessing
import os
import random
import secrets
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import product
from pathlib import Path

from gateway_clients import CLIENTS, call_of, prose, run_upstream

KEY = f"sk-{secrets.token_hex(32)}"  # LiteLLM does not start without a master key
ROUNDS = 20
PAUSE_SECONDS = 0.01
"""LiteLLM works on for some 4 ms after it has answered, which must not fall into the next timing."""
STARTUP_SECONDS = 180
LITELLM_OFFLINE = {
    "LITELLM_TELEMETRY": "False",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "OTEL_SDK_DISABLED": "true",
    "LITELLM_LOG": "ERROR",
    **{
        f"LITELLM_LOCAL_{name}": "True"
        for name in (
            "MODEL_COST_MAP",
            "ANTHROPIC_BETA_HEADERS",
            "AUTOROUTER_PRESETS",
            "BLOG_POSTS",
            "POLICY_TEMPLATES",
        )
    },
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def connect(port, is_starting=lambda: True):
    deadline = time.monotonic() + STARTUP_SECONDS
    while time.monotonic() < deadline and is_starting():
        with suppress(ConnectionError):
            (connection := http.client.HTTPConnection("127.0.0.1", port)).connect()
            return connection
        time.sleep(0.1)
    sys.exit(f"The program on port {port} did not start.")


@contextmanager
def running(command, **options):
    """Gives the port that the program listens on."""
    port = free_port()
    with subprocess.Popen([*command, "--port", str(port)], stdout=subprocess.DEVNULL, **options) as process:
        try:
            connect(port, lambda: process.poll() is None).close()
            yield port
        finally:
            process.terminate()


def started_upstream():
    """Its port and its base URL. It ends with this process."""
    multiprocessing.Process(target=run_upstream, args=[port := free_port()], daemon=True).start()
    connect(port).close()
    return port, f"http://127.0.0.1:{port}/v1"


def gateway(upstream, scratch):
    return running(
        [sys.executable, "-m", "foldlog", "serve", "--upstream", upstream, "--db", scratch / "gateway.db"]
    )


def litellm(program, upstream, scratch):
    model = {"model": "openai/stub", "api_base": upstream, "api_key": "any"}
    config = {
        "model_list": [{"model_name": "stub", "litellm_params": model}],
        "litellm_settings": {"telemetry": False},
    }
    (scratch / "litellm.yaml").write_text(json.dumps(config))
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(scratch),
        "LITELLM_MASTER_KEY": KEY,
        **LITELLM_OFFLINE,
    }
    return running(
        [program, "--config", scratch / "litellm.yaml", "--host", "127.0.0.1"], env=environment, cwd=scratch
    )


def timed_ms(connection, client, body, expected):
    headers = {"content-type": "application/json", "authorization": f"Bearer {KEY}"}
    time.sleep(PAUSE_SECONDS)
    started = time.perf_counter()
    connection.request("POST", client.path, body, headers)
    response = connection.getresponse()
    data = response.read()
    elapsed_ms = 1_000 * (time.perf_counter() - started)
    assert response.status == 200, data
    assert f'"{expected.id}"'.encode() in data, data
    return elapsed_ms


def converse(ports, client, size, characters, chance):
    """Yields, for each request of one conversation, the milliseconds that each proxy added."""
    connections = {name: connect(port) for name, port in ports.items()}
    history = [{"role": "user", "content": f"Task {chance.random()}"}]
    for call in map(call_of, range((size + ROUNDS) // 2)):
        if len(history) + 1 >= size - ROUNDS:  # with the system text
            body = client.body(history)
            order = chance.sample([*connections], len(connections))
            times = {name: timed_ms(connections[name], client, body, call) for name in order}
            yield {name: times[name] - times["direct"] for name in ports if name != "direct"}
        history += client.round(call, prose(characters, chance))


def measure(ports, client, size, options):
    chance, firsts, rest = random.Random(f"{client} {size}"), defaultdict(list), defaultdict(list)
    conversation = partial(converse, ports, CLIENTS[client], size, options.characters, chance)
    list(conversation())  # warms each program up
    for _ in range(options.conversations):
        for index, added in enumerate(conversation()):
            for name, milliseconds in added.items():
                (rest if index else firsts)[name].append(milliseconds)
    for name, added in rest.items():
        p99 = statistics.quantiles(added, n=100, method="inclusive")[-1]
        figures = f"{statistics.median(added):.1f} | {p99:.1f} | {statistics.median(firsts[name]):.1f}"
        print(f"| {client} | {size:,} | {name} | {figures} |", flush=True)
    return {name: statistics.median(added) for name, added in rest.items()}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--litellm", type=os.path.abspath, help="LiteLLM's program; without it, the gateway alone"
    )
    parser.add_argument("--clients", nargs="+", choices=[*CLIENTS, "all"], default=["chat"])
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 1_000], help="in messages")
    parser.add_argument("--conversations", type=int, default=50, help="for each size")
    parser.add_argument("--characters", type=int, default=1_000, help="in each tool result")
    options = parser.parse_args()
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        port, upstream = started_upstream()
        ports = {"direct": port, "foldlog": stack.enter_context(gateway(upstream, scratch))}
        if options.litellm:
            ports["LiteLLM"] = stack.enter_context(litellm(options.litellm, upstream, scratch))
        print("| Client | Messages | Proxy | Median ms added | p99 | First request |")
        print("|---|--:|---|--:|--:|--:|")
        runs = product(CLIENTS if "all" in options.clients else options.clients, options.sizes)
        medians = {run: measure(ports, *run, options) for run in runs}
    for (client, size), median in medians.items() if options.litellm else ():
        print(f"{client}, {size:,} messages: foldlog / LiteLLM = {median['foldlog'] / median['LiteLLM']:.2f}")


if __name__ == "__main__":
    main()
