"""The server's guards, its queue and its process."""

import json
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentx.runtime.planner.loading import open_planner
from serving import HOME, ask, calls_of, root_of, serving

USER = [{"role": "user", "content": "call Gus"}]


@pytest.fixture(scope="module")
def served(bundle):
    return open_planner(bundle, threads=1)


@pytest.fixture(scope="module")
def client(served):
    with serving(served, waiting=1) as client:
        yield client


@pytest.fixture(scope="module")
def http(client):
    with httpx2.Client(base_url=str(client.base_url).removesuffix("/v1/"), trust_env=False, timeout=60) as http:
        yield http


@pytest.fixture
def gate(served, monkeypatch):
    """Holds the engine before each step until `open` is set, and counts the steps."""

    class Gate:
        reached, open, steps = threading.Event(), threading.Event(), 0

    def verify(*arguments, verify=served.session.engine.verify):
        Gate.reached.set()
        Gate.open.wait(60)
        Gate.steps += 1
        return verify(*arguments)

    monkeypatch.setattr(served.session.engine, "verify", verify)
    yield Gate
    Gate.open.set()


def until(http, line):
    assert any(line in http.get("/metrics").text or threading.Event().wait(0.02) for _ in range(3000))


def tool(**parameters):
    return {"type": "function", "function": {"name": "x", "parameters": parameters}}


@pytest.mark.parametrize(
    ("body", "status", "error"),
    [
        (b"{broken", 400, "not valid JSON"),
        (b"\xff", 400, "UTF-8"),
        (b"[" * 100_000, 400, "nested"),
        (b'{"messages": [{"role": "user", "content": "\\ud800"}]}', 400, "surrogate"),
        (b" " * 4_000_001, 413, "4,000,000 bytes"),
        ({}, 400, "messages"),
        ({"messages": [{"role": "king"}]}, 400, "messages[0].role"),
        ({"messages": [{"role": "system", "content": "hi"}]}, 400, "user"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "only text"),
        ({"messages": [{"role": "user", "content": "word " * 9000}]}, 400, "context_length_exceeded"),
        ({"messages": [*USER, {"role": "tool", "tool_call_id": "7", "content": ""}]}, 400, "no open call"),
        ({"messages": USER, "n": 2}, 400, "not supported"),
        ({"messages": USER, "temperature": 9}, 400, "temperature"),
        ({"messages": USER, "tool_choice": "required"}, 400, "no tools"),
        ({"messages": USER, "tools": [tool(type="objet")]}, 400, "not valid JSON Schema"),
        ({"messages": USER, "tools": [tool(), tool(type="object")]}, 400, "two tools"),
        ({"messages": USER, "tools": [tool(properties={"a": {"$ref": "other.json"}})]}, 400, "not a pointer"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_an_error_in_openais_shape(http, body, status, error):
    reply = http.post("/v1/chat/completions", content=body if isinstance(body, bytes) else json.dumps(body))
    assert reply.status_code == status and error in reply.text
    assert reply.json()["error"].keys() == {"message", "type", "param", "code"}


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 9) | st.sampled_from(["user", "function", "object", "x", ""]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "function", "name", "parameters", "role", "required"]), inner)
    ),
    max_leaves=6,
)


@given(st.sampled_from(["messages", "tools", "tool_choice", "stop", "seed", "schema", "parameters"]), JSON)
def test_no_body_is_the_servers_fault(http, key, value):
    change = {
        "schema": {"response_format": {"type": "json_schema", "json_schema": {"schema": value}}},
        "parameters": {"tools": [{"function": {"name": "dial", "parameters": value}}]},
    }.get(key, {key: value})
    reply = http.post("/v1/chat/completions", json={"messages": USER, "max_tokens": 8} | change)
    assert reply.status_code in (200, 400, 422)


def test_models_health_and_metrics(client, http):
    assert [model.id for model in client.models.list()] == [client.models.retrieve("home").id]
    assert http.get("/health").json() == {"status": "ok"} and "error" in http.get("/v1/other").json()
    ask(client, "call Gus")
    assert 'agentx_tokens_total{kind="cached"}' in (text := http.get("/metrics").text) and "Gus" not in text


@pytest.mark.parametrize("headers", [{"Host": "page.example"}, {"Origin": "https://page.example"}, {"Origin": "null"}])
def test_without_a_key_a_web_page_is_kept_out(http, headers):
    assert http.post("/v1/chat/completions", json={"messages": USER}, headers=headers).status_code == 403


def test_a_named_web_page_gets_in_and_no_other(planner):
    with serving(planner, origins=["https://Kiosk.example:443/"]) as client:
        url = f"{root_of(client)}/v1/chat/completions"
        asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
        for origin, statuses in {"https://kiosk.example": [200, 200], "https://kiosk.example.org": [400, 403]}.items():
            replies = [
                httpx2.options(url, headers=asking | {"Origin": origin}, trust_env=False),
                httpx2.post(url, json={"messages": USER, "tools": HOME}, headers={"Origin": origin}, trust_env=False),
            ]
            assert [each.status_code for each in replies] == statuses
            allowed = {each.headers.get("access-control-allow-origin") for each in replies}
            assert allowed == {origin if statuses[0] == 200 else None}


@pytest.mark.parametrize("origin", ["*", "null", "kiosk.example", "https://kiosk.example/page"])
def test_an_origin_must_be_one(agentx, bundle, origin):
    assert "--allow-origin takes a scheme and a host" in agentx("serve", bundle, "--allow-origin", origin).err


def test_a_key_guards_all_but_health(planner):
    with serving(planner, "sesame") as client:
        assert calls_of(ask(client, "call Gus"))
        with pytest.raises(openai.AuthenticationError):
            ask(client.with_options(api_key="wrong"), "call Gus")
        root = str(client.base_url).removesuffix("/v1/")
        routes = ("/health", "/metrics", "/v1/models")
        assert [httpx2.get(root + route, trust_env=False).status_code for route in routes] == [200, 401, 401]


def test_a_full_queue_answers_429(client, http, gate):
    with ThreadPoolExecutor(2) as pool:
        waiting = [pool.submit(ask, client, "call Gus") for _ in range(2)]
        until(http, "agentx_queue_length 2")
        with pytest.raises(openai.RateLimitError, match="queue is full"):
            ask(client, "call Gus")
        gate.open.set()
        assert all(calls_of(each.result()) for each in waiting)


@pytest.mark.parametrize("stream", [False, True])
def test_a_dropped_connection_cancels_its_work_whether_running_or_waiting(client, http, gate, stream):
    body = json.dumps({"messages": USER, "stream": stream, "logit_bias": {"70": 100}}).encode()
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n".encode()
    address = client.base_url.host, client.base_url.port
    with closing(socket.create_connection(address)) as running:
        running.sendall(head + body)
        gate.reached.wait(60)
        with closing(socket.create_connection(address)) as waiting:
            waiting.sendall(head + body)
            until(http, "agentx_queue_length 2")
        until(http, "agentx_queue_length 1")
    until(http, f'agentx_requests_total{{status="499"}} {4 if stream else 2}')
    gate.open.set()
    until(http, "agentx_queue_length 0")
    assert gate.steps == 1 and calls_of(ask(client, "call Gus")) == [("find_person", {"name": "Gus"})]


def test_each_of_many_clients_gets_its_own_reply(client):
    def one(number):
        system = {"role": "system", "content": f"This is client {number}, whose secret is {number * 7919}."}
        try:
            reply = ask(client, system, f"set the heat to {16 + number % 8}", tools=HOME[: 2 + number % 3])
        except openai.RateLimitError:
            return None
        return calls_of(reply) == [("set_heat", {"degrees": 16 + number % 8})]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(one, range(60))) - {None} == {True}


def test_another_address_needs_a_key_and_a_taken_port_is_named(agentx, bundle, client, monkeypatch):
    monkeypatch.delenv("AGENTX_API_KEY", raising=False)
    assert "needs a key" in agentx("serve", bundle, "--host", "0.0.0.0").err
    taken = agentx("serve", bundle, "--port", client.base_url.port)
    assert taken.status == 2 and "cannot listen" in taken.err


def test_the_command_serves_until_it_is_interrupted(bundle):
    command = [sys.executable, "-m", "agentx.cli.main", "serve", bundle, "--port", "0", "--threads", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stderr if line.startswith("Serving")).split()[-1]
            assert calls_of(ask(openai.OpenAI(base_url=url, api_key="none"), "call Gus"))
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 0)
