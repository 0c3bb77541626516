"""The sources are all the texts that a request's values may come from."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Request
from agentx.artifacts.turns import texts_of
from agentx.runtime.values.clock import without_clock
from agentx.runtime.values.mentions import find_mentions
from agentx.runtime.values.mentions.mention import Mention, mapped
from agentx.runtime.values.spans import find_spans

_MAX_PLACES = 16  # of one value
_MAX_TEXTS = 40  # of a history, from its end
_MAX_CHARACTERS = 20_000  # of each text but the request's


class Place(NamedTuple):
    """A place is a span of one of the sources' texts."""

    text: int  # 0 for the request
    start: int
    end: int

    def overlaps(self, other: "Place") -> bool:
        return self.text == other.text and self.start < other.end and other.start < self.end

    def surrounds(self, other: "Place") -> bool:
        """Says whether it has words on both sides of the other, as "buy Christmas presents" has of a date."""
        return self.text == other.text and self.start < other.start and other.end < self.end


@dataclass(frozen=True)
class Sources:
    texts: tuple[str, ...]  # the request, results and the history from its end, and then the context
    spoken: int  # how many of those are the conversation
    now: datetime
    goes_on: bool = False  # whether the request only changes an earlier one, so that a time keeps that one's day
    taken: tuple[Place, ...] = ()  # by a call's texts, so that the mentions there say nothing else

    @classmethod
    def of(cls, request: Request, now: datetime, facts: str = "") -> "Sources":
        results = [json.dumps(call.result, ensure_ascii=False) for call in request.made if call.result is not None]
        turns = [turn for turn in request.history if turn.role != "system"]
        earlier = [*texts_of(turns[-_MAX_TEXTS:]), *results][::-1][:_MAX_TEXTS]
        system = [turn.content for turn in request.history if turn.role == "system"]
        context = [without_clock(text[:_MAX_CHARACTERS]) for text in (request.context, *system, facts)]
        spoken = [request.text, *(text[:_MAX_CHARACTERS] for text in earlier if text)]
        return cls((*spoken, *filter(None, context)), len(spoken), now)

    def readable(self, *, in_context: bool) -> tuple[str, ...]:
        return self.texts if in_context else self.texts[: self.spoken]

    def words(self, place: Place) -> str:
        return self.texts[place.text][place.start : place.end]

    def places(self, words: str, grounding: Grounding) -> list[Place]:
        """Returns where some words stand, in the texts that an argument may come from."""
        texts = enumerate(self.readable(in_context=grounding.in_context))
        found = (Place(number, *span) for number, text in texts for span in find_spans(words, text, grounding.in_words))
        return list(islice(found, _MAX_PLACES))

    def mentions(self, *kinds: str, in_context: bool = False) -> Iterator[tuple[Place, Mention]]:
        for number in range(len(self.readable(in_context=in_context))):
            for mention in find_mentions(self.texts[number]):
                place = Place(number, mention.start, mention.end)
                if mention.kind in kinds and not any(each.surrounds(place) for each in self.taken):
                    yield place, self._counted(place, mention)

    def _counted(self, place: Place, mention: Mention) -> Mention:
        """Gives "the day after" its readings, from the last date that the conversation has before it."""
        for number in range(place.text, self.spoken) if mention.days else ():
            dates = [each for each in find_mentions(self.texts[number]) if each.kind == "date" and not each.is_weak]
            if dates := [each for each in dates if number > place.text or each.end <= place.start]:
                earlier = self._counted(Place(number, dates[-1].start, dates[-1].end), dates[-1])
                return replace(mention, reader=mapped(earlier.reader, lambda day: day + timedelta(mention.days)))
        return mention

    @cached_property
    def has_context(self) -> bool:
        return len(self.texts) > self.spoken
