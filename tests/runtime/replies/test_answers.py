"""Who writes a reply, and how a question reaches the user, on a real engine."""

import json

import pytest

from agentx.artifacts.records import Missing, Turn
from agentx.runtime import Agent, Toolbox
from agentx.runtime.agent.chat import Options
from agentx.runtime.agent.shared import SharedModel
from agentx.runtime.voice.assistant import BundleAssistant
from scripts import dictate, lacking, statuses
from serving import answered, ask, calls_of, serving
from workloads import House

LIGHT = "switch on the attic light"
DEGREES = Missing("set_heat", ("degrees",))
QUESTION = "How many degrees?"


@pytest.fixture
def agent(planner):
    return Agent(planner)


@pytest.fixture
def house():
    return House()


@pytest.fixture
def say(monkeypatch, model):
    return lambda *texts: dictate(monkeypatch, model.tokenizer, *texts)


@pytest.fixture
def planned(monkeypatch, planner):
    return lacking(monkeypatch, planner, "heat", DEGREES, QUESTION)


@pytest.fixture
def unserved(monkeypatch, planner):
    """No tool serves any request."""
    return lambda request: lacking(monkeypatch, planner, request, None, "")


def test_a_usual_task_and_a_thank_you_make_no_arbiter(agent, house, unserved):
    assert agent.run(LIGHT, house.tools).answer == "Done: light on (room attic)."
    unserved("Thanks!")
    thanked = agent.run("Thanks!", house.tools, min_confidence=1)
    assert (thanked.outcome, thanked.answer) == ("done", "You are welcome.")
    assert "arbiter" not in vars(agent._model.answerer)


@pytest.mark.parametrize(
    ("written", "is_kept"),
    [("It has 40 watts.", True), ("It has 60 watts.", False), ("It is from Ravi.", False), ("I dimmed it.", False)],
)
def test_the_model_tells_of_a_long_result_unless_it_makes_something_up(agent, say, written, is_kept):
    say(written)
    answer = agent.run(LIGHT, {"light_on": lambda room: [{"watts": 40}] * 50}).answer
    assert answer == written if is_kept else answer.startswith("Light on (room attic): watts 40; watts 40")


def test_a_result_that_is_an_error_is_read_out_or_tried_again(agent, say):
    say("The light is on.")
    run = agent.run(LIGHT, {"light_on": lambda room: "Error: no bulb"})
    assert run.answer == "Light on (room attic): Error: no bulb."
    say("Again: <call>")
    run = agent.run(LIGHT, {"light_on": lambda room: "Error: busy"})
    assert run.stats.replans and "Error: busy" in run.answer and statuses(run).count("done") == 1


@pytest.mark.parametrize(
    ("request_", "context", "written", "is_kept"),
    [
        ("who invented tea", "", "Shen Nong.", True),
        ("who invented tea", "", "I have made your tea.", False),
        ("water the roses", "", "Gladly.", False),
        ("how many steps did I walk", "", "9000.", False),
        ("what is my room number", "The guest has room 12.", "It is 12.", True),
        ("what is my room number", "The guest has room 12.", "It is 14.", False),
    ],
)
def test_without_calls_the_model_only_answers_questions(
    agent, house, say, unserved, request_, context, written, is_kept
):
    say(written)
    unserved(request_)
    answer = agent.run(request_, house.tools, context=context).answer
    assert answer == (written if is_kept else "Sorry, I have no tool for that.")


@pytest.mark.parametrize("dry_run", [False, True])
def test_a_missing_value_is_asked_for_and_the_question_is_in_the_history(agent, house, planned, dry_run):
    chat = agent.chat(house.tools, dry_run=dry_run)
    run = chat.send("heat")
    assert (run.outcome, run.answer, run.calls) == ("unsure", QUESTION, [])
    assert run.to_json()["missing"] == {"name": "set_heat", "arguments": ["degrees"]}
    assert "missing" not in chat.send("make it 21 degrees").to_json()
    assert planned[-1].history == (Turn("user", "heat"), Turn("assistant", QUESTION))
    assert len(chat.history) == (0 if dry_run else 4)


def test_the_log_has_what_is_missing(agent, house, planned, tmp_path):
    agent.run("heat", house.tools, log=tmp_path / "log")
    logged = json.loads((tmp_path / "log").read_text())
    assert (logged["missing"], logged["answer"], logged["outcome"]) == (DEGREES.to_json(), QUESTION, "unsure")


def test_a_best_guess_is_the_question_that_the_planner_knows(agent, planner, house):
    run = agent.run("call Gus", house.tools, min_confidence=1)
    assert run.answer == planner.replies.confirmation(agent.plan("call Gus").calls, "call Gus")
    assert run.answer == "Shall I run dial (number Gus)?"


@pytest.mark.parametrize("has_tools", [False, True])
def test_the_voice_assistant_asks_too(planner, house, planned, has_tools):
    class Hooks:
        on_step = on_text = None

    assistant = BundleAssistant(SharedModel(planner), Toolbox(house.tools) if has_tools else None, Options())
    run = assistant.act(assistant.plan("heat", (), lambda: None), (), Hooks(), again=False)
    assert (run.outcome, run.answer, run.missing) == ("unsure", QUESTION, DEGREES)


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_the_server_asks_for_a_missing_value(planner, planned, choice):
    with serving(planner) as client:
        reply = ask(client, "heat", tool_choice=choice)
        *_, last = ask(client, "heat", stream=True)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (QUESTION, "stop")
    assert reply.missing == last.missing == DEGREES.to_json() and not calls_of(reply)


def test_the_server_reports_the_confidence_and_asks_under_its_least(planner, agent):
    confidence = pytest.approx(agent.plan("call Gus").confidence, abs=0.01)
    with serving(planner) as client:
        first = ask(client, "call Gus")
        second = ask(client, "call Gus", *answered(first, '{"phone": "555"}'))
        *_, last = ask(client, "call Gus", stream=True, stream_options={"include_usage": True})
    assert first.confidence == second.confidence == last.confidence == confidence
    with serving(planner, min_confidence=1) as client:
        unsure = ask(client, "call Gus")
        begun = ask(client, "call Gus", *answered(first, '{"phone": "555"}'))
    assert unsure.choices[0].message.content == "Shall I run dial (number Gus)?" and not calls_of(unsure)
    assert unsure.confidence == confidence and calls_of(begun) == [("dial", {"number": "555"})]


def test_a_false_reply_is_never_streamed_and_a_clients_limits_hold_for_templates(planner, say):
    say("It has 60 watts.")
    with serving(planner) as client:
        first = ask(client, LIGHT)
        chunks = ask(client, LIGHT, *answered(first, json.dumps([{"watts": 40}] * 50)), stream=True)
        assert "60" not in "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
        [stopped] = ask(client, LIGHT, *answered(first, "ok"), stop=[" ("]).choices
        [cut] = ask(client, LIGHT, *answered(first, "ok"), max_tokens=2).choices
    assert stopped.message.content == "Done: light on" and cut.finish_reason == "length"
    assert "Done: light on".startswith(cut.message.content)
