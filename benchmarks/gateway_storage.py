"""What the gateway stores, beside what its client sends, for tool loops of growing length.

python benchmarks/gateway_storage.py
"""

import random
import sys
import tempfile
from pathlib import Path

from gateway_clients import Chat, call_of, prose
from gateway_latency import connect, gateway, started_upstream, timed_ms

RESULT_CHARACTERS = 1_000


def converse(port, rounds):
    """The bytes of the last request, and of all."""
    connection, chance, sizes = connect(port), random.Random(0), []
    client, history = Chat(), [{"role": "user", "content": "Read on."}]
    for call in map(call_of, range(rounds)):
        body = client.body(history)
        timed_ms(connection, client, body, call)
        sizes.append(len(body))
        history += client.round(call, prose(RESULT_CHARACTERS, chance))
    return sizes[-1], sum(sizes)


def main():
    _, upstream = started_upstream()
    print("| Requests | Last request, kB | All requests, kB | All files, kB |\n|--:|--:|--:|--:|")
    for rounds in map(int, sys.argv[1:] or (100, 1_000)):
        with tempfile.TemporaryDirectory() as scratch:
            with gateway(upstream, Path(scratch)) as port:
                last, total = converse(port, rounds)
            stored = sum(file.stat().st_size for file in Path(scratch).iterdir())
        print(f"| {rounds:,} | {last // 1_000:,} | {total // 1_000:,} | {stored // 1_000:,} |")


if __name__ == "__main__":
    main()
