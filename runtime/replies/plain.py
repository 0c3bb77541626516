"""The plain default tells of a call with nothing but the tool's name, the arguments and the result."""

from collections.abc import Mapping
from dataclasses import dataclass

from agentx.artifacts.records import Json
from agentx.runtime.replies.calls import (
    ACTING_VERBS,
    READING_VERBS,
    TITLES,
    Source,
    ToldCall,
    is_identifier,
    is_lookup,
    name_words,
)
from agentx.runtime.replies.results import is_acknowledgement, is_empty
from agentx.runtime.replies.wording import Wording

UNITS = ("seconds", "minutes", "hours", "days", "nights", "weeks", "degrees", "percent", "guests", "people")
_TEXTS = ("text", "body", "message", "content")  # the keys of text that is quoted
_OBVIOUS = ("when", "date", "time", "day", "result", "value", "items", "results", "data")  # keys that go without saying
_PARTICLES = ("on", "off", "up", "down", "to", "from", "in", "out")
_MAX_ARGUMENT = 200  # characters
_MAX_RESULT = 400  # characters
_MAX_ITEMS = 8  # of a list
_MAX_DEPTH = 4


@dataclass(frozen=True)
class Recital:
    text: str
    is_whole: bool = True  # or else a part of the result is left out


def plain_reply(call: ToldCall, wording: Wording, *, with_ids: bool = False) -> Recital:
    """Says what a call did or gave. It claims a success only if the result has nothing else to say."""
    if is_lookup(call.tool):
        if is_empty(call.result):
            return Recital(wording.phrase("nothing_found", call=_topic(call, wording)))
        return _with_result(_topic(call, wording), call.result, wording, with_ids=with_ids)
    if not is_acknowledgement(call.result):
        name = _capital(_named(call, wording))
        if is_empty(call.result):
            return Recital(wording.phrase("nothing_found", call=name))
        return _with_result(name, call.result, wording, with_ids=True)
    if _has_verb(call, wording) and not wording.has_own("done"):
        return Recital(wording.sentence(f"I {_action(call, wording, is_past=True)}"))
    return Recital(wording.phrase("done", call=_named(call, wording)))


def plain_proposal(call: ToldCall, wording: Wording) -> str:
    """Names a call that is not made yet. In English, that can follow "Shall I"."""
    if wording.language != "en" or wording.has_own("best_guess"):
        return _named(call, wording)
    if _has_verb(call, wording):
        return _action(call, wording, is_past=False)
    return ("" if name_words(call.tool.name)[0] in READING_VERBS else "run ") + _named(call, wording)


def value_text(value: Json, wording: Wording) -> str:
    """Writes an argument on one line."""
    text = _Writer(wording, _MAX_ARGUMENT).value(value)
    return text if len(text) <= _MAX_ARGUMENT else f"{_start(text, _MAX_ARGUMENT)}..."


def _has_verb(call: ToldCall, wording: Wording) -> bool:
    return wording.language == "en" and name_words(call.tool.name)[0] in ACTING_VERBS


def _action(call: ToldCall, wording: Wording, *, is_past: bool) -> str:
    """Writes a clause such as `sent the message to Noor: "I am late"`."""
    verb, *rest = name_words(call.tool.name)
    words = [ACTING_VERBS[verb] if is_past else verb]
    words += [rest.pop(0)] if rest and rest[0] in _PARTICLES else []
    words += ["the", *rest] if rest and rest[0] not in ("all", "the", "a", "my") else rest
    given = _given(call)
    titles = [key for key in given if key in ("name", "title") or (is_identifier(key) and len(name_words(key)) == 1)]
    if titles and isinstance(given[titles[0]], str):
        title = given.pop(titles[0])
        words.append(f"({title})" if isinstance(title, Source) else _quoted(title, wording))
    if "to" in given:
        words.append(f"to {value_text(given.pop('to'), wording)}")
    details = _details(given, wording)
    return " ".join(words) + (f": {details}" if details else "")


def _named(call: ToldCall, wording: Wording) -> str:
    details = _details(_given(call), wording)
    return " ".join(name_words(call.tool.name)) + (f" ({details})" if details else "")


def _topic(call: ToldCall, wording: Wording) -> str:
    """Says what was looked up, as in "Weather for Galway, Thursday". It omits what the result's title repeats."""
    words = name_words(call.tool.name)
    topic = _capital(" ".join(words[1:] if words[0] in READING_VERBS and words[1:] else words))
    record = call.result if isinstance(call.result, dict) else {}
    titles = " ".join(str(record.get(key, "")) for key in TITLES).casefold()
    parts = [
        value_text(value, wording) if isinstance(value, str) else _details({key: value}, wording)
        for key, value in _given(call).items()
        if not (isinstance(value, str) and value.casefold() in titles)
    ]
    if not parts:
        return topic
    is_english = wording.language == "en" and not wording.has_own("found")
    return f"{topic} for {', '.join(parts)}" if is_english else f"{topic} ({', '.join(parts)})"


def _with_result(name: str, result: Json, wording: Wording, *, with_ids: bool) -> Recital:
    writer = _Writer(wording, _MAX_RESULT, with_ids=with_ids)
    text = writer.value(result)
    if len(text) > _MAX_RESULT:
        writer.is_whole = False
        text = f"{_start(text, _MAX_RESULT)}..."
    found = wording.sentence(wording.phrase("found", call=name, result=text))
    return Recital(wording.paragraph([found, "" if writer.is_whole else wording.phrase("cut")]), writer.is_whole)


def _given(call: ToldCall) -> dict[str, Json]:
    return {key: value for key, value in call.names.items() if value not in (None, "", [])}


def _details(given: Mapping[str, Json], wording: Wording) -> str:
    parts = []
    for key, value in given.items():
        is_text = key in _TEXTS and isinstance(value, str)
        parts.append(_quoted(value, wording) if is_text else _field(key, value, value_text(value, wording)))
    return ", ".join(parts)


def _quoted(text: str, wording: Wording) -> str:
    return text if isinstance(text, Source) else f'"{value_text(text, wording)}"'


def _field(key: str, value: Json, text: str) -> str:
    name = " ".join(name_words(key))
    if key == "on" and isinstance(value, bool):
        return "on" if value else "off"
    if name in UNITS and type(value) in (int, float):
        return f"{text} {name.removesuffix('s') if value == 1 else name}"
    is_repeated = f" {name} " in text if isinstance(value, Source) else text.endswith(f" {name}")
    if (name in _OBVIOUS and isinstance(value, str | list | dict)) or (is_repeated and isinstance(value, str)):
        return text
    return f"{name}: {text}" if isinstance(value, bool) else f"{name} {text}"


def _start(text: str, size: int) -> str:
    """Cuts between words, since a part of a number or a name would be false."""
    end = max(text.rfind(mark, 0, size + 1) for mark in " ，。、；")
    return text[:end].rstrip(",;:") if end > 0 else text[:size].rstrip("0123456789.,:-")


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


class _Writer:
    """A writer puts a value into words. It stops soon after `room` characters, however large the value is."""

    def __init__(self, wording: Wording, room: int, *, with_ids: bool = True) -> None:
        self.is_whole = True
        self._wording = wording
        self._room = room
        self._with_ids = with_ids

    def value(self, value: Json, depth: int = 0) -> str:
        if isinstance(value, bool):
            return self._wording.phrase("yes" if value else "no")
        if not isinstance(value, dict | list):
            text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
            self._room -= len(text := " ".join(text.split()) if value is not None else "-")
            return text
        if not value:
            return "-"
        if depth >= _MAX_DEPTH:
            self.is_whole = False
            return "..."
        return self._list(value, depth) if isinstance(value, list) else self._record(value, depth)

    def _list(self, items: list[Json], depth: int) -> str:
        texts = [self.value(item, depth + 1) for item in items[:_MAX_ITEMS] if self._room >= 0]
        is_nested = any(isinstance(item, dict | list) for item in items[:_MAX_ITEMS])
        if len(texts) < len(items):
            self.is_whole = False
            return ("; " if is_nested else ", ").join([*texts, "..."])
        return "; ".join(texts) if is_nested else self._wording.series(texts, "and")

    def _record(self, record: dict[str, Json], depth: int) -> str:
        title = next((key for key in TITLES if record.get(key) and isinstance(record[key], str)), None)
        parts = [self.value(record[title])] if title else []
        for key, value in record.items():
            if key == title or value is None or (title and key == "id" and not self._with_ids):
                continue
            if self._room < 0:
                self.is_whole = False
                break
            self._room -= len(key)
            text = self.value(value, depth + 1)
            is_record = isinstance(value, dict) and len(record) > 1
            is_quoted = key in _TEXTS and isinstance(value, str)
            parts.append(f'"{text}"' if is_quoted else _field(key, value, f"({text})" if is_record else text))
        return ", ".join(parts) or "-"
