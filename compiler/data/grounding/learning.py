"""Finds each argument's grounding. One whose values the traces show to be composed, as a time zone's are, is free."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json, Schema, Tool, Trace
from agentx.compiler.data.grounding.choices import choice_groundings, synonyms
from agentx.compiler.data.grounding.marking import unsaid_mark
from agentx.compiler.data.grounding.observations import Observation, observe
from agentx.compiler.data.grounding.repairs import with_follows, with_once, with_one_list, with_when_said
from agentx.compiler.data.grounding.schemas import FORMATS, UNITS, named_unit, schema_groundings
from agentx.runtime.values.arguments import Path, asked_keys, types_of, value_schemas
from agentx.runtime.values.copying import is_placeholder
from agentx.runtime.values.marks import by_tool
from agentx.runtime.values.mentions.times import NEXT_DAY
from agentx.runtime.values.readings import MARKED
from agentx.runtime.values.spans import ANY_FORM, FORMS, find_spans, shape_spans, whole_span

_MAX_OBSERVED = 400  # values of one argument
_MAX_NOVEL = 0.03  # of the values: those that are neither said nor in another trace
_MIN_MARKED = 0.6  # of the values: those that have words
_MIN_MARKED_IF_DECLARED = 0.3  # where the schema says that they are of that kind
_NEARLY_ALL = 0.99
MAX_CONSTANTS = 2  # unsaid numbers. More show that the numbers are worked out, as an index from 0 is
_MIN_CONSTANT = 3  # traces that have a number without saying it, from which any request may
_MIN_CONSTANT_SHARE = 0.1  # likewise, of a duration's values
_MIN_SHAPED = 2  # texts
_MIN_PART = 3  # characters, under which a value stands in some word by chance
_MAX_UNSAID = 64
_MIN_LEAD = 6  # calls, by which those with an argument must outnumber the rest for it to be usual
_SHAPE = ("type", "format", "pattern")
_OF_TIME = re.compile(rf" ?\b(am|pm|{NEXT_DAY})$")  # in the name of a reading


def learn_groundings(
    tools: Sequence[Tool], traces: Sequence[Trace], learnt: Sequence[Grounding] = (), fixed: Collection[str] = ()
) -> tuple[Grounding, ...]:
    """A model has learnt to write the `fixed` tools, so just those of their arguments are marked that were `learnt`."""
    observed = observe(traces)
    calls = Counter(call.name for trace in traces for call in trace.calls)
    marked = by_tool(each for each in learnt if each.kind in MARKED)
    cut = {path for (_, path), seen in observed.items() if any(map(_is_in_word, seen))}  # in any tool
    options: dict[tuple[str, Path], list[Grounding]] = {}  # for each traced argument, the best first
    schemas = {tool.name: value_schemas(tool) for tool in tools}
    for (name, path), seen in observed.items():
        if schema := schemas.get(name, {}).get(path):
            is_usual = 2 * len(seen) > calls[name] + _MIN_LEAD
            blank = Grounding(name, path, "text", in_words=path in cut, is_usual=is_usual)
            options[name, path] = list(_groundings(blank, schema, _drawn(seen)))
    groundings: list[Grounding] = []
    for tool in tools:
        own = schemas[tool.name]
        found = {
            path: options[key] if (key := (tool.name, path)) in options else _untraced(*key, options, schemas)
            for path in own
        }
        # Where hours and minutes are arguments of their own, each is a plain number.
        is_split = len({each.unit for some in found.values() for each in some[:1] if each.kind == "duration"}) > 1
        earlier = marked.get(tool.name, {}) if tool.name in fixed else {}
        kept = {path: each for path, each in earlier.items() if _takes(own.get(path, {}), each)}
        for path, some in found.items():
            allowed = [each for each in some if not (is_split and each.kind == "duration")]
            if tool.name in fixed:
                allowed = [each for each in allowed if (each.kind in MARKED) == (path in kept)]
            if allowed:
                kept[path] = allowed[0]
        free = [*own, *((key,) for key in sorted(asked_keys(tool)))]
        groundings += (kept | {path: Grounding(tool.name, path, "any") for path in free if path not in kept}).values()
    groundings = with_once(traces, with_one_list(traces, with_when_said(tools, traces, groundings)))
    groundings = with_follows(tools, traces, groundings)
    # A tool that has gone may come back, and the model then still writes its marks.
    return (*groundings, *(each for each in learnt if each.tool not in {tool.name for tool in tools}))


def _drawn(seen: Sequence[Observation]) -> list[Observation]:
    """Draws evenly within each rank, so that a few real values are not lost among many synthetic ones."""
    ranks = [[each for each in seen if each.rank == rank] for rank in sorted({each.rank for each in seen})]
    return [each for own in ranks for each in own[:: len(own) // _MAX_OBSERVED + 1]]


def _untraced(
    tool: str,
    path: Path,
    options: Mapping[tuple[str, Path], list[Grounding]],
    schemas: Mapping[str, Mapping[Path, Schema]],
) -> list[Grounding]:
    """An argument without traces is like one of its name and type in another tool, or else goes by its schema."""
    schema = schemas[tool][path]
    if hinted := list(schema_groundings(Grounding(tool, path, "text"), schema)):
        for (other, place), found in options.items():
            theirs = schemas[other][place]
            if place[-1] == path[-1] and all(theirs.get(word) == schema.get(word) for word in _SHAPE):
                same = [each for each in found if each.kind != "duration" or hinted[0].kind != "duration"]
                alike = [replace(each, tool=tool, path=path, unsaid=(), is_usual=False) for each in same]
                return [each for each in hinted if each.kind == "duration"] + alike
    return hinted


def _takes(schema: Schema, marked: Grounding) -> bool:
    """Says whether an argument, whose schema may have changed, still takes the type that its marks resolve to."""
    wanted = {"integer", "number"} if marked.kind == "duration" else {"string"}
    return not wanted.isdisjoint(types_of(schema) or wanted)


def _is_in_word(seen: Observation) -> bool:
    """Says whether the value is said only as a part of a word, as German says "Küche" in "Küchenlicht"."""
    if not isinstance(value := seen.value, str) or len(value) < _MIN_PART:
        return False
    whole, part = (any(any(find_spans(value, text, cuts)) for text in seen.sources.texts) for cuts in (False, True))
    return part and not whole


def _groundings(blank: Grounding, schema: Schema, seen: Sequence[Observation]) -> Iterator[Grounding]:
    """Yields the groundings that explain the values, with the best first."""
    types = types_of(schema)
    if "enum" in schema or "const" in schema:
        yield from choice_groundings(blank, schema, seen)
    elif types and types <= {"integer", "number"}:
        for unit in dict.fromkeys(filter(None, [named_unit(blank.path[-1], schema), *UNITS.values()])):
            yield from _marked(replace(blank, kind="duration", unit=unit), schema, seen)
        yield from _number(replace(blank, kind="number"), schema, seen)
    elif types == {"string"}:
        for kind, forms in FORMATS.items():
            for form in (form for form in forms if all(_parsed(each.value, form) for each in seen)):
                hours = {moment.hour for each in seen if (moment := _parsed(each.value, form))}
                dated = replace(blank, kind=kind, form=form, hours=tuple(sorted(hours)) if kind != "date" else ())
                yield from _marked(dated, schema, seen)
        yield from _text(blank, seen)


def _parsed(value: Json, form: str) -> datetime | None:
    """Returns None unless the value is written in just this form."""
    try:
        moment = datetime.strptime(value, form)
    except (TypeError, ValueError):
        return None
    return moment if "%z" in form or moment.strftime(form) == value else None


def _marked(grounding: Grounding, schema: Schema, seen: Sequence[Observation]) -> Iterator[Grounding]:
    # A bare number shows a duration only where the schema names that unit.
    needs_unit = grounding.kind == "duration" and grounding.unit != named_unit(grounding.path[-1], schema)
    if needs_unit and not any(any(each.sources.mentions("duration")) for each in seen):
        return
    grounding = _with_readings(replace(grounding, in_words=True), schema, seen)  # as in "Freitagabend"
    meanings = [each.meaning(grounding, schema) for each in seen]
    is_declared = any(each.kind == grounding.kind for each in schema_groundings(grounding, schema))
    least = _MIN_MARKED_IF_DECLARED if is_declared else _MIN_MARKED
    if sum(bool(each and not (needs_unit and each.is_weak)) for each in meanings) >= least * len(seen):
        unsaid = [each for each, found in zip(seen, meanings, strict=True) if not found]
        counts = Counter(unsaid_mark(grounding, each) for each in unsaid)
        if grounding.kind != "duration":
            yield replace(grounding, unsaid=_usual(counts, least=2))
            return
        # A rare one, as the one night of "just for tonight", needs some word of its requests.
        usual = _usual(counts, least=max(2, round(_MIN_CONSTANT_SHARE * len(seen))))
        rare = [each for each in unsaid if counts[str(each.value)] >= 2 and str(each.value) not in usual]
        yield replace(grounding, unsaid=usual, synonyms=synonyms(rare, seen))


def _number(grounding: Grounding, schema: Schema, seen: Sequence[Observation]) -> Iterator[Grounding]:
    grounding = _with_readings(grounding, schema, seen)
    unsaid = [each for each in seen if not each.meaning(grounding, schema)]
    counts = Counter(each.value for each in unsaid)
    if len(counts) <= MAX_CONSTANTS and len(unsaid) <= len(seen) / 2:
        # A rare one, as the 0 of "mute", needs some word of its requests. An item's count of 1 never does.
        usual = _usual(counts, least=_MIN_CONSTANT if len(grounding.path) == 1 else 1)
        yield replace(grounding, unsaid=usual, synonyms=synonyms([e for e in unsaid if e.value not in usual], seen))


def _with_readings(grounding: Grounding, schema: Schema, seen: Sequence[Observation]) -> Grounding:
    """Adds whether the context is read, and which readings the traces take where some words have several."""
    everywhere = replace(grounding, in_context=True)
    taken = Counter[str]()
    in_context = False
    for each in seen:
        if found := each.meaning(everywhere, schema):
            in_context = in_context or found.place.text >= each.sources.spoken
            names = [name for name, value in found.values.items() if value == each.value]
            is_known = each.is_dated or grounding.kind not in ("date", "date-time")
            if names[0].startswith("?") or (is_known and len(names) < len(found.values)):
                for name in names:  # any reading of a higher rank counts before all of a lower one
                    taken[_OF_TIME.sub("", name)] += len(seen) ** (2 * each.rank)
    prefers = tuple(name for name, _ in taken.most_common() if name)
    prefers += ("back",) * (all(name.startswith("?") for name in prefers) and _looks_back(grounding, seen))
    return replace(grounding, in_context=in_context, prefers=prefers)


def _looks_back(grounding: Grounding, seen: Sequence[Observation]) -> bool:
    """Says whether some dates had passed when they were said, and none was to come."""
    days = [(_parsed(each.value, grounding.form), each.sources.now) for each in seen if each.is_dated]
    ahead = [(day.date() - now.date()).days for day, now in days if day and "%d" in grounding.form]
    return bool(ahead) and min(ahead) < 0 and max(ahead) <= 0


def _text(blank: Grounding, seen: Sequence[Observation]) -> Iterator[Grounding]:
    forms = Counter[str]()
    unsaid = []
    cut = 0
    shape = _shape([each.value for each in seen])
    # Without a context in any trace, nothing says that a value may not come from one.
    in_context = not any(each.sources.has_context for each in seen)
    for each in seen:
        texts = each.sources.texts
        places = [(at, span) for at, text in enumerate(texts) for span in find_spans(each.value, text, blank.in_words)]
        if not places:
            unsaid.append(each.value)
            continue
        in_context = in_context or places[0][0] >= each.sources.spoken
        said = {texts[at][start:end] for at, (start, end) in places}
        forms.update(name for name, form in FORMS.items() if each.value in map(form, said))
        cut += all(whole_span(texts[at], span, shape) != span for at, span in places)
    count = len(seen) - len(unsaid)
    form = max(FORMS, key=forms.__getitem__)
    form = form if forms[form] >= _NEARLY_ALL * count else ANY_FORM
    grounding = replace(blank, form=form, shape=shape, in_context=in_context, in_parts=cut > (1 - _NEARLY_ALL) * count)
    # The share of unsaid values that come only once estimates how often a request needs a new one.
    counts = Counter(unsaid)
    kept = _usual(counts)
    novel = sum(times for value, times in counts.items() if times == 1 or value not in kept)
    if novel <= _MAX_NOVEL * len(seen) and len(unsaid) <= len(seen) / 2:
        meant = Counter(e.value for e in seen if is_placeholder(e.value, blank, e.sources.texts[0]))  # "book a taxi"
        yield replace(grounding, unsaid=tuple(dict.fromkeys((*kept, *_usual(meant)))))


def _shape(texts: Sequence[str]) -> Literal["", "name", "code"]:
    if len(texts) < _MIN_SHAPED:
        return ""
    if all(shape_spans("code", text) == [(0, len(text))] for text in texts):
        return "code"
    return "name" if all(shape_spans("name", text) == [(0, len(text))] for text in texts) else ""


def _usual(counts: Counter[Json], least: int = 1) -> tuple[Json, ...]:
    return tuple(value for value, times in counts.most_common(_MAX_UNSAID) if times >= least)
