"""The copy filter keeps a grounded value to what was said, while the model writes it."""

import json
import re
from collections.abc import Sequence
from functools import cache

from agentx.artifacts.arrays import Array
from agentx.artifacts.bundle.manifest import Grounding
from agentx.runtime.grammar.notation import Notation, write_value
from agentx.runtime.grammar.token_index import TokenIndex
from agentx.runtime.values.resolution import Resolver
from agentx.runtime.values.spans import folded, is_boundary

_VALUES = re.compile(rb'"((?:[^"\\]|\\.?)*)("|$)|(?<![\w$.])-?[0-9][0-9.eE+-]*|(?<![\w$.])-$')
_NULL = re.compile(rb"(?<=[= ])n(?:u|ul|ull)?(?![a-z])(?=[^a-z]*$)")
_OPEN_ESCAPE = re.compile(r"(?<!\\)((?:\\\\)*)(\\(?:u[0-9a-f]{0,3})?)$")


class CopyFilter:
    """Its `admits` is a token filter. `texts` are the sources' texts as the model sees them.

    With an `index`, it also has a shortlist.
    """

    def __init__(self, resolver: Resolver, texts: Sequence[str], notation: Notation, index: TokenIndex | None) -> None:
        self._resolver = resolver
        self._notation = notation
        self._texts = [(text, folded(text)) for text in texts]
        self._index = index
        self._copying = cache(self._find_copying)
        self._grounding = cache(self._find_grounding)
        self._numbers = cache(lambda grounding: list(map(write_value, resolver.numbers(grounding))))

    def admits(self, text: bytes, piece: bytes) -> bool:
        line = text.rpartition(b"\n")[2]
        written = len(line)
        line, newline, _ = (line + piece).partition(b"\n")
        if (null := _NULL.search(line)) and null.start() >= written and self._is_named(line[: null.start()]):
            return False
        taken: list[tuple[Grounding, str]] = []  # the line's numbers so far
        for value in _VALUES.finditer(line):
            is_text = value[1] is not None
            is_done = value.end() < written + is_text
            if (is_done and is_text) or not (grounding := self._grounding(line[: value.start()])):
                continue
            if is_text and grounding.kind == "choice":
                if not self._may_choose(grounding, value, text):
                    return False
            elif is_text and grounding.kind != "number":
                if not self._is_said(grounding, value[1], is_whole=bool(value[2])):
                    return False
            elif not is_text and grounding.kind == "number":
                is_whole = bool(newline) or value.end() < len(line)
                if not (is_done or _is_among(value[0].decode(), self._left(grounding, taken), is_whole=is_whole)):
                    return False
                taken.append((grounding, value[0].decode()))
        return True

    def shortlist(self, text: bytes) -> Array | None:
        """Returns the tokens that can go on with a copied string, if the text ends in one.

        The start of a value that the user could be asked for has none. Its probability tells whether it is a guess.
        """
        if not self._index:
            return None
        line = text.rpartition(b"\n")[2]
        value = next((each for each in _VALUES.finditer(line) if each[2] == b""), None)
        if not (value and (grounding := self._grounding(line[: value.start()]))) or grounding.kind == "choice":
            return None
        may_be_guess = grounding.kind == "text" and grounding.path[0] in self._resolver.asked(grounding.tool)
        if may_be_guess and not value[1]:
            return None
        return self._copying(self._index, tuple(each for each in grounding.unsaid if isinstance(each, str)))

    def _find_copying(self, index: TokenIndex, unsaid: Sequence[str]) -> Array | None:
        return index.copying([*(text for text, _ in self._texts), *unsaid])

    def _may_choose(self, grounding: Grounding, value: re.Match[bytes], text: bytes) -> bool:
        """While the plan lacks a choice that the request names, it can have none that was not said."""
        written = [each[1].decode(errors="ignore") for each in _VALUES.finditer(text) if each[1] and each[2]]
        if not self._resolver.unused(grounding, written):
            return True
        said = [write_value(each)[1:-1].encode() for each in self._resolver.choices(grounding)]
        return value[1] in said if value[2] else any(each.startswith(value[1]) for each in said)

    def _left(self, grounding: Grounding, taken: Sequence[tuple[Grounding, str]]) -> list[str]:
        """A number that was said once is the value of only one of a call's own arguments."""
        numbers = list(self._numbers(grounding))
        for other, number in taken:
            is_rival = len(other.path) == len(grounding.path) == 1 and other != grounding
            if is_rival and number in numbers and float(number) not in (*other.unsaid, *grounding.unsaid):
                numbers.remove(number)
        return numbers

    def _is_named(self, start: bytes) -> bool:
        """A value is not missing if the request names a choice for it."""
        argument = self._notation.awaited(start.decode(errors="replace"))
        return bool(argument and self._resolver.names_choice(argument[0], argument[1][0]))

    def _find_grounding(self, start: bytes) -> Grounding | None:
        argument = self._notation.awaited(start.decode(errors="replace"))
        return argument and self._resolver.grounding(*argument)

    def _is_said(self, grounding: Grounding, written: bytes, *, is_whole: bool) -> bool:
        """A token may end inside a character or an escape, of which the start must fit too."""
        complete = written.decode(errors="ignore")
        rest = written[len(complete.encode()) :]
        if escape := _OPEN_ESCAPE.search(complete):
            complete = complete[: escape.start(2)]
            rest = escape[2].encode()
        try:
            value = json.loads(f'"{complete}"')
        except ValueError:
            return False
        if _is_among(value, [each for each in grounding.unsaid if isinstance(each, str)], is_whole=is_whole):
            return True
        wanted = folded(value)
        if (is_whole and not value) or value[:1].isspace():
            return False
        for text, among in self._texts[: len(self._resolver.sources.readable(in_context=grounding.in_context))]:
            start = among.find(wanted)
            while start >= 0:
                end = start + len(wanted)
                has_ends = grounding.in_words or all(is_boundary(text, at) for at in (start, end)[: 1 + is_whole])
                if has_ends and (not rest or _starts(text[end : end + 1], rest)):
                    return True
                start = among.find(wanted, start + 1)
        return False


def _is_among(start: str, values: Sequence[str], *, is_whole: bool) -> bool:
    return start in values if is_whole else any(each.startswith(start) for each in values)


def _starts(character: str, start: bytes) -> bool:
    return any(write_value(each)[1:].encode().startswith(start) for each in (character, character.swapcase()))
