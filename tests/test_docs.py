"""The manual's code runs, its links lead somewhere, and its lists are complete."""

import os
import re
import shutil
import socket
import sys
import tomllib
from pathlib import Path
from pkgutil import resolve_name

import pytest

import foldlog
from foldlog import replay, testing, types
from foldlog.cli import COMMANDS, main
from foldlog.projections.events import EVENT_TYPES
from tests.cli.support import served
from tests.manual import LEFT_TO_CI, PAGES, POSTGRES_URL, ROOT, Reader, blocks_of, prose_of
from tests.replay import transcripts

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["demo", "--folder", str(folder)])
    return folder


@pytest.fixture
def reader(page, request, cli, tmp_path, monkeypatch):
    """At home in a folder with a transcript or two, and with the demo's database if the page uses it."""
    if any("foldlog-demo.db" in block.code for block in blocks_of(page)):
        shutil.copytree(request.getfixturevalue("demo"), tmp_path, dirs_exist_ok=True)
    transcripts.write(tmp_path / "rollout.jsonl", transcripts.codex_sample())
    transcripts.write(tmp_path / ".claude/projects/shop/session.jsonl", transcripts.claude_sample())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("COLUMNS", "120")
    for variable in "OPENAI_API_KEY", "ANTHROPIC_API_KEY", "FOLDLOG_API_KEY":
        monkeypatch.setenv(variable, "synthetic-key")
    monkeypatch.setattr(socket, "getaddrinfo", loopback_only(socket.getaddrinfo))
    with served(testing.SimulatedProvider()) as url, Reader(request, cli, url) as reader:
        yield reader


def loopback_only(look_up):
    def guarded(host, *arguments, **options):
        assert host == "127.0.0.1", "A page's code may contact no real host"
        return look_up(host, *arguments, **options)

    return guarded


def runnable(page):
    blocks = [block for block in blocks_of(page) if block.language != "text"]
    return [block for block in blocks if not (block.language == "sh" and LEFT_TO_CI.search(block.code))]


def marked(page):
    needs_postgres = any(POSTGRES_URL.search(block.code) for block in runnable(page))
    return pytest.param(page, id=page.name, marks=[pytest.mark.outside] * needs_postgres)


@pytest.mark.parametrize("page", [marked(page) for page in PAGES if runnable(page)])
def test_the_code_runs(page, reader):
    has_postgres = "FOLDLOG_POSTGRES_URL" in os.environ
    blocks = [block for block in runnable(page) if has_postgres or not POSTGRES_URL.search(block.code)]
    for block in blocks:
        reader.carry_out(block)
    if blocks != runnable(page):
        pytest.skip("the other blocks ran, but some need FOLDLOG_POSTGRES_URL: run under .ci/postgres")


@each_page
def test_no_code_escapes_the_run(page):
    assert {block.language for block in blocks_of(page)} <= {"python", "sh", "console", "json", "text"}
    assert not re.search(r"\n\n {4}\S", prose_of(page)), "Fence the indented block, and name its language"


def test_ci_runs_the_commands_of_the_readme():
    commands = [block.code.strip() for block in blocks_of(ROOT / "README.md") if block.language == "sh"]
    script = (ROOT / ".ci/run").read_text()
    assert [command in script for command in commands] == [True, True]


@each_page
def test_the_files_and_extras_that_it_names_exist(page):
    text = page.read_text("utf-8")
    folders = r"\.ci|benchmarks|engine|examples|projections|replay|src|tests"
    paths = re.findall(rf"(?<![\w/.~-])(?:{folders})/[\w./-]*\w", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {extra for named in re.findall(r"'\.\[(.+?)\]'", text) for extra in named.split(",")} <= set(
        extras
    )


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_the_links_lead_somewhere(page):
    def leads_somewhere(link):
        name, _, anchor = link.partition("#")
        file = page.parent / name if name else page
        return file.exists() and (not anchor or anchor in anchors_of(file))

    links = re.findall(r'(?:\]\(|src(?:set)?=")(?!https?:)([^)"]+)', prose_of(page))
    assert [link for link in links if not leads_somewhere(link)] == []


def missing(names, page, form="`{}"):
    text = (ROOT / page).read_text("utf-8")
    return [name for name in names if not re.search(rf"{re.escape(form.format(name))}(?![\w-])", text)]


def public_names(kind):
    return [name for name in dir(kind) if not name.startswith("_")]


def test_the_readme_lists_every_page():
    assert missing([page.name for page in PAGES[1:]], "README.md", "(docs/{}") == []


def test_every_public_name_is_listed():
    for module in foldlog, types, replay, testing:
        assert missing(module.__all__, "docs/api.md") == []
    assert missing(public_names(foldlog.Engine), "docs/api.md", "`engine.{}") == []
    assert missing(public_names(foldlog.Session), "docs/api.md", "`session.{}") == []


def test_every_event_is_listed_and_no_other():
    events = prose_of(ROOT / "docs/log-format.md").partition("## Events")[2]
    assert sorted(re.findall(r"^\| `(\w+\.\w+)` \|", events, re.MULTILINE)) == sorted(EVENT_TYPES)


def test_every_setting_is_listed():
    assert missing(foldlog.Policy.__struct_fields__, "docs/policy.md") == []


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_is_listed_with_its_options(command, cli):
    [row] = re.findall(rf"^\| \[`{command}\b.*", prose_of(ROOT / "docs/command-line.md"), re.MULTILINE)
    page = re.search(r"\]\(([\w.-]*)", row)[1] or "command-line.md"
    options = re.findall(r"^  (--[\w-]+)", cli(command, "--help").out, re.MULTILINE)
    assert missing(options, f"docs/{page}", "{}") == []


LIMITS = {
    "A session's id": "engine.names:MAX_ID_CHARACTERS",
    "Steps in a turn": "engine.decisions.actions:MAX_STEPS",
    "Cut replies in a row": "engine.decisions.decide:MAX_CUTS_IN_A_ROW",
    "Calls of a fold in fragments": "engine.decisions.fragments:MAX_FRAGMENT_CALLS",
    "An event": "engine.store.codec:MAX_EVENT_BYTES",
    "A wait for another writer": "engine.store.sqlite_file:LOCK_TIMEOUT_SECONDS",
    "A search of the catalogue": "engine.catalogue.words:MAX_QUERY_CHARACTERS",
    "Connecting to a provider": "engine.providers.transport:CONNECT_TIMEOUT_SECONDS",
    "A provider's silence": "engine.providers.http_provider:DEFAULT_TIMEOUT_SECONDS",
    "A provider's reply": "engine.providers.transport:MAX_WHOLE_REPLY_BYTES",
    "A provider's stream": "engine.providers.transport:MAX_REPLY_BYTES",
    "A provider's error": "engine.providers.failures:MAX_ERROR_CHARACTERS",
    "A request to the gateway": "engine.gateway.settings:MAX_BODY_BYTES",
    "Items in its history": "engine.gateway.settings:MAX_HISTORY_ITEMS",
    "Nesting of its JSON": "engine.gateway.settings:MAX_DEPTH",
    "One of its headers": "engine.gateway.settings:MAX_HEADER_BYTES",
    "A session's name at the gateway": "engine.gateway.owners:MAX_NAME_CHARACTERS",
    "A `Retry-After`": "engine.gateway.settings:MAX_RETRY_SECONDS",
    "A line of an export": "engine.upkeep.importing:MAX_LINE_BYTES",
    "A line of a transcript": "replay.importers.lines:MAX_LINE_BYTES",
    "Incidents in a report": "replay.report.page:INCIDENTS_SHOWN",
    "A process in a crash test": "replay.testing.crashes.machines:TIMEOUT_SECONDS",
}


def test_the_stated_limits_are_those_of_the_code():
    table = prose_of(ROOT / "docs/guarantees.md").partition("## Limits")[2]

    def stated(what):
        number, unit = re.search(rf"\| {re.escape(what)}.*?\| ([\d,]+) (\w*)", table).groups()
        return int(number.replace(",", "")) * {"KiB": 2**10, "MiB": 2**20}.get(unit, 1)

    in_code = {what: resolve_name(f"foldlog.{constant}") for what, constant in LIMITS.items()}
    assert {what: stated(what) for what in LIMITS} == in_code
