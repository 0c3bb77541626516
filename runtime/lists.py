"""The device's lists of allowed values, such as its rooms and contacts."""

import difflib
import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json, Tool
from agentx.artifacts.schemas import Signature, subschemas

MAX_VALUES = 100_000  # in all lists
MAX_CHARACTERS = 200  # of a value
_WORD = re.compile(r"[^\W_\u0e00-\U0010ffff]+|[^\s\x21-\x7e\u2010-\u2027\u3001\u3002]|[#+&]")
_JOINED = re.compile(r"\w-|-\w")

Values = Mapping[str, Sequence[str | int | float] | Mapping[str, Sequence[str]]]
Words = tuple[str, ...]


class ListError(InputError):
    """The lists do not fit the bundle."""


class Listed:
    def __init__(self, given: Json) -> None:
        if isinstance(given, str | bytes) or not isinstance(given, Sequence | Mapping | set | frozenset):
            raise ListError("must be a list of values, or an object that gives each value's other names")
        self.values: set[Json] = set()
        self.meant: defaultdict[Words, set[str]] = defaultdict(set)
        for value in given:
            others = (given[value] or []) if isinstance(given, Mapping) else []
            names = [value, *([others] if isinstance(others, str) or not isinstance(others, Sequence) else others)]
            for name in names:
                if type(name) not in (str, int, float) or not 0 < len(str(name).strip()) <= MAX_CHARACTERS:
                    kind = f"a number or a text of 1 to {MAX_CHARACTERS} characters"
                    raise ListError(f"has {str(name)[:40]!r}, which is not {kind}")
                for spelt in (str(name), _unaccented(str(name))):
                    self.meant[words_in(spelt)].add(value)
            self.values.add(value)
        self._longest = max(map(len, self.meant), default=0)

    def mentions(self, text: str) -> Iterator[tuple[Words, set[str]]]:
        """The longest at each place. Half of a hyphenated name is none."""
        found, at = list(_WORD.finditer(text := _folded(text))), 0
        while at < len(found):
            for size in range(min(self._longest, len(found) - at), 0, -1):
                words, start, end = tuple(w[0] for w in found[at : at + size]), found[at], found[at + size - 1]
                edges = text[max(0, start.start() - 2) : start.start()], text[end.end() : end.end() + 2]
                if words in self.meant and not any(map(_JOINED.fullmatch, edges)):
                    yield words, self.meant[words]
                    break
            else:
                size = 1
            at += size


class Lists:
    def __init__(self, values: Values, tools: Sequence[Tool]) -> None:
        """A key is `tool.argument`, or an argument's name alone for every tool that has it."""
        if not isinstance(values, Mapping):
            raise ListError('"values" must be an object, with a list for each argument')
        self._lists: dict[str, Listed] = {}
        self._enumerated: set[tuple[str, str]] = set()  # the schema's own values need not be the request's words
        known: set[str] = set()
        for tool in tools if values else ():
            for key, schema in Signature.of(tool).properties.items():
                known |= {key, f"{tool.name}.{key}"}
                if any(word in inner for inner in subschemas(schema) for word in ("enum", "const", "$ref")):
                    self._enumerated.add((tool.name, key))
        if sum(len(each) for each in values.values() if isinstance(each, Sequence | Mapping)) > MAX_VALUES:
            raise ListError(f'"values" has more than {MAX_VALUES:,} values, which is the limit')
        for key, given in values.items():
            try:
                if key not in known:
                    near = difflib.get_close_matches(str(key), sorted(known), 1)
                    raise ListError(
                        "names no argument of the bundle's tools" + "".join(f'. Is it "{n}"?' for n in near)
                    )
                self._lists[key] = Listed(given)
            except ListError as error:
                raise ListError(f'"values": "{str(key)[:80]}" {error}') from None

    def __bool__(self) -> bool:
        return bool(self._lists)

    def of(self, tool: str, key: str) -> Listed | None:
        return self._lists.get(f"{tool}.{key}") or self._lists.get(key)

    def is_free(self, tool: str, key: str) -> bool:
        return (tool, key) not in self._enumerated

    def fault(self, name: str, arguments: Mapping[str, Json]) -> str | None:
        """Of arguments whose references are resolved."""
        for key, value in arguments.items():
            for item in (value if isinstance(value, list) else [value]) if (listed := self.of(name, key)) else ():
                if listed and item is not None and (isinstance(item, dict | list) or item not in listed.values):
                    return f"{key}: {json.dumps(item, ensure_ascii=False)[:MAX_CHARACTERS]} is not on the list"
        return None


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def words_in(text: str) -> Words:
    return tuple(_WORD.findall(_folded(text)))


def _unaccented(text: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
