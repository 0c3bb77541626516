"""A request that the model is unsure of goes to a larger one, in `serve` and in `run`."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx2
import pytest

import workloads
from agentx.artifacts.records import Missing
from agentx.compiler.data.corpus import Corpus
from agentx.compiler.data.ranks import is_mostly_synthetic
from agentx.datasets.workload import read_traces
from agentx.runtime import Agent, destructive
from agentx.runtime.agent.fallback import Fallback, threshold_for
from clients import CLIENTS, Chat
from scripts import call, lacking
from serving import answered, ask, calls_of, offered, root_of, serving
from workloads import HOME_TOOLS

UNSURE = "light up the attic"
ALWAYS = 1.0  # a threshold that no plan reaches
LIGHT = call("light_on", room="attic")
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
    assert not is_mostly_synthetic([learnt])


@pytest.mark.parametrize("large", [call_by_call, at_once])
def test_run_hands_over_too(planner, web, tmp_path, monkeypatch, large):
    monkeypatch.setenv("AGENTX_FALLBACK_KEY", "sesame")
    (url, asked), house, log = web(large), workloads.House(), tmp_path / "log.jsonl"
    options = {"min_confidence": ALWAYS, "fallback": url, "fallback_model": "big", "allow": "*", "log": log}
    run = Agent(planner).run(UNSURE, house.tools, context="Today is 2031-05-06.", **options)
    assert (run.outcome, run.generated_by, house.done) == ("done", "big", [("dial", "Ida's phone")])
    [logged] = read_traces([log], HOME_TOOLS)
    assert (logged.generated_by, logged.handed_over) == ("big", True)
    assert [each.arguments for each in logged.calls] == [c.arguments for c in WHOLE]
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


def in_turn(*replies):
    left = list(replies)
    return lambda *_: left.pop(0)


@contextmanager
def handing_over(planner, web, log, *replies):
    with serving(planner, min_confidence=ALWAYS, fallback=Fallback(web(in_turn(*replies))[0]), log=log) as client:
        yield client


def test_a_polite_question_after_the_work_is_no_failure(planner, web, tmp_path):
    replies = completion(LIGHT), completion(text="It is on. Anything else?")
    with handing_over(planner, web, tmp_path / "log", *replies) as client:
        reply = ask(client, UNSURE, *answered(ask(client, UNSURE), "ok"))
    run = Agent(planner).run(UNSURE, workloads.House().tools, min_confidence=ALWAYS, fallback=web(in_turn(*replies))[0])
    assert reply.choices[0].message.content == run.answer == "It is on. Anything else?"
    assert run.outcome == "done"


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "light_on"}}])
def test_a_client_that_always_requires_a_call_gets_one_after_the_fallback_is_done(planner, web, tmp_path, choice):
    with handing_over(planner, web, tmp_path / "log", completion(LIGHT), completion(text="Done.")) as client:
        messages = [UNSURE]
        for _ in range(3):
            reply = ask(client, *messages, tool_choice=choice, tools=offered(HOME_TOOLS[0]))
            assert calls_of(reply)
            messages += answered(reply, "ok")


@pytest.mark.parametrize(("result", "second"), [('{"error": "nobody"}', []), ('{"phone": "5"}', [(500, {})])])
def test_a_plan_that_is_left_half_done_is_not_learnt(planner, web, tmp_path, result, second):
    with handing_over(planner, web, tmp_path / "log", completion(LIGHT), completion(WHOLE[0]), *second) as client:
        ask(client, UNSURE)
        reply = ask(client, "call Ida", *answered(ask(client, "call Ida"), result))
    assert "could not finish" in reply.choices[0].message.content
    assert [each.request for each in read_traces([tmp_path / "log"], HOME_TOOLS)] == [UNSURE]


def test_a_refusal_is_learnt_only_if_all_tools_were_offered(planner, web, tmp_path):
    with handing_over(planner, web, tmp_path / "log", *[completion(text="I cannot.")] * 2) as client:
        ask(client, UNSURE, tools=offered(HOME_TOOLS[1]))
        ask(client, "sing a song")
    assert [(each.request, each.calls) for each in read_traces([tmp_path / "log"], HOME_TOOLS)] == [("sing a song", ())]


def test_a_strict_tools_null_goes_to_the_client_and_not_to_the_log(planner, web, tmp_path):
    strict = workloads.tool("light_on", room={"type": "string"}, level={"type": ["integer", "null"]})
    with handing_over(planner, web, tmp_path / "log", completion(LIGHT)) as client:
        assert calls_of(ask(client, UNSURE, tools=offered(strict))) == [("light_on", {"room": "attic", "level": None})]
    assert read_traces([tmp_path / "log"], HOME_TOOLS)[0].calls == (LIGHT,)


def test_a_price_that_the_user_has_said_is_no_reference(planner, web, tmp_path):
    request, priced = "find Ida, and light up the $1 room", call("light_on", room="$1")
    with handing_over(planner, web, tmp_path / "log", completion(WHOLE[0]), completion(priced)) as client:
        reply = ask(client, request, *answered(ask(client, request), "found"))
    assert calls_of(reply) == [("light_on", {"room": "$1"})]


def test_the_fallbacks_words_are_fitted_to_a_response_format(planner, web, tmp_path):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "out", "schema": schema | {"additionalProperties": False}}}
    with handing_over(planner, web, tmp_path / "log", completion(text="Four.")) as client:
        assert list(json.loads(ask(client, UNSURE, response_format=wanted).choices[0].message.content)) == ["ok"]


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


def test_a_fallback_brings_a_threshold_unless_one_is_given():
    fallback = Fallback("http://127.0.0.1:1")
    assert [threshold_for(*each) for each in [(0, None), (0, fallback), (0.2, fallback)]] == [0, 0.8, 0.2]


def test_the_command_says_that_it_has_handed_over(agentx, bundle, web, save):
    module = save("house.py", "def light_on(room: str): ...\n")
    url, _ = web(in_turn(completion(LIGHT), completion(text="It is on.")))
    ran = agentx("run", bundle, UNSURE, "--module", module, "--fallback", url, "--min-confidence", ALWAYS)
    assert (ran.status, ran.out) == (0, "It is on.\n") and "handed over to large" in ran.err


def test_bad_options_are_refused_at_the_start(agentx, bundle):
    assert "--fallback must be an http" in agentx("serve", bundle, "--fallback", "large").err
    assert "needs --fallback" in agentx("serve", bundle, "--log", "log.jsonl").err
    assert "needs --fallback" in agentx("serve", bundle, "--fallback-model", "large").err
