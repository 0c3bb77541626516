"""The collection gathers the traces of all inputs before the tools are known, and then checks them against those."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import TypeVar

import msgspec

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import DONE, Json, Tool, Trace, Turn, dump
from agentx.artifacts.references import decode
from agentx.artifacts.schemas.validation import CallChecker
from agentx.datasets.files.documents import read_records
from agentx.datasets.findings import Findings
from agentx.datasets.tools.catalogue import listing
from agentx.datasets.traces import bfcl
from agentx.datasets.traces.base import MARKED, UNREADABLE, Entry, LeftOut, Message
from agentx.datasets.traces.conversations.chains import Chains
from agentx.datasets.traces.conversations.turns import traces_of

_Holder = TypeVar("_Holder", Trace, Turn)
_TYPES: dict[type, str] = {
    str: "string",
    bool: "boolean",
    int: "number",
    float: "number",
    list: "array",
    type(None): "null",
    dict: "object",
}


@dataclass(frozen=True, slots=True)
class Origin:
    source: Path  # as the user named it
    file: Path
    place: str

    @property
    def short(self) -> str:
        """Returns the place without the folders above the source, which a bundle should not give away."""
        return self.place.removeprefix(f"{self.source.parent}{os.sep}")


class Collection:
    def __init__(self, findings: Findings, *, keeps_undone: bool = False) -> None:
        self._keeps_undone = keeps_undone
        self._findings = findings
        self._found: list[tuple[Origin, list[Trace | LeftOut]]] = []
        self._logged: dict[int, list[Trace | LeftOut]] = {}  # by the hash of their exchange's messages
        self._repeated: set[int] = set()  # the hashes of the exchanges that a later one holds
        self._questions: list[tuple[Origin, str, list[Message], list[Trace | LeftOut]]] = []
        self._answers: dict[str, tuple[Origin, Json]] = {}
        self._chains: Chains | None = None
        self._usable = Counter[Path]()
        self._skipped = Counter[Path]()
        self._first: dict[Path, str] = {}  # for each source, why its first unusable trace was left out

    def add(self, entry: Entry, origin: Origin) -> None:
        is_whole = not (entry.case or entry.previous_id)
        traces = [entry.trace] if entry.trace else list(traces_of(entry.messages)) if is_whole else []
        if entry.response_id or entry.previous_id:
            self._chains = self._chains or Chains()
            self._chains.add(entry, traces)
        if entry.case:
            name, answer = entry.case
            self._answers |= {} if answer is None else {name: (origin, answer)}
            self._questions += [(origin, name, entry.messages, traces)] if entry.messages else []
        elif entry.logged and is_whole:
            self._supersede(entry.messages, traces)
        elif is_whole and not traces:
            self.skip(origin, "a conversation without a reply", "no request of a user is answered in it")
        if traces and any(message.role == "user" and not message.text.strip() for message in entry.messages):
            self._findings.note(f"{origin.file}: turns of the user that have no text, such as pictures, make no traces")
        if entry.messages and entry.messages[0].role == "system" and entry.messages[0].text:
            self._findings.note("System prompts in traces are left out. Give a build yours with --instructions")
        self._found.append((origin, traces))

    def skip(self, origin: Origin, cause: str, message: str) -> None:
        self._findings.skip(origin.place, cause, message)
        self._skipped[origin.source] += 1
        self._first.setdefault(origin.source, f"{origin.place}: {message}")

    def settle(self, tools: Sequence[Tool], aliases: dict[str, str], left_out: set[str]) -> list[Trace]:
        """Returns the traces that fit the tools. `aliases` has other names for tools, and `left_out` filtered ones."""
        self._join()
        self._answer({tool.name: tool for tool in tools})
        checker = CallChecker(tools)
        kept = []
        filtered = Counter[Path]()
        undone = Counter[Path]()
        marked = Counter[Path]()
        withdrawn = set[bytes]()
        for origin, traces in self._found:
            for trace in traces:
                if isinstance(trace, LeftOut):
                    if trace.cause == MARKED:
                        marked[origin.source] += 1
                        self._first.setdefault(origin.source, f"{origin.place}: {trace.message}")
                    else:
                        self.skip(origin, trace.cause, trace.message)
                    continue
                if aliases:
                    history = tuple(_renamed(turn, aliases) for turn in trace.history)
                    missing = trace.missing and replace(
                        trace.missing, name=aliases.get(trace.missing.name, trace.missing.name)
                    )
                    trace = replace(_renamed(trace, aliases), history=history, missing=missing)
                if trace.outcome not in ("", DONE) and not self._keeps_undone:
                    undone[origin.source] += 1
                    withdrawn.update([_start(trace)] if trace.generated_by else [])
                    self._first.setdefault(origin.source, f'{origin.place}: its outcome is "{trace.outcome[:40]}"')
                elif left_out and any(each and each.name in left_out for each in (*trace.calls, trace.missing)):
                    filtered[origin.source] += 1
                    self._first.setdefault(origin.source, f"{origin.place}: it calls a tool that is filtered out")
                elif fault := checker.diagnose_trace(trace):
                    self.skip(origin, fault.cause, fault.message)
                else:
                    kept.append(replace(trace, origin=origin.short))
                    self._usable[origin.source] += 1
        if filtered:
            self._findings.note(f"Traces that are left out with the tools that they call: {filtered.total():,}")
        if undone:
            self._findings.note(f"Logged traces that are left out since their outcome is not done: {undone.total():,}")
        if marked:
            self._findings.note(f"Traces that are left out since they are marked not to be learnt: {marked.total():,}")
        self._skipped += filtered + undone + marked
        # A server logs a fallback's plan before its outcome is known, and once more if it has gone wrong.
        return [each for each in kept if each.outcome or not (withdrawn and _start(each) in withdrawn)]

    def with_arguments(self, tools: Sequence[Tool], lacking: set[str]) -> list[Tool]:
        """Gives each tool that is `lacking` a schema the arguments that its calls have."""
        self._join()
        seen: dict[str, dict[str, set[str]]] = {}
        traces = (trace for _, traces in self._found for trace in traces if isinstance(trace, Trace))
        for trace in traces if lacking else ():
            for earlier, call in enumerate(trace.calls):
                arguments = decode(call.arguments, earlier, lambda found: found) if call.name in lacking else {}
                for key, value in arguments.items():
                    seen.setdefault(call.name, {}).setdefault(key, set()).add(_TYPES.get(type(value), ""))
        if seen:
            taken = f"The traces have no schema for {listing(list(seen))}, so the arguments are taken from the calls"
            self._findings.note(f"{taken}. Name the real schemas with --tools")
        return [replace(tool, parameters=_schema(seen[tool.name])) if tool.name in seen else tool for tool in tools]

    def check_readable(self, source: Path) -> None:
        """Raises `InputError` if a source has no trace at all. It needs no tools."""
        self._join()
        found = [(origin, trace) for origin, traces in self._found if origin.source == source for trace in traces]
        if not self._questions and not any(isinstance(trace, Trace) for _, trace in found):
            self._answer({})
            for origin, trace in found:
                if isinstance(trace, LeftOut):
                    self.skip(origin, trace.cause, trace.message)
            self.check_usable(source)

    def check_usable(self, source: Path) -> None:
        if self._usable[source]:
            return
        if count := self._skipped[source]:
            raise InputError(f"none of the {count:,} traces in {source} can be used. The first: {self._first[source]}")
        raise InputError(f"{source}: has no traces. If it lists tools, name it with --tools")

    def _join(self) -> None:
        if self._chains:
            self._chains.join(self._findings)
            self._chains = None

    def _supersede(self, messages: Sequence[Message], traces: list[Trace | LeftOut]) -> None:
        """Each request to a model repeats the conversation so far, so only the longest one counts."""
        keys = [msgspec.json.encode(each, order="sorted") for each in _repeated_parts(messages)]
        *starts, whole = accumulate(keys, lambda before, key: hash((before, key)), initial=0)
        for start in starts:
            self._logged.pop(start, []).clear()
        self._repeated.update(starts)
        if whole in self._repeated or whole in self._logged:
            traces.clear()
        else:
            self._logged[whole] = traces

    def _answer(self, tools: dict[str, Tool]) -> None:
        lacking = {origin.file: origin for origin, name, _, _ in self._questions if name not in self._answers}
        for file, origin in lacking.items():
            for record in read_records(bfcl.answer_file(file)) if bfcl.answer_file(file).is_file() else ():
                if isinstance(record.value, dict) and "ground_truth" in record.value:
                    self._answers.setdefault(str(record.value.get("id")), (origin, record.value["ground_truth"]))
        for origin, name, messages, traces in self._questions:
            if name not in self._answers:
                self.skip(origin, "a question without an answer", "it has no answer. Add their file with --traces")
                continue
            try:
                traces += traces_of(bfcl.answered(messages, self._answers[name][1], tools))
            except InputError as error:
                self.skip(self._answers[name][0], UNREADABLE, str(error))
        asked = {name: origin for origin, name, _, _ in self._questions}
        for name, (origin, _) in self._answers.items():
            if name not in asked:
                self.skip(origin, "an answer without a question", "it has no question. Add their file with --traces")
            elif origin.source != asked[name].source:
                self._usable[origin.source] += 1


def _renamed(holder: _Holder, aliases: dict[str, str]) -> _Holder:
    if not any(call.name in aliases for call in holder.calls):
        return holder
    return replace(holder, calls=tuple(replace(call, name=aliases.get(call.name, call.name)) for call in holder.calls))


def _repeated_parts(messages: Sequence[Message]) -> Iterator[Json]:
    """Yields what a later request is sure to repeat. It may regroup the calls, and drop the text that led to them."""
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        yield from (step.call for step in message.calls)
        leads_on = message.role == "assistant" and following and following.role == "assistant"
        if not (message.calls or leads_on or message.role == "system"):
            yield message.role, message.text.strip()


def _schema(arguments: dict[str, set[str]]) -> Json:
    """An argument has a type if all its values but the references have the same."""
    types = {key: list(found - {""}) for key, found in arguments.items()}
    properties = {key: {"type": found[0]} if len(found) == 1 else {} for key, found in types.items()}
    return {"type": "object", "properties": properties}


def _start(trace: Trace) -> bytes:
    """Returns what all the lines of one handed-over request have in common."""
    return dump([trace.generated_by, trace.request, [[call.name, call.arguments] for call in trace.calls[:1]]])
