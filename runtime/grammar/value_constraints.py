"""Value constraints apply the device's allowed values to one request.

A grammar of the allowed values alone would turn "call Zed" into a call of somebody else. So for each request, a
constrained argument takes only the allowed values that the request mentions, and the request's own words. Those are
then either an allowed value in another form, or reported.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from functools import cache, partial

from agentx.artifacts import references
from agentx.artifacts.errors import UnlistedError
from agentx.artifacts.records import Call, Json, Request
from agentx.artifacts.turns import texts_of
from agentx.runtime.engines.base import Tokenizer
from agentx.runtime.grammar.allowed_values import AllowedValues, ValueList, Words, words_in
from agentx.runtime.grammar.matcher import STRINGS
from agentx.runtime.grammar.notation import Notation
from agentx.runtime.grammar.tokens import token_at

_MAX_SOURCE = 20_000  # characters, from the end
_PADDING = re.compile(r"^(the|my|our) |['\u2019]s?$", re.IGNORECASE)
_CLOSED = re.compile(rb'"(?:[^"\\]|\\.)*"')
_DRAFT_PROB = 0.9


class UnlistedValueError(UnlistedError):
    """A value is not among an argument's allowed ones, or is one that the request does not mention."""

    def __init__(self, key: str, value: Json, suggested: Sequence[Json]) -> None:
        super().__init__(f"{key} has no such value")
        self.key = key
        self.value = value
        self.suggested = tuple(suggested)


class ValueConstraints:
    """Acts as a token filter (`admits`) and a drafter (`propose`), and normalises the finished call (`settle`)."""

    def __init__(
        self, allowed_values: AllowedValues, request: Request, facts: str, notation: Notation, tokenizer: Tokenizer
    ) -> None:
        self._allowed_values = allowed_values
        self._tokenizer = tokenizer
        results = [json.dumps(call.result, ensure_ascii=False) for call in request.made]
        said = "\n".join([*texts_of(request.history), *results, request.context, request.text])[-_MAX_SOURCE:]
        # The device's own text may name every value, so it can be copied from but mentions none.
        self._source = _escaped(f"{facts}\n{said}").decode().casefold()
        self._awaited = cache(notation.awaited)
        self._mentions = cache(lambda each: list(each.mentions(said)))

    def admits(self, text: bytes, piece: bytes) -> bool:
        for allowed, start, closed in self._strings(text + piece, len(piece)):
            named = any(value == start if closed else value.startswith(start) for value in self._candidates(allowed))
            if not named and start.decode(errors="ignore").casefold() not in self._source:
                return False
        return True

    def propose(self, output: Sequence[int]) -> Mapping[int, float]:
        for allowed, start, closed in self._strings(b"".join(map(self._tokenizer.pieces.__getitem__, output)), 1):
            values = [] if closed else [value for value in self._candidates(allowed) if value.startswith(start)]
            proposals: defaultdict[int, float] = defaultdict(float)
            for value in values:
                for token, prob in token_at(self._tokenizer, value + b'"', len(start), _DRAFT_PROB).items():
                    proposals[token] += prob / len(values)
            return proposals
        return {}

    def settle(self, call: Call, earlier: int) -> Call:
        """Returns the call with its values as the lists have them. Raises `UnlistedError` for one that they lack."""
        arguments = references.decode(call.arguments, earlier)
        for key, value in arguments.items():
            if allowed := self._allowed_values.of(call.name, key):
                free = self._allowed_values.is_free(call.name, key)
                normalise = partial(self._normalise, allowed, key, free=free)
                arguments[key] = list(map(normalise, value)) if isinstance(value, list) else normalise(value)
        return Call(call.name, references.encode(arguments, earlier))

    def _normalise(self, allowed: ValueList, key: str, value: Json, *, free: bool) -> Json:
        if value is None or isinstance(value, references.Reference):
            return value
        known = not isinstance(value, dict | list) and value in allowed.values
        if known and not (free and isinstance(value, str)):
            return value
        mentions = self._mentions(allowed)
        meant: set[str] = set()
        for words in (words_in(value), words_in(_PADDING.sub("", value))) if isinstance(value, str) else ():
            # The user's words for a value, or some of them, as "Mary" is of "Mary Jane".
            exact = [values for said, values in mentions if said == words]
            meant = meant.union(*(exact or [values for said, values in mentions if words and _within(words, said)]))
        if known and (value in meant or (not meant and any(value in values for _, values in mentions))):
            return value
        if len(meant) == 1:
            return meant.pop()
        if known and not meant:
            raise UnlistedValueError(key, value, [value])
        near = sorted(map(str, meant)) or get_close_matches(str(value), sorted(map(str, allowed.values)), 3, 0.7)
        raise UnlistedValueError(key, value, near[:3])

    def _strings(self, text: bytes, last: int) -> Iterator[tuple[ValueList, bytes, bool]]:
        """Yields the list and the text of each constrained string in the `last` bytes, and whether it is closed."""
        line = text.rstrip(b"\n").rpartition(b"\n")[2]
        for string in STRINGS.finditer(line):
            if string.end() > len(line) - last + text.endswith(b"\n"):
                argument = self._awaited(line[: string.start()].decode(errors="replace"))
                slot = (argument[0], argument[1][0]) if argument and len(argument[1]) == 1 else None
                if slot and self._allowed_values.is_free(*slot) and (allowed := self._allowed_values.of(*slot)):
                    closed = bool(_CLOSED.fullmatch(string[0]))
                    yield allowed, string[0][1 : len(string[0]) - closed], closed

    def _candidates(self, allowed: ValueList) -> list[bytes]:
        return [_escaped(str(value)) for _, values in self._mentions(allowed) for value in values]


def _escaped(text: str) -> bytes:
    return json.dumps(text, ensure_ascii=False)[1:-1].encode()


def _within(part: Words, whole: Words) -> bool:
    return any(whole[at : at + len(part)] == part for at in range(len(whole)))
