"""What `plan --explain`, `eval` and the end of a build tell of wrong plans."""

import json
from datetime import datetime

import workloads
from agentx.artifacts.records import Call, Missing, Request, Trace, Turn
from agentx.compiler import build
from agentx.compiler.data.comparison import count_confusions
from agentx.compiler.data.grounding.learning import learn_groundings
from agentx.compiler.eval.evaluate import Evaluation, Outcome
from agentx.runtime import Plan
from agentx.runtime.explanation.provenance import provenances
from agentx.runtime.values.clock import now_in
from agentx.runtime.values.evidence import Evidence
from agentx.runtime.values.marks import by_tool
from agentx.runtime.values.sources import Sources
from workloads import HOME_TOOLS, HOME_TRACES, tool, trace

WARM = trace("make it 20 degrees", ("set_heat", {"degrees": 20}))
ODD = trace("make it 21 degrees", ("feed_fish", {}))


def test_an_explanation_has_runners_up_values_uncovered_words_and_the_nearest_traces(agentx, bundle):
    request = "make it 20 degrees for the zebras"
    plain, explained = (
        json.loads(agentx("plan", bundle, request, "--json", *more).out) for more in ([], ["--explain"])
    )
    found = explained["explanation"]
    assert explained["calls"] == plain["calls"] == [WARM.calls[0].to_json()]
    probabilities = [each["probability"] for each in found["runners_up"]]
    assert (
        probabilities == sorted(probabilities, reverse=True) and 0 < sum(probabilities) + found["probability"] <= 1.001
    )
    assert found["runners_up"] and all(each["calls"] != plain["calls"] for each in found["runners_up"])
    assert found["values"] == [{"call": 1, "argument": "degrees", "value": 20, "source": "request", "words": "20"}]
    assert "zebras" in [each["words"] for each in found["uncovered"]]
    place = f"traces.jsonl, line {HOME_TRACES.index(WARM) + 1}"
    assert found["nearest"][0] == WARM.to_json() | {"origin": place}
    assert f"{place}: make it 20 degrees" in agentx("plan", bundle, request, "--explain").out


def test_each_value_is_traced_to_its_words_or_said_to_have_none():
    properties = {"day": {"type": "string", "format": "date"}, "size": {"type": "integer", "default": 2}}
    properties |= {"who": {"type": "string"}, "seat": {"enum": ["by_window"]}, "vip": {"type": "boolean"}}
    tools = [tool("book", **properties, tip={"type": "number"}, id={"type": "string"})]
    request = Request("by window next Monday, tip twelve", (Turn("user", "for Al"),), "Today is 2026-03-13.")
    sources = Sources.of(request, now_in(request.context, datetime.min))
    evidence = Evidence({"book": tools[0]}, by_tool(learn_groundings(tools, [])), sources)
    arguments = {
        "day": "2026-03-16",
        "size": 2,
        "who": "Al",
        "seat": "by_window",
        "vip": True,
        "tip": 12,
        "id": "$1.id",
    }
    assert [(each.source, each.words) for each in provenances([Call("book"), Call("book", arguments)], evidence)] == [
        ("request", "next Monday"),
        ("default", ""),
        ("history", "Al"),
        ("request", "by window"),
        ("model", ""),
        ("request", "twelve"),
        ("result", ""),
    ]


def test_a_wrong_action_is_a_wrong_plan_that_holds_a_call():
    def outcome(wanted, calls, confidence, missing=None):
        texts = {"request": "", "loaded_prompt": "", "prefilled_prompt": ""}
        return Outcome(
            wanted, Plan(calls=list(calls), confidence=confidence, missing=missing, stats=None, **texts), "", 0
        )

    asks = Missing("set_heat", ("degrees",))
    outcomes = [outcome(WARM, WARM.calls, 0.9), outcome(WARM, WARM.calls, 0.3), outcome(Trace("hi"), [], 0.9)]
    outcomes += [outcome(ODD, WARM.calls, 0.4), outcome(Trace("hi"), WARM.calls, 0.8), outcome(WARM, [], 0.9, asks)]
    scores = Evaluation.of([*outcomes, outcome(WARM, [], 0.9), Outcome(WARM, None, "failed", 0)], recommended=0.5)
    assert (scores.wrong_actions, scores.recommended.wrong_actions, scores.recommended.right_calls) == (
        2 / 8,
        1 / 8,
        0.5,
    )


def test_eval_scores_by_any_key_and_by_tool(agentx, bundle, save):
    tests = save("test.jsonl", WARM.to_json() | {"tags": ["a", "b"]}, ODD.to_json() | {"tags": "a"}, WARM.to_json())
    command = ["eval", bundle, "--traces", tests, "--by"]
    by_tags = json.loads(agentx(*command, "tags", "--json").out)["by"]
    assert list(by_tags) == ["a", "(none)", "b"] and by_tags["a"] == {
        "requests": 2,
        "accuracy": 0.5,
        "wrong_actions": 0.5,
    }
    assert ["feed_fish", "1", "0.000", "100.0%"] in [line.split() for line in agentx(*command, "tool").out.splitlines()]
    ran = agentx(*command, "kind")
    assert ran.status == 2 and "no trace has this key. They have tool, tags" in ran.err


def test_against_names_each_request_that_is_won_or_lost(agentx, bundle, save, tmp_path):
    pins = save("pins.jsonl", ODD.to_json(), trace(WARM.request).to_json())
    new = build(previous=bundle, pin=pins, out=tmp_path / "new", threads=1)
    command = ["eval", new, "--traces", save("test.jsonl", WARM.to_json(), ODD.to_json()), "--against", bundle]
    against = json.loads(agentx(*command, "--json").out)["against"]
    assert [[each["request"] for each in against[key]] for key in ("won_requests", "lost_requests")] == [
        [ODD.request],
        [WARM.request],
    ]
    assert (
        f"lost > {WARM.request}  (test.jsonl, line 1)\n  wanted set_heat(degrees=20)\n  got    no call"
        in agentx(*command).out
    )


def test_a_build_ends_with_its_accuracy_the_traces_that_disagree_and_what_to_do(agentx, gguf, tmp_path):
    same = trace("Call ADA", ("find_person", {"name": "ADA"}), ("dial", {"number": "$1.phone"}))
    inputs = workloads.write(tmp_path, HOME_TOOLS, [ODD, same, *HOME_TRACES[18:58]])
    command = ["build", *workloads.flags(inputs), "--model", gguf, "--threads", 1, "--out", tmp_path / "out"]
    out = agentx(*command).out
    assert "coverage" not in out and "accuracy  unknown" in out and "disagree  the traces of 1 request\n" in out
    assert "traces.jsonl, line 1: feed_fish()\n    traces.jsonl, line 16: set_heat(degrees=21)" in out
    assert f"  > {ODD.request}  (traces.jsonl, line" in out and out.splitlines()[-1].startswith("next      Give each")


def test_a_trained_bundle_states_its_threshold_and_eval_shows_it(agentx, trained, tests_file):
    least = json.loads(agentx("inspect", trained, "--json").out)["training"]["min_confidence"]
    assert f"--min-confidence {least:g}" in agentx("inspect", trained).out
    assert f"{least:g} (recommended)" in agentx("eval", trained, "--traces", tests_file).out


def test_confusions_count_a_tool_that_stands_for_another():
    pairs = [(["a"], ["b"]), (["a", "c"], ["c", "b"]), ([""], ["a"]), (["a"], ["a", "a"]), (["c"], ["c"])]
    assert [(each.wanted, each.got, each.count) for each in count_confusions(pairs)] == [("a", "b", 2), ("", "a", 1)]
