"""Takes a value out of a request, with the words that lead up to it."""

import re
from dataclasses import dataclass, replace
from random import Random

from agentx.artifacts.records import Call, Trace
from agentx.compiler.train.augmentation.copied_values import copied_values, pattern_of, values_in
from agentx.compiler.train.augmentation.phrasebook import PHRASEBOOKS
from agentx.runtime.values.choices import name_words
from agentx.runtime.values.mentions import language_of

_LAST_WORD = re.compile(r"([^\W_\u0e00-\U0010ffff]+|[\u0e00-\U0010ffff]|[$\u20ac\u00a3#])[\s:,]*$")
_NEXT_WORD = re.compile(r"[ -]*([^\W_\u0e00-\U0010ffff]+|[%\u0e00-\U0010ffff])")
_OPENING = "\"'\u201c\u201e\u2018\u300c"
_CLOSING = "\"'\u201d\u201c\u2019\u300d"
_MAX_LEAD = 3  # words
_MIN_LEFT = 3  # letters of a request


@dataclass(frozen=True)
class Omission:
    """An omission is a request in three parts, of which the middle one says an argument."""

    trace: Trace
    call: int
    key: str
    before: str
    lead: str  # such as "from room "
    words: str
    unit: str  # such as " euros"
    after: str

    @property
    def phrase(self) -> str:
        return f"{self.lead}{self.words}{self.unit}".strip(" ,:")

    def asking(self, placeholder: str = "") -> Trace:
        """Returns the trace without the value. A placeholder, such as "something", keeps the words around it."""
        calls = list(self.trace.calls)
        calls[self.call] = Call(calls[self.call].name, calls[self.call].arguments | {self.key: None})
        return replace(self.trace, request=self.request(placeholder), calls=tuple(calls))

    def request(self, placeholder: str = "") -> str:
        middle = f"{self.lead}{placeholder}" if placeholder else ""
        return re.sub(
            r"\s*([,:;])?\s*([,.?!])(?=\s|$)", r"\2", " ".join(f"{self.before}{middle}{self.after}".split())
        ).strip(" ,:;")


def omission_of(trace: Trace, call: int, key: str) -> Omission | None:
    """Returns None unless the request says the argument in one place, and says no other there."""
    request = trace.request
    own = replace(trace, calls=(Call(trace.calls[call].name, {key: trace.calls[call].arguments[key]}),), history=())
    places = [list(pattern_of(each.words).finditer(request)) for each in copied_values(own)]
    if (
        not places
        or any(len(each) != 1 for each in places)
        or any(str(v).startswith("$") for _, v in values_in(own.calls))
    ):
        return None
    start = min(each[0].start() for each in places)
    end = max(each[0].end() for each in places)
    rest = [
        Call(each.name, {k: v for k, v in each.arguments.items() if (at, k) != (call, key)})
        for at, each in enumerate(trace.calls)
    ]
    words = request[start:end]
    if start and request[start - 1] in _OPENING and request[end : end + 1] in tuple(_CLOSING):
        start -= 1
        end += 1
    first, last = _widened(request, start, end, key)
    found = Omission(trace, call, key, request[:first], request[first:start], words, request[end:last], request[last:])
    whole, left = (replace(trace, request=text, calls=tuple(rest), history=()) for text in (request, found.request()))
    is_intact = len(list(copied_values(whole))) == len(list(copied_values(left)))
    return found if is_intact and sum(map(str.isalpha, left.request)) >= _MIN_LEFT else None


def _widened(request: str, start: int, end: int, key: str) -> tuple[int, int]:
    """Takes in the function words and the key's own words before a value, and its unit behind it."""
    book = PHRASEBOOKS[language_of(request)]
    own = {form for word in name_words(key) for form in (word, f"{word}s", word.removesuffix("s"))}
    for _ in range(_MAX_LEAD):
        found = _LAST_WORD.search(request, max(0, start - 40), start)
        is_lead = found and (found[1].lower() in book.function_words | own or found[1] in "$\u20ac\u00a3#")
        if not (found and is_lead and found.start()):
            break
        start = found.start()
    following = _NEXT_WORD.match(request, end)
    return start, following.end() if following and following[1].lower() in book.units | own else end


def placeholder_for(omission: Omission, random: Random) -> str:
    """Returns an English word that stands for a text without saying it, or mostly none."""
    value = omission.trace.calls[omission.call].arguments[omission.key]
    is_text = isinstance(value, str | list) and not any(map(str.isdigit, omission.words))
    if not is_text or language_of(omission.trace.request) != "en" or random.random() < 0.6:
        return ""
    return random.choice(["someone", "somebody"]) if omission.words.istitle() else "something"
