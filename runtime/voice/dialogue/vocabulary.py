"""A bundle's traces tell how its users speak, which guides recognition and endpointing."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import fsum

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.records import Tool
from agentx.artifacts.schemas.structure import subschemas
from agentx.runtime.grammar.aliases import words_of
from agentx.runtime.grammar.allowed_values import Values
from agentx.runtime.predictor.examples import Examples
from agentx.runtime.replies.phrases import words

_DANGLING = frozenset(["a", "an", "the", "my", "to", "for", "of", "at", "in", "with", "and", "or", "um", "uh"])
_FOLLOWING = frozenset(["to", "for", "of", "at", "in", "on", "with", "from", "by", "about", "until"])
_JOINING = frozenset(["and", "also", "then", "now", "no", "actually"])  # with which a further request may start
_PLENTY = 500  # requests, from which a word that starts none of them says something
_TRAILING = (",", "-", "...", "\u2026")
_MAX_TRACES = 3000
_SEEN = 12  # uses of a word, from which its place in requests says something
_SELDOM = 0.03  # the share of them at a request's end, up to which it dangles
_MOSTLY = 0.9
_REQUESTS, _WORDS, _OWN = 480, 60, 240  # characters of a hint's parts. Each costs the recogniser time
_SHORT = 3  # letters of a word that needs no hint


@dataclass(frozen=True)
class UserVocabulary:
    hint: str = ""
    dangling: frozenset[str] = _DANGLING  # words that requests do not end with
    lower_case: bool = False
    unpunctuated: bool = False
    following: frozenset[str] = _FOLLOWING  # words that requests do not start with

    @classmethod
    def of(cls, bundle: Bundle, listed: Values, wake: str) -> "UserVocabulary":
        examples = Examples(bundle.arrays(bundle.manifest.examples))
        real = range(bundle.manifest.inputs.synthetic_examples, len(examples))
        requests = [examples[at].request.strip() for at in real[:: len(real) // _MAX_TRACES + 1]]
        said = [found for found in map(words, requests) if found]
        uses = Counter(word for each in said for word in each)
        ends = Counter(each[-1] for each in said)
        starts = Counter(each[0] for each in said)
        inner = {word for word in uses if not starts[word]} - _JOINING if len(said) >= _PLENTY else set()
        return cls(
            _hint(bundle.tools, requests, listed, wake),
            _DANGLING | {word for word, count in uses.items() if count >= _SEEN and ends[word] <= _SELDOM * count},
            sum(map(str.islower, requests)) > _MOSTLY * len(requests),
            sum(request[-1:].isalnum() for request in requests) > _MOSTLY * len(requests),
            _FOLLOWING | inner,
        )

    def in_style(self, text: str) -> str:
        """Returns the text in the case and punctuation of the traces, which the planner has learnt from."""
        if self.unpunctuated:
            text = re.sub(r"(?<!\.)[.?!]\Z|[,?!](?= )|(?<=\w\w)\.(?= )", "", text)
        return text.lower() if self.lower_case else text

    def is_continuation(self, text: str) -> bool:
        return not self.following.isdisjoint(words(text)[:1])

    def is_unfinished(self, text: str) -> bool:
        return text.endswith(_TRAILING) or not self.dangling.isdisjoint(words(text)[-1:])


def _hint(tools: Sequence[Tool], requests: Sequence[str], listed: Values, wake: str) -> str:
    """Returns words, and then requests, since a recogniser goes on in the style of its hint's end."""
    shown = ". ".join(request.rstrip(".?!") for request in reversed(_typical(requests)))
    fixed = [value for tool in tools for each in subschemas(tool.parameters) for value in each.get("enum") or ()]
    named = [word for word, _ in Counter(word for tool in tools for word in words_of(tool.name)).most_common()]
    others = [v for v in [*fixed, *named] if isinstance(v, str) and v.isalpha() and v.casefold() not in words(shown)]
    own = [str(value) for values in listed.values() for value in values]
    parts = [_first(others, _WORDS + _REQUESTS - len(shown)), _first(own, _OWN), wake, shown]
    return " ".join(f"{' '.join(part.split())}." for part in parts if part)


def _typical(requests: Sequence[str]) -> list[str]:
    """Returns the requests that show the most common words, values among them, in the least room."""
    left = {request: {word for word in words(request) if len(word) > _SHORT} for request in requests}
    worth = {word: count**0.5 for word, count in Counter(word for own in left.values() for word in own).items()}
    chosen = []
    room = _REQUESTS
    while left := {request: own for request, own in left.items() if own and len(request) <= room}:
        chosen.append(best := max(left, key=lambda each: fsum(map(worth.__getitem__, left[each])) / (len(each) + 10)))
        left = {request: own - left[best] for request, own in left.items()}
        room -= len(best) + 2
    return chosen


def _first(items: Iterable[str], room: int) -> str:
    kept = []
    for item in dict.fromkeys(items):
        if len(item) <= room:
            kept.append(item)
            room -= len(item) + 2
    return ", ".join(kept)
