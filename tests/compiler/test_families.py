"""A bundle of each family, on each engine."""

import json
import logging

import pytest

import families
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import BundleError
from agentx.artifacts.records import Request
from agentx.compiler import build
from agentx.runtime import load
from agentx.runtime.engines import costs
from agentx.runtime.engines.costs import CostCurve
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.probe import kv_gap
from agentx.runtime.planner.requests import PlanParams
from workloads import House

REQUESTS = ["light up the attic and set the heat to 19", "call Gus", "what about the cellar, then ring Bo"]


@pytest.fixture(scope="module")
def built(kin, home, tmp_path_factory):
    """A recurrent state for MLX must come from MLX."""
    own = {"compute_engine": kin.engine} if kin.family in families.RECURRENT else {}
    out, splices = tmp_path_factory.mktemp("bundles") / "b", kin.family not in families.RECURRENT
    options = {"engine": kin.engine, "quant": "f16", "exact": not splices, "threads": 1} | own
    return build(**home, model=kin.checkpoint, out=out, **options)


def test_cached_and_drafted_decoding_equals_plain_decoding_past_the_window(built, monkeypatch):
    # With this curve it guesses much, and often wrongly.
    monkeypatch.setattr(costs, "cost_curve", lambda model, *_: CostCurve(model.modes[0], (1, 64), (1.0, 2.0)))
    planner = open_planner(built, threads=1)
    for request in map(Request, REQUESTS):
        plain, fast = planner.plan(request, PlanParams(cache=False, draft=False)), planner.plan(request)
        assert fast.calls == plain.calls and fast.confidence == pytest.approx(plain.confidence, abs=0.02)
        assert fast.stats.steps < plain.stats.steps
        assert fast.stats.cached_tokens > fast.stats.prompt_tokens - 40 > families.WINDOW
    assert kv_gap(planner.session) < 0.02


def test_a_conversation_runs_its_tools(built):
    with load(built, threads=1, context="The attic is upstairs.") as agent:
        chat = agent.chat((house := House()).tools, allow="*")
        for request in ("light up the attic please", "make it 21 degrees"):
            chat.send(request)
    assert house.done[0] == ("light_on", "attic") and ("set_heat", 21) in house.done


def test_the_prompt_has_the_start_token_once_and_no_date_and_the_budget_holds(kin, built):
    manifest = Bundle(built).manifest
    start = manifest.prompt_format.template.start
    assert start.count("<s>") == start.startswith("<s>") == kin.model.facts.adds_bos and "Date" not in start
    assert manifest.arbiter.template.reply.count("<think>") == manifest.arbiter.template.reply.count("</think>")
    assert manifest.kv_bytes <= manifest.inputs.budget


@pytest.mark.parametrize("engine", ["llama.cpp", "mlx"])
def test_a_fine_tune_takes_none_of_its_base_models_kv(engine, home, tmp_path):
    base, tuned = (families.checkpoint(tmp_path / str(seed), "qwen3", seed) for seed in (0, 1))
    first = Bundle(build(tools=home["tools"], model=base, out=tmp_path / "a", engine=engine, threads=1))
    second = Bundle(build(tools=home["tools"], model=tuned, out=tmp_path / "b", previous=first.root, threads=1))
    assert second.manifest.fingerprint.engine == engine
    assert set(first.manifest.layout.blobs.values()).isdisjoint(second.manifest.layout.blobs.values())
    stolen, manifest = first.manifest.layout.prefixes[0].kv, json.loads(second.data)
    (second.root / stolen.path).write_bytes(first.path(stolen).read_bytes())
    manifest["layout"]["prefixes"][0]["kv"] = {"digest": stolen.digest, "size": stolen.size}
    (second.root / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(BundleError, match="other weights"):
        load(second.root, threads=1).plan("call Gus")


def test_a_recurrent_model_says_what_is_off_and_snapshots_count_against_the_budget(agentx, home, tmp_path, caplog):
    folder = families.checkpoint(tmp_path / "model", "qwen3.5")
    files = ["--tools", home["tools"], "--traces", *home["traces"], "--model", folder, "--engine", "llama.cpp"]
    with caplog.at_level(logging.INFO):
        ran = agentx("build", *files, "--out", tmp_path / "b", "--budget", "200kB", "--threads", 1, "--json")
    assert "without splicing, trees and hidden-state drafts" in ran.err
    assert 100_000 < json.loads(ran.out)["kv_bytes"] <= 200_000
    assert "--splice cannot be had" in agentx("build", *files, "--out", tmp_path / "c", "--splice").err
