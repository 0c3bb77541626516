"""How plans spell tools and their arguments."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence

from agentx.artifacts.manifest import Spelling, Syntax
from agentx.artifacts.records import Tool
from agentx.artifacts.schemas import Signature

WORDS = Syntax(open=" ", comma=" ", close="", empty="", nothing="none")  # set font size 12
CALLS = Syntax(open="(", comma=", ", close=")", empty="()", nothing="none")  # set_font_size(size=12)

_PLAIN = re.compile(r"[A-Za-z]+([_.:/-][A-Za-z]+)*")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_UNQUOTED = re.compile(r"[^\W\d][\w.:/-]*")
_VALUE_WORDS = {"true", "false", "null"}


def spell_exactly(tools: Sequence[Tool]) -> list[Spelling]:
    """Names as the tools have them, and every argument with its key."""
    spellings = []
    for tool in tools:
        signature = Signature.of(tool)
        keys = {key: _exact(key) for key in signature.properties}
        spellings.append(Spelling(tool.name, _exact(tool.name), "object" if signature.open else "named", keys))
    return spellings


def spell_in_words(tools: Sequence[Tool]) -> list[Spelling]:
    """Names as lower-case words, which take fewer tokens, and no key for a tool's only argument.

    Tools that could then be mistaken for each other keep their exact names.
    """
    signatures = {tool.name: Signature.of(tool) for tool in tools}
    exact: set[str] = set()
    while True:
        spellings = [_spell(name, signature, name in exact) for name, signature in signatures.items()]
        openers = defaultdict(set, {WORDS.nothing: {""}})
        for spelling in spellings:
            keys = spelling.keys.values() if spelling.form == "named" else ()
            for opening in [spelling.name, *(f"{spelling.name} {key}=" for key in keys)]:
                openers[opening].add(spelling.tool)
        clashing = {name for names in openers.values() if len(names) > 1 for name in names}
        if clashing <= exact:
            return spellings
        exact |= clashing


def _spell(name: str, signature: Signature, exact: bool) -> Spelling:
    keys = {key: _words(key) for key in signature.properties}
    if len(set(keys.values())) < len(keys):
        keys = {key: _exact(key) for key in keys}
    written = _exact(name) if exact else _words(name)
    if signature.open:
        return Spelling(name, written, "object", keys)
    return Spelling(name, written, "bare" if len(keys) == len(signature.required) == 1 else "named", keys)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _words(name: str) -> str:
    words = words_of(name)
    return " ".join(words) if _PLAIN.fullmatch(name) and _VALUE_WORDS.isdisjoint(words) else _exact(name)


def _exact(name: str) -> str:
    return name if _UNQUOTED.fullmatch(name) and name != WORDS.nothing else json.dumps(name, ensure_ascii=False)
