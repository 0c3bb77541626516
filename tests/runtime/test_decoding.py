import numpy as np
import pytest

from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Trace
from agentx.runtime import costs
from agentx.runtime.costs import CostCurve
from agentx.runtime.decoding import Speculation, Steering, decode
from agentx.runtime.drafts import TrigramDrafter, trigram_table
from agentx.runtime.votes import END, Votes

CHEAP = CostCurve("plain", (1, 64), (1.0, 2.0))
DEAR = CostCurve("plain", (1, 64), (1.0, 64.0))
PLAN = 'light on "attic"\nset heat 19\nfind person "Ada"\ndial $3.phone'


class Script:
    """Proposes a given plan, and votes for it."""

    def __init__(self, tokens):
        self.tokens = [*tokens, END]

    def propose(self, output):
        return [(self.tokens[len(output)], 1.0)] if list(output) == self.tokens[: len(output)] else []

    def votes(self, output):
        return Votes(dict(self.propose(output)))


@pytest.fixture
def write(planner):
    def run(wanted, drafted=None, curve=CHEAP, limit=500):
        text = planner.model.tokenizer.text
        prompt = planner.renderer.request(Trace("anything"))
        speculation = None if drafted is None else Speculation(Script(text(drafted)), curve)
        steering = Steering(Script(text(wanted)).votes, weight=0.5, doubt=0.01)
        planner.engine.truncate(0)
        return decode(planner.engine, prompt, planner.grammar.start(), limit, speculation, steering)

    return run


def test_without_drafts_each_token_takes_a_step(write):
    decoded = write(PLAN)
    assert decoded.text == PLAN and decoded.steps == decoded.tokens


def test_a_right_draft_rides_with_the_prompt(write):
    decoded = write(PLAN, drafted=PLAN)
    assert decoded.text == PLAN and decoded.steps == 1


@pytest.mark.parametrize("drafted", [PLAN.replace("19", "25"), "set heat 7", "not even a call", PLAN + "\nfeed fish"])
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
    assert write("\n".join(["set heat 19"] * 7)).text.count("\n") == 6
    with pytest.raises(PlanError, match=r"loops.*set heat 19"):
        write("\n".join(["set heat 19"] * 60))


def test_trigrams_draft_the_commonest_continuation_and_nothing_on_a_miss():
    drafter = TrigramDrafter(trigram_table([[1, 2, 3], [1, 2, 3], [1, 2, 4]]), prompt=[7, 8, 9, 0, 0], fresh=0)
    assert [token for token, _ in drafter.propose([1, 2])] == [3, 4]
    assert drafter.propose([])[0][0] == 1
    assert drafter.propose([2, 3])[0][0] == END
    assert drafter.propose([7, 8])[0][0] == 9  # from the prompt
    assert drafter.propose([5, 6]) == []


def test_votes_sway_an_unsure_model_but_not_a_sure_one():
    tokens, votes = np.array([END, 4, 5]), Votes({4: 1.0})
    assert votes.weigh(tokens, np.array([0.0, 0.0, 2.0]), weight=0.5, doubt=0.01).argmax() == 1
    assert votes.weigh(tokens, np.array([0.0, 0.0, 12.0]), weight=0.5, doubt=0.01).argmax() == 2


def test_after_a_whole_call_the_votes_decide_on_more_arguments_and_the_model_helps_decide_on_more_calls():
    tokens, logits = np.array([END, 4, 5]), np.array([0.0, 4.0, -2.0])
    assert Votes({5: 0.6, END: 0.4}, newline=4).weigh(tokens, logits, weight=0.5, doubt=0.01).argmax() == 2
    assert Votes({4: 0.4, END: 0.6}, newline=4).weigh(tokens, logits, weight=0.5, doubt=0.01).argmax() == 1


def test_the_cost_curve_is_measured_once(model, tmp_path, monkeypatch):
    monkeypatch.setenv("AGENTX_CACHE", str(tmp_path))
    filled = []
    first = costs.cost_curves(model, "weights", 0, filled.append)
    assert costs.cost_curves(model, "weights", 0, filled.append) == first
    assert [curve.mode for curve in first] == list(model.modes) and len(filled) == len(first)
