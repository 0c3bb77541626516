"""Where the prior is as sure as a trained model would be, the model does not run."""

import shutil

import pytest
from msgspec.structs import replace

from agentx.artifacts.bundle.manifest import Cascade
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.records import Call, Request, Trace, Turn
from agentx.compiler.train.adapter.calibration import Trial
from agentx.compiler.train.adapter.cascade import fit_cascade
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.requests import PlanParams

HEAT = Request("make it 27 degrees")


@pytest.fixture(scope="module")
def cascading(trained, tmp_path_factory):
    folder = shutil.copytree(trained, tmp_path_factory.mktemp("bundles") / "cascading")
    manifest = Bundle(folder).manifest
    training = replace(manifest.training, cascade=Cascade(threshold=0.55, confidence=0.93, share=0.5))
    (folder / "manifest.json").write_bytes(replace(manifest, training=training).encode())
    return folder


def test_a_sure_prior_plans_without_a_pass_and_with_the_cascades_confidence(cascading):
    plan = open_planner(cascading, threads=1).plan(HEAT)
    assert (plan.calls, plan.stats.steps, plan.confidence) == ([Call("set_heat", {"degrees": 27})], 0, 0.93)


def test_the_model_plans_all_that_the_prior_cannot_judge(cascading):
    planner = open_planner(cascading, threads=1)
    follow_up = Request(HEAT.text, (Turn("user", "is it cold"), Turn("assistant", "Yes.")))
    fewer = planner.toolsets.of([each for each in planner.session.bundle.tools if each.name == "set_heat"])
    assert planner.plan(Request("zebra quartz")).stats.steps
    assert planner.plan(Request(f"don't {HEAT.text}")).stats.steps
    assert planner.plan(follow_up).stats.steps
    assert planner.plan(HEAT, PlanParams(toolset=fewer)).stats.steps
    assert planner.plan(HEAT, PlanParams(cascade=False)).stats.steps


def trials(count, prob, *, prior=True, model=True):
    return [Trial(Trace("", ()), None, model, 1.0, prob, prior)] * count


@pytest.mark.parametrize(
    ("held", "threshold"),
    [
        (trials(60, 0.99) + trials(40, 0.82), 0.8),
        (trials(60, 0.99) + trials(38, 0.82) + trials(2, 0.82, prior=False), 0.85),
        (trials(60, 0.99) + trials(38, 0.82) + trials(2, 0.82, prior=False, model=False), 0.8),
        (trials(19, 0.99) + trials(81, 0.0), None),
        (trials(50, 0.99) + trials(50, 0.99, prior=False, model=False), None),
    ],
)
def test_the_threshold_is_the_lowest_at_which_enough_traces_show_no_loss(held, threshold):
    found = fit_cascade(held)
    assert (found and found.threshold) == threshold
