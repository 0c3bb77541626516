"""A reply tells of the calls that the user asked for. A lookup that only fed another call lends that call a name."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

from agentx.artifacts import references
from agentx.artifacts.cache import digest_of
from agentx.artifacts.json_text import read_result, structured_result
from agentx.artifacts.records import READS, Call, Json, Tool
from agentx.artifacts.references import Reference
from agentx.artifacts.schemas.structure import Signature
from agentx.runtime.replies.results import bare_key, is_error, says_not_found
from agentx.runtime.replies.wording import Wording

RESERVED = ("arguments", "names", "result")  # the variables of a tool's templates, besides its arguments
TITLES = ("name", "title", "subject", "label", "summary")  # the keys that say what a record is called
READING_VERBS = ("get", "find", "list", "search", "lookup", "query", "fetch")
# Tools' names mostly start with one of these verbs. Each is given with its past tense.
_VERBS = (
    "add/added append/appended archive/archived book/booked buy/bought cancel/cancelled clear/cleared close/closed "
    "complete/completed create/created delete/deleted disable/disabled enable/enabled extend/extended feed/fed "
    "lock/locked log/logged make/made move/moved mute/muted open/opened order/ordered pause/paused place/placed "
    "play/played post/posted remove/removed rename/renamed report/reported reserve/reserved resume/resumed "
    "save/saved schedule/scheduled send/sent set/set start/started stop/stopped switch/switched take/took "
    "transfer/transferred turn/turned unlock/unlocked update/updated write/wrote "
)
ACTING_VERBS = dict(pair.split("/") for pair in _VERBS.split())
_IDENTIFIERS = ("id", "ids", "uid", "uuid", "ref")
_ADDRESSES = (*_IDENTIFIERS, "phone", "mobile", "email")  # which a name says better
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W_A-Z]+")
_LAST_STEP = re.compile(r"(\.[^.\[]+)?(\[\d+\])*\Z")
_VARIABLE = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_KEYWORD = re.compile(r"and|else|if|in|is|loop|not|or|self|[Tt]rue|[Ff]alse|[Nn]one")
_MAX_LEAVES = 60


class Source(str):
    """A source says where a value will come from, in a call that is not made yet."""


@dataclass(frozen=True)
class ToldCall:
    tool: Tool
    arguments: dict[str, Json]  # with references resolved
    names: dict[str, Json]  # the arguments again, with "Noor" in place of the phone number that a lookup gave for her
    result: Json = None

    @property
    def variables(self) -> dict[str, Json]:
        """Returns what a template may use. An argument that the call lacks is null."""
        absent = dict.fromkeys(Signature.of(self.tool).properties)
        arguments = absent | self.arguments
        return arguments | {"arguments": arguments, "names": absent | self.names, "result": self.result}

    @cached_property
    def leaves(self) -> dict[str, Json]:
        """Returns each single value by the expression that a template has for it. A large call has none."""
        found = [_leaves(self.result, "result")]
        for key, value in sorted(self.arguments.items()):
            is_variable = _VARIABLE.fullmatch(key) and key not in RESERVED and not _KEYWORD.fullmatch(key)
            found.append(_leaves(value, key if is_variable else _member("arguments", key)))
            if self.names[key] != value:
                found.append(_leaves(self.names[key], _member("names", key)))
        leaves = dict(islice((leaf for each in found for leaf in each), _MAX_LEAVES + 1))
        return leaves if len(leaves) <= _MAX_LEAVES else {}

    def shape(self, fixed: Collection[str] = ()) -> str:
        """Returns a digest of which values there are, their kinds, which are equal, and of the `fixed` ones whole."""
        first: dict[str, str] = {}
        parts = [
            [path, _kind(value), first.setdefault(repr(value), path), value if path in fixed else None]
            for path, value in self.leaves.items()
        ]
        return digest_of(json.dumps(parts).encode())


def told_calls(calls: Sequence[Call], tools: Mapping[str, Tool], proposal: Wording | None = None) -> list[ToldCall]:
    """Returns the calls that are worth telling of. In a `proposal`, a reference is told by its source."""
    used = set().union(*references.dependencies(calls))
    told: list[ToldCall] = []
    for at, call in enumerate(calls):
        arguments = references.decode(
            call.arguments, at, partial(_source, told, proposal) if proposal else partial(_value, told)
        )
        names = arguments if proposal else references.decode(call.arguments, at, partial(_name, told))
        result = read_result(call.result) if isinstance(call.result, str) else call.result
        told.append(ToldCall(tools.get(call.name) or Tool(call.name, "", {}), arguments, names, result))
    return [each for at, each in enumerate(told) if at not in used or not is_lookup(each.tool)]


def is_lookup(tool: Tool) -> bool:
    """Says whether a tool only reads, by its mark or else by its name."""
    if tool.effect:
        return tool.effect == READS
    words = name_words(tool.name)
    return any(word in READING_VERBS for word in (*words[:2], *words[-1:])) and ACTING_VERBS.keys().isdisjoint(words)


def is_identifier(key: str) -> bool:
    return any(word in _IDENTIFIERS for word in name_words(key)[-1:])


def name_words(name: str) -> list[str]:
    """Splits a name in any script into its words."""
    return [word.lower() for word in _NAME_WORD.findall(name)] or [name]


def _value(told: Sequence[ToldCall], reference: Reference) -> Json:
    result = told[reference.call - 1].result
    try:
        return reference.within(structured_result(result) if reference.path else result)
    except LookupError:  # a trace may lack its results
        return None


def _name(told: Sequence[ToldCall], reference: Reference) -> Json:
    """Returns what the record is called that an id or an address comes from, and any other value as it is."""
    if _is_address(reference):
        record = _value(told, Reference(reference.call, _LAST_STEP.sub("", reference.path, count=1)))
        fields = {bare_key(key): value for key, value in record.items()} if isinstance(record, dict) else {}
        titles = [fields.get(key) for key in (*TITLES, "fullname", "displayname")]
        if title := next((each for each in titles if each and isinstance(each, str)), _sought(told, reference)):
            return title
    return _value(told, reference)


def _source(told: Sequence[ToldCall], wording: Wording, reference: Reference) -> str:
    """Says where a value will come from, as in "the location of kayak trip"."""
    sought = _sought(told, reference)
    if sought and _is_address(reference):
        return sought
    source = told[reference.call - 1]
    given = ", ".join(str(value) for value in source.names.values())
    start = sought or " ".join(name_words(source.tool.name)) + (f" ({given})" if given else "")
    steps = re.findall(references.KEY, re.sub(r"\[\d+\]", "", reference.path)) or ["result"]
    places = [str(int(index[:18]) + 1) for index in re.findall(r"\[(\d+)\]", reference.path)]
    if places:
        start = wording.phrase("item", number=".".join(places), source=start)
    is_record = places and is_identifier(steps[-1])
    return Source(start if is_record else wording.phrase("part", part=" ".join(name_words(steps[-1])), source=start))


def _sought(told: Sequence[ToldCall], reference: Reference) -> str:
    """Returns the one text that a lookup was given, if the reference is to its one record."""
    source = told[reference.call - 1]
    given = list(source.names.values())
    is_one = len(given) == 1 and isinstance(given[0], str) and "[" not in reference.path
    return str(given[0]) if is_one and is_lookup(source.tool) else ""


def _is_address(reference: Reference) -> bool:
    return bool(reference.path) and any(word in _ADDRESSES for word in name_words(reference.path.rpartition(".")[2]))


def _leaves(value: Json, path: str) -> Iterator[tuple[str, Json]]:
    if value and isinstance(value, dict):
        for key in sorted(value):
            yield from _leaves(value[key], _member(path, key))
    elif value and isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}[{index}]")
    else:
        yield path, value


def _member(path: str, key: str) -> str:
    return f"{path}.{key}" if _VARIABLE.fullmatch(key) else f"{path}[{json.dumps(key, ensure_ascii=False)}]"


def _kind(value: Json) -> str:
    """Tells apart the values that a sentence may be worded differently for."""
    if isinstance(value, str):
        return "trouble" if is_error(value) or says_not_found(value) else "text" if value.strip() else "blank"
    if isinstance(value, int | float) and not isinstance(value, bool):
        return "negative" if value < 0 else "zero" if value == 0 else "one" if value == 1 else "number"
    return type(value).__name__
