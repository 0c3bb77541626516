"""Reads a user's answer to a question as the values that a call lacks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json
from agentx.runtime.values.arguments import is_array, types_of
from agentx.runtime.values.choices import choices_of, named_choices, plain_words, said_choices
from agentx.runtime.values.gaps import Gap
from agentx.runtime.values.readings import MARKED, is_within_bounds
from agentx.runtime.values.resolution import Resolver
from agentx.runtime.values.spans import FORMS, Span, items_of, quotations, shape_spans

_CLAUSE = re.compile(r"(?:(?![,;.] |[\uff0c\u3002]|(?<!thing )(?<!where )\b(?:but|sondern|aber)\b).)+", re.IGNORECASE)
_NEGATION = re.compile(r"(?<!why )\bnot\b|n['\u2019]t\b|\b(except|any\w+ but|nicht|außer)\b|不|除了", re.IGNORECASE)


@dataclass(frozen=True)
class Answer:
    values: dict[str, Json]  # by their keys
    gaps: list[Gap]  # that are left, some of them now with words that cannot be used
    spare_words: int  # that say no date, time, number or choice


def read_answer(tool: str, gaps: Sequence[Gap], resolver: Resolver) -> Answer | None:
    """Returns None if the resolver's request says nothing of the gaps. It is free text only if it is nothing else."""
    text = resolver.sources.texts[0]
    used: list[Span] = []
    found: dict[str, Json] = {}
    groundings = {gap.key: _grounding(tool, gap.key, resolver) for gap in gaps}
    for key, grounding in sorted(groundings.items(), key=lambda item: item[1].kind not in MARKED):
        if grounding.kind == "choice":
            found[key] = _choices(grounding, resolver, used)
        elif grounding.kind not in ("text", "any"):
            found[key] = _mentioned(grounding, resolver, used)
    found = {key: value for key, value in found.items() if value}
    is_ruled_out = bool(used) and not found
    if not (found or is_ruled_out) and len(free := [each for each in groundings.values() if each.kind == "text"]) == 1:
        found[free[0].path[0]] = _texts(free[0], resolver, used)
    if not (found or is_ruled_out):
        return None
    refused = {key: items[0] for key, items in found.items() if isinstance(items[0], Gap)}
    values = {key: each if is_array(resolver.tools[tool], key) else each[0] for key, each in found.items()}
    rest = "".join(" " if any(start <= at < end for start, end in used) else each for at, each in enumerate(text))
    left = [refused.get(gap.key, gap) for gap in gaps if gap.key in refused or gap.key not in found]
    return Answer({key: values[key] for key in values if key not in refused}, left, len(plain_words(rest)))


def _grounding(tool: str, key: str, resolver: Resolver) -> Grounding:
    """An argument that is otherwise free takes an answer by its type."""
    known = resolver.groundings.get(tool, {}).get((key,))
    if known and known.kind != "any":
        return known
    schema = resolver.schema(blank := Grounding(tool, (key,), "any"))
    if choices_of(schema):
        return Grounding(tool, (key,), "choice")
    if types_of(schema) & {"integer", "number"}:
        return Grounding(tool, (key,), "number")
    is_text = types_of(schema) == {"string"} and not (known or "format" in schema or "pattern" in schema)
    return Grounding(tool, (key,), "text") if is_text else blank


def _choices(grounding: Grounding, resolver: Resolver, used: list[Span]) -> list[Json]:
    text = resolver.sources.texts[0]
    choices = choices_of(resolver.schema(grounding))
    named = named_choices(choices, grounding.path[0], text)
    refused = {value for value, (start, _) in named if _is_negated(text, start)}
    said = [each for each in dict.fromkeys(said_choices(grounding, choices, text)) if each not in refused]
    if len(said) > 1 and not is_array(resolver.tools[grounding.tool], grounding.path[0]):
        return []
    used += [span for _, span in named]
    return said


def _mentioned(grounding: Grounding, resolver: Resolver, used: list[Span]) -> list[Json]:
    """Takes the surest mention that no other argument has."""
    text = resolver.sources.texts[0]
    schema = resolver.schema(grounding)

    def fits(value: Json) -> bool:
        return isinstance(value, str) or (value is not None and is_within_bounds(value, schema))

    found = [each for each in resolver.candidates(grounding) if not each.place.text]
    found = [each for each in found if not any(each.place.start < b and a < each.place.end for a, b in used)]
    used += [(each.place.start, each.place.end) for each in found if _is_negated(text, each.place.start)]
    found = [each for each in found if not _is_negated(text, each.place.start)]
    if not (best := min(found, key=lambda each: (not fits(each.chosen), each.is_weak), default=None)):
        return []
    used.append((best.place.start, best.place.end))
    said = resolver.sources.words(best.place)
    return [best.chosen if fits(best.chosen) else Gap.of(grounding.path[0], schema, said, is_unclear=not best.values)]


def _is_negated(text: str, at: int) -> bool:
    """Says whether a place is in a clause that rules something out, as the first of "not today, tomorrow" does."""
    return any(each.start() <= at < each.end() and _NEGATION.search(each[0]) for each in _CLAUSE.finditer(text))


def _texts(grounding: Grounding, resolver: Resolver, used: list[Span]) -> list[Json]:
    """Takes the quotations, or what has the shape of the traces' values, or else all."""
    text = resolver.sources.texts[0]
    is_list = is_array(resolver.tools[grounding.tool], grounding.path[0])
    spans = list(quotations(text)) or (shape_spans(grounding.shape, text) if grounding.shape else [])
    if (
        grounding.shape == "name"
        and len(spans) > 1
        and not spans[0][0]
        and " " not in text[: spans[0][1]]
        and not is_list
    ):
        spans = spans[1:]  # since any sentence starts with a capital
    if spans and (is_list or len(spans) == 1):
        used += spans
        items = [text[start:end] for start, end in spans]
    else:
        items = items_of(text) if is_list else [text.strip()]
    return list(map(FORMS.get(grounding.form, str), items))
