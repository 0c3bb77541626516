"""Turns the words that a plan marks into a date, a time or a duration."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json
from agentx.runtime.values.choices import implied_values, name_words
from agentx.runtime.values.evidence import Evidence, Values, texts_of
from agentx.runtime.values.gaps import Gap
from agentx.runtime.values.mentions import is_filler
from agentx.runtime.values.ranges import range_length
from agentx.runtime.values.readings import Candidate, candidates, is_within_bounds
from agentx.runtime.values.sources import Place, Sources

_MAX_UNKNOWN = 4  # words
_BEFORE_MARK = {"on", "at", "by", "until", "till", "since", "after", "before", "due", "next", "am", "um", "bis", "an"}
_ZONE = re.compile(r" (?:(?:[A-Z]\w+ ){1,2}time|[A-Z]\w+er Zeit)\b")  # as in "3pm London time"
_ZONE_WORDS = frozenset({"zone", "timezone", "tz"})  # of a key


def resolved_mark(evidence: Evidence, grounding: Grounding, words: str, values: Values) -> Json:
    """Words that touch a mention stand for all of it, as "Tuesday" does for "next Tuesday"."""
    found = evidence.candidates(grounding)
    places = evidence.sources.places(words, grounding)
    if grounding.kind == "date-time":
        found = candidates(grounding, evidence.schema(grounding), _beside_texts(evidence, grounding, places, values))
    if touched := [(each, place) for place in places for each in found if each.place.overlaps(place)]:
        best, place = min(touched, key=lambda pair: (pair[0].place != pair[1], pair[0].is_weak))
        if zone := _zone_behind(evidence, grounding, best.place, values):
            return _unclear(evidence, grounding, evidence.sources.words(best.place) + zone, best)
        if len(touched) > 1 or not _is_counted(evidence, grounding, best, values):
            is_whole = _is_whole(evidence, place, best)
            return _read(evidence, grounding, best) if is_whole else _unclear(evidence, grounding, words, best)
    elif words in (*grounding.unsaid, *map(str, implied_values(grounding, evidence.sources.texts[0]))):
        return _constant(evidence, grounding, words)
    texts = texts_of(values)
    is_used = sum(words in text or text in words for text in texts) > 1
    others = evidence.sources.mentions("number", "duration", "date", "time")
    is_unknown = places and not is_used and not any(place.overlaps(places[0]) for place, _ in others)
    if is_unknown and _may_tell_when(evidence, places[0]):
        return evidence.gap(grounding, words, is_unclear=True)
    sure = [each for each in found if not each.is_weak and not each.place.text]
    if not sure and grounding.kind == "duration" and (length := range_length(evidence, grounding, values)):
        return length
    said = evidence.sources.words(sure[0].place) if len(sure) == 1 else ""
    is_taken = any(text != words and text in said for text in texts)
    return _read(evidence, grounding, sure[0]) if said and not is_taken else None


def _beside_texts(evidence: Evidence, grounding: Grounding, marked: Sequence[Place], values: Values) -> Sources:
    """Returns the sources of a time's date, which depend on where the call's texts stand."""
    sources = evidence.sources
    texts = [(own, value) for path, value in values if (own := evidence.grounding(grounding.tool, path))]
    found = [sources.places(value, own) for own, value in texts if own.kind == "text" and isinstance(value, str)]
    places = [each[0] for each in found if each]
    taken = tuple(each for each in places if not any(map(each.overlaps, marked)))
    return replace(sources, goes_on=any(0 < each.text < sources.spoken for each in places), taken=taken)


def _zone_behind(evidence: Evidence, grounding: Grounding, place: Place, values: Values) -> str:
    """Returns the words behind a time that put it in some place's zone, unless the tool has another use for them."""
    found = _ZONE.match(evidence.sources.texts[place.text], place.end) if "time" in grounding.kind else None
    keys = (key for path in evidence.schemas(grounding.tool) for key in path)
    if not found or any(_ZONE_WORDS.intersection(name_words(key)) for key in keys):
        return ""
    others = texts_of([each for each in values if each[0] != grounding.path])
    return "" if any(found[0].strip() in text for text in others) else found[0]


def _may_tell_when(evidence: Evidence, place: Place) -> bool:
    """Says whether words that are not understood look like a date or a time, as "at Michaelmas" does."""
    words = evidence.sources.words(place)
    before = evidence.sources.texts[place.text][: place.start].split()[-1:]
    has_lead = bool(before) and before[0].lower() in _BEFORE_MARK
    return words.count(" ") < _MAX_UNKNOWN and (has_lead or not words.isascii() or any(map(str.isdigit, words)))


def _is_counted(evidence: Evidence, grounding: Grounding, mark: Candidate, values: Values) -> bool:
    """Says whether a mark is a bare number that the call also has as a number, as in "a table for 4"."""
    if not mark.is_weak or evidence.follows_at(mark.place):
        return False
    for path, value in values:
        if (other := evidence.grounding(grounding.tool, path)) and other.kind == "number":
            places = [each.place for each in evidence.candidates(other) if each.chosen == value]
            if places == [mark.place] and value not in evidence.unsaid(other):
                return True
    return False


def _read(evidence: Evidence, grounding: Grounding, mention: Candidate) -> Json:
    if mention.chosen is None:
        return _unclear(evidence, grounding, "", mention)
    is_beyond = grounding.kind == "duration" and not is_within_bounds(mention.chosen, evidence.schema(grounding))
    return evidence.gap(grounding, evidence.sources.words(mention.place)) if is_beyond else mention.chosen


def _is_whole(evidence: Evidence, mark: Place, read: Candidate) -> bool:
    """Says whether a mark has no words besides those that were read, a date's time and a time's date."""
    rest = list(evidence.sources.words(mark))
    beside = [place for place, each in evidence.sources.mentions("date", "time") if each.readings(evidence.sources.now)]
    for place in filter(mark.overlaps, [read.place, *beside]):
        for at in range(max(place.start, mark.start), min(place.end, mark.end)):
            rest[at - mark.start] = " "
    return is_filler("".join(rest))


def _constant(evidence: Evidence, grounding: Grounding, words: str) -> Json:
    with suppress(ValueError):
        return datetime.strptime(words, grounding.form) and words
    found = candidates(grounding, evidence.schema(grounding), replace(evidence.sources, texts=(words,), spoken=1))
    return found[0].chosen if found else None


def _unclear(evidence: Evidence, grounding: Grounding, words: str, mention: Candidate) -> Gap:
    return evidence.gap(grounding, max(words, evidence.sources.words(mention.place), key=len), is_unclear=True)
