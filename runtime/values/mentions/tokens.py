"""A language's lexicon translates text into tokens of a few symbols, which patterns then join into larger ones.

A translation is one or more symbols, each with an optional value: "tonight" is `day=0 daytime=17`.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property
from itertools import groupby, pairwise
from typing import Any, NamedTuple

_SYMBOLS = (
    "word other comma stop",  # a word that the lexicon lacks, and one that only shows the language
    "a after ago and at before every from in later now of on past since the to until",  # as in English
    "number scale point minus",  # 20 or "twenty", "hundred", the decimal point and the sign
    "places below_zero",  # the digits between a point and a scale, and a sign behind its number
    "more counted",  # as in "two more hours", and a word such as "people", whose number is no part of a time
    "ordinal th nth",  # "third", and what makes one of the number before it or behind it
    "fraction money cents",  # "half", a currency and a part of it
    "unit months length hence",  # a unit in seconds, one in months, a duration, and what counts that from now
    "nights stay",  # the unit of a stay, which is a duration that never counts to a date
    "clock time named_hour oclock zone",  # "8:15", a time of day, "noon", the mark of an hour, "UTC"
    "half_to short",  # German "halb", and the Chinese word for minutes before an hour
    "period daytime",  # "pm" and "evening", as the first of the twelve hours that they can mean
    "weekday month year holiday",  # 0 for Monday, 1 for January, and month x 100 + day
    "day shift after_next",  # days from today, and 1 for "next" or -1 for "last"
    "edge edge_of",  # 1 for "the start" and -1 for "the end", before a month or behind it
    "iso dotted slashed date weak_date weekdate moment",  # dates in figures, and those that rules have made
    "that relative",  # as in "the day after that", and the days that such words count from an earlier date
    "vague",  # a word that bears on a date, and that no rule reads
    "second oh oclock_or_point month_mark",  # words whose neighbours decide what they are
)
_CODES = {symbol: chr(0x100 + at) for at, symbol in enumerate(" ".join(_SYMBOLS).split())}
# This is a letter of the scripts that put spaces between words. In any case, the range would hold "k" and "ß" too.
_LETTER = r"(?-i:[^\W\d_\u0e00-\U0010ffff])"
_WORD_END = rf"(?!(?<={_LETTER})['\u2019]?{_LETTER})"
_SIGN = r"(?:(?<![0-9A-Za-z)-])[-\u2212](?=[$\u20ac\u00a3]?\.?[0-9]))"
_FIGURES = {
    "iso": r"[0-9]{4}[-/][0-9]{1,2}[-/][0-9]{1,2}(?![0-9])T?",
    "dotted": r"[0-9]{1,2}\.[0-9]{1,2}\.(?:[0-9]{4}|[0-9]{2})(?![0-9])",
    "slashed": r"[0-9]{1,2}/[0-9]{1,2}(?:/(?:[0-9]{4}|[0-9]{2}))?(?![0-9/])",
    "clock": r"[0-9]{1,2}[:\uff1a][0-9]{2}(?::[0-9]{2})?(?![0-9])",
    "zone": r"(?<=:[0-9]{2})(?:Z\b|\+[0-9]{2}:?[0-9]{2}|(?<=:[0-9]{2}:[0-9]{2})-[0-9]{2}:[0-9]{2}(?!:))",
    "until": r"(?<=[0-9])[-\u2013](?=[0-9])",  # the dash of a range
    "minus": _SIGN,
}
_DIGITS = "[0-9]{1,40}"


class Token(NamedTuple):
    symbol: str
    value: Any
    start: int
    end: int
    digits: str = ""  # as they were typed, if they were

    @property
    def is_listed(self) -> bool:
        """Says whether it comes from the lexicon."""
        return self.symbol != "word" and not self.digits


@dataclass(frozen=True, eq=False)
class Language:
    lexicon: Mapping[str, str]  # the translation of each phrase
    thousands: str = ","  # the mark between groups of digits. The other of comma and full stop is a decimal point
    compounds: bool = False  # whether a word may be several of the lexicon's
    elides: bool = False  # whether a last digit counts in the next scale down, as "two hundred five" would be 250

    def tokens(self, text: str) -> list[Token]:
        found: list[Token] = []
        for match in self._scanner.finditer(text):
            symbol = match.lastgroup or ""
            if symbol == "phrase":
                found += self._translate(match[0], match.start())
            elif symbol == "word":
                found += self._compound(match) or [Token("word", None, *match.span())]
            elif symbol == "number":
                found.append(Token("number", self._number(match[0]), *match.span(), match[0]))
            else:
                found.append(Token(symbol, list(map(int, re.findall("[0-9]+", match[0]))), *match.span(), match[0]))
        return found

    @cached_property
    def _scanner(self) -> re.Pattern[str]:
        mark = re.escape(self.thousands)
        point = "[.]" if self.thousands == "," else "[.,]"
        number = rf"[0-9]{{1,3}}(?:{mark}[0-9]{{3}}){{1,12}}(?![0-9])|{_DIGITS}|(?<![\w.])(?=\.[0-9])"
        ordered = sorted(self.lexicon, key=lambda phrase: (phrase[0], -len(phrase)))
        groups_of = groupby(ordered, key=lambda phrase: phrase[0])  # so that a word tries only those of its letter
        phrases = "|".join(f"{re.escape(first)}(?:{'|'.join(map(_rest_of, group))})" for first, group in groups_of)
        kinds = _FIGURES | {"number": f"(?:{number})(?:{point}{_DIGITS})?", "phrase": f"(?:{phrases}){_WORD_END}"}
        kinds |= {"word": rf"{_LETTER}+(?:['\u2019]{_LETTER}+)?|\w"}
        kinds |= {"comma": "[,\uff0c]", "stop": r"[.!?;\n\u3002]"}
        return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in kinds.items()), re.IGNORECASE)

    def _number(self, digits: str) -> Fraction:
        grouped = re.sub(rf"{re.escape(self.thousands)}(?=[0-9]{{3}}(?![0-9]))", "", digits)
        is_decimal = digits[0] in "0." and digits.count(".") + digits.count(",") == 1  # as "0.125" is in German too
        return Fraction((digits if is_decimal else grouped).replace(",", "."))

    def _translate(self, phrase: str, start: int) -> Iterator[Token]:
        key = " ".join(phrase.lower().replace("\u2019", "'").replace("-", " ").split())
        for part in self.lexicon.get(key, "word").split():
            symbol, _, value = part.partition("=")
            yield Token(symbol, Fraction(value) if value else None, start, start + len(phrase))

    def _compound(self, word: re.Match[str]) -> list[Token]:
        """Returns a word's parts, if the lexicon has them all."""
        text = word[0].lower()
        found: list[Token] = []
        at = 0
        while self.compounds and at < len(text):
            end = next((end for end in range(min(len(text), at + 16), at + 1, -1) if text[at:end] in self.lexicon), 0)
            if not end:
                return []
            found += self._translate(text[at:end], word.start() + at)
            at = end
        return found


def _rest_of(phrase: str) -> str:
    return re.escape(phrase[1:]).replace(r"\ ", "[ -]").replace("'", "['\u2019]")


def numbered(symbol: str, words: str, first: int = 0, step: int = 1, then: str = "") -> dict[str, str]:
    """Translates a list of words that count up. Slashes join a word's other forms."""
    places = enumerate(words.split())
    return {form: f"{symbol}={first + at * step} {then}" for at, forms in places for form in forms.split("/")}


def meaning(translations: Mapping[str, str]) -> dict[str, str]:
    """Returns a lexicon, given for each translation its phrases with commas between them."""
    return {phrase: translation for translation, phrases in translations.items() for phrase in phrases.split(", ")}


@dataclass(frozen=True)
class Match:
    """A match is a run of tokens that fits a pattern."""

    _found: re.Match[str]
    _text: Sequence[Token]

    @property
    def first(self) -> int:
        return self._found.start()

    @property
    def tokens(self) -> Sequence[Token]:
        return self._text[self.first : self._found.end()]

    def follows(self, symbol: str) -> bool:
        return bool(self.before and self.before.symbol == symbol)

    @property
    def has_no_space(self) -> bool:
        return all(first.end == second.start for first, second in pairwise(self.tokens))

    @property
    def before(self) -> Token | None:
        return self._text[self.first - 1] if self.first else None

    def all(self, name: str) -> Sequence[Token]:
        """Returns the tokens of a named group, or none where the pattern or the match lacks it."""
        return self._text[slice(*self._found.span(name))] if name in self._found.re.groupindex else ()

    def get(self, name: str, default: Any = None) -> Any:
        """Returns the value of a group's first token."""
        return group[0].value if (group := self.all(name)) else default

    def token(self, symbol: str, value: Any) -> Token:
        return Token(symbol, value, self.tokens[0].start, self.tokens[-1].end)


Rule = tuple[str, Callable[[Match], Token | None]]


def matches(tokens: Sequence[Token], pattern: str) -> Iterator[Match]:
    """Yields the match that starts at each token. A pattern is a regular expression whose words are symbols."""
    coded = _coded(tokens)
    at = 0
    while found := _compile(pattern).search(coded, at):
        yield Match(found, tokens)
        at = found.start() + 1


def rewrite(tokens: Sequence[Token], rules: Sequence[Rule]) -> Sequence[Token]:
    """Applies the rules in turn. Each replaces its matches by the token that it makes, unless it makes none."""
    coded = _coded(tokens)
    for pattern, make in rules:
        if not _compile(pattern).search(coded):
            continue
        rewritten: list[Token] = []
        done = 0
        for match in matches(tokens, pattern):
            if match.first >= done and (made := make(match)):
                rewritten += [*tokens[done : match.first], made]
                done = match.first + len(match.tokens)
        if done:
            coded = _coded(tokens := [*rewritten, *tokens[done:]])
    return tokens


def _coded(tokens: Sequence[Token]) -> str:
    return "".join([_CODES[token.symbol] for token in tokens])


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"(?<![<\w])[a-z_]+(?![\w>])", lambda word: _CODES[word[0]], pattern).replace(" ", ""))
