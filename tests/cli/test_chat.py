import os
import pty
import select
import signal
import subprocess
import sys

import pytest

from foldlog.testing import SimulatedProvider, faults
from tests.cli.support import assert_one_error, in_engine, served
from tests.support import note, texts


@pytest.fixture
def provider():
    def model(request):
        return f"Reply {len(provider.main_requests)} to {request.messages[-1].text[:20]}"

    provider = SimulatedProvider(model)
    return provider


@pytest.fixture
def arguments(provider, path):
    with served(provider) as base_url:
        yield ["chat", "--base-url", base_url, "--model", "simulated", "--db", str(path), "--retries", "0"]


@pytest.fixture
def chat(cli, arguments):
    return lambda *lines, options=(): cli(*arguments, *options, typed="\n".join(lines))


def stored(path):
    return in_engine(path, lambda engine: engine.session("chat"))


@pytest.mark.parametrize("wire", ["openai-chat", "openai-responses", "anthropic"])
def test_a_chat_goes_on_where_it_stopped(chat, provider, wire):
    first = chat("one", options=["--wire", wire, "--system", "Be brief.", "--context-window", "1000"])
    assert "Reply 1 to one\n· context: " in first.out
    second = chat("two", "/quit", "never", options=["--wire", wire])
    assert "of 1,000 tokens" in second.out
    assert texts(provider.requests[-1].request.messages) == ["Be brief.", "one", "Reply 1 to one", "two"]


def test_piped_input_may_have_a_bom_crlf_and_blank_lines(chat, path):
    chat("\ufeffone\r", "\r", "//etc/hosts\r")
    assert texts(stored(path).view, "user") == ["one", "/etc/hosts"]


def test_retry_and_edit_replace_the_last_reply(chat, path):
    chat("one", "two", "/retry")
    assert texts(stored(path).view)[2:] == ["two", "Reply 3 to two"]
    chat("/edit three", f"/edit #{stored(path).view[0].position} zero")
    assert texts(stored(path).view) == ["zero", "Reply 1 to one", "three", "Reply 4 to three"]


def test_an_edit_of_a_position_with_no_text_replaces_nothing(chat, path):
    assert_one_error(chat("one", "/edit #3"), "/edit #3 TEXT")
    assert texts(stored(path).view) == ["one", "Reply 1 to one"]


def test_compact_and_unfold(chat, path):
    assert "Folded." in chat(note(1), note(2), note(3), "/compact").out
    assert "note 1" in stored(path).summary
    chat("/unfold")
    assert stored(path).summary is None


def test_a_fold_is_told_and_its_hint_can_be_applied(chat, provider, path):
    provider.window, provider.states_numbers = 1_000, False
    out = chat(*map(note, range(5)), "/apply").out
    assert all(words in out for words in ("· rejected: ", "· folded: ", "hint: ", "Ctrl-G or /apply"))
    assert f"is {stored(path).policy.target_window:,}." in out


def test_a_turn_that_an_outage_interrupted_is_resumed(chat, provider, path):
    provider.inject(faults.overload())
    assert_one_error(chat("one", "two"), "Your message is saved")
    assert "Resuming" in chat().out
    assert texts(stored(path).view) == ["one", "Reply 2 to one"]


def test_retry_goes_on_with_a_rejected_turn(chat, provider, path):
    provider.window = 100
    assert_one_error(chat(note(1)), "context_overflow")
    provider.window = 1_000
    assert chat("/retry").status == 0
    assert stored(path).status == "idle"


def test_the_key_comes_from_the_environment_and_is_not_stored(chat, provider, path, monkeypatch):
    monkeypatch.setenv("FOLDLOG_API_KEY", "sk-synthetic")
    chat("one")
    assert provider.requests[0].headers["authorization"] == "Bearer sk-synthetic"
    assert b"sk-synthetic" not in path.read_bytes()
    mistaken = chat("two", options=["--key-env", "sk-synthetic"])
    assert_one_error(mistaken, "--key-env")
    assert "sk-synthetic" not in mistaken.err


def test_an_unknown_command_is_not_sent(chat, provider):
    assert_one_error(chat("/help", "/compress"), "/help lists them")
    assert not provider.requests


def test_at_a_terminal_ctrl_c_stops_only_the_reply_and_one_key_applies_a_hint(arguments, provider, path):
    provider.listed = 4_000
    provider.inject(faults.hang(mid_stream=True))
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    # A test run that a script put in the background ignores Ctrl-C, and its children would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([sys.executable, "-m", "foldlog", *arguments], **streams)
    signal.signal(signal.SIGINT, inherited)
    os.close(terminal)

    def wait_for(*words):
        screen = b""
        for word in words:
            while word not in screen:
                assert select.select([keyboard], [], [], 30)[0], screen
                screen += os.read(keyboard, 4_096)
            screen = screen.partition(word)[2]

    try:
        wait_for(b"Ctrl-G", b"> ")
        os.write(keyboard, b"\x07")
        wait_for(b"Applied", b"> ")
        os.write(keyboard, b"one\r")
        wait_for(b"Reply")
        process.send_signal(signal.SIGINT)
        wait_for(b"Stopped", b"> ")
        os.write(keyboard, b"/retry\r")
        wait_for(b"context", b"> ")
        os.write(keyboard, b"\x04")
        assert process.wait(30) == 0
    finally:
        process.kill()
        os.close(keyboard)
    session = stored(path)
    assert (session.policy.context_window, texts(session.view)) == (4_000, ["one", "Reply 2 to one"])
