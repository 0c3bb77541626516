"""Every protocol, through its official client."""

import json

import anthropic
import httpx2
import ollama
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentx.runtime.planner.loading import open_planner
from agentx.runtime.server.protocols import response_store
from clients import CLIENTS, Messages, Ollama, Responses
from scripts import call, dictate
from serving import ask, root_of, serving
from workloads import HOME_TOOLS

USER = [{"role": "user", "content": "call Gus"}]
SCHEMA = {"type": "object", "properties": {"ok": {"const": True}}, "required": ["ok"], "additionalProperties": False}


@pytest.fixture(scope="module")
def served(spliced):
    return open_planner(spliced, threads=1)


@pytest.fixture(scope="module")
def root(served):
    with serving(served) as client:
        yield root_of(client)


@pytest.fixture(scope="module")
def http(root):
    with httpx2.Client(base_url=root, trust_env=False, timeout=60) as http:
        yield http


@pytest.fixture
def plans(served, monkeypatch):
    """Gets the parameters of each plan that is made."""
    made, real = [], served.plan
    monkeypatch.setattr(served, "plan", lambda request, params: made.append(params) or real(request, params))
    return made


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", CLIENTS)
def test_a_whole_tool_loop_takes_one_plan_and_the_conversation_goes_on(root, plans, kind, stream):
    client = kind(root, HOME_TOOLS, stream=stream, system="You run a house.")
    assert client.send("call Gus") == ("", [call("find_person", name="Gus")])
    assert client.answer('{"phone": "555-0100"}') == ("", [call("dial", number="555-0100")])
    text, calls = client.answer("null")
    assert text and not calls and len(plans) == 1
    assert client.send("set the heat to 19")[1] == [call("set_heat", degrees=19)]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", CLIENTS)
def test_free_text_comes_whole(root, model, monkeypatch, kind, stream):
    dictate(monkeypatch, model.tokenizer, "Grüße aus dem Haus")
    assert kind(root, [], stream=stream).send("hello") == ("Grüße aus dem Haus", [])


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Responses, {"text": {"format": {"type": "json_schema", "name": "x", "schema": SCHEMA}}}),
        (Messages, {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}}),
        (Ollama, {"format": SCHEMA}),
    ],
)
def test_a_reply_fits_the_schema_that_is_asked_for(root, kind, options):
    assert json.loads(kind(root, [], **options).send("is all well?")[0]) == {"ok": True}


@pytest.mark.parametrize(
    ("kind", "choice"),
    [(Responses, {"type": "function", "name": "feed_fish"}), (Messages, {"type": "tool", "name": "feed_fish"})],
)
def test_a_named_tool_is_called(root, kind, choice):
    assert kind(root, HOME_TOOLS, tool_choice=choice).send("call Gus")[1] == [call("feed_fish")]


def test_anthropics_mark_of_a_failure_stops_the_plan(root, model, monkeypatch):
    dictate(monkeypatch, model.tokenizer, "permanent")
    client = Messages(root, HOME_TOOLS)
    client.send("set the heat to 19")
    assert client.answer("disk full", is_error=True) == ("I could not finish. set_heat failed: disk full.", [])


def test_only_the_latest_responses_are_kept_and_none_that_declines_it(root, monkeypatch):
    monkeypatch.setattr(response_store, "MAX_RESPONSES", 2)
    old, new, newest = (Responses(root, HOME_TOOLS) for _ in range(3))
    unstored = Responses(root, HOME_TOOLS, store=False)
    for client in (old, new, newest, unstored):
        client.send("call Gus")
    for client in (old, unstored):
        with pytest.raises(openai.BadRequestError, match="no longer has the response"):
            client.answer('{"phone": "1"}')
    assert new.answer('{"phone": "1"}')[1] == [call("dial", number="1")]


def test_the_model_is_listed_for_each_client(root):
    theirs = ollama.Client(root, trust_env=False)
    assert [each.model for each in theirs.list().models] == ["home"] and "tools" in theirs.show("home").capabilities
    assert [each.display_name for each in anthropic.Anthropic(base_url=root, api_key="none").models.list()] == ["home"]
    assert httpx2.get(f"{root}/api/version", trust_env=False).json()["version"]


@pytest.mark.parametrize("kind", CLIENTS)
def test_each_client_sends_its_key_and_reads_the_refusal_of_a_wrong_one(planner, kind):
    with serving(planner, "sesame") as client:
        assert kind(root_of(client), HOME_TOOLS, key="sesame").send("call Gus")[1]
        errors = (openai.AuthenticationError, anthropic.AuthenticationError, ollama.ResponseError)
        with pytest.raises(errors, match="key is missing or wrong"):
            kind(root_of(client), HOME_TOOLS, key="wrong").send("call Gus")


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("/v1/responses", {"input": [{"type": "item_reference", "id": "x"}]}, "input[0]: only messages"),
        ("/v1/responses", {"input": "hi", "tools": [{"type": "web_search"}]}, "tools[0]: a tool must be a function"),
        ("/v1/responses", {"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "only text"),
        ("/v1/messages", {"messages": [{"role": "user", "content": [{"type": "image"}]}]}, "only text"),
        ("/v1/messages", {"messages": USER, "tool_choice": {"type": "any"}}, "there are no tools"),
        ("/api/chat", {"messages": [USER[0] | {"images": ["AAAA"]}]}, "only text"),
        ("/api/chat", {"messages": USER, "options": {"temperature": "hot"}}, "options.temperature"),
        ("/api/generate", {}, "POST /api/chat, POST /api/show, GET /api/tags"),
        ("/v1/messages/batches", {}, "POST /v1/messages,"),
        ("/chat/completions", {}, "POST /v1/chat/completions"),
    ],
)
def test_a_bad_request_gets_an_error_in_its_protocols_shape(http, route, body, cause):
    reply = http.post(route, json=body)
    error = reply.json()["error"]
    assert reply.status_code == (404 if cause.startswith("POST") else 400)
    assert cause in (error if route.startswith("/api") else error["message"])
    assert (reply.json().get("type") == "error") == route.startswith("/v1/messages")


KEYS = ["type", "role", "content", "name", "text", "id", "call_id", "tool_use_id", "input", "output", "input_schema"]
WORDS = ["user", "assistant", "text", "function_call", "function_call_output", "tool_use", "tool_result", "x", ""]
JSON = st.recursive(
    st.none() | st.integers(-1, 2) | st.sampled_from(WORDS),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=8,
)


@pytest.mark.parametrize("route", ["/v1/responses", "/v1/messages", "/api/chat"])
@given(st.sampled_from(["item", "block", "tools", "tool_choice", "system"]), JSON)
def test_no_body_is_the_servers_fault(http, route, key, value):
    items = {"item": [*USER, value], "block": [{"role": "user", "content": [value]}]}.get(key, USER)
    limits = {"max_tokens": 4, "max_output_tokens": 4, "options": {"num_predict": 4}}
    body = {"input": items, "messages": items, key: [value] if key == "tools" else value} | limits
    assert http.post(route, json=body).status_code in (200, 400, 422)


@pytest.mark.parametrize("samples", [False, True])
def test_a_temperature_applies_to_plans_only_if_the_server_is_told_so(served, plans, samples):
    with serving(served, samples_plans=samples) as client:
        ask(client, "call Gus", temperature=0.01)
    assert bool(plans[0].sampling) == samples
