"""Four real processes want the same sessions."""

import os
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager

import pytest

from foldlog import events
from tests.engine.store import racing_host
from tests.engine.store.support import finish
from tests.postgres_server import running_server

HOSTS = "wxyz"


class Reports(defaultdict):
    def __init__(self, stream):
        super().__init__(list)
        self._stream = stream

    def read_until(self, condition):
        while not condition() and (line := self._stream.readline()):
            kind, *words = line.split()
            assert kind != "failed", line
            self[kind].append(tuple(words))

    def await_progress(self, heads):
        """Until all hosts have made requests, some have lost, and twelve messages beyond `heads` have won."""
        start = len(self["request"])

        def has_progressed():
            won = sum(int(position) > heads.get(id, 0) for id, position, _ in self["acknowledged"])
            return (
                won >= 12 and self["conflict"] and {name for _, name in self["request"][start:]} == set(HOSTS)
            )

        self.read_until(has_progressed)
        assert has_progressed()


@contextmanager
def racing(target):
    """Any error but `Conflict`, such as "database is locked", ends a host and fails the test."""
    with ExitStack() as stack:
        reading, writing = os.pipe()
        reports, hosts = Reports(stack.enter_context(open(reading))), []
        for name in HOSTS:
            command = [sys.executable, "-P", racing_host.__file__, str(target), name]
            pipe = subprocess.PIPE
            hosts.append(subprocess.Popen(command, stdin=pipe, stdout=writing, stderr=pipe, text=True))
            stack.callback(hosts[-1].kill)
        os.close(writing)
        reports.read_until(lambda: len(reports["ready"]) == len(HOSTS))
        for host in hosts:
            print("go", file=host.stdin, flush=True)
        yield reports
        for host in hosts:
            host.stdin.close()
            host.stdin = None
        reports.read_until(lambda: False)
        for host in hosts:
            finish(host)


async def assert_orderly(engine, reports):
    assert (await engine.verify()).damage == ()
    assert max(Counter(reports["tool"]).values()) == 1
    logs = {id: [record.event for record in await engine.log.read(id)] for id in racing_host.SESSIONS}
    for id, position, text in reports["acknowledged"]:
        assert logs[id][int(position) - 1].message.text == text
    for effect, intent in ("tool", events.ToolStarted), ("request", events.RequestStarted):
        intents = {id: sum(isinstance(event, intent) for event in log) for id, log in logs.items()}
        assert Counter(id for id, _ in reports[effect]) == Counter(intents)


async def test_losers_get_conflict_before_their_next_effect(shared, open_engine):
    with racing(shared) as reports:
        reports.await_progress({})
    await assert_orderly(await open_engine(shared), reports)


@pytest.mark.outside
@pytest.mark.skipif(
    "FOLDLOG_POSTGRES_BIN" not in os.environ, reason="needs PostgreSQL: run under .ci/postgres"
)
async def test_hosts_carry_on_and_lose_nothing_when_the_server_crashes(open_engine):
    with running_server() as server:
        with racing(server.url) as reports:
            reports.await_progress({})
            server.crash()
            server.start()
            engine = await open_engine(server.url)
            reports.await_progress({id: await engine.log.head(id) for id in racing_host.SESSIONS})
        await assert_orderly(engine, reports)
        await engine.close()
