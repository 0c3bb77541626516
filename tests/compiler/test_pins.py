"""Pins, and the ranks of traces."""

import json
from collections import Counter
from dataclasses import replace

import pytest

import workloads
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import InputError, UnlistedError
from agentx.artifacts.records import Call, Missing, Request, Trace, Turn
from agentx.compiler import build
from agentx.compiler.data.corpus import Corpus
from agentx.compiler.data.grounding.learning import learn_groundings
from agentx.compiler.data.ranks import with_repeats
from agentx.runtime import load
from agentx.runtime.planner.loading import open_planner
from workloads import HOME_TOOLS, HOME_TRACES, tool, trace

FRIDAY = "Today is Friday, 2026-03-13. The time is 10:15."
VISIT = tool("visit", day={"type": "string", "format": "date"}, who={"type": "string"})
PINS = [
    trace("make it 20 degrees", ("feed_fish", {})),
    trace("The usual", ("find_person", {"name": "Zed"}), ("dial", {"number": "$1.phone"})),
    trace("light up the attic please"),
    replace(trace("see Al next Monday", ("visit", {"day": "2026-03-16", "who": "Al"})), context=FRIDAY),
    Trace("drop by Bo", missing=Missing("visit", ("day",)), given={"who": "Bo"}),
]


def write_pins(path, pins):
    path.write_text("".join(json.dumps(each.to_json()) + "\n" for each in pins))
    return path


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return workloads.write(tmp_path_factory.mktemp("inputs"), [*HOME_TOOLS, VISIT], HOME_TRACES[::2])


@pytest.fixture(scope="module")
def pinned(tmp_path_factory, inputs, gguf):
    folder = tmp_path_factory.mktemp("pinned")
    return build(**inputs, pin=write_pins(folder / "pins.jsonl", PINS), model=gguf, out=folder / "bundle", threads=1)


def test_a_pin_comes_out_right_in_any_case_and_on_any_day(pinned):
    with load(pinned, threads=1) as agent:
        for pin in PINS:
            plan = agent.plan(f" {pin.request.upper()}!", context=pin.context)
            assert (tuple(plan.calls), plan.missing, plan.confidence) == (pin.calls, pin.missing, 1)
        [call] = agent.plan("see Al next Monday", context="Today is 2027-01-06.").calls
        assert call.arguments == {"day": "2027-01-11", "who": "Al"}
        history = [{"role": "user", "content": "drop by Bo"}, {"role": "assistant", "content": "Which day?"}]
        assert agent.plan("tomorrow", history, context=FRIDAY).calls == [
            Call("visit", {"who": "Bo", "day": "2026-03-14"})
        ]


def test_a_pin_with_calls_holds_in_any_conversation_but_answers_no_question(pinned):
    def after(reply, request="the usual"):
        history = [{"role": "user", "content": "hello"}, {"role": "assistant", "content": reply}]
        return open_planner(pinned, threads=1).pins.serving(
            Request(request, tuple(map(Turn.from_json, history)), "Away")
        )

    assert after("Hi.") and not after("Which room?") and not after("Hi.", "drop by Bo")


def test_a_device_must_list_a_pins_value_that_the_request_does_not_mention(pinned):
    with load(pinned, threads=1, values={"find_person.name": ["Zed", "Ada"]}) as agent:
        assert tuple(agent.plan("the usual").calls) == PINS[1].calls
    with load(pinned, threads=1, values={"find_person.name": ["Ada"]}) as agent, pytest.raises(UnlistedError):
        agent.plan("the usual")


def test_a_file_of_the_same_name_with_other_pins_drops_none(pinned, tmp_path):
    with pytest.raises(InputError, match=r"line 1\) would be lost"):
        build(previous=pinned, pin=write_pins(tmp_path / "pins.jsonl", [trace("hi")]), out=tmp_path / "out")


def test_a_new_pin_of_a_redacted_bundle_is_checked_for_private_text(inputs, gguf, tmp_path):
    old = build(**inputs, model=gguf, out=tmp_path / "old", redact=True, threads=1)
    with pytest.raises(InputError, match="private text"):
        build(previous=old, pin=write_pins(tmp_path / "p.jsonl", [trace("mail bo@corp.test")]), out=tmp_path / "out")


def test_a_learnt_trace_that_is_pinned_is_due_for_training(agentx, trained, home, tmp_path):
    pins = write_pins(tmp_path / "pins.jsonl", HOME_TRACES[:1])
    assert json.loads(agentx("diff", trained, "--pin", pins, "--json").out)["due"] == "training"


@pytest.mark.parametrize("stepwise", [False, True])
def test_a_pinned_plan_runs(pinned, stepwise):
    house = workloads.House()
    with load(pinned, threads=1) as agent:
        assert agent.run("the usual", house.tools, stepwise=stepwise, min_confidence=0.99).outcome == "done"
    assert house.done == [("dial", "Zed's phone")]


def test_a_pin_of_a_tool_that_is_not_offered_gives_way(pinned):
    with load(pinned, threads=1, tools=[each.to_json() for each in HOME_TOOLS[:2]]) as agent:
        plan = agent.plan("make it 20 degrees")
    assert plan.stats.steps and "feed_fish" not in {call.name for call in plan.calls}


def test_pins_stay_in_a_rebuild_until_their_own_file_drops_them(pinned, inputs, tmp_path, warnings):
    more = write_pins(
        tmp_path / "more.jsonl", [trace("the usual", ("feed_fish", {})), trace("brr", ("set_heat", {"degrees": 25}))]
    )
    second = build(previous=pinned, pin=more, out=tmp_path / "second", threads=1)
    assert [each.request for each in Bundle(second).pins] == [
        PINS[0].request,
        *(e.request for e in PINS[2:]),
        "the usual",
        "brr",
    ]
    third = build(
        **inputs, previous=second, pin=write_pins(tmp_path / "pins.jsonl", []), out=tmp_path / "third", threads=1
    )
    assert [each.request for each in Bundle(third).pins] == ["the usual", "brr"]
    assert sum("pin is dropped" in each for each in warnings()) == 4


def test_a_rebuild_fails_and_names_a_pin_whose_tool_has_gone(pinned, home, tmp_path):
    with pytest.raises(InputError, match=r'"see Al next Monday" \(pins.jsonl, line 4\) no longer fits'):
        build(**home, previous=pinned, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("pins", "options", "cause"),
    [
        (
            [PINS[0], trace("Make it 20 degrees.")],
            {},
            r"line 1\) has another plan than the same request at pins.jsonl, line 2",
        ),
        ([PINS[0], trace("heat", ("set_heat", {"degrees": 99}))], {}, "pins.jsonl, line 2.*99"),
        ([replace(PINS[3], context="")], {}, 'has "next Monday", but does not say when'),
        ([Trace("see tomorrow", missing=Missing("visit", ("who",)), given={"day": "2026-03-14"})], {}, '"tomorrow"'),
        ([trace("mail bo@corp.test")], {"redact": True}, "line 1: a pin has what looks like private text"),
    ],
)
def test_a_pin_that_cannot_hold_fails_the_build(inputs, gguf, tmp_path, pins, options, cause):
    with pytest.raises(InputError, match=cause):
        build(**inputs, pin=write_pins(tmp_path / "pins.jsonl", pins), model=gguf, out=tmp_path / "out", **options)


def test_a_pin_overrules_a_real_trace_and_that_a_synthetic_one():
    made = [replace(trace(f"warm {n}", ("set_heat", {"degrees": 9})), generated_by="big") for n in range(300)]
    real = [trace(f"Warm {n}!", ("set_heat", {"degrees": 20})) for n in range(21)]
    pin = replace(trace("warm 0", ("set_heat", {"degrees": 30})), is_pinned=True)
    corpus = Corpus.of(HOME_TOOLS, [*made, *real, pin], trained=True)

    def degrees(traces):
        return Counter(each.calls[0].arguments["degrees"] for each in traces if each.calls)

    assert degrees(corpus.traces) == {9: 279, 20: 20, 30: 1}
    assert degrees(corpus.held) == {9: 27, 20: 10}
    assert degrees(with_repeats(corpus.traces)) == {9: 279, 20: 40, 30: 6}


def test_one_real_reading_outweighs_many_of_a_teachers():
    def said(day, teacher):
        return replace(
            trace("see Al next Sunday", ("visit", {"day": day, "who": "Al"})), context=FRIDAY, generated_by=teacher
        )

    def preferred(*traces):
        return learn_groundings([VISIT], traces)[0].prefers[0]

    made, real = said("2026-03-22", "big"), said("2026-03-15", "")
    assert preferred(*[made] * 500, real) == preferred(real) != preferred(made)
