"""Finds where a text was said, and what it is as an argument."""

import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher

Span = tuple[int, int]

ANY_FORM = "any"  # where the traces follow no rule, so that the model's own spelling stays
# The forms in which an argument takes what was said. The first wins a tie.
FORMS: dict[str, Callable[[str], str]] = {
    "": str,
    "lower": str.lower,
    "capital": lambda text: text[:1].upper() + text[1:],
    "title": lambda text: " ".join(word[:1].upper() + word[1:] for word in text.split(" ")),
    "upper": str.upper,
    "snake": lambda text: text.lower().replace(" ", "_"),
}

_LETTER = r"[^\W_\u0e00-\U0010ffff]"  # or digit, of the scripts that put spaces between words
_INSIDE_WORD = re.compile(rf"(?<={_LETTER}){_LETTER}")
_QUOTED = re.compile(
    r"(?<![0-9A-Za-z])\"([^\"]+)\"|\u201c([^\u201c\u201d]+)\u201d|\u201e([^\u201e\u201c]+)\u201c"
    r"|\u300c([^\u300c\u300d]+)\u300d"
)
# Such as a path, an address, a version or a signed amount.
_IDENTIFIER = re.compile(
    rf"(?:(?<![\w.])[~./\\+#@$_-]{{1,8}})?{_LETTER}++(?:[./\\@:_+~=?&%#]{{1,4}}{_LETTER}++)*+[/\\+#_]{{0,2}}"
)
_CODE = re.compile(r"[0-9A-Za-z#]+(?:[-_][0-9A-Za-z]+)*")
_NAME_PART = re.compile(r"[^\W\d_]+(?:[-'\u2019][^\W\d_]{2,})*")
_BETWEEN_ITEMS = re.compile(r",? (?:and|und) |[,\uff0c\u3001]\s*")
_MIN_ALIKE = 0.6  # of a value's characters, for it to be a miscopy of some words
_MAX_COMPARED = 2000  # characters of a text
_MAX_MISCOPIED = 200  # and of a value


def folded(text: str) -> str:
    """Returns the text as values are compared with it. Each character keeps its place."""
    lower = text.lower()
    return (lower if len(lower) == len(text) else "".join(each.lower()[0] for each in text)).replace("_", " ")


def is_boundary(text: str, at: int) -> bool:
    return not _INSIDE_WORD.match(text, at)


def find_spans(value: str, text: str, in_words: bool = False) -> Iterator[Span]:
    """Yields the runs of whole words that are the value, in any case. With `in_words`, parts of words count too."""
    wanted = folded(value)
    among = folded(text)
    start = among.find(wanted) if value.strip() else -1
    while start >= 0:
        if in_words or (is_boundary(text, start) and is_boundary(text, start + len(wanted))):
            yield start, start + len(wanted)
        start = among.find(wanted, start + 1)


def nearest_span(value: str, text: str) -> Span | None:
    """Returns the words that the value is a miscopy of, if any."""
    wanted = folded(value[:_MAX_MISCOPIED])
    blocks = SequenceMatcher(None, wanted, folded(text[:_MAX_COMPARED]), autojunk=False).get_matching_blocks()
    blocks = [block for block in blocks if block.size >= min(3, len(wanted))]
    if not (blocks and wanted.strip()) or len(value) > _MAX_MISCOPIED:
        return None
    start = blocks[0].b
    end = blocks[-1].b + blocks[-1].size
    while not is_boundary(text, start):
        start -= 1
    while not is_boundary(text, end):
        end += 1
    is_alike = sum(block.size for block in blocks) >= _MIN_ALIKE * max(len(wanted), end - start)
    return _stripped(text, start, end) if is_alike else None


def whole_span(text: str, span: Span, shape: str = "") -> Span:
    """Takes in the rest of an identifier or a quotation that the span cuts, and of a name if it is one."""
    for start, end in shape_spans(shape, text) if shape == "name" else ():
        if start <= span[0] and span[1] <= end:
            span = span[0] if starts_sentence(text, start) else start, end
    return _whole_quotation(text, _widened(text, span))


def starts_sentence(text: str, at: int) -> bool:
    return text[:at].rstrip()[-1:] in ("", ".", "!", "?")


def _widened(text: str, span: Span) -> Span:
    """Takes in the rest of any identifier that the span cuts, as "gitignore" does ".gitignore"."""
    start, end = span
    for found in _IDENTIFIER.finditer(text, max(0, start - _MAX_COMPARED), end + _MAX_COMPARED):
        if found.start() < span[1] and span[0] < found.end() and not found[0].isalnum():
            start = min(start, found.start())
            end = max(end, found.end())
    return start, end


def shape_spans(shape: str, text: str) -> list[Span]:
    """Returns the codes, such as "BK1234", or the runs of words with capitals."""
    if shape == "code":
        return [found.span() for found in _CODE.finditer(text, 0, _MAX_COMPARED) if any(map(str.isdigit, found[0]))]
    spans: list[Span] = []
    for word in _NAME_PART.finditer(text, 0, _MAX_COMPARED):
        if word[0][0].isupper() and word[0].partition("'")[0] != "I":
            is_joined = spans and text[spans[-1][1] : word.start()] == " "
            spans.append((spans.pop()[0] if is_joined else word.start(), word.end()))
    return spans


def items_of(text: str) -> list[str]:
    """Returns the items of a list that is said, such as "tea, milk and eggs"."""
    return list(filter(None, _BETWEEN_ITEMS.split(text.strip()))) or [text]


def quotations(text: str) -> Iterator[Span]:
    """Yields what stands between quotation marks."""
    return (found.span(found.lastindex or 0) for found in _QUOTED.finditer(text))


def _whole_quotation(text: str, span: Span) -> Span:
    """Returns the quotation that the span lies in, or else the span."""
    return next((each for each in quotations(text) if each[0] <= span[0] and span[1] <= each[1]), span)


def _stripped(text: str, start: int, end: int) -> Span:
    words = text[start:end]
    return start + len(words) - len(words.lstrip()), start + len(words.rstrip())
