"""Says an argument in a phrase, so that a model meets the arguments and choices that no trace has."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from agentx.artifacts import references
from agentx.artifacts.records import Call, Json, Tool, Trace
from agentx.artifacts.schemas.structure import Signature, flatten
from agentx.compiler.train.augmentation.copied_values import copied_values, pattern_of
from agentx.compiler.train.augmentation.generated_values import Said, ValueGenerator
from agentx.compiler.train.augmentation.phrasebook import PHRASEBOOKS, fill
from agentx.compiler.train.composition.omission import omission_of
from agentx.runtime.values.arguments import Path, types_of
from agentx.runtime.values.choices import choices_of, name_words
from agentx.runtime.values.mentions import find_mentions, language_of

_MAX_SUMMARY = 100  # characters
_MAX_TRACED = 40  # phrases of one key
_MAX_DEPTH = 3
_OPTIONAL = 0.4  # the probability of each optional argument, for a tool with one or two
_AS_TRACED = 0.6  # of the phrases, where the traces have some for that key
_END = re.compile(r"[.!?\u3002]?\Z")


class Phrases:
    def __init__(self, tools: Sequence[Tool], values: ValueGenerator, traces: Sequence[Trace]) -> None:
        self._values = values
        self._signatures = {tool.name: Signature.of(tool) for tool in tools}
        self._traced = defaultdict[tuple[str, str], list[tuple[str, str]]](list)  # the words around each key's values
        for trace in traces:
            language = language_of(trace.request)
            for at, call in enumerate(trace.calls[:1]):
                for key in call.arguments:
                    if len(known := self._traced[key, language]) < _MAX_TRACED and (
                        found := omission_of(trace, at, key)
                    ):
                        known.append((found.lead, found.unit))

    def described(self, tool: Tool, random: Random) -> Trace | None:
        """Asks for a tool by its name or its description. Returns None if a required argument cannot be said."""
        summary = re.split(r"[.:;,(\u3002]", tool.summary[:_MAX_SUMMARY])[0].strip()
        head = random.choice([summary[:1].lower() + summary[1:], " ".join(name_words(tool.name))]) or tool.name
        language = language_of(head)
        signature = self._signatures[tool.name]
        chance = _OPTIONAL * min(1, 2 / max(1, len(signature.properties) - len(signature.required)))
        keys = [key for key in signature.properties if key in signature.required or random.random() < chance]
        said = {key: each for key in keys if (each := self.phrase(tool.name, key, language, random))}
        if not signature.required <= said.keys():
            return None
        phrases = [each.words for each in said.values()]
        phrases = random.sample(phrases, len(phrases)) if random.random() < 0.5 else phrases
        space = PHRASEBOOKS[language].space
        request = head
        for phrase in phrases:
            # Two numbers side by side would be read as one.
            is_number = any(each.start == 0 for each in find_mentions(phrase))
            request += (", " if is_number and request != head else random.choice([space, space, ", "])) + phrase
        return Trace(request, (Call(tool.name, references.encode({k: each.value for k, each in said.items()}, 0)),))

    def extended(self, trace: Trace, random: Random) -> Trace | None:
        """Gives a trace's only call one more argument."""
        [call] = trace.calls
        language = language_of(trace.request)
        if not (keys := [key for key in self._signatures[call.name].properties if key not in call.arguments]):
            return None
        key = random.choice(keys)
        if not (said := self.phrase(call.name, key, language, random)) or pattern_of(said.words).search(trace.request):
            return None
        between = random.choice([PHRASEBOOKS[language].space, ", "])
        request = trace.request.rstrip()
        if any(request.endswith(each.words) and each.words.count(" ") > 1 for each in copied_values(trace)):
            request = f"{said.words}, {request}"  # since it would pass for the rest of that text
        else:
            request = _END.sub(lambda end: between + said.words + end[0], request, count=1)
        arguments = call.arguments | {key: references.encode(said.value, 0)}
        return replace(trace, request=request, calls=(Call(call.name, arguments),))

    def phrase(self, tool: str, key: str, language: str, random: Random) -> Said | None:
        signature = self._signatures[tool]
        if not (said := self._said(tool, (key,), signature.properties[key], language, random)):
            return None
        schema = self._values.schemas[tool].get((key,), {})
        if isinstance(said.value, bool):
            kind = str(said.value).lower()
        elif (traced := self._traced[key, language]) and random.random() < _AS_TRACED:
            lead, unit = random.choice(traced)
            return said._replace(words=f"{lead}{said.words}{unit}")
        else:
            grounding = self._values.groundings.get(tool, {}).get((key,))
            kind = "choice" if choices_of(schema) else grounding.kind if grounding else "text"
        patterns = PHRASEBOOKS[language].leads.get(kind, ["{value}"])
        if isinstance(said.value, list | dict):
            patterns = ["{value}", "{key} {value}", "{key}: {value}"]
        elif key not in signature.required and (kind == "text" or self._has_twin(tool, key)):
            patterns = [each for each in patterns if "{key}" in each] or ["{key} {value}"]
        return said._replace(
            words=fill(random.choice(patterns), language, random, value=said.words, key=" ".join(name_words(key)))
        )

    def _is_one_unsaid(self, tool: str, path: Path) -> bool:
        grounding = self._values.groundings.get(tool, {}).get(path)
        return bool(grounding and 1 in grounding.unsaid)

    def _has_twin(self, tool: str, key: str) -> bool:
        """Says whether another argument is of the same kind, so that only their keys tell the two apart."""
        kinds = {path: each.kind for path, each in self._values.groundings.get(tool, {}).items()}
        own = kinds.get((key,))
        return own not in ("any", "choice") and sum(each == own for each in kinds.values()) > 1

    def lengthened(self, trace: Trace, random: Random) -> Trace | None:
        """Gives a list of a trace's only call more items."""
        [call] = trace.calls
        language = language_of(trace.request)
        key = random.choice([key for key, value in call.arguments.items() if isinstance(value, list)])
        if key not in self._signatures[call.name].properties:
            return None
        found = omission_of(trace, 0, key)
        more = self._said(call.name, (key,), self._signatures[call.name].properties[key], language, random)
        if not (found and more and isinstance(more.value, list)) or any(
            each in call.arguments[key] for each in more.value
        ):
            return None
        end = trace.request.index(found.words, len(found.before)) + len(found.words)
        if trace.request[end : end + 1] in tuple("\"'\u201d"):
            return None
        between = ", " if len(more.value) > 1 else random.choice(PHRASEBOOKS[language].last_item)
        request = trace.request[:end] + between + more.words + trace.request[end:]
        arguments = call.arguments | {key: [*call.arguments[key], *references.encode(more.value, 0)]}
        return replace(trace, request=request, calls=(Call(call.name, arguments),))

    def _said(self, tool: str, path: Path, schema: Json, language: str, random: Random) -> Said | None:
        """Makes up a value of any shape. A list is said item by item, and an object by its required values."""
        root = self._signatures[tool].schema
        flat = flatten(schema, root)
        flat = next((each for part in flat.get("anyOf", ()) if types_of(each := flatten(part, root))), flat)
        book = PHRASEBOOKS[language]
        if types_of(flat) == {"boolean"} and len(path) == 1:
            return Said("", random.random() < 0.65)
        if "items" in flat and "items" not in flatten(flat["items"], root):
            drawn = (
                self._said(tool, path, flat["items"], language, random) for _ in range(random.choice([1, 2, 2, 3]))
            )
            if not (items := list({str(each.value): each for each in drawn if each and each.words}.values())):
                return None
            start = ", ".join(each.words for each in items[:-1])
            words = start + random.choice(book.last_item) * bool(start) + items[-1].words
            return Said(words, [each.value for each in items])
        if "properties" in flat and len(path) < _MAX_DEPTH:
            keys = [key for key in flat["properties"] if key in flat.get("required", ())]
            parts = {key: self._said(tool, (*path, key), flat["properties"][key], language, random) for key in keys}
            found = {key: each for key, each in parts.items() if each}
            if not keys or len(found) < len(keys):
                return None
            counts = [key for key in found if self._is_one_unsaid(tool, (*path, key))]
            if counts and language == "en" and random.random() < 0.4:
                found[counts[0]] = Said("a", 1)
            # A count stands before what it counts.
            ordered = sorted(
                found, key=lambda key: self._values.schemas[tool].get((*path, key), {}).get("type") != "integer"
            )
            return Said(
                book.space.join(found[key].words for key in ordered), {k: each.value for k, each in found.items()}
            )
        return self._values.draw(tool, path, language, random)
