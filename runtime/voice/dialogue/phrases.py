"""These functions find the wake phrase in a transcript, and word what only the voice loop says."""

import json
import re
from difflib import SequenceMatcher

from agentx.artifacts.records import Call
from agentx.runtime.replies.phrases import WORD, words

_ALIKE = 0.75
_CONSENT = {
    "en": "Shall I run {}?",
    "de": "Soll ich {} ausführen?",
    "zh": "要执行{}吗？",
    "es": "¿Ejecuto {}?",
    "fr": "Dois-je exécuter {} ?",
    "it": "Eseguo {}?",
    "nl": "Zal ik {} uitvoeren?",
    "pt": "Devo executar {}?",
}


def after_wake(phrase: str, text: str) -> str | None:
    """Returns what follows the wake phrase, or None. One word may precede it, and its spelling may differ a little."""
    wanted = words(phrase)
    found = list(WORD.finditer(text))[: len(wanted) + 3]
    for at, first in enumerate(found[:2]):
        for last in found[at:]:
            said = words(text[first.start() : last.end()])
            alike = len(said) == len(wanted) and all(map(_is_alike, said, wanted))
            if alike or "".join(said) == "".join(wanted):
                return text[last.end() :].lstrip(" ,.!?:;")
    return None


def _is_alike(first: str, second: str) -> bool:
    return SequenceMatcher(None, first, second).ratio() >= _ALIKE


def consent_question(call: Call, language: str) -> str:
    """Reads out a call with its real values, since those are what the user consents to."""
    return _CONSENT.get(language, _CONSENT["en"]).format(_aloud(call))


def _aloud(call: Call) -> str:
    texts = {key: v if isinstance(v, str) else json.dumps(v, ensure_ascii=False) for key, v in call.arguments.items()}
    return ", ".join([call.name.replace("_", " "), *(f"{key.replace('_', ' ')}: {v}" for key, v in texts.items())])


def speakable(text: str) -> str:
    """Returns the text without the punctuation of code, which a synthesiser would read out."""
    return " ".join(re.sub(r'[_="`*\[\]{}<>\\|#\x00-\x1f]', " ", re.sub(r"[()]", ", ", text)).split())
