"""Finds what is known of the tools' results, so that no trace refers to a field that a teacher has made up."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from agentx.artifacts.records import Tool, Trace
from agentx.artifacts.references import KEY, Reference, decode, references
from agentx.runtime.values.choices import name_words

# After one of these words, a description tells what the tool gives.
_RETURNS = re.compile(r"\b(?:return|gives|yield|result|output|liefert|zurück)|返回", re.IGNORECASE)


class Results:
    def __init__(self, tools: Sequence[Tool], seeds: Sequence[Trace]) -> None:
        self._words = defaultdict[str, set[str]](set)  # of the fields of each tool's result
        for tool in tools:
            if found := _RETURNS.search(tool.description):
                self._words[tool.name].update(name_words(tool.description[found.start() :]))
        for seed in seeds:
            for name, reference in _referred(seed):
                self._words[name].update(name_words(reference.path))
            for call in (each for each in seed.calls if isinstance(each.result, dict)):
                self._words[call.name].update(name_words(" ".join(call.result)))

    def __bool__(self) -> bool:
        return bool(self._words)

    def has_all(self, trace: Trace) -> bool:
        """Says whether each field that the trace refers to is named in a description, or shown by a seed."""
        return all(
            name in self._words
            and self._words[name].issuperset(name_words(" ".join(re.findall(rf"\.({KEY})", each.path))))
            for name, each in _referred(trace)
        )


def _referred(trace: Trace) -> Iterator[tuple[str, Reference]]:
    """Yields each reference, with the tool whose result it stands for."""
    for earlier, call in enumerate(trace.calls):
        yield from ((trace.calls[each.call - 1].name, each) for each in references(decode(call.arguments, earlier)))
