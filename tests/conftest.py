"""Real databases, the command line, and engines that never wait before a retry and are closed afterwards."""

import gc
import io
import os
import secrets
import shutil

import pytest

import foldlog
from foldlog.cli import main
from tests.cli.support import Ran

_OUTSIDE_FIXTURES = {"postgres_url", "llama_url", "ollama_url", "chromium"}
POSTGRES = pytest.param("postgres", marks=pytest.mark.outside)


def pytest_configure(config):
    config.addinivalue_line("markers", "outside: needs a server, a browser, real clients or the gauntlet")
    if hasattr(config, "workerinput"):  # xdist's own thread only waits for its next message
        config.addinivalue_line("filterwarnings", "ignore:This process .* is multi-threaded")
    # Or each of the hundred interpreters that the tests start would compile foldlog anew.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_itemcollected(item):
    if _OUTSIDE_FIXTURES.intersection(item.fixturenames):
        item.add_marker("outside")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported now lives to the end, and is so much that looking it over takes seconds."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture
def chromium():
    return shutil.which("chromium") or pytest.skip("chromium is not on the PATH")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agents.db"


@pytest.fixture
def postgres_url():
    """A fresh schema on the server."""
    if not (server := os.environ.get("FOLDLOG_POSTGRES_URL")):
        pytest.skip("needs PostgreSQL at FOLDLOG_POSTGRES_URL: run under .ci/postgres")
    import psycopg

    schema = f"test_{secrets.token_hex(8)}"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
        yield f"{server}{'&' if '?' in server else '?'}options=-csearch_path%3D{schema}"
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["memory", "sqlite", POSTGRES])
def target(request, path):
    """Every kind of database. A test that takes this is part of the stores' contract."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres_url")
    return {"memory": ":memory:", "sqlite": path}[request.param]


@pytest.fixture(params=["sqlite", POSTGRES])
def shared(request, path):
    """Every kind of database that several hosts can open."""
    return request.getfixturevalue("postgres_url") if request.param == "postgres" else path


@pytest.fixture
def pauses():
    """The seconds that the engines would have waited before each retry."""
    return []


@pytest.fixture
async def open_engine(path, pauses):
    """Opens one more engine on `path`, as another process would."""
    opened = []

    async def sleep(seconds):
        pauses.append(seconds)

    async def open_engine(target=path, **options):
        opened.append(await foldlog.open(target, **{"sleep": sleep, **options}))
        return opened[-1]

    yield open_engine
    for engine in opened:
        await engine.close()


@pytest.fixture
async def engine(open_engine):
    return await open_engine()


@pytest.fixture
def start(engine):
    """Opens the session "test", under `Policy.provider_decides(**policy)`."""

    async def start(provider, *, tools=(), system=None, summariser=None, **policy):
        settings = {"tools": tools, "system": system, "summariser": summariser}
        policy = foldlog.Policy.provider_decides(**policy)
        return await engine.session("test", provider=provider, policy=policy, **settings)

    return start


@pytest.fixture
def reopen(open_engine):
    """Opens the session "test" on an engine that knows only what the file holds."""

    async def reopen(provider=None, **settings):
        return await (await open_engine()).session("test", provider=provider, **settings)

    return reopen


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs a command in this process. Commands start their own event loop, so call it from a plain test."""
    monkeypatch.setenv("COLUMNS", "160")

    def run(*arguments, typed=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed.encode()), encoding="utf-8"))
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        return Ran(exit.value.code or 0, *capsys.readouterr())

    return run
