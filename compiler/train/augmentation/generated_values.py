"""Makes up values for an argument, with the words that say them, where the traces have too few to learn from."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from random import Random
from string import digits
from typing import NamedTuple

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json, Schema, Tool, Trace
from agentx.artifacts.schemas.validation import fits
from agentx.compiler.train.augmentation.copied_values import copied_values
from agentx.compiler.train.augmentation.phrasebook import NAMES, PHRASEBOOKS, SENTENCES, THINGS, fill
from agentx.compiler.train.augmentation.spoken_numbers import spoken
from agentx.runtime.values.arguments import Path, types_of, value_schemas
from agentx.runtime.values.choices import choices_of, name_words
from agentx.runtime.values.marks import ByTool
from agentx.runtime.values.mentions import language_of
from agentx.runtime.values.readings import MARKED, candidates
from agentx.runtime.values.sources import Sources
from agentx.runtime.values.spans import FORMS

_TRIES = 6
_FEW = 6  # of the traces' texts, with which half of the drawn ones are theirs
_SPOKEN = 0.35  # of the numbers
_ANY_DAY = datetime(2026, 1, 1)
_PERSON = re.compile(r"\b(name|person|contact|to|cc|recipients?|guest|client|customer|user|attendees?|artist)\b")
_PROSE = re.compile(r"\b(text|body|message|content|note|comment)\b")
_CONSTRAINTS = ("type", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxLength")


class Said(NamedTuple):
    words: str
    value: Json  # as a plan has it


class ValueGenerator:
    """It takes the tools as they are defined, and the traces as plans write them."""

    def __init__(self, tools: Sequence[Tool], groundings: ByTool, traces: Sequence[Trace]) -> None:
        self.groundings = groundings
        self.schemas = {tool.name: value_schemas(tool) for tool in tools}
        found = defaultdict[tuple[str, str], dict[Said, None]](dict)
        for trace in traces:
            for copied in copied_values(trace):
                for tool in (copied.argument.tool, ""):
                    found[tool, copied.argument.key][Said(copied.words, copied.value)] = None
        self._traced = {key: list(each) for key, each in found.items()}

    def draw(self, tool: str, path: Path, language: str, random: Random) -> Said | None:
        """Returns None for an argument whose values are not simply said."""
        schema = self.schemas[tool].get(path, {})
        if choices := choices_of(schema):
            value = random.choice(choices)
            return Said(value if value.isupper() else " ".join(name_words(value)) or value, value)
        if not (grounding := self.groundings.get(tool, {}).get(path)) or grounding.kind == "any":
            return None
        traced = self._traced.get((tool, path[-1])) or self._traced.get(("", path[-1]), [])
        for _ in range(_TRIES):
            if grounding.kind in MARKED:
                said = _mark(grounding, schema, language, random)
            elif grounding.kind == "number":
                said = _number(grounding, schema, [each.value for each in traced], language, random)
            else:
                said = _text(grounding, [each for each in traced if isinstance(each.value, str)], language, random)
            if said and (grounding.kind in MARKED or _is_allowed(said.value, schema)):
                return said
        return None


def _is_allowed(value: Json, schema: Schema) -> bool:
    return fits({word: schema[word] for word in (*_CONSTRAINTS, "pattern", "format") if word in schema})(value)


def _meaning(words: str, grounding: Grounding, schema: Schema) -> Json:
    """Returns what the device would make of some words, or None unless it reads them in whole."""
    found = candidates(grounding, schema, Sources((words,), 1, _ANY_DAY))
    return next((each.chosen for each in found if (each.place.start, each.place.end) == (0, len(words))), None)


def _mark(grounding: Grounding, schema: Schema, language: str, random: Random) -> Said | None:
    words = fill(random.choice(PHRASEBOOKS[language].marks[grounding.kind]), language, random)
    value = _meaning(words, grounding, schema)
    is_valid = value is not None and (grounding.kind != "duration" or _is_allowed(value, schema))
    return Said(words, words) if is_valid else None


def _number(grounding: Grounding, schema: Schema, traced: Sequence[Json], language: str, random: Random) -> Said | None:
    """Draws from the schema's range, or from around the traces' numbers, and small ones more often."""
    known = [each for each in traced if type(each) in (int, float)] or [2, 30]
    least = schema.get("minimum", min(known) / 2 if min(known) > 0 else min(known))
    most = min(schema.get("maximum", 2 * abs(max(known)) + 5), least + 1e12)
    size = least + math.expm1(random.uniform(0, math.log1p(max(0, most - least))))
    size = random.choice([size, random.uniform(least, most), random.choice(known) * random.uniform(0.5, 1.5)])
    has_cents = "number" in types_of(schema) and size < 1000 and random.random() < 0.35
    value = round(size, random.choice([1, 2])) if has_cents else round(size, -1 if size > 600 else 0)
    value = int(value) if value == int(value) else value
    words = spoken(value, random) if language == "en" and random.random() < _SPOKEN else str(value)
    return Said(words, value) if _meaning(words, grounding, schema) == value else None


def _text(grounding: Grounding, traced: Sequence[Said], language: str, random: Random) -> Said | None:
    """A made-up text has the shape of a traced one: a code, a name, a thing or a sentence."""
    like = random.choice(traced) if traced else None
    if language != "en" or (like and random.random() < len(traced) / (len(traced) + _FEW)):
        return like if like and (language == "en" or language_of(like.words) == language) else None
    key = " ".join(name_words(grounding.path[-1]))
    if like and " " not in like.words and not like.words.replace("-", "").isalpha():
        words = re.sub(r"[0-9]|^[a-z]+(?=[.@])", lambda found: _scrambled(found[0], random), like.words)
    elif all(word[0].isupper() for word in like.words.split()) if like else _PERSON.search(key):
        words = " ".join(random.sample(NAMES, random.choice([1, 1, 2])))
    else:
        words = random.choice(SENTENCES if (like.words.count(" ") > 2 if like else _PROSE.search(key)) else THINGS)
        words = FORMS["capital"](words) if like and like.words[0].isupper() else words
    return Said(words, FORMS.get(grounding.form, str)(words))


def _scrambled(text: str, random: Random) -> str:
    return random.choice(digits) if text.isdigit() else random.choice(NAMES).lower()
