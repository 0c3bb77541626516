"""A request that the model is unsure of goes to a larger one, in `serve` and in `run`."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

import workloads
from agentx.artifacts.records import Missing
from agentx.compiler.data.corpus import Corpus
from agentx.datasets.workload import read_traces
from agentx.runtime import Agent, destructive
from agentx.runtime.agent.fallback import Fallback, threshold_for
from clients import CLIENTS, Chat
from scripts import call, lacking
from serving import ask, calls_of, root_of, serving
from workloads import HOME_TOOLS

UNSURE = "light up the attic"
ALWAYS = 1.0  # a threshold that no plan reaches
WHOLE = (call("find_person", name="Ida"), call("dial", number="$1.phone"))


def completion(*calls, text=None):
    made = [{"function": {"name": each.name, "arguments": json.dumps(each.arguments)}} for each in calls]
    return 200, {"model": "large", "choices": [{"message": {"content": text, "tool_calls": made}}]}


def call_by_call(_, body):
    """Plans as large models do: a call waits for the result that it needs."""
    results = [each["content"] for each in body["messages"] if each["role"] == "tool"]
    if len(results) == 1:
        return completion(call("dial", number=json.loads(results[0])["phone"]))
    return completion(text="Done.") if results else completion(call("find_person", name="Ida"))


def at_once(_, body):
    """Gives the same plan whatever has been done."""
    return completion(*WHOLE)


def counts(client):
    lines = httpx2.get(f"{root_of(client)}/metrics", trust_env=False).text.splitlines()
    return [float(line.split()[-1]) for line in lines if line.startswith("agentx_plans_total")]


@pytest.mark.parametrize("large", [call_by_call, at_once])
@pytest.mark.parametrize("kind", CLIENTS)
def test_the_server_hands_over_a_whole_task_and_a_build_learns_its_plan(planner, web, tmp_path, kind, large):
    url, _ = web(large)
    with serving(planner, min_confidence=ALWAYS, fallback=Fallback(url), log=tmp_path / "log.jsonl") as served:
        client = kind(root_of(served), HOME_TOOLS, stream=True)
        assert client.send(UNSURE)[1] == [WHOLE[0]]
        assert client.answer('{"phone": "555-0100"}')[1] == [call("dial", number="555-0100")]
        text, calls = client.answer("null")
        assert text and "could not" not in text and not calls and counts(served) == [0, 1, 0]
    [learnt] = Corpus.of(HOME_TOOLS, read_traces([tmp_path / "log.jsonl"], HOME_TOOLS)).traces
    assert (learnt.request, learnt.calls, learnt.generated_by) == (UNSURE, WHOLE, "large")


@pytest.mark.parametrize("large", [call_by_call, at_once])
def test_run_hands_over_too(planner, web, tmp_path, monkeypatch, large):
    monkeypatch.setenv("AGENTX_FALLBACK_KEY", "sesame")
    (url, asked), house, log = web(large), workloads.House(), tmp_path / "log.jsonl"
    options = {"min_confidence": ALWAYS, "fallback": url, "fallback_model": "big", "allow": "*", "log": log}
    run = Agent(planner).run(UNSURE, house.tools, context="Today is 2031-05-06.", **options)
    assert (run.outcome, run.generated_by, house.done) == ("done", "big", [("dial", "Ida's phone")])
    [logged] = read_traces([log], HOME_TOOLS)
    assert logged.generated_by == "big" and [each.arguments for each in logged.calls] == [c.arguments for c in WHOLE]
    path, headers, body = asked[0]
    assert (path, headers["Authorization"], body["model"]) == ("/v1/chat/completions", "Bearer sesame", "big")
    assert "2031-05-06" in body["messages"][0]["content"]


def test_the_fallbacks_calls_need_consent_like_any_other(planner, web):
    house = workloads.House()

    @destructive
    def dial(number: str):
        house.dial(number)

    run = Agent(planner).run(UNSURE, [house.find_person, dial], min_confidence=ALWAYS, fallback=web(at_once)[0])
    assert (run.outcome, house.done) == ("refused", [])


def test_a_call_of_the_tool_that_the_client_names_is_sent_alone_and_not_learnt(planner, web, tmp_path):
    url, _ = web(lambda *_: completion(call("light_on", room="attic"), call("light_on", room="cellar")))
    with serving(planner, min_confidence=ALWAYS, fallback=Fallback(url), log=tmp_path / "log") as client:
        reply = ask(client, UNSURE, tool_choice={"type": "function", "function": {"name": "light_on"}})
    assert (calls_of(reply), reply.generated_by) == ([("light_on", {"room": "attic"})], "large")
    assert not (tmp_path / "log").exists()


def test_a_sure_plan_stays_on_the_device(planner, web):
    url, asked = web(at_once)
    with serving(planner, min_confidence=0.01, fallback=Fallback(url)) as client:
        assert calls_of(ask(client, UNSURE)) == [("light_on", {"room": "attic"})]
        assert counts(client) == [1, 0, 0] and not asked


def test_an_unsure_question_is_handed_over_and_the_fallbacks_own_is_passed_on(planner, web, monkeypatch, tmp_path):
    lacking(monkeypatch, planner, UNSURE, Missing("light_on", ("room",)), "Which room?")
    url, _ = web(lambda *_: completion(text="The east attic or the west one?"))
    with serving(planner, min_confidence=ALWAYS, fallback=Fallback(url), log=tmp_path / "log") as client:
        reply = ask(client, UNSURE)
    assert (reply.choices[0].message.content, reply.generated_by) == ("The east attic or the west one?", "large")
    assert not (tmp_path / "log").exists()


@pytest.mark.parametrize(
    "reply",
    [
        (500, {"error": "down"}),
        (200, "not a completion"),
        completion(),
        completion(call("open_safe")),
        completion(call("set_heat", degrees=900)),
    ],
)
def test_if_the_fallback_fails_the_agent_asks_back(planner, web, warnings, reply):
    with serving(planner, min_confidence=ALWAYS, fallback=Fallback(web(lambda *_: reply)[0])) as served:
        client = Chat(root_of(served), HOME_TOOLS)
        text, calls = client.send(UNSURE)
        assert "attic" in text and text.endswith("?") and not calls and counts(served) == [0, 0, 1]
        assert client.send("yes")[1] == [call("light_on", room="attic")]
    assert any("the fallback gave no plan" in each for each in warnings())


def test_a_slow_fallback_holds_up_no_other_client_and_is_given_up(planner, web):
    reached, free = threading.Event(), threading.Event()
    url, _ = web(lambda *_: reached.set() or (free.wait(60) and completion(*WHOLE)))
    try:
        with (
            serving(planner, min_confidence=ALWAYS, fallback=Fallback(url, timeout=60)) as client,
            ThreadPoolExecutor() as pool,
        ):
            waiting = pool.submit(ask, client, UNSURE)
            reached.wait(60)
            assert ask(client, "hello", tools=[], max_tokens=2).choices and not waiting.done()
            run = Agent(planner).run(
                UNSURE, workloads.House().tools, min_confidence=ALWAYS, fallback=url, fallback_timeout=0.05
            )
            free.set()
            assert run.outcome == "unsure" and calls_of(waiting.result())
    finally:
        free.set()


def test_a_fallback_brings_a_threshold_unless_one_is_given(planner):
    fallback = Fallback("http://127.0.0.1:1")
    assert [threshold_for(planner, *each) for each in [(0, None), (0, fallback), (0.2, fallback)]] == [0, 0.7, 0.2]


def test_bad_options_are_refused_at_the_start(agentx, bundle):
    assert "--fallback must be an http" in agentx("serve", bundle, "--fallback", "large").err
    assert "needs --fallback" in agentx("serve", bundle, "--log", "log.jsonl").err
