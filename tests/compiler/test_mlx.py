import json
import shutil
import subprocess
import sys
from contextlib import closing

import mlx.core as mx
import numpy as np
import pytest
from mlx_lm.utils import load_model, quantize_model, save_config, save_model

import families
import serving
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import InputError
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Request
from agentx.compiler import build, models
from agentx.compiler.eval.bench.mlx_peer import PromptCache
from agentx.runtime import engines, load
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.probe import kv_gap
from agentx.runtime.planner.requests import PlanParams
from workloads import flags

TOKENS = list(range(3, 43))
REQUESTS = ["light up the attic and set the heat to 19", "call Gus", "make it 27 degrees", "who invented soap"]


def converted(folder, quant):
    path = models.locate(str(folder), quant, Progress(), engine="mlx").converted(Progress())
    return closing(engines.open_model("mlx", path, 1))


def logits_of(model):
    return model.engine(256, "plain").feed(TOKENS, range(len(TOKENS)))


def test_more_bits_come_closer_to_the_checkpoint_and_unpacked_weights_are_the_same_numbers(tmp_path, monkeypatch):
    folder, errors = families.checkpoint(tmp_path / "model", "llama3"), {}
    wanted = families.logits(folder, TOKENS)
    for quant, name in (("q8_0", "8bit"), (None, "4bit")):
        with converted(folder, quant) as model:
            found = logits_of(model)
            errors[name] = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
            assert model.facts.quantisation == name
    assert errors["8bit"] < 0.03 < errors["4bit"] < 0.4
    monkeypatch.setenv("LD_PRELOAD", "libopenblas.so.0")
    with converted(folder, None) as model:
        assert "unpacked" in model.build
        np.testing.assert_allclose(logits_of(model), found, atol=0.02)


@pytest.mark.parametrize("family", ["qwen3", "gemma4", "qwen3.5", "granite4"])
def test_a_checkpoint_that_mlx_lm_quantised_is_taken_as_it_is(tmp_path, home, family):
    folder = families.checkpoint(tmp_path / "model", family)
    network, config = quantize_model(*load_model(folder), group_size=32, bits=8)
    save_model(quantised := shutil.copytree(folder, tmp_path / "quantised"), network)
    save_config(config, quantised / "config.json")
    with converted(quantised, None) as model:
        np.testing.assert_allclose(logits_of(model), np.array(network(mx.array([TOKENS]))[0], np.float32), atol=0.02)
    out = build(tools=home["tools"], model=quantised, out=tmp_path / "b", engine="mlx", threads=1)
    assert Bundle(out).manifest.fingerprint.quantisation == "8bit"
    with pytest.raises(InputError, match="already quantised, to 8bit"):
        converted(quantised, "4bit")


def test_a_bundle_whose_kv_llama_cpp_computed_plans_as_one_that_mlx_built(for_mlx, home, checkpoint, tmp_path):
    own = build(
        **home, model=checkpoint, out=tmp_path / "b", engine="mlx", compute_engine="mlx", exact=False, threads=1
    )
    assert Bundle(own).manifest.fingerprint == Bundle(for_mlx).manifest.fingerprint
    crossed, native = open_planner(for_mlx, threads=1), open_planner(own, threads=1)
    assert kv_gap(crossed.session) < 0.02
    for request in map(Request, REQUESTS):
        assert crossed.plan(request).calls == native.plan(request).calls


def test_the_same_inputs_give_the_same_id_and_a_rebuild_needs_no_checkpoint(home, today, checkpoint, tmp_path, in_full):
    for_mlx = in_full(**home, model=checkpoint, out=tmp_path / "first", engine="mlx", exact=False, threads=1)
    command = [sys.executable, "-m", "agentx.cli.main", "build", *flags(home), "--model", checkpoint, "--engine", "mlx"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AGENTX_CACHE", str(tmp_path / "cache"))
        subprocess.run([*command, "--splice", "--threads", "1", "--out", tmp_path / "again"], check=True)
    assert Bundle(tmp_path / "again").id == Bundle(for_mlx).id
    new = build(**today, out=tmp_path / "new", previous=for_mlx, threads=1)
    assert Bundle(new).manifest.layout.prefixes == Bundle(for_mlx).manifest.layout.prefixes
    assert load(new, threads=1).plan("brew 3 cups of coffee").calls[0].name == "brew_coffee"


def test_a_hybrid_that_llama_cpp_built_has_no_kv_and_a_device_computes_it_once(home, tmp_path, warnings):
    folder = families.checkpoint(tmp_path / "model", "lfm2")
    out = build(**home, model=folder, out=tmp_path / "b", engine="mlx", compute_engine="llama.cpp", threads=1)
    assert Bundle(out).manifest.kv_bytes == 0
    first, later = (load(out, threads=1).plan("make it 27 degrees") for _ in range(2))
    assert first.calls == later.calls and later.stats.cached_tokens > later.stats.prompt_tokens - 20
    assert len(warnings()) == 1 and "computes it on first use" in warnings()[0]


def test_plans_are_those_of_mlx_lms_own_loop(for_mlx):
    planner = open_planner(for_mlx, threads=1)
    cache = PromptCache(planner.session.model, planner.session.renderer.static)
    for request in map(Request, REQUESTS):
        cache.reset()
        prepared = planner.input_processor.prepare(request, PlanParams())
        text = cache.decode(prepared.prompt.tokens, planner.toolsets.own.grammar.start(), 99, prepared.sampler).text
        assert planner.session.renderer.parse(text, request) == tuple(
            planner.plan(request, PlanParams(splice=False)).calls
        )


def test_a_step_waits_for_mlx_once(for_mlx, monkeypatch):
    planner, waits, wait = open_planner(for_mlx, threads=1), [], mx.eval
    planner.session.cache.hold(planner.session.static)
    monkeypatch.setattr(mx, "eval", lambda *arrays: waits.append(wait(*arrays)))
    plan = planner.plan(Request(REQUESTS[0]))
    assert len(waits) == plan.stats.steps and plan.stats.cached_tokens > len(planner.session.renderer.static)


def test_bench_has_mlx_lm_as_its_peer(agentx, for_mlx, tests_file, tmp_path):
    line = ["bench", for_mlx, "--traces", tests_file, "--rows", "agentx", "--limit", 1, "--threads", 1]
    result = json.loads(agentx(*line, "--json", "--report", tmp_path / "chart.svg").out)
    warm, peer = result["rows"]["warm"], result["rows"]["peer"]
    assert (peer["accuracy"], peer["errors"]) == (warm["accuracy"], warm["errors"]) and peer["mean"] > 0
    assert "mlx-lm" in (tmp_path / "chart.svg").read_text()
    assert "The peer here is mlx-lm" in agentx(*line, "--against", sys.executable).err


def test_eval_lets_llama_cpp_stand_in_unless_told(agentx, for_mlx, tests_file):
    twin, own = (
        agentx("eval", for_mlx, "--traces", tests_file, "--json", *more) for more in ([], ["--compute-engine", "mlx"])
    )
    assert json.loads(twin.out)["accuracy"] == json.loads(own.out)["accuracy"] == 0.5
    assert "stands in" in twin.err and "stands in" not in own.err


def test_the_server_answers_from_mlx(for_mlx):
    with serving.serving(open_planner(for_mlx, threads=1)) as client:
        assert serving.calls_of(serving.ask(client, "make it 27 degrees")) == [("set_heat", {"degrees": 27})]


def test_apple_silicon_builds_for_mlx_unless_the_model_is_a_gguf_file(checkpoint, gguf, monkeypatch):
    monkeypatch.setattr(engines.sys, "platform", "darwin")
    monkeypatch.setattr(engines.platform, "machine", lambda: "arm64")
    assert [models.locate(str(each), None, Progress()).engine for each in (checkpoint, gguf)] == ["mlx", "llama.cpp"]
    with pytest.raises(InputError, match="MLX does not run GGUF files"):
        models.locate(str(gguf), None, Progress(), engine="mlx")
