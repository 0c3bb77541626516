import numpy as np
import pytest

from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Request
from agentx.runtime.decoding.drafts.blend import Rates
from agentx.runtime.decoding.drafts.drafting import Drafting
from agentx.runtime.decoding.loop import decode
from agentx.runtime.decoding.sampler import Sampler
from agentx.runtime.engines import costs
from agentx.runtime.engines.costs import CostCurve
from agentx.runtime.grammar.tokens import END
from agentx.runtime.kv_cache.cache import LoadedPrompt
from agentx.runtime.predictor.token_prior import TokenPrior

CHEAP = CostCurve("plain", (1, 64), (1.0, 2.0))
DEAR = CostCurve("plain", (1, 64), (1.0, 64.0))
PLAN = 'light "attic"\nheat 19\nperson "Ada"\ndial $3.phone'


class Script:
    """Proposes some plans, each as likely as the others, and votes for them."""

    def __init__(self, planner, *plans):
        self.plans = [[*planner.session.model.tokenizer.text(plan), END] for plan in plans]

    def propose(self, output):
        going = [plan[len(output)] for plan in self.plans if list(output) == plan[: len(output)]]
        return {token: going.count(token) / len(going) for token in going}

    def prior(self, output):
        return TokenPrior(self.propose(output))


@pytest.fixture
def drafting(planner):
    def make(curve=CHEAP, names=("copy",)):
        return Drafting(Rates().arrays(), None, curve, planner.session.engine.capabilities, names)

    return make


@pytest.fixture
def write(planner, drafting):
    def run(wanted, drafted=None, curve=CHEAP, limit=500, using=None):
        prompt = planner.session.renderer.request(Request("anything"))
        script = Script(planner, *([drafted] if isinstance(drafted, str) else drafted or []))
        speculation = None if drafted is None else (using or drafting(curve)).start(None, {"copy": lambda: script})
        sampler = Sampler(Script(planner, wanted).prior, weight=0.5, smoothing=0.01)
        planner.session.engine.truncate(0)
        return decode(
            planner.session.engine,
            LoadedPrompt(prompt),
            planner.toolsets.own.grammar.start(),
            limit,
            speculation,
            sampler,
        )

    return run


def test_without_drafts_each_token_takes_a_step(write):
    decoded = write(PLAN)
    assert decoded.text == PLAN and decoded.steps == decoded.tokens


def test_a_right_draft_rides_with_the_prompt(write):
    decoded = write(PLAN, drafted=PLAN)
    assert decoded.text == PLAN and decoded.steps == 1


@pytest.mark.parametrize("drafted", [PLAN.replace("19", "25"), "heat 7", "not even a call", PLAN + "\nfeed"])
def test_a_wrong_draft_changes_nothing(write, drafted):
    assert write(PLAN, drafted=drafted).text == PLAN


def test_nothing_is_drafted_where_a_batch_costs_as_much_as_its_steps(write):
    decoded = write(PLAN, drafted=PLAN, curve=DEAR)
    assert decoded.steps == decoded.tokens


@pytest.mark.parametrize("drafted", [None, PLAN])
def test_the_token_limit_is_an_error_and_never_a_cut_plan(write, drafted):
    tokens = write(PLAN).tokens - 1
    assert write(PLAN, drafted, limit=tokens).text == PLAN
    with pytest.raises(PlanError, match=f"token limit of {tokens - 1}"):
        write(PLAN, drafted, limit=tokens - 1)


def test_a_loop_is_an_error_but_a_few_repeats_are_a_plan(write):
    assert write("\n".join(["heat 19"] * 7)).text.count("\n") == 6
    with pytest.raises(PlanError, match=r"loops.*heat 19"):
        write("\n".join(["heat 19"] * 60))


@pytest.mark.parametrize("wanted", ["heat 19", "heat 25", 'light "hall"'])
def test_a_tree_holds_rival_plans_so_that_each_takes_one_step(write, wanted):
    decoded = write(wanted, drafted=["heat 19", "heat 25", 'light "hall"'])
    assert decoded.text == wanted and decoded.steps == 1


def test_an_engine_without_branches_gets_chains(write, drafting):
    chains = drafting()
    chains.branches = 1
    assert write("heat 25", drafted=["heat 19", "heat 19", "heat 25"], using=chains).steps == 2


def test_the_devices_own_plans_are_drafted_from_their_hidden_states(write, drafting):
    hidden = drafting(names=["hidden"])
    first, again = (write(PLAN, drafted=[], using=hidden) for _ in range(2))
    assert again.text == PLAN and again.steps < first.steps / 3


def test_a_drafter_that_only_costs_time_sits_out_and_later_gets_another_try(write, drafting):
    using = drafting(CostCurve("plain", (1, 64), (1.0, 20.0)))
    using.rates.record = lambda *_: None  # or calibration would silence it first
    while using.balances["copy"] > 0:
        write("heat 19", drafted='light "attic and cellar"', using=using)
    steps = [write(PLAN, drafted=[], using=using).steps]
    using.balances["copy"] = -0.03
    steps += [write(PLAN, drafted=PLAN, using=using).steps for _ in range(2)]
    assert steps[0] == steps[1] > steps[2] == 1


def test_a_drafter_that_is_sure_and_wrong_loses_its_credit_with_the_rates(write, drafting):
    using = drafting()
    for _ in range(12):
        write("heat 19", drafted='light "attic"', using=using)
    assert using.rates.calibrate("copy", 1.0) < 0.5


def test_the_curve_knows_that_whole_tiles_are_cheap():
    curve = CostCurve("plain", (1, 4, 5, 6, 7, 8, 64), (20.0, 40.0, 50.0, 60.0, 70.0, 60.0, 340.0))
    assert [curve.cost(size) for size in (32, 35, 36, 103, 104)] == pytest.approx([180, 210, 200, 550, 540])


def test_the_prior_sways_an_unsure_model_but_not_a_sure_one():
    tokens, prior = np.array([END, 4, 5]), TokenPrior({4: 1.0})
    assert prior.weigh(tokens, np.array([0.0, 0.0, 2.0]), 0.5, 0.01).argmax() == 1
    assert prior.weigh(tokens, np.array([0.0, 0.0, 12.0]), 0.5, 0.01).argmax() == 2


def test_after_a_whole_call_the_prior_decides_on_more_arguments_and_the_model_helps_decide_on_more_calls():
    tokens, logits = np.array([END, 4, 5]), np.array([0.0, 4.0, -2.0])
    assert TokenPrior({5: 0.6, END: 0.4}, newline=4).weigh(tokens, logits, 0.5, 0.01).argmax() == 2
    assert TokenPrior({4: 0.4, END: 0.6}, newline=4).weigh(tokens, logits, 0.5, 0.01).argmax() == 1


def test_the_cost_curve_is_measured_once(model, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTX_CACHE", str(tmp_path))
    filled = []
    first = costs.cost_curve(model, "weights", 0, filled.append)
    assert costs.cost_curve(model, "weights", 0, filled.append) == first
    assert first.mode in model.modes and len(filled) == len(model.modes)
