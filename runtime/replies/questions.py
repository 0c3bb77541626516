"""These functions word the question that asks for a call's missing values."""

import json
import re
from collections.abc import Mapping, Sequence

from agentx.artifacts.bundle.replies import Texts
from agentx.artifacts.records import Json, Tool
from agentx.artifacts.schemas.structure import Signature, flatten
from agentx.runtime.replies.calls import name_words
from agentx.runtime.replies.phrases import HAN
from agentx.runtime.replies.plain import UNITS, value_text
from agentx.runtime.replies.wording import Wording, render, uses
from agentx.runtime.values.gaps import Gap

GAP_VARIABLES = ("said", "choices", "minimum", "maximum")  # of a question's template, besides the arguments
_MAX_CHOICES = 10
_MAX_SAID = 200  # characters
_MAX_WORDS = 3  # of a description that is said in place of a key
_MAX_CHARACTERS = 8  # of such a description in Chinese
_NOUNS = {"to": "recipient", "when": "time", "where": "place", "query": "search words", "on": "switch"}
_FACT = re.compile(
    r"\b(name|number|reference|id|address|recipient)\b", re.IGNORECASE
)  # which the user knows, and does not choose
_CLAUSE_END = re.compile(r"[,.;:(\n，。；：（]")


def ask(
    tool: Tool, given: Mapping[str, Json], gaps: Sequence[Gap], wording: Wording, own: Mapping[str, Texts], learnt: str
) -> str:
    """Asks with the user's `own` templates where they serve, and else in the `learnt` words or by default."""
    arguments = dict.fromkeys(Signature.of(tool).properties) | dict(given)
    notes = []
    questions = []
    rest = []
    for gap in gaps:
        source = wording.source(own.get(gap.key))
        facts = {name: getattr(gap, name) for name in GAP_VARIABLES}
        if not (question := render(source, arguments | facts | {"arguments": arguments})):
            notes.append(_objection(gap, wording))
            rest.append(gap)
            continue
        questions.append(wording.question(question))
        if gap.said and not uses(source, "said"):
            notes.append(_objection(gap, wording))
            notes.append("" if any(uses(source, name) for name in GAP_VARIABLES) else _allowed(gap, wording))
    if learnt and not questions and (len(gaps) == 1 or not any(_limits(gap, wording) for gap in gaps)):
        return wording.paragraph([*notes, _allowed(gaps[0], wording), learnt])
    if rest:
        questions.append(wording.question(_plain_question(tool, rest, wording)))
    return wording.paragraph([*notes, *questions]) or wording.question(wording.phrase("unsure"))


def ask_for_listed(key: str, value: Json, suggested: Sequence[Json], wording: Wording) -> str:
    """Asks which of the device's allowed values is meant."""
    named = {"key": key.replace("_", " "), "said": json.dumps(value, ensure_ascii=False)[:_MAX_SAID]}
    if list(suggested) == [value]:
        return wording.question(wording.phrase("unmentioned", **named))
    values = wording.series(list(map(str, suggested)), "or")
    question = wording.phrase("suggestion", values=values) if values else wording.phrase("which")
    return wording.paragraph([wording.phrase("unlisted", **named), wording.question(question)])


def _plain_question(tool: Tool, gaps: Sequence[Gap], wording: Wording) -> str:
    is_english = wording.language == "en" and not wording.has_own("question")
    signature = Signature.of(tool)
    wanted = []
    for gap in gaps:
        schema = flatten(signature.properties.get(gap.key, {}), signature.schema)
        is_flag = schema.get("type") == "boolean"
        limits = _limits(Gap(gap.key, choices=(True, False)) if is_flag else gap, wording)
        ending = f" ({limits})" if limits else ""
        noun = _noun(gap.key, schema, wording)
        if is_english and len(gaps) == 1 and (counted := noun.removeprefix("number of ")) in UNITS:
            return f"How many {counted}{ending}?"
        if is_english and len(gaps) == 1 and gap.choices and not is_flag:
            return f"Which {noun}: {limits}?"
        wanted.append(f"the {_NOUNS.get(noun, noun)}{ending}" if is_english else noun + ending)
    named = wording.series(wanted, "and")
    if is_english and (len(gaps) > 1 or _FACT.search(named)):
        return f"What {'are' if len(gaps) > 1 else 'is'} {named}?"
    return wording.phrase("question", wanted=named)


def _noun(key: str, schema: Json, wording: Wording) -> str:
    """Returns the start of the argument's description if that is a short name for it, and else its key."""
    described = _CLAUSE_END.split(str(schema.get("description", "")), maxsplit=1)[0].strip()
    if HAN.search(described):
        if wording.language == "zh" and len(described) <= _MAX_CHARACTERS:
            return described
    elif wording.language == "en":
        described = re.sub(r"\A(the|an?) ", "", described, flags=re.IGNORECASE)
        is_clause = re.match(r"(wh\w+|how|if|true|in|e|optional|required)\b", described, re.IGNORECASE)
        if 0 < len(described.split()) <= _MAX_WORDS and not is_clause:
            return described if described[:2].isupper() else described[0].lower() + described[1:]
    return " ".join(name_words(key))


def _objection(gap: Gap, wording: Wording) -> str:
    name = "unclear" if gap.is_unclear else "impossible"
    return wording.phrase(name, said=value_text(gap.said, wording)) if gap.said else ""


def _allowed(gap: Gap, wording: Wording) -> str:
    return wording.phrase("allowed", values=limits) if (limits := _limits(gap, wording)) else ""


def _limits(gap: Gap, wording: Wording) -> str:
    """Names the choices or the range, if the gap has any."""
    if choices := [choice for choice in gap.choices if choice is not None]:
        named = [value_text(choice, wording).replace("_", " ") for choice in choices[:_MAX_CHOICES]]
        return wording.series(named + [wording.phrase("another")] * (len(choices) > _MAX_CHOICES), "or")
    bounds = {"minimum": gap.minimum, "maximum": gap.maximum}
    given = {name: value_text(bound, wording) for name, bound in bounds.items() if bound is not None}
    if not given:
        return ""
    return wording.phrase("between" if len(given) > 1 else "at_least" if "minimum" in given else "at_most", **given)
