import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import workloads
from agentx.artifacts import InputError
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.records import Call, Trace, Turn
from agentx.compiler import build
from agentx.compiler.pipeline import inputs
from agentx.compiler.train.adapter import loop, optimizer
from agentx.runtime import load
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.requests import PlanParams

BRIEF = {"train": True, "train_tokens": 4000, "threads": 1}


def accuracy(folder, traces):
    with load(folder, threads=1) as agent:
        return np.mean([tuple(agent.plan(each.request).calls) == each.calls for each in traces])


def test_a_trained_model_plans_its_traces_from_the_request_alone(trained):
    assert accuracy(trained, workloads.HOME_TRACES) > 0.8
    with load(trained, threads=1) as agent:
        plan = agent.plan("light up the attic please")
    assert plan.prefilled_prompt == "light up the attic please<|im_end|>"
    assert "heat" not in plan.loaded_prompt


def test_the_adapter_does_the_work_and_not_the_prior(trained):
    manifest = Bundle(trained).manifest
    assert manifest.version == 2
    assert manifest.training.held_back[1] == 8
    planner = open_planner(trained, threads=1)
    alone = PlanParams(prior=False)
    right = [tuple(planner.plan(each.to_request(), alone).calls) == each.calls for each in workloads.HOME_TRACES]
    assert np.mean(right) > 0.5


def test_a_model_reads_answers_itself_if_they_are_a_large_share_of_its_few_traces(tmp_path, pupil, trained):
    asked = (Turn("user", "I want some light"), Turn("assistant", "Where?"))
    answers = [Trace(f"in the {room}", (Call("light_on", {"room": room}),), asked) for room in workloads.ROOMS]
    answers += [replace(each, request=f"{each.request} please") for each in answers]
    inputs = workloads.write(tmp_path, workloads.HOME_TOOLS, [*workloads.HOME_TRACES[:24], *answers])
    with_answers = build(**inputs, model=pupil, out=tmp_path / "out", **BRIEF)
    assert [Bundle(each).manifest.settings.reads_answers for each in (trained, with_answers)] == [False, True]


def test_a_trained_bundle_runs_tools_and_answers(trained):
    house = workloads.House()
    with load(trained, threads=1) as agent:
        run = agent.run("call Ada", house.tools, allow="*")
    assert (run.outcome, house.done) == ("done", [("dial", "Ada's phone")])
    assert run.answer


def test_training_is_seeded_and_resumes_after_an_interruption(tmp_path, home, pupil, monkeypatch, caplog):
    whole = build(**home, model=pupil, out=tmp_path / "whole", **BRIEF)
    steps = []
    step = optimizer.Optimizer.step

    def counted(self, rate):
        steps.append(rate)
        if len(steps) == 10:
            raise KeyboardInterrupt
        step(self, rate)

    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(optimizer.Optimizer, "step", counted)
    with pytest.raises(KeyboardInterrupt):
        build(**home, model=pupil, out=tmp_path / "cut", **BRIEF)
    resumed = build(**home, model=pupil, out=tmp_path / "cut", **BRIEF)
    assert Bundle(resumed).id == Bundle(whole).id
    assert steps[10] == steps[9] != steps[0]  # the schedule goes on where it was


def test_progress_counts_the_tokens_to_train_on(tmp_path, home, pupil, agentx):
    flags = ["--model", pupil, "--train", "--train-tokens", 4000, "--out", tmp_path / "out", "--json"]
    ran = agentx("build", *workloads.flags(home), *flags)
    assert "up to 4,000 tokens" in ran.err
    assert json.loads(ran.out)["training"]["tokens"] >= 4000


def test_odd_traces_train_and_a_tool_without_any_gets_a_warning(tmp_path, pupil, caplog):
    rooms = ["", " ", "厨房", "кухня", "$1", "<|im_end|>", "x" * 3000, *map(str, range(30))]
    traces = [workloads.trace(f"灯 {room}!", ("light_on", {"room": room})) for room in rooms]
    endless = (Turn("user", "and so on " * 5000), Turn("assistant", "", traces[2].calls)) * 30
    traces += [Trace("again", traces[2].calls, endless), Trace("never mind")]
    tools = [workloads.tool("light_on", room={"type": "string"}), workloads.BREW]
    inputs = workloads.write(tmp_path / "odd", tools, traces)
    out = build(**inputs, model=pupil, out=tmp_path / "out", **BRIEF)
    assert Bundle(out).manifest.training
    assert "learns next to nothing of them: brew_coffee" in caplog.text


def test_a_loss_that_diverges_is_an_error_that_leaves_the_old_bundle(tmp_path, home, pupil, trained, monkeypatch):
    out = shutil.copytree(trained, tmp_path / "old")
    monkeypatch.setattr(optimizer, "_LEARNING_RATE", 1e30)
    with pytest.raises(InputError, match="training diverged"):
        build(**home, model=pupil, out=out, **BRIEF)
    assert Bundle(out).id == Bundle(trained).id
    assert not Bundle(out).faults()


def test_what_cannot_be_trained_is_refused_with_its_cause(tmp_path, home, pupil, gguf, monkeypatch):
    out = tmp_path / "out"
    with pytest.raises(InputError, match="only as GGUF"):
        build(**home, model=gguf, out=out, **BRIEF)
    few = workloads.write(tmp_path / "few", workloads.HOME_TOOLS, workloads.HOME_TRACES[:29])
    with pytest.raises(InputError, match="30 distinct traces or more, and has 29"):
        build(**few, model=pupil, out=out, **BRIEF)
    with pytest.raises(InputError, match="leave out --examples"):
        build(**home, model=pupil, out=out, examples=3, **BRIEF)
    with pytest.raises(InputError, match="--train-tokens needs --train"):
        build(**home, model=pupil, out=out, train_tokens=9)
    monkeypatch.setattr(inputs, "find_spec", lambda name: name != "peft")
    with pytest.raises(InputError, match=r"needs peft.*\[train\]"):
        build(**home, model=pupil, out=out, **BRIEF)
    assert not out.exists()
