"""Makes a text value the span that was said, character for character."""

from collections.abc import Sequence

from agentx.artifacts.bundle.manifest import Grounding
from agentx.runtime.values.choices import name_words
from agentx.runtime.values.sources import Place, Sources
from agentx.runtime.values.spans import ANY_FORM, FORMS, folded, nearest_span, quotations, whole_span

_ARTICLES = frozenset({"a", "an", "ein", "eine", "einen"})
_PLACEHOLDERS = _ARTICLES.union(
    "the my me it this that him her them you his their our another some one I something someone somebody "  # noqa: SIM905
    "anything for to would could can please new etwas jemand jemanden jemandem mir mich bitte".split()
)


def copied_text(grounding: Grounding, value: str, others: Sequence[str], sources: Sources) -> str | None:
    """Returns None for a value that nothing says. `others` are all the texts that its call has."""
    places = sources.places(value, grounding)
    exact = [place for place in places if sources.words(place) == value]
    place = min(exact or places, key=lambda each: _growth(each, sources), default=None)
    if not (place := place or _miscopied(grounding, value, sources)):
        return None
    text = sources.texts[place.text]
    span = place.start, place.end
    whole = whole_span(text, span, grounding.shape)
    takes_another = any(other != value and other not in value and other in text[slice(*whole)] for other in others)
    words = text[slice(*(span if grounding.in_parts or takes_another else whole))]
    if grounding.form == ANY_FORM:
        return value if folded(value) == folded(words) else words
    return FORMS[grounding.form](words)


def is_placeholder(value: str, grounding: Grounding, request: str) -> bool:
    """Says whether a text only stands for a value, as "something" does, or "a note for me" for a note's text."""
    if not value.strip() or any(value in request[start:end] for start, end in quotations(request)):
        return False
    words = {*value.split(), *_ARTICLES.intersection(request.partition(value)[0].split()[-1:])}
    names = [word for name in (grounding.tool, *grounding.path) for word in name_words(name)]
    known = _PLACEHOLDERS.union(names, (word.removesuffix("s") for word in names))
    return not _PLACEHOLDERS.isdisjoint(words) and words <= known


def _growth(place: Place, sources: Sources) -> tuple[int, int]:
    """Orders the places of a text: the request's first, and of those the one that cuts the least."""
    text = sources.texts[place.text]
    start, end = whole_span(text, (place.start, place.end))
    return place.text, end - start


def _miscopied(grounding: Grounding, value: str, sources: Sources) -> Place | None:
    spans = enumerate(nearest_span(value, each) for each in sources.readable(in_context=grounding.in_context))
    return next((Place(number, *span) for number, span in spans if span), None)
