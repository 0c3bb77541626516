"""Prints what `plan --explain` has found."""

import json

from agentx.cli.output import plan_text, say
from agentx.runtime.explanation import provenance
from agentx.runtime.explanation.explanation import Explanation

_SOURCES = {
    provenance.REQUEST: "from {words} in the request",
    provenance.HISTORY: "from {words} in an earlier turn",
    provenance.CONTEXT: "from {words} in the context",
    provenance.RESULT: "from an earlier call's result",
    provenance.DEFAULT: "not said: the schema's default",
    provenance.TRACES: "not said: the traces have it without words too",
    provenance.MODEL: "not said in so many words: the plan infers it",
}


def show_explanation(explanation: Explanation) -> None:
    if pin := explanation.pin:
        say(f"\nThe pin at {pin.origin} gives this plan.")
    own = explanation.probability
    title = "The model's own plans" if own is None else f"Runners-up, where this plan has a probability of {own:.3f}"
    _section(title, [f"{each.probability:.3f}  {plan_text(each)}" for each in explanation.runners_up])
    values = [
        f"{each.call}. {each.argument}={_quoted(each.value)}  {_SOURCES[each.source].format(words=_quoted(each.words))}"
        for each in explanation.values
    ]
    _section("Values", values)
    runs = [
        _quoted(each.words) + f", which may ask for {each.tool}" * bool(each.tool) for each in explanation.uncovered
    ]
    _section("Words that nothing covers", runs)
    nearest = [f"{each.origin or 'an example'}: {each.request}\n    {plan_text(each)}" for each in explanation.nearest]
    _section("Nearest traces", nearest)


def _section(title: str, lines: list[str]) -> None:
    say("\n".join([f"\n{title}:" + " none" * (not lines), *(f"  {line}" for line in lines)]))


def _quoted(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
