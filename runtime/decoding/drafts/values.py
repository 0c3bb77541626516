"""The value drafter proposes what the conversation offers for the argument that is being written."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from agentx.artifacts.bundle.manifest import Grounding
from agentx.runtime.decoding.drafts.copies import OPEN_STRING, closing, mixture
from agentx.runtime.engines.base import Tokenizer
from agentx.runtime.grammar.matcher import STRINGS
from agentx.runtime.grammar.notation import Notation, write_value
from agentx.runtime.grammar.tokens import token_at
from agentx.runtime.values.choices import choices_of
from agentx.runtime.values.evidence import Evidence
from agentx.runtime.values.readings import MARKED
from agentx.runtime.values.resolution import Usual
from agentx.runtime.values.spans import folded, shape_spans, starts_sentence

_NUMBER = re.compile(rb"[0-9]+(?:\.[0-9]+)?")
_OPEN_NUMBER = re.compile(rb"(?<=[ =\[])(?:[0-9.]+,?)?$")
_QUOTED = re.compile(r"(?<!\w)[\"'\u2018\u201c](\S.*?)[\"'\u2019\u201d](?!\w)")
_MAX_CHARACTERS = 2000  # of each text
_MAX_TEXTS = 8
_MAX_CANDIDATES = 3
_DECAY = 0.35  # of a candidate's weight, against the one before it
_UNLISTED = 0.15  # the weight of a value that is no candidate
_UNLISTED_TEXT = 0.8
_UNLISTED_LATER = 0.03  # once the value has begun as a candidate does


class ValueDrafter:
    """For a choice, a date, a time or a number it proposes the whole value, and for a text its first token."""

    def __init__(
        self, evidence: Evidence, usual: Usual, request: str, notation: Notation, tokenizer: Tokenizer
    ) -> None:
        """`request` is the text as the model sees it."""
        self._evidence = evidence
        self._usual = usual
        self._texts = [text[:_MAX_CHARACTERS] for text in (request, *evidence.sources.texts[1:_MAX_TEXTS])]
        self._notation = notation
        self._tokenizer = tokenizer
        self._grounding = cache(self._find_grounding)
        self._spans = cache(self._find_spans)

    def propose(self, output: Sequence[int]) -> Mapping[int, float]:
        text = b"".join(map(self._tokenizer.pieces.__getitem__, output))
        line = text[text.rfind(b"\n") + 1 :]
        if string := OPEN_STRING.fullmatch(line):
            grounding = self._grounding(before := line[: string.start(1) - 1])
            return self._string(grounding, string[1], before, text) if grounding else {}
        if number := _OPEN_NUMBER.search(line):
            return self._number(self._grounding(line[: number.start()]), number[0], line, text)
        return {}

    def _string(self, grounding: Grounding, written: bytes, before: bytes, text: bytes) -> Mapping[int, float]:
        evidence = self._evidence
        unlisted = _UNLISTED
        if choices_of(evidence.schema(grounding)):
            values = evidence.choices(grounding)
        elif grounding.kind in MARKED:
            found = sorted(evidence.candidates(grounding), key=lambda each: each.is_weak)
            values = [evidence.sources.words(each.place) for each in found]
        elif written:
            return {}
        else:
            values = [*self._usual_said(grounding), *self._spans(grounding.shape)]
            unlisted = _UNLISTED_TEXT
        quoted = [write_value(each).encode() for each in dict.fromkeys(values)]
        fitting = [each[1:-1] for each in sorted(quoted, key=text.count) if each.startswith(written, 1)]
        following = (
            closing(self._tokenizer, before) if each == written else token_at(self._tokenizer, each, len(written), 1.0)
            for each in fitting
        )
        return _ranked(following, _UNLISTED_LATER if written else unlisted)

    def _number(self, grounding: Grounding | None, written: bytes, line: bytes, text: bytes) -> Mapping[int, float]:
        """A plan mostly takes the request's numbers in their order."""
        if grounding and grounding.kind == "number":
            left = [write_value(each).encode() for each in self._evidence.numbers(grounding)]
        else:
            left = _NUMBER.findall(self._texts[0].encode())
        for used in _NUMBER.findall(STRINGS.sub(b"", text.removesuffix(written))):
            if used in left:
                at = left.index(used)
                left = left[at + 1 :] + left[:at]
        in_array = line.rfind(b"[") > max(line.rfind(b"]"), line.rfind(b"{"))
        closer = b"" if not in_array else b", " if len(left) > 1 else b"]"
        fitting = (each + closer for each in left if (each + closer).startswith(written))
        following = (token_at(self._tokenizer, each, len(written), 1.0) for each in fitting)
        return _ranked(following, _UNLISTED_LATER if written else _UNLISTED)

    def _find_grounding(self, start: bytes) -> Grounding | None:
        argument = self._notation.awaited(start.decode(errors="replace"))
        return argument and self._evidence.groundings.get(argument[0], {}).get(argument[1])

    def _usual_said(self, grounding: Grounding) -> list[str]:
        usual = [each for each in self._usual.get((grounding.tool, grounding.path[0]), ()) if isinstance(each, str)]
        return [each for text in map(folded, self._texts) for each in usual if each and folded(each) in text]

    def _find_spans(self, shape: str) -> list[str]:
        """Returns the request's quotations, and then the names or codes in the conversation."""
        found = _QUOTED.findall(self._texts[0])
        for text in self._texts:
            spans = shape_spans(shape or "name", text)
            found += [text[start:end] for start, end in spans if not starts_sentence(text, start)]
        return found


def _ranked(proposals: Iterable[Mapping[int, float]], unlisted: float) -> Mapping[int, float]:
    weighted = [(each, _DECAY**rank) for rank, each in zip(range(_MAX_CANDIDATES), proposals, strict=False)]
    return mixture([*weighted, ({}, unlisted)])
