"""These functions tell a request's language, and whether it asks for knowledge or for something to be done."""

import re
from collections.abc import Iterable

from agentx.runtime.replies.phrases import HAN, words
from agentx.runtime.values.mentions import MAX_CHARACTERS, language_of

LANGUAGES = ("en", "de", "zh")
_KANA = re.compile(r"[\u3040-\u30ff]")
_UMLAUT = re.compile(r"[äöüß]")
# Words that both languages have, such as "an", "am" and "was", are in neither list.
_COMMON = {
    "en": "a about add all and any are at be by call can could did do does find for from get has have hello how i "
    "i'm is it it's make many me much my no not of off on one or please put say send set should show tell text "
    "thank thanks that the there this to turn up what what's when where which who why with would yes you your",
    "de": "aber alle auf aus bei bitte danke dank das dass dem den der des dir du ein eine einem einen einer erinnere "
    "es für gibt guten habe hallo ich ihr im ist ja kann kannst kein keine lange mach mal mein meine meinem meinen "
    "meiner mich mir mit nach nein nicht noch oder ruf sag schalte schick setze sie sind soll spiele stell stelle "
    "stellen steht machen einschalten ausschalten um und vergiss viel viele vom von wann warum welche welchen welcher "
    "wer wie wird wo zeig zu zum zur über",
}
_WORDS = {language: frozenset(text.split()) for language, text in _COMMON.items()}
COMMON_WORDS = _WORDS["en"] | _WORDS["de"] | {"am", "an", "die", "in", "so", "was", "will"}
_KNOWLEDGE = re.compile(
    r"\W*((hey|please|so|and|bitte|und|(can|could) you)\W+)*"
    r"(what|who|whose|why|how|when|where|which|is|are|was|were|does|did|do you|tell me|explain|describe|define"
    r"|wer|wie|wo|wann|warum|wieso|welche\w?|ist|sind|erkläre?|erzähle?)\b"
    r"|(?!.*(帮我|可以|能不能)).*(什么|为什么|怎么|多少|哪|谁|几|讲个|解释|吗)",
    re.IGNORECASE,
)
_PRESENT = re.compile(
    r"\b(i|my|mine|our|we|now|today|tonight|tomorrow|yesterday|here|currently|weather|time is|day is|the (time|date)"
    r"|ich|mein\w*|unser\w*|jetzt|heute|morgen|gestern|hier|wetter|spät|uhr)\b|^\W*(is|are|ist|sind)\b"
    r"|我|现在|今天|明天|昨天|天气|几点|吗",
    re.IGNORECASE,
)


def request_language(text: str, earlier: Iterable[str] = ()) -> str:
    """Returns one of `LANGUAGES`. A short answer such as "15" has the language of the `earlier` requests."""
    return next(filter(None, map(_by_words, [text, *earlier])), None) or (
        "en" if HAN.search(text) else language_of(text)
    )


def asks_for_knowledge(text: str) -> bool:
    """Says whether words alone could serve a request, as they can "Who wrote Emma?" and not "Water the roses"."""
    return bool(_KNOWLEDGE.match(text[:200]))


def is_about_the_present(text: str) -> bool:
    """Says whether a question is about the user or the moment, of which a model knows only what it is told."""
    return bool(_PRESENT.search(text[:MAX_CHARACTERS]))


def _by_words(text: str) -> str | None:
    text = text[:MAX_CHARACTERS]
    said = words(text)
    counts = {language: float(sum(word in own for word in said)) for language, own in _WORDS.items()}
    counts["de"] += bool(_UMLAUT.search(text)) / 2
    counts["zh"] = 0 if _KANA.search(text) else len(HAN.findall(text)) / 2
    first, second, *_ = sorted(counts, key=counts.__getitem__, reverse=True)
    return first if counts[first] > counts[second] else None
