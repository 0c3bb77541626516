"""Reads numbers, in digits or in words."""

import re
from collections.abc import Iterator, Sequence
from fractions import Fraction

from agentx.runtime.values.mentions.mention import Mention, Readings, fixed
from agentx.runtime.values.mentions.tokens import Match, Rule, Token, matches, rewrite

_MAX_PARTS = 12  # of a number that is said in groups, as a phone number is
_HALF = Fraction(1, 2)
_MYRIAD = 10_000
_DECIMAL = re.compile(r"[0-9]+,[0-9]{1,2}")
_WITH_COMMA = "(?<!number comma) number comma number (?!comma number)"


def join_numbers(tokens: Sequence[Token], *, elides: bool) -> Sequence[Token]:
    """Makes one token of each number's words."""
    tokens = rewrite(tokens, _AMBIGUOUS)
    joined: list[Token] = []
    at = 0
    while at < len(tokens):
        value, end = _cardinal(tokens, at, elides=elides)
        is_scale = end > at and {each.symbol for each in tokens[at:end]} <= {"a", "scale"}
        if end > at + 1:
            joined.append(Token("scale" if is_scale else "number", value, tokens[at].start, tokens[end - 1].end))
        else:
            joined.append(tokens[at])
        at = max(end, at + 1)
    return rewrite(joined, _RULES)


def _cardinal(tokens: Sequence[Token], start: int, *, elides: bool) -> tuple[Fraction, int]:
    """Reads a whole number. Returns it, and where it ends."""
    parts: list[Fraction] = []
    scale = None  # the last one
    end = start
    for at in range(start, min(len(tokens), start + 4 * _MAX_PARTS)):
        token = tokens[at]
        before = tokens[at - 1] if at > start else None
        after = tokens[at + 1] if at + 1 < len(tokens) else token._replace(symbol="")
        if token.symbol == "scale" and (not before or before.symbol != "and") and token.value != scale:
            scale = token.value
            smaller = [part for part in parts if part < scale or len(parts) == 1]
            parts = [*parts[: len(parts) - len(smaller)], (sum(smaller) or 1) * scale]
        elif token.symbol == "a" and not before and (after.symbol == "scale" or _is_inner_and(token, after)):
            parts.append(Fraction(1))
        elif token.symbol == "and" and before and after.symbol in ("number", "a"):
            if not (_is_inner_and(before, token) or (before.symbol == "scale" and after.symbol == "number")):
                break
            continue
        elif token.symbol == "a" and before and before.symbol in ("scale", "and") and before.end == token.start:
            parts.append(Fraction(1))  # German "hundertein"
        elif token.symbol == "number" and (not before or _continues(before, token, parts[-1], scale)):
            if before and after.symbol == "scale" and after.value == scale:
                break
            is_elided = elides and before and before.symbol == "scale" and after.symbol != "scale" and token.value < 10
            parts.append(token.value * (scale / 10 if is_elided and scale else 1))
        else:
            break
        end = at + 1
    return Fraction(sum(parts)), end


def _is_inner_and(before: Token, token: Token) -> bool:
    """Says whether this is the "und" of "einundzwanzig"."""
    return token.symbol == "and" and before.end == token.start


def _continues(before: Token, token: Token, last: Fraction, scale: Fraction | None) -> bool:
    if before.symbol in ("scale", "and"):
        return bool(token.value < (scale or 100)) and not (token.digits and before.end < token.start)
    is_tens = 20 <= last <= 90 and not last % 10
    return not (before.digits or token.digits) and 0 < token.value < 10 and (is_tens or (bool(scale) and not last))


def _decimal(match: Match) -> Token | None:
    places = match.all("places")
    digits = "".join(each.digits or str(each.value) for each in places)
    return match.token("number", match.get("whole", 0) + Fraction(f"0.{digits}")) if digits.isdecimal() else None


def _point(match: Match) -> Token | None:
    """The Chinese word is a decimal point before single digits, unless they count minutes."""
    [first, *_] = match.all("places")
    is_decimal = not first.digits and match.get("unit") != 60 and (first.value or match.all("unit"))
    return match.token("point", None) if is_decimal and match.get("scale", _MYRIAD) >= _MYRIAD else None


def _places(match: Match) -> Token | None:
    """Keeps the "five" of "one point five million" from joining the scale."""
    digits = "".join(each.digits or str(each.value) for each in match.tokens)
    return match.token("places", Fraction(0))._replace(digits=digits) if digits.isdecimal() else None


def _with_comma(match: Match) -> Token | None:
    """Reads the decimal comma of "21,5", which English texts have too."""
    whole, _, part = match.tokens
    is_decimal = match.has_no_space and _DECIMAL.fullmatch("".join(each.digits for each in match.tokens))
    return match.token("number", Fraction(f"{whole.digits}.{part.digits}")) if is_decimal else None


def _slashed_part(match: Match) -> Token | None:
    """Reads "1 1/2", and the "1/2" of "1/2 hour"."""
    over, under, *year = match.get("part")
    is_part = not year and 0 < over < under and under in (2, 3, 4, 8)
    return match.token("number", match.get("whole", 0) + Fraction(over, under)) if is_part else None


_AMBIGUOUS: list[Rule] = [
    ("(?<=number|a) second", lambda match: match.token("unit", Fraction(1))),
    ("second", lambda match: match.token("ordinal", Fraction(2))),
    ("(?<=number|point|oh) oh | oh (?=oh|point)", lambda match: match.token("number", Fraction(0))),
    ("oh", lambda match: match.token("other", None)),
    (
        "(?<=number|scale) oclock_or_point "
        "(?=(?P<places>number+) (?!fraction|number|counted) (?:(?P<scale>scale)|(?P<unit>unit))?)",
        _point,
    ),
    ("(?<=point) number{1,12} (?=scale)", _places),
    (f"{_WITH_COMMA} (?=unit|money) | (?<=money) {_WITH_COMMA}", _with_comma),
    ("oclock_or_point", lambda match: match.token("oclock", None)),
    (  # since Chinese has one word for both
        "(?<!number|scale) nights (?=clock | (?:number|scale)+ oclock)",
        lambda match: match.token("daytime", Fraction(17)),
    ),
    ("number month_mark", lambda match: match.token("month", match.tokens[0].value)),
]
_RULES: list[Rule] = [
    ("(?P<whole>number)? point (?P<places>number{1,12}|places)", _decimal),
    ("(?P<whole>number) (?P<part>slashed)", _slashed_part),
    ("(?P<part>slashed) (?=unit)", _slashed_part),
    (
        "(?P<whole>number) and (?:a|(?P<count>number))? (?P<part>fraction) (?!past|to)",
        lambda match: match.token("number", match.get("whole") + match.get("count", 1) * match.get("part")),
    ),
    (
        "(?:a|(?P<count>number))? (?P<part>fraction) of? (?P<scale>scale)",
        lambda match: match.token("number", match.get("count", 1) * match.get("part") * match.get("scale")),
    ),
    (
        "(?P<count>number)? (?P<scale>scale)",
        lambda match: match.token("number", match.get("count", 1) * match.get("scale")),
    ),
    ("minus money? (?P<size>number)", lambda match: match.token("number", -match.get("size"))),
    ("(?P<size>number) below_zero", lambda match: match.token("number", -abs(match.get("size")))),
    ("more (?P<unit>unit|months|nights)", lambda match: match.token(match.tokens[1].symbol, match.get("unit"))),
    ("nth (?P<place>number)", lambda match: match.token("ordinal", match.get("place"))),
    ("(?P<place>number) th", lambda match: match.token("ordinal", match.get("place"))),
]


def number_mentions(tokens: Sequence[Token]) -> Iterator[Mention]:
    """Yields the numbers, with the other ways to read them: "twelve fifty" is 12.5 or 1250."""
    whole = list(_prices(tokens)) + list(_groups(tokens))
    decimals = [each for match in matches(tokens, _WITH_COMMA) if (each := _with_comma(match))]
    yield from whole
    yield from (_mention([each], {"": each.value}) for each in decimals)
    for at, token in enumerate(tokens):
        if any(each.overlaps(token.start, token.end) and not each.is_weak for each in whole):
            continue
        if token.symbol in ("number", "ordinal"):
            coins = [each.value for each in tokens[at + 1 : at + 2] if each.symbol == "cents"]
            cents = {"cents": token.value * coins[0]} if coins else {}
            is_part = any(each.start <= token.start < each.end for each in decimals)  # as in "rooms 3,4"
            yield _mention([token], cents | {"": token.value}, is_weak=is_part)
        elif token.symbol in ("fraction", "half_to"):
            yield _mention([token], {"": token.value or _HALF, "percent": (token.value or _HALF) * 100}, is_weak=True)
        elif token.symbol == "slashed" and len(token.value) == 2:
            ratio = {"": Fraction(*token.value)} if token.value[1] else {}
            yield _mention([token], ratio | dict(zip(("over", "under"), map(Fraction, token.value), strict=True)))


def _prices(tokens: Sequence[Token]) -> Iterator[Mention]:
    """Yields "twelve euros fifty" and "12 dollars and 5 cents"."""
    small = "and? (?P<cents>number) (?P<coin>cents) | (?P<rest>number) (?!money|unit|number|counted|nights)"
    for match in matches(tokens, f"(?:a|(?P<whole>number)) money (?:{small})"):
        whole = match.get("whole", Fraction(1))
        rest = match.get("cents", match.get("rest"))
        is_tenths = match.all("rest") and rest < 10 and match.tokens[1].end == match.tokens[2].start  # as in Chinese
        if 0 < rest < 100 and rest.denominator == whole.denominator == 1:
            value = whole + rest * match.get("coin", Fraction(1, 10 if is_tenths else 100))
            yield _mention(match.tokens, {"": value}, is_weak=not (match.all("cents") or is_tenths or rest >= 10))


def _groups(tokens: Sequence[Token]) -> Iterator[Mention]:
    """Yields numbers that are said in groups, as "four eleven" is. A weak one may as well be several numbers."""
    for match in matches(tokens, f"number{{2,{_MAX_PARTS}}}"):
        run = match.tokens
        is_whole = not match.follows("number")
        for size in range(2, len(run) + 1):
            parts = run[:size]
            if any(each.digits or each.value.denominator > 1 or each.value < 0 for each in parts):
                break
            rest = "".join(str(each.value) for each in parts[1:])
            readings = {"price": parts[0].value + Fraction(f"0.{rest}")} if len(rest) == 2 else {}
            is_sure = is_whole and size == len(run) and len(rest) == 2 and (size == 2 or not parts[1].value)
            yield _mention(parts, readings | {"digits": Fraction(f"{parts[0].value}{rest}")}, is_weak=not is_sure)


def _mention(tokens: Sequence[Token], readings: Readings, *, is_weak: bool = False) -> Mention:
    return Mention("number", tokens[0].start, tokens[-1].end, fixed(readings), is_weak)
