"""Finds the requests that a bundle gets wrong or is unsure of, for a further round to go where it is weak."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Trace
from agentx.compiler.eval.evaluate import plan_all
from agentx.compiler.synth.prompts import Weakness, tool_of
from agentx.runtime.planner.planner import Planner

_MAX_PLANNED = 400  # traces
_UNSURE = 0.6  # the confidence under which a right plan is a weakness
_WRONG_WEIGHT = 3  # of a wrong plan, where an unsure one has 1
_REAL_WEIGHT = 3  # of a real trace, where a synthetic one has 1


def find_weaknesses(planner: Planner, traces: Sequence[Trace], progress: Progress) -> list[Weakness]:
    """Plans the real traces and a draw of the synthetic ones. The weightiest weaknesses come first."""
    drawn = sorted(Random(0).sample(list(traces), len(traces)), key=lambda each: bool(each.generated_by))
    found = []
    for each in plan_all(planner, drawn[:_MAX_PLANNED], progress):
        calls, missing = (tuple(each.plan.calls), each.plan.missing) if each.plan else ((), None)
        if not each.right:
            found.append(Weakness(each.trace, replace(each.trace, calls=calls, missing=missing, given=None)))
        elif each.plan and each.plan.confidence < _UNSURE:
            found.append(Weakness(each.trace, None))
    return sorted(found, key=_weight, reverse=True)


def shares_by_weakness(weaknesses: Sequence[Weakness]) -> Counter[str]:
    """A weakness counts for the tool that was wanted, and for the one that was planned in its place."""
    shares = Counter[str]()
    for each in weaknesses:
        shares.update(dict.fromkeys({tool_of(each.trace), tool_of(each.got or each.trace)} - {""}, _weight(each)))
    return shares


def _weight(weakness: Weakness) -> int:
    return (_WRONG_WEIGHT if weakness.got else 1) * (1 if weakness.trace.generated_by else _REAL_WEIGHT)
