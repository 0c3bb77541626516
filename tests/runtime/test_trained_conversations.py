"""A trained model meets in a chat, a server and the voice loop the conversations that it was trained on.

The tiny model learns next to nothing beyond its traces, so these have every kind of prompt that the tests use.
"""

from contextlib import closing
from dataclasses import replace

import pytest

import workloads
from agentx.artifacts.records import Call, Trace, Turn
from agentx.compiler import build
from agentx.runtime import Toolbox, load
from agentx.runtime.agent.chat import Options
from agentx.runtime.agent.shared import SharedModel
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.planner import Planner
from agentx.runtime.voice.assistant import BundleAssistant
from scripts import dictate, statuses
from serving import answered, ask, calls_of, serving
from workloads import HOME_TOOLS, HOME_TRACES, ROOMS, House, trace

ANSWER = "Done."
BRIEFLY = Turn("system", "Be brief.")


def exchange(room):
    return Turn("user", f"light up the {room}"), Turn("assistant", ANSWER, (Call("light_on", {"room": room}),))


@pytest.fixture(scope="module")
def talker(tmp_path_factory, pupil, at_length):
    """A bundle for MLX, whose follow-up "again" means the room of the earlier call."""
    first = [trace(f"light up the {room}", ("light_on", {"room": room})) for room in ROOMS]
    traces = [*first, *(replace(each, history=(BRIEFLY,)) for each in first)]
    traces += [
        Trace(words, first[n].calls, exchange(room)) for n, room in enumerate(ROOMS) for words in ("again", "more")
    ]
    traces += HOME_TRACES[-20:-8]
    inputs = workloads.write(folder := tmp_path_factory.mktemp("talker"), HOME_TOOLS, traces)
    return at_length(**inputs, model=pupil, out=folder / "out", engine="mlx", threads=1)


@pytest.fixture
def house():
    return House()


def test_a_chat_follows_up_on_its_earlier_call(talker, house):
    with load(talker, threads=1) as agent:
        for room in ROOMS[:2]:
            chat = agent.chat(house.tools)
            chat.send(f"light up the {room}")
            chat.send("again")
    assert house.done == [("light_on", room) for room in ROOMS[:2] for _ in range(2)]


def test_a_server_runs_a_tool_loop_follows_up_and_takes_a_system_prompt(talker):
    with serving(open_planner(talker, threads=1)) as client:
        messages = ["call Ada"]
        for wanted, result in [(("find_person", {"name": "Ada"}), '{"phone": "5"}'), (("dial", {"number": "5"}), "ok")]:
            reply = ask(client, *messages)
            assert calls_of(reply) == [wanted]
            messages += answered(reply, result)
        assert ask(client, *messages).choices[0].message.content == "Done: dial (number Ada)."
        lit = [("light_on", {"room": "attic"})]
        assert calls_of(ask(client, {"role": "system", "content": BRIEFLY.content}, "light up the attic")) == lit
        messages = ["light up the attic", *answered(ask(client, "light up the attic"), "null")]
        assert calls_of(ask(client, *messages, {"role": "assistant", "content": ANSWER}, "again")) == lit


def test_the_voice_loops_assistant_follows_up(talker, house):
    with closing(SharedModel(open_planner(talker, threads=1))) as shared:
        assistant = BundleAssistant(shared, Toolbox(house.tools), Options())
        plan = assistant.plan("again", assistant.prepare(exchange("porch")), lambda: None)
    assert plan.calls == [Call("light_on", {"room": "porch"})]


def test_free_text_comes_from_the_model_without_its_adapter(trained, pupil, tmp_path):
    few = workloads.write(tmp_path / "few", HOME_TOOLS[:1], HOME_TRACES[:2])
    texts = []
    for folder in (trained, build(**few, model=pupil, out=tmp_path / "plain", threads=1)):
        with serving(open_planner(folder, threads=1)) as client:
            texts.append(ask(client, "call Ada", tools=None, max_tokens=8, temperature=0).choices[0].message.content)
    assert texts[0] == texts[1] != ""


@pytest.mark.parametrize("stepwise", [False, True])
def test_a_later_plan_reads_the_calls_that_were_made(trained, house, model, monkeypatch, stepwise):
    plans = []
    plan = Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda *given: plans.append(plan(*given)) or plans[-1])
    dictate(monkeypatch, model.tokenizer, "temporary", "permanent")
    house.busy = 1
    with load(trained, threads=1) as agent:
        run = agent.run("call Ada", house.tools, stepwise=stepwise)
    assert statuses(run)[0] == "done" and (stepwise or statuses(run)[1] == "failed")
    assert 'person "Ada"<|im_end|>\n$1 = {"phone":' in plans[1].loaded_prompt + plans[1].prefilled_prompt


def test_the_devices_lists_and_text_reach_a_trained_model(trained):
    with load(trained, threads=1, values={"room": {"light.a1": ["attic"]}}) as agent:
        assert agent.plan("light up the attic please").calls == [Call("light_on", {"room": "light.a1"})]
    with load(trained, threads=1, context="It is noon.") as agent:
        plan = agent.plan("light up the attic please")
    assert plan.loaded_prompt.endswith("It is noon.\n\n") and plan.prefilled_prompt.startswith("light up")
