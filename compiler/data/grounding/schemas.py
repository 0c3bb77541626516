"""Finds an argument's grounding from its schema alone: from its format, its pattern, its name and its description."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import product

from msgspec.structs import replace

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Schema
from agentx.artifacts.schemas.validation import fits
from agentx.runtime.values.arguments import types_of
from agentx.runtime.values.choices import name_words

UNITS = {  # in seconds, by the words for them. The first is the commonest
    "minutes?|mins?|minuten|分钟": 60,
    "seconds|secs?|sekunden|秒": 1,
    "hours|hrs|stunden|小时": 3600,
    "days|nights|tagen?|nächte": 86_400,
    "weeks|wochen": 604_800,
    "milliseconds|millis|ms": 0.001,
}
_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y")
_TIMES = [time + zone for zone in ("", "Z", "%z") for time in ("%H:%M", "%H:%M:%S", "%H:%M:%S.000")]
FORMATS = {
    "date": _DATES,
    "time": [*_TIMES, "%I:%M %p"],
    "date-time": ["".join(parts) for parts in product(_DATES[:1], "T ", _TIMES)],
}
_CODES = {"%Y": "YYYY", "%m": "MM", "%d": "DD", "%H": "HH", "%M": "MM", "%S": "SS"}  # as descriptions write formats
_SAMPLE = datetime(2031, 10, 24, 18, 45, tzinfo=UTC)
_OTHER_TEXTS = ("text", "99:99", "1234-56-78", "1234")  # which the pattern of a date or a time refuses
_COPIED_FORMATS = (None, "email", "idn-email", "uri", "uri-reference", "hostname", "ipv4", "ipv6", "uuid")


def schema_groundings(blank: Grounding, schema: Schema) -> Iterator[Grounding]:
    """Yields what an argument may be, with the best first. Choices, booleans and patterned codes stay free."""
    types = types_of(schema)
    if "enum" in schema or "const" in schema:
        return
    if types and types <= {"integer", "number"}:
        if unit := named_unit(blank.path[-1], schema):
            yield replace(blank, kind="duration", unit=unit, in_words=True)
        yield replace(blank, kind="number")
    elif types == {"string"}:
        forms = [(kind, form) for kind, each in FORMATS.items() for form in each if _takes(schema, kind, form)]
        if forms:
            # JSON Schema's times have seconds. Else the longest form has all that a description shows.
            kind, form = max(
                forms, key=lambda each: len(each[1].removesuffix("Z").removesuffix("%z").removesuffix(".000"))
            )
            yield replace(blank, kind=kind, form=form, in_words=True)
        elif "pattern" not in schema and schema.get("format") in _COPIED_FORMATS:
            yield replace(blank, kind="text", in_context=True)


def named_unit(key: str, schema: Schema) -> float | None:
    """Returns the unit of time that a number's name ends in, or that its description says it is in."""
    last = "".join(name_words(key)[-1:])
    description = str(schema.get("description", ""))
    for words, unit in UNITS.items():
        is_named = re.fullmatch(words, last) and last not in ("minute", "min")  # as of a clock, or a least value
        if is_named or re.search(rf"\bin (?:{words})\b|[(\uff08](?:{words})[)\uff09]", description, re.IGNORECASE):
            return unit
    return None


def _takes(schema: Schema, kind: str, form: str) -> bool:
    """Says whether a schema asks for this form of a date or a time."""
    is_allowed = fits({word: schema[word] for word in ("pattern", "format") if word in schema})
    if not is_allowed(_SAMPLE.strftime(form.replace("%z", "+00:00"))):
        return False
    if schema.get("format") in FORMATS:
        return bool(schema["format"] == kind)
    if "pattern" in schema:
        return not any(map(is_allowed, _OTHER_TEXTS))
    written = re.sub("%.", lambda code: _CODES.get(code[0], code[0]), form)
    description = str(schema.get("description", "")).upper()
    return written in description or (form == "%Y-%m-%dT%H:%M:%S" and _is_iso_moment(description))


def _is_iso_moment(description: str) -> bool:
    return (
        bool(re.search(r"ISO[ -]?8601|RFC ?3339", description))
        and "TIME" in description
        and "DURATION" not in description
    )
