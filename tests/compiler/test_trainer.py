"""The parts of the trainer, each held against a plain way to do the same."""

import gc
from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import peft
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

import adapters
import families
import workloads
from agentx.artifacts import InputError
from agentx.artifacts.bundle.manifest import Calibration
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Call, Trace
from agentx.compiler.models import locate, open_text_model
from agentx.compiler.models.checkpoint import Checkpoint
from agentx.compiler.models.network import load_network
from agentx.compiler.train.adapter import loop, optimizer
from agentx.compiler.train.adapter.calibration import USUAL, Trial, fit_calibration, recommended_threshold
from agentx.compiler.train.adapter.coverage import covering
from agentx.compiler.train.adapter.packing import Sample, pack
from agentx.compiler.train.adapter.samples import Samples
from agentx.compiler.train.adapter.schedule import Schedule
from agentx.compiler.train.adapter.trainer import RANK, Score, Trainer, best_device
from agentx.runtime.decoding.calibration import calibrated
from workloads import trace

SAMPLES = [
    Sample([5, 6, 7, 300, 301], [40, 41, 2]),
    Sample([5, 6, 7, 300, 302, 303, *range(310, 330)], [42, 2]),
    Sample([5, 6, 7, 300, 301], [40, 43, 44, 2]),
    Sample([9], [2]),
]
TOKENS = st.lists(st.integers(300, 303), min_size=1, max_size=8)


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


def ours_and_stock(folder):
    """Returns a trainer, and a stock network with peft's own layers. Both have the same random adapter."""
    source = Checkpoint(folder)
    shipped = locate(str(folder), "f16", Progress(), engine="llama.cpp").converted(Progress())
    factors = adapters.factors("llama.cpp", source, rank=RANK)
    trainer = Trainer(load_network(source, shipped, torch.float32), list(factors), torch.device("cpu"), factors)
    config = peft.LoraConfig(r=RANK, lora_alpha=RANK, target_modules=list(factors))
    stock = peft.inject_adapter_in_model(config, load_network(source, shipped, torch.float32))
    for name, (a, b) in factors.items():
        stock.get_submodule(name).lora_A["default"].weight.data = torch.tensor(a)
        stock.get_submodule(name).lora_B["default"].weight.data = torch.tensor(b)
    return trainer, stock


def each_alone(network, samples):
    rows = [network(torch.tensor([each.inputs]), use_cache=False).logits[0, len(each.prompt) - 1 :] for each in samples]
    return torch.cat(rows)


def gradients(network, logits, targets):
    learnt = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(targets))
    return dict(zip(learnt, torch.autograd.grad(loss, list(learnt.values())), strict=True))


def close(found, expected):
    return (found - expected).norm() <= 1e-3 * expected.norm()


@pytest.fixture(scope="module", params=families.FAMILIES)
def family(request, tmp_path_factory):
    return families.checkpoint(tmp_path_factory.mktemp("models") / request.param, request.param)


@pytest.fixture(scope="module")
def llama(checkpoint):
    return ours_and_stock(checkpoint)


def test_every_family_has_the_logits_and_gradients_of_stock_peft_and_then_learns(family):
    trainer, stock = ours_and_stock(family)
    [packed] = pack(SAMPLES, 100)
    found = trainer._logits(packed)
    expected = each_alone(stock, SAMPLES)
    assert close(found, expected)
    ours = gradients(trainer._network, found, packed.targets)
    theirs = gradients(stock, expected, packed.targets)
    assert ours.keys() == theirs.keys()
    assert [name for name in ours if not close(ours[name], theirs[name])] == []
    before = trainer.score([packed]).loss
    losses = [sum(trainer.step(packed, rate=1.0)) for _ in range(4)]
    assert losses == sorted(set(losses), reverse=True)
    assert trainer.score([packed]).loss < before


@settings(max_examples=30)
@given(st.lists(st.builds(Sample, TOKENS, TOKENS), min_size=1, max_size=6), st.integers(1, 40))
def test_a_pack_gives_each_sample_the_logits_that_it_has_alone(llama, samples, size):
    trainer, stock = llama
    packs = list(pack(samples, size))
    assert [each for one in packs for each in one.samples] == samples
    assert all(len(one.tokens) <= size or len(one.samples) == 1 for one in packs)
    with torch.no_grad():
        assert close(torch.cat(list(map(trainer._logits, packs))), each_alone(stock, samples))


@pytest.mark.skipif(torch.cuda.is_available() or torch.backends.mps.is_available(), reason="this GPU works")
def test_a_gpu_that_torch_lists_but_cannot_use_gives_way_to_the_cpu(monkeypatch, caplog):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert best_device()[0].type == "cpu"
    assert "without MPS" in caplog.text


def test_a_step_that_runs_out_of_memory_is_an_error_with_advice(llama, monkeypatch):
    trainer, _ = llama
    monkeypatch.setattr(trainer, "_logits", lambda _: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(InputError, match=r"out of memory\. Try a smaller --model"):
        trainer.step(next(pack(SAMPLES, 100)), rate=1.0)


def test_a_pack_holds_a_shared_start_once():
    [packed] = pack(SAMPLES[:3], 100)
    assert packed.tokens.count(300) == packed.tokens.count(40) == 1


def test_whitening_brings_the_singular_values_of_an_update_near_to_one():
    left, _, right = np.linalg.svd(np.random.default_rng(0).normal(size=(RANK, 100)), full_matrices=False)
    gradient = torch.tensor(left * np.geomspace(3, 0.1, RANK) @ right, dtype=torch.float32)[None]
    values = torch.linalg.svdvals(optimizer._whitening(gradient) @ gradient)
    assert 0.6 < values.min() < values.max() < 1.3


def test_coverage_takes_rare_tools_before_a_second_trace_of_a_common_one():
    common = [trace(f"light up room {n}", ("light_on", {"room": str(n)})) for n in range(50)]
    rare = [trace("feed the fish", ("feed_fish", {})), trace("hello"), trace("ring 5", ("dial", {"number": "5"}))]
    chosen = covering([*common, *rare], [10] * 53, limit=50)
    assert len(chosen) == 5
    assert chosen[2:] == rare


def test_calibration_recovers_a_known_line():
    random = np.random.default_rng(0)
    log_odds = random.normal(1, 3, 3000)
    found = fit_calibration(trials(expit(log_odds), random.random(3000) < expit(0.8 * log_odds + 0.5)))
    assert (found.slope, found.intercept) == pytest.approx((0.8, 0.5), abs=0.1)


@pytest.mark.parametrize("right", [[], [True] * 3, [False, True, True]])
def test_calibration_stays_near_the_usual_line_on_few_plans(right):
    found = fit_calibration(trials([0.9] * len(right), right))
    assert found.slope == pytest.approx(USUAL.slope, abs=0.15)
    assert found.intercept == pytest.approx(USUAL.intercept, abs=0.8)


class Scored:
    """This trainer learns nothing, and gives these scores in turn."""

    def __init__(self, scores):
        self.scores = iter(scores)

    def step(self, pack, rate):
        return [1.0] * len(pack.samples)

    def factors(self):
        return {}

    def score(self, packs):
        return Score(*next(self.scores))


class Repeating(Schedule):
    def steps(self, losses):
        return pack(iter(lambda: Sample(range(10), [1]), None), size=1)


class NoCheckpoint:
    def get(self, key):
        return None


@pytest.mark.parametrize(
    ("accuracy", "loss", "held", "stops"),
    [(0, 0, 200, True), (0.01, 0, 200, False), (0, -0.01, 200, False), (-0.01, 0.01, 200, True), (0, 0, 8, False)],
    ids=["flat", "more accurate", "less loss", "worse", "too few to tell"],
)
def test_training_stops_early_only_when_enough_held_back_traces_gain_nothing(accuracy, loss, held, stops):
    trainer = Scored((0.5 + accuracy * n, 1 + loss * n) for n in range(100))
    packs = list(pack([SAMPLES[0]] * held, 100))
    log = loop.train(trainer, Repeating(None, [], 100, 1600), packs, NoCheckpoint(), Progress(), "Training")
    assert (log.tokens < 1600) == stops


def test_later_epochs_mostly_leave_out_the_traces_that_the_model_knows(planner):
    samples = Samples(workloads.HOME_TOOLS, workloads.HOME_TRACES, planner.session.renderer, stop=2)
    losses = {place: 2.0 if place % 2 else 0.001 for place in range(len(workloads.HOME_TRACES))}
    packs = islice(Schedule.of(samples, None).steps(losses), 40)
    drawn = Counter(sample.trace % 2 for each in packs for sample in each.samples)
    assert 2 * drawn[0] < drawn[1] < 8 * drawn[0]


def test_a_schedules_tokenizer_outlives_the_text_model_that_it_came_from(gguf):
    model = open_text_model("llama.cpp", gguf)
    tokenizer = model.tokenizer
    expected = tokenizer.text("light up the attic")
    freeing = model._free
    del model
    gc.collect()
    assert freeing.alive
    assert tokenizer.text("light up the attic") == expected


def trials(products, right, teacher=""):
    acting = Trace("go", (Call("go"),), generated_by=teacher)
    return [Trial(acting, acting, bool(is_right), product) for product, is_right in zip(products, right, strict=True)]


def test_a_few_real_traces_outweigh_as_many_synthetic_ones_in_calibration():
    sure, wrong = ([0.99] * 40, [True] * 40), ([0.99] * 10, [False] * 10)
    by_real = fit_calibration(trials(*sure, "teacher") + trials(*wrong))
    alike = fit_calibration(trials(*sure) + trials(*wrong))
    assert calibrated(0.99, by_real) < 0.6 < 0.7 < calibrated(0.99, alike)


def test_the_recommended_threshold_falls_where_real_traces_go_better_than_synthetic_ones():
    made = trials([0.99] * 160 + [0.72] * 20 + [0.3] * 20, [True] * 170 + [False] * 30, "teacher")
    easy, hard = (trials([0.99] * right + [0.1] * (25 - right), [1] * right + [0] * (25 - right)) for right in (25, 18))
    assert recommended_threshold(made + easy, Calibration(1, 0)) < recommended_threshold(made + hard, Calibration(1, 0))


def test_the_recommended_threshold_is_the_lowest_that_keeps_wrong_actions_rare():
    exact = Calibration(1, 0)
    sure = trials([0.999] * 90, [True] * 90)
    assert recommended_threshold(sure, exact) == 0
    assert recommended_threshold(sure + trials([0.42] * 10, [False] * 10), exact) == 0.45
    declining = [replace(each, plan=Trace("go")) for each in trials([0.42] * 10, [False] * 10)]
    assert recommended_threshold(sure + declining, exact) == 0
    assert recommended_threshold([], exact) is None
