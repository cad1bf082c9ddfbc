import asyncio
import subprocess
import sys

import pytest

from foldlog.projections.errors import Misuse, ProviderError
from foldlog.projections.messages import Image, Message, ToolCall
from foldlog.projections.request import Request
from foldlog.projections.setup import ToolSpec
from foldlog.testing import SimulatedProvider, call, count_tokens, fact, facts_in, faults


def words(count):
    return " word" * count


async def ask(provider, *messages, on_delta=None, **settings):
    messages = tuple(Message.user(m) if isinstance(m, str) else m for m in messages or ["Hello"])
    return await provider.complete(Request(messages, streamed=bool(on_delta), **settings), on_delta)


async def refusal(provider, *messages, **settings):
    with pytest.raises(ProviderError) as raised:
        await ask(provider, *messages, **settings)
    return raised.value.failure


async def test_a_list_is_said_in_order_and_its_end_is_a_clear_error():
    script = ["First.", [call("read", page=1), call("read", page=2)]]
    provider = SimulatedProvider(script)
    assert (await ask(provider)).message.text == "First."
    calls = (await ask(provider)).message.calls
    assert [made.arguments for made in calls] == ['{"page":1}', '{"page":2}']
    assert len({made.id for made in calls}) == 2
    with pytest.raises(Misuse, match="no reply left"):
        await ask(provider)
    assert len(script) == 2


async def test_counts_follow_the_kind_of_content_and_not_its_length():
    async def size(*content, **settings):
        return (await ask(SimulatedProvider(), Message.user(*content), **settings)).usage.input_tokens

    assert count_tokens("你好世界") == count_tokens("the cat sat down") == 4
    assert await size(Image.from_bytes(b"x", "image/png")) == await size(Image("https://example.com/a.png"))
    assert await size("Hi", tools=(ToolSpec("read", words(50), {}),)) > await size("Hi") + 50
    assert (await ask(SimulatedProvider(density=1.5), words(96))).usage.input_tokens == 150


async def test_the_cache_serves_the_prefix_that_is_unchanged():
    provider = SimulatedProvider()
    first = await ask(provider, words(100), "One")
    grown = await ask(provider, words(100), "One", first.message, "Two")
    edited = await ask(provider, words(100), "Uno", first.message, "Two")
    other_tools = await ask(provider, words(100), "One", tools=(ToolSpec("read", "", {}),))
    cached = [reply.usage.cached_tokens for reply in (first, grown, edited, other_tools)]
    assert cached == [0, first.usage.input_tokens, 104, 0]


async def test_an_overflow_states_its_numbers_unless_told_not_to():
    provider = SimulatedProvider(window=100)
    failure = await refusal(provider, words(196))
    assert (failure.kind, failure.prompt_tokens, failure.window) == ("context_overflow", 200, 100)
    provider.states_numbers = False
    failure = await refusal(provider, words(196))
    assert (failure.kind, failure.prompt_tokens, failure.window) == ("context_overflow", None, None)
    provider.window = 300
    await ask(provider, words(196))
    assert [(sent.input_tokens, sent.outcome) for sent in provider.requests] == [
        (200, "failed"),
        (200, "failed"),
        (200, "accepted"),
    ]


async def test_a_cap_that_must_fit_counts_even_when_it_is_the_default():
    provider = SimulatedProvider(window=100, cap_must_fit=True, default_cap=60)
    failure = await refusal(provider, words(46))
    assert (failure.prompt_tokens, failure.completion_tokens) == (50, 60)
    assert (await ask(provider, words(46), max_output_tokens=50)).finish == "stop"


async def test_limits_on_output_and_bytes_are_refused_as_such():
    failure = await refusal(SimulatedProvider(output_limit=4096), max_output_tokens=5000)
    assert (failure.kind, failure.output_limit) == ("output_cap", 4096)
    assert (await refusal(SimulatedProvider(max_body_bytes=400), words(100))).kind == "payload_too_large"


async def test_the_cap_cuts_text_and_tool_arguments():
    provider = SimulatedProvider([words(50), call("write", text=words(50))])
    text, made = await ask(provider, max_output_tokens=10), await ask(provider, max_output_tokens=8)
    assert (text.message.text, text.finish, text.usage.output_tokens) == (words(10), "length", 10)
    assert (made.message.calls[0].arguments, made.finish) == ('{"text":" word', "length")


@pytest.mark.parametrize(("blames_window", "finish"), [(False, "length"), (True, "window")])
async def test_the_window_cuts_a_reply_below_its_cap(blames_window, finish):
    provider = SimulatedProvider(words(50), window=100, blames_window=blames_window)
    reply = await ask(provider, words(86), max_output_tokens=40)
    assert (reply.usage.output_tokens, reply.finish) == (10, finish)


async def test_dropping_hides_the_oldest_messages_but_not_the_system_text():
    provider = SimulatedProvider(lambda request: " ".join(facts_in(request)), window=300, drops_oldest=True)
    reply = await ask(provider, Message.system(fact("rule")), *(fact(name) + words(100) for name in "abcd"))
    assert reply.message.text == "rule c d"
    assert reply.usage.input_tokens < 300 < provider.requests[0].input_tokens


CALLING = Message.assistant(ToolCall("a", "read", "{}"))
RESULT = Message.result("a", "text")


@pytest.mark.parametrize("rest", [[CALLING], [RESULT], [CALLING, "Hm", RESULT], [CALLING, RESULT, RESULT]])
async def test_a_broken_tool_pair_is_refused(rest):
    assert (await refusal(SimulatedProvider(), "Go", *rest)).kind == "invalid_request"


async def test_replayed_reasoning_is_refused_once_what_came_before_it_has_changed():
    provider = SimulatedProvider(reasons=True, binds_reasoning=True)
    first = await ask(provider, "One")
    second = await ask(provider, "One", first.message, "Two")
    assert second.usage.input_tokens > first.usage.input_tokens + first.usage.reasoning_tokens > 5
    assert (await refusal(provider, "A summary", first.message, "Two")).refuses_reasoning


async def test_usage_records_and_summaries_can_be_withheld():
    provider = SimulatedProvider(reports_usage=False, keeps_requests=False, refuses_summaries=True)
    assert (await ask(provider)).usage is None
    assert (await refusal(provider, is_summary=True)).about_size
    assert provider.requests == []


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (faults.rate_limit(), "rate_limit"),
        (faults.overload(), "overloaded"),
        (faults.auth_failure(), "auth"),
        (faults.lost_connection(), "unreachable"),
        (faults.malformed_reply(), "malformed_reply"),
        (faults.error(400, "prompt is too long: 9000 tokens > 8000 maximum"), "context_overflow"),
    ],
)
async def test_a_fault_strikes_as_often_as_asked_and_uses_up_no_reply(fault, kind):
    provider = SimulatedProvider(["Hi."])
    provider.inject(fault, times=2)
    assert [(await refusal(provider)).kind for _ in range(2)] == [kind, kind]
    assert (await ask(provider)).message.text == "Hi."


async def test_faults_can_be_aimed_at_a_later_summary():
    provider = SimulatedProvider(summariser=words(10))
    provider.inject(faults.empty_reply(), on="summary", after=1)
    provider.inject(faults.tool_call("read"), on="summary", after=1)
    provider.inject(faults.cut_reply(), on="summary", after=1)
    assert (await ask(provider)).message.text == "OK."
    whole, empty, calling, cut = [await ask(provider, is_summary=True) for _ in range(4)]
    assert (whole.message.text, empty.message.parts) == (words(10), ())
    assert calling.message.calls[0].name == "read"
    assert (cut.message.text, cut.finish) == (words(5), "length")


async def test_a_stream_that_breaks_gives_half_and_the_retry_gives_all():
    provider, deltas = SimulatedProvider(["one two three four"]), []
    provider.inject(faults.lost_connection(mid_stream=True))
    await refusal(provider, on_delta=deltas.append)
    await ask(provider, on_delta=deltas.append)
    assert [delta.text for delta in deltas] == ["one", " two", "one", " two", " three", " four"]


@pytest.mark.parametrize("outcome", ["accepted", "cancelled"])
async def test_a_hang_lasts_until_it_is_released_or_cancelled(outcome):
    provider = SimulatedProvider()
    hang = provider.inject(faults.hang())
    asking = asyncio.create_task(ask(provider))
    await hang.reached.wait()
    assert provider.requests[0].outcome == "pending"
    hang.release() if outcome == "accepted" else asking.cancel()
    await asyncio.wait([asking])
    assert provider.requests[0].outcome == outcome


async def test_the_connection_and_the_replies_are_the_same_in_another_process():
    code = """
import asyncio
from foldlog.projections.messages import Message
from foldlog.projections.request import Request
from foldlog.testing import SimulatedProvider, call
provider = SimulatedProvider([call("read")], reasons=True)
print(provider.connection, asyncio.run(provider.complete(Request((Message.user("Hello"),)), None)))
"""
    provider = SimulatedProvider([call("read")], reasons=True)
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == f"{provider.connection} {await ask(provider)}\n"


@pytest.mark.parametrize("script", [lambda request: None, [{"role": "assistant"}], ("One.", "Two.")])
async def test_a_script_that_says_no_reply_is_refused(engine, script):
    session = await engine.session("s", provider=SimulatedProvider(script))
    with pytest.raises(Misuse, match="script"):
        await session.run("Hello.")


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: SimulatedProvider().inject(faults.overload),
        lambda: SimulatedProvider().inject(faults.overload(), on="summaries"),
        lambda: fact([1, 2]),
    ],
)
def test_a_fault_or_a_fact_that_could_never_show_is_refused(mistake):
    with pytest.raises(Misuse):
        mistake()
