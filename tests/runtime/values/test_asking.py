"""A bundle without training asks for what a request lacks, and completes the call from the answer."""

import json
from itertools import product

import pytest

import workloads
from agentx.artifacts.errors import UnlistedError
from agentx.artifacts.records import Call, Missing, Request, Trace
from agentx.runtime import load
from agentx.runtime.decoding.loop import Decoded
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.requests import PlanParams
from workloads import tool, trace

CLOCK = "Today is Wednesday, 2026-03-11. The time is 10:15."
ROOMS = ["kitchen", "attic", "living_room"]
TOOLS = [
    tool("set_timer", "Start a timer.", minutes={"type": "integer", "minimum": 1, "maximum": 600}),
    tool("set_heat", "Set the thermostat.", degrees={"type": "integer", "minimum": 5, "maximum": 30}),
    tool("light_on", "Switch a light on.", room={"type": "string", "enum": ROOMS}),
    tool("add_item", "Add to the shopping list.", item={"type": "string"}),
    tool("remove_item", "Remove from the shopping list.", item={"type": "string"}),
    tool("ring", "Phone a person.", name={"type": "string"}),
    tool("book", "Book a table.", day={"type": "string", "format": "date"}, guests={"type": "integer", "maximum": 12}),
]
ITEMS = ["milk", "eggs", "rice", "soap"]
TRACES = [
    *(trace(f"set a timer for {n} minutes", ("set_timer", {"minutes": n})) for n in (5, 10, 25, 40)),
    *(
        trace(each.format(n), ("set_heat", {"degrees": n}))
        for each, n in product(["heat to {} degrees", "make it {} degrees"], (18, 21))
    ),
    *(
        trace(each.format(room.replace("_", " ")), ("light_on", {"room": room}))
        for each, room in product(["switch on the light in the {}", "light up the {}"], ROOMS)
    ),
    *(trace(f"add {item}", ("add_item", {"item": item})) for item in ITEMS),
    *(trace(f"remove {item}", ("remove_item", {"item": item})) for item in ITEMS),
    *(trace(f"ring {name}", ("ring", {"name": name})) for name in ("Ada", "Bo Lund", "Cyrus", "Dina")),
    *(
        Trace(
            f"book a table for {n} on March {n + 20}",
            (Call("book", {"day": f"2026-03-{n + 20}", "guests": n}),),
            context=CLOCK,
        )
        for n in (2, 3, 4, 6)
    ),
    Trace("I need a timer", missing=Missing("set_timer", ("minutes",))),
    trace("tell me a joke"),
]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    return workloads.write(tmp_path_factory.mktemp("asking"), TOOLS, TRACES)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, inputs, gguf, in_full):
    return in_full(**inputs, model=gguf, out=tmp_path_factory.mktemp("bundles") / "asking.bundle", threads=1)


@pytest.fixture(scope="module")
def asker(folder):
    with load(folder, threads=1) as agent:
        yield agent


def conversation(agent, *requests):
    """Returns the last request's plan. The assistant has replied to each earlier one with its question."""
    history = []
    for request in requests:
        plan = agent.plan(request, history, context=CLOCK)
        history += [{"role": "user", "content": request}, {"role": "assistant", "content": plan.question}]
    return plan


def test_a_plan_that_lacks_a_value_has_no_calls_but_missing_and_a_question(agentx, folder):
    plan = json.loads(agentx("plan", folder, "Set a timer", "--json", "--threads", 1).out)
    assert (plan["calls"], plan["missing"]) == ([], {"name": "set_timer", "arguments": ["minutes"]})
    assert agentx("plan", folder, "Set a timer", "--threads", 1).out.strip() == plan["question"]
    assert plan["question"].endswith("?")


@pytest.mark.parametrize(
    ("requests", "call"),
    [
        (["set a timer", "15 minutes"], Call("set_timer", {"minutes": 15})),
        (["set a timer", "oh, an hour and a half"], Call("set_timer", {"minutes": 90})),
        (["set a timer", "hang on a minute", "one moment, 20"], Call("set_timer", {"minutes": 20})),
        (["set a timer", "one minute"], Call("set_timer", {"minutes": 1})),
        (["set a timer", "why not 20"], Call("set_timer", {"minutes": 20})),
        (["book a table for 2", "tomorrow doesn't work, Friday"], Call("book", {"day": "2026-03-13", "guests": 2})),
        (["set a timer", "not 20, 25"], Call("set_timer", {"minutes": 25})),
        (
            ["light up the garage", "anything but the kitchen", "not the kitchen but the attic"],
            Call("light_on", {"room": "attic"}),
        ),
        (["ring", "I don't know", "Ada"], Call("ring", {"name": "Ada"})),
        (["set a timer", "20"], Call("set_timer", {"minutes": 20})),
        (["make it 45 degrees", "40", "twenty two"], Call("set_heat", {"degrees": 22})),
        (["light up the garage", "the living room then"], Call("light_on", {"room": "living_room"})),
        (["ring", "It is Mary Ann"], Call("ring", {"name": "Mary Ann"})),
        (["book a table", "Friday", "four"], Call("book", {"day": "2026-03-13", "guests": 4})),
        (["book a table", "six of us, on the 20th"], Call("book", {"day": "2026-03-20", "guests": 6})),
        (["set a timer", "please light up the kitchen"], Call("light_on", {"room": "kitchen"})),
    ],
)
def test_an_answer_completes_the_call_unless_it_is_a_new_request(asker, requests, call):
    assert all(conversation(asker, *requests[:count]).missing for count in range(1, len(requests)))
    assert conversation(asker, *requests).calls == [call]


@pytest.mark.parametrize(
    ("asked", "named"),
    [("light up the garage", ["kitchen", "attic", "living room"]), ("make it 45 degrees", ["5", "30"])],
)
def test_the_question_for_a_value_that_the_tool_cannot_take_names_the_choices(asker, asked, named):
    plan = asker.plan(asked)
    assert not plan.calls and all(each in plan.question for each in named)


def test_never_mind_ends_the_questions(asker):
    plan = conversation(asker, "ring", "never mind")
    assert (plan.calls, plan.missing) == ([], None)


def test_the_clock_in_the_context_is_no_value(asker):
    assert asker.plan("make it degrees", context="It is 21:15, and 19 outside.").missing == Missing(
        "set_heat", ("degrees",)
    )


@pytest.mark.parametrize(("answer", "made"), [("Yes please", [("tea",)]), ("no", [])])
def test_yes_and_no_answer_a_best_guess(asker, answer, made):
    added = []

    def add_item(item: str):
        added.append((item,))

    chat = asker.chat([add_item], min_confidence=1.0)
    assert chat.send("add tea").outcome == "unsure" and not added
    assert chat.send(answer).outcome == "done"
    assert added == made


def test_the_question_about_a_value_that_is_not_listed_has_the_requests_language(folder):
    values = {"ring.name": ["Noor", "Ravi"]}
    with load(folder, threads=1, values=values) as agent, pytest.raises(UnlistedError, match="Ist Noor gemeint"):
        agent.plan("ich ring Nor")


def test_a_required_text_that_the_model_found_unlikely_is_asked_for(folder):
    planner = open_planner(folder, threads=1)
    prepared = planner.input_processor.prepare(Request("add tea"), PlanParams())
    line = planner.session.renderer.notation.render([Call("add_item", {"item": "tea"})])
    start = line.index("tea")
    for at, missing in ((start, Missing("add_item", ("item",))), (start + 3, None), (0, None)):
        decoded = Decoded(None, line, 1, 1, 0.0, probs=[(range(at, at + 1), 0.05)])
        assert prepared.resolve(decoded).missing == missing


def test_a_chat_asks_and_then_runs_the_call(asker):
    started = []

    def set_timer(minutes: int):
        started.append(minutes)

    chat = asker.chat([set_timer])
    assert [chat.send(each).outcome for each in ("set a timer", "a quarter of an hour")] == ["unsure", "done"]
    assert started == [15]


def test_yes_takes_the_listed_value_that_the_question_suggests(folder):
    with load(folder, threads=1, values={"ring.name": ["Noor", "Ravi"]}) as agent:
        with pytest.raises(UnlistedError, match="Noor") as raised:
            agent.plan("ring Nor")
        history = [{"role": "user", "content": "ring Nor"}, {"role": "assistant", "content": str(raised.value)}]
        assert agent.plan("yes", history).calls == [Call("ring", {"name": "Noor"})]


def test_both_halves_of_a_request_count_and_a_negated_one_is_not_carried_out(asker):
    both = [Call("remove_item", {"item": "coffee"}), Call("add_item", {"item": "tea"})]
    assert asker.plan("remove coffee and add tea").calls == both
    assert asker.plan("Don't remove the coffee").calls == []


def test_words_that_ask_for_something_that_the_plan_lacks_lower_its_confidence(folder):
    planner = open_planner(folder, threads=1)
    line = planner.session.renderer.notation.render([Call("remove_item", {"item": "coffee"})])
    requests = ("remove coffee", "remove coffee and then ring Ada")
    prepared = [planner.input_processor.prepare(Request(each), PlanParams()) for each in requests]
    alone, half = (each.confidence(Decoded(None, line, 0, 0, 0), each.parse(line)) for each in prepared)
    assert half < 0.7 and alone > 0.95


def test_eval_counts_a_question_as_right_only_if_it_is_for_the_same_values(agentx, folder, save):
    lacking = [{"name": "set_timer", "arguments": ["minutes"]}, {"name": "ring", "arguments": ["name"]}, None]
    tests = save("tests.jsonl", *({"request": "set a timer", "calls": [], "missing": each} for each in lacking))
    scores = json.loads(agentx("eval", folder, "--traces", tests, "--json", "--threads", 1).out)
    assert scores["accuracy"] == pytest.approx(1 / 3)


def test_a_bundle_keeps_the_traces_with_missing_for_a_rebuild(agentx, folder, inputs, tmp_path):
    assert agentx("diff", folder, *workloads.flags(inputs)).status == 0
    fewer = workloads.write(tmp_path, TOOLS, [each for each in TRACES if not each.missing])
    assert json.loads(agentx("diff", folder, *workloads.flags(fewer), "--json").out)["traces"]["removed"] == 1


@pytest.mark.parametrize(
    ("missing", "calls", "cause"),
    [
        ({"name": "set_timer", "arguments": ["hours"]}, [], 'no argument "hours"'),
        ({"name": "timer", "arguments": ["minutes"]}, [], 'no tool named "timer"'),
        ({"name": "set_timer", "arguments": []}, [], "at least one"),
        ("minutes", [], "must be an object"),
        ({"name": "ring", "arguments": ["name"]}, [{"name": "ring", "arguments": {"name": "A"}}], "cannot have calls"),
    ],
)
def test_a_bad_missing_is_refused_with_its_line(refused, inputs, save, missing, calls, cause):
    traces = save("bad.jsonl", {"request": "go", "calls": calls, "missing": missing})
    error = refused("--tools", inputs["tools"], "--traces", traces)
    assert cause in error and "bad.jsonl, line 1" in error
