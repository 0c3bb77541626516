"""With the real default model, which comes from the hub. The test skips itself without it."""

import os
import subprocess
import sys
from pathlib import Path

import gguf
import pytest

import workloads
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.requests import PlanParams
from workloads import trace

OUTSIDE = dict(os.environ)  # before the tests shut the hub out
# No trace has these values, and half of them have other wording.
UNSEEN = [
    trace("switch on the bathroom light", ("light_on", {"room": "bathroom"})),
    trace("it is so dark in the hallway", ("light_on", {"room": "hallway"})),
    trace("turn on the light in the bedroom", ("light_on", {"room": "bedroom"})),
    trace("set the heat to 27", ("set_heat", {"degrees": 27})),
    trace("I want 9 degrees in here", ("set_heat", {"degrees": 9})),
    trace(
        "light up the office and make it 14 degrees", ("light_on", {"room": "office"}), ("set_heat", {"degrees": 14})
    ),
    trace("call Marta", ("find_person", {"name": "Marta"}), ("dial", {"number": "$1.phone"})),
    trace("please phone Oscar", ("find_person", {"name": "Oscar"}), ("dial", {"number": "$1.phone"})),
    trace("who invented the bicycle"),
    trace("tell me a story about owls"),
]


def test_the_default_model_learns_a_small_set_well_enough_to_plan_new_requests_without_the_prior(tmp_path, home):
    command = [Path(sys.executable).with_name("agentx"), "build", *workloads.flags(home), "--out", tmp_path / "out"]
    options = ["--train", "--train-tokens", "9000", "--threads", "1"]
    ran = subprocess.run([*command, *options], env=OUTSIDE, capture_output=True, text=True)
    if "the hub did not give it" in ran.stderr:
        pytest.skip("needs SmolLM2-135M from the hub")
    assert ran.returncode == 0, ran.stderr
    planner = open_planner(tmp_path / "out", threads=1)
    bundle = planner.session.bundle
    changed = {each.name.split(".")[2] for each in gguf.GGUFReader(bundle.path(bundle.manifest.adapter)).tensors}
    assert changed == {"attn_v", "attn_output", "ffn_down"}
    plans = [planner.plan(each.to_request(), PlanParams(prior=False)) for each in UNSEEN]
    wrong = [plan for plan, each in zip(plans, UNSEEN, strict=True) if tuple(plan.calls) != each.calls]
    assert len(wrong) <= 2, wrong
