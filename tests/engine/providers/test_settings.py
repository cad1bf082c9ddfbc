"""Providers that name a vendor's host are only built here, never asked."""

import json
import re

import pytest

from foldlog.engine.providers import http_provider
from foldlog.engine.providers.anthropic import Anthropic
from foldlog.engine.providers.openai_chat import OpenAIChat
from foldlog.engine.providers.openai_responses import OpenAIResponses
from foldlog.projections.errors import InvalidSetting
from tests.engine.providers.loopback import ask
from tests.engine.providers.test_http import every_provider, hang

HEX, UUID = "9f86d081884c7d659a2feaa0c55ad015", "3f2b8c1e-7a4d-4e9b-b6c0-5d1e2f3a4b5c"
LOCAL = "http://127.0.0.1:8080/v1"


@every_provider
@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"base_url": "localhost:8080"}, "base_url"),
        ({"base_url": ""}, "base_url"),
        ({"base_url": "http://ann:hunter2@host:port"}, "base_url"),
        ({"base_url": "http://a..b/v1"}, "base_url"),
        ({"api_key": "hunter2\n"}, "line break"),
        ({"api_key": b"hunter2"}, "api_key"),
        ({"headers": {"Bad name": "hunter2"}}, "header"),
        ({"options": {"model": "other"}}, "'model'"),
        ({"options": {"stream": True}}, "'stream'"),
        ({"options": {"max_tokens": 1, "max_output_tokens": 1}}, "max_output_tokens="),
        ({"options": {"temperature": float("nan")}}, "JSON"),
        ({"options": {"stop": {"a"}}}, "JSON"),
        ({"context_window": 0}, "context_window"),
        ({"timeout_seconds": 0}, "timeout_seconds"),
        ({"error_rules": ["too long"]}, "error_rules"),
        ({"models_file": "missing.json"}, "missing.json"),
        ({"models_file": __file__}, "models.dev"),
    ],
)
def test_a_setting_that_cannot_work_is_named_at_once(make, setting, named):
    with pytest.raises(InvalidSetting, match=named) as raised:
        make("model", **{"base_url": LOCAL, **setting})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("make", "variable"),
    [(OpenAIChat, "OPENAI_API_KEY"), (OpenAIResponses, "OPENAI_API_KEY"), (Anthropic, "ANTHROPIC_API_KEY")],
)
async def test_the_vendors_host_gets_the_key_from_the_environment(server, monkeypatch, make, variable):
    monkeypatch.setattr(make, "vendor_url", server.url)
    monkeypatch.delenv(variable, raising=False)
    with pytest.raises(InvalidSetting, match=variable):
        make("model")
    monkeypatch.setenv(variable, "from-the-environment")
    await ask(make("model"))
    assert "from-the-environment" in str(server.requests[0].headers)


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/messages"])
def test_anthropics_base_url_may_be_written_in_any_usual_way(path):
    assert Anthropic("model", base_url=f"http://127.0.0.1:8080{path}").connection.endpoint == LOCAL


@pytest.mark.parametrize(
    ("base_url", "flavor"),
    [(None, "openai"), ("https://api.deepseek.com", "deepseek"), ("https://notdeepseek.com", "generic")],
)
def test_the_host_picks_the_flavor(base_url, flavor):
    found = OpenAIChat("model", base_url=base_url, api_key="key").connection
    assert found.dialect == OpenAIChat("model", base_url=LOCAL, flavor=flavor).connection.dialect
    assert found.replays_reasoning == (flavor != "openai")


@pytest.mark.parametrize(
    "base_url",
    [
        "https://relay.example/sk-open-sesame/v1",
        "https://relay.example/v1/token/opensesame",
        "https://relay.example/api_key=opensesame/v1",
        f"https://relay.example/{HEX}/v1",
        f"https://relay.example/proxy/{UUID}",
        f"https://relay.example/agents/sk-{HEX}/v1",
        "https://relay.example/x7Kq-Tb2_nW9zR%2BuL4/v1",
    ],
)
def test_a_key_in_the_path_is_no_part_of_the_connection(base_url):
    endpoint = OpenAIChat("model", base_url=base_url).connection.endpoint
    (stand_in,) = [part for part in endpoint.split("/") if part not in base_url.split("/")]
    assert re.fullmatch(r"\[redacted(-[0-9a-f]{6})?]", stand_in)


def test_a_new_key_in_the_path_is_the_same_connection_and_what_may_be_an_id_is_another():
    def identity(segment, **settings):
        return OpenAIChat(
            "model", base_url=f"https://relay.example/{segment}", **settings
        ).connection.identity

    assert identity("sk-open-sesame") == identity(f"sk-{HEX}")
    assert identity(HEX, api_key=HEX) == identity(UUID, api_key=UUID)
    assert identity(HEX) != identity(UUID)


@pytest.mark.parametrize(
    "base_url",
    [
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
        "https://one.openai.azure.com/openai/deployments/gpt4o20240806eastus2",
        "https://aiplatform.googleapis.com/v1/projects/1234567890123456/locations/us-east1/endpoints/openapi",
        f"https://api.cloudflare.com/client/v4/accounts/{HEX}/ai/v1",
        f"https://gateway.ai.cloudflare.com/v1/{HEX}/my-gateway/openai",
        f"https://gateway.ai.cloudflare.com/v1/{HEX}/my-gateway/azure-openai/contosoopenaieastus2/gpt4o",
        "https://one.openai.azure.com/openai/deployments/sk-gpt4o-prod",
        "http://localhost:8080/upstream/Qwen3-VL-30B-A3B-W4A16/v1",
        "http://localhost:8080/upstream/Mixtral-8x7B-Instruct-v0.1-w4a16/v1",
        f"https://api.scaleway.ai/{UUID}/v1",
        "https://api.runpod.ai/v2/k3x9q2m7b4z1w8/openai/v1",
        "https://host.example/Qwen/Qwen3-235B-A22B-Instruct-2507-FP8/v1",
        "https://host.example/task-summaries/meta-llama/Meta-Llama-3.1-70B-Instruct/v1",
    ],
)
def test_a_path_with_names_and_ids_is_recorded_as_it_is(base_url):
    assert OpenAIChat("model", base_url=base_url).connection.endpoint == base_url


def test_changing_the_options_afterwards_changes_nothing():
    options = {"stop": ["a"]}
    provider = OpenAIChat("model", base_url=LOCAL, options=options)
    options["stop"].append("b")
    assert provider.connection.options == {"stop": ["a"]}


@pytest.mark.parametrize(
    ("listing", "window"),
    [
        ({"data": [{"id": "file.gguf", "meta": {"n_ctx": 512, "n_ctx_train": 8192}}]}, 512),
        ({"data": [{"id": "other", "max_model_len": 1}, {"id": "model", "max_model_len": 512}]}, 512),
        ({"data": [{"id": "model", "context_window": 512}]}, 512),
        ([{"id": "model", "context_length": 512}], 512),
        ({"id": "model-2025", "max_input_tokens": 512}, 512),
        ({"data": [{"id": "other", "context_length": 512}]}, None),
        ({"data": [{"id": "model", "context_length": "big"}]}, None),
        ({"data": 7}, None),
        (b"<html>", None),
    ],
)
@every_provider
async def test_the_listed_window_is_read_once(server, make, listing, window):
    server.answer(listing)
    provider = make("model", base_url=server.url)
    assert await provider.listed_window() == window
    asked = len(server.requests)
    assert (await provider.listed_window(), len(server.requests)) == (window, asked)


async def test_a_list_that_never_comes_gives_no_window(server, monkeypatch):
    monkeypatch.setattr(http_provider, "LISTING_TIMEOUT_SECONDS", 0.05)
    server.handler = hang
    assert await OpenAIChat("model", base_url=server.url).listed_window() is None


async def test_a_models_file_gives_the_window_of_the_provider_in_use(server, tmp_path):
    def entry(window, **fields):
        return {"models": {"model": {"limit": {"context": window}}}, **fields}

    path = tmp_path / "api.json"
    path.write_text(json.dumps({"a": entry(100), "b": entry(200, api=server.url)}), "utf-8-sig")
    assert await OpenAIChat("model", base_url=server.url, models_file=path).listed_window() == 200
    by_name = server.url.replace("127.0.0.1", "localhost")
    assert await OpenAIChat("model", base_url=by_name, models_file=path).listed_window() == 100
    assert server.requests == []
