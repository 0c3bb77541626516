"""A bundle with an adapter plans with it, and answers without it."""

import json
import os
import shutil
import time
from contextlib import closing

import numpy as np
import pytest

import adapters
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import BundleError
from agentx.artifacts.records import Call, Request
from agentx.compiler.eval.bench.baseline import Baseline
from agentx.compiler.eval.bench.stopwatch import Stopwatch
from agentx.runtime import load
from agentx.runtime.agent.arbiter.arbiter import Arbiter
from agentx.runtime.agent.arbiter.text_stream import GenerationParams
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.probe import kv_gap
from agentx.runtime.server.core import watch
from serving import ask, serving
from workloads import House, flip

FOUND = Request("call Gus", made=(Call("find_person", {"name": "Gus"}, {"phone": "555"}),))
TOKENS = [300, 301, 302]


@pytest.fixture(scope="module")
def trained(bundle, checkpoint, tmp_path_factory):
    return adapters.adapted(bundle, checkpoint, tmp_path_factory.mktemp("bundles") / "trained")


@pytest.fixture(scope="module")
def retrained(bundle, checkpoint, tmp_path_factory):
    return adapters.adapted(bundle, checkpoint, tmp_path_factory.mktemp("bundles") / "retrained", seed=1)


def answer(session):
    return Arbiter(session).answer(FOUND, GenerationParams(max_tokens=12), may_replan=False)


def logits(engine):
    engine.truncate(0)
    return np.array(engine.feed(TOKENS, [2]))


def differ(first, second):
    return np.abs(logits(first) - logits(second)).max() > 0.05


def test_a_trained_manifest_has_version_2(bundle, trained):
    plain, adapted = (json.loads(Bundle(each).data) for each in (bundle, trained))
    assert "training" not in plain
    assert adapted["version"] == 2 and Bundle(trained).faults() == []
    with pytest.raises(BundleError, match="needs version 2"):
        Bundle(trained, json.dumps(adapted | {"version": 1}).encode())
    other = Bundle(trained, json.dumps(adapted | {"fingerprint": plain["fingerprint"]}).encode())
    assert other.faults() == ["its model has other weights than its KV was computed with"]


@pytest.mark.parametrize("name", ["bundle", "for_mlx"])
def test_the_planner_has_the_adapter_and_the_arbiter_keeps_the_base_and_its_kv(request, name, checkpoint, tmp_path):
    folder = request.getfixturevalue(name)
    plain = open_planner(folder, threads=1).session
    session = open_planner(adapters.adapted(folder, checkpoint, tmp_path / "trained"), threads=1).session
    with closing(plain.model), closing(session.model):
        assert plain.base is plain and session.base is session.base.base is not session
        assert session.base.vocabulary is session.vocabulary
        expected, found = answer(plain), answer(session)
        assert (found.text, found.stats.cached_tokens) == (expected.text, expected.stats.cached_tokens)
        assert kv_gap(session) < 0.05
        assert differ(session.engine, plain.engine) and not differ(session.base.engine, plain.engine)


def test_kv_that_a_device_computes_belongs_to_one_adapter(trained, retrained):
    first, second = (open_planner(each, threads=1).session for each in (trained, retrained))
    path = [first.static, type(first.static)(TOKENS, first.static.source)]
    first.chunks.keep(path, {"keys": np.ones(1, np.float16)})
    assert first.chunks.find(path) and not second.chunks.find(path) and not first.base.chunks.find(path)
    with pytest.raises(BundleError, match="other weights"):
        first.base.chunks.find([first.static])


def test_an_interrupt_reaches_an_arbiter_that_starts_meanwhile(trained):
    session = open_planner(trained, threads=1).session

    def stop():
        raise TimeoutError

    for _ in range(2):
        with session.interruptible(stop), pytest.raises(TimeoutError):
            answer(session)
        session.base.cache.hold()
        assert answer(session).text


def test_a_forked_child_starts_its_own_arbiter(trained):
    with load(trained, threads=1) as agent:
        agent.plan("make it 27 degrees")
        if not (child := os.fork()):
            try:
                os._exit(not agent.run("make it 27 degrees", House().tools, allow="*").answer)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0


def test_a_server_changes_adapters_on_the_same_weights(agentx, bundle, trained, retrained, tmp_path, monkeypatch):
    monkeypatch.setattr(watch, "_PAUSE", 0.02)
    device = shutil.copytree(trained, tmp_path / "device")
    sessions = []

    def opened(before=None):
        planner = open_planner(device, threads=1, before=before)
        sessions.append(planner.session)
        return planner

    with serving(opened(), reopen=opened) as client:
        for before, update in ((trained, retrained), (retrained, bundle), (bundle, trained)):
            agentx("pack", update, "--base", before, "--out", tmp_path / "delta")
            assert agentx("unpack", tmp_path / "delta", "--out", device, "--require-kv", "--threads", 1).status == 0
            while ask(client, "hello", tools=[], max_tokens=4).system_fingerprint not in Bundle(update).id:
                time.sleep(0.01)
            ask(client, "make it 27 degrees")
    assert len({id(session.model) for session in sessions}) == 1
    assert not differ(sessions[-1].engine, open_planner(trained, threads=1).session.engine)


def test_the_adapter_is_checked_like_any_blob(agentx, trained, tmp_path):
    copy = shutil.copytree(trained, tmp_path / "copy")
    assert json.loads(agentx("doctor", copy, "--json", "--threads", 1).out)["bundle"]["fits"]
    flip(copy / Bundle(copy).manifest.adapter.path)
    ran = agentx("plan", copy, "call Gus", "--threads", 1)
    assert ran.status and "the trained adapter blob" in ran.err


def test_a_benchmark_times_the_adapter_and_leaves_it_out_of_the_baseline(trained, bundle):
    stopwatch = Stopwatch()
    planner = open_planner(trained, threads=1, opener=stopwatch.open_model)
    stopwatch.seconds = 0.0
    logits(planner.session.engine)
    assert stopwatch.seconds
    assert not differ(Baseline(planner).engine, open_planner(bundle, threads=1).session.engine)
