"""A corpus has the examples that a build trains on, and those that it holds back for validation."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b

import msgspec

from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.cache import digest_of
from agentx.artifacts.records import Json, Tool, Trace, Turn, without_results
from agentx.artifacts.turns import without_calls
from agentx.compiler.data.grounding.marking import Marker
from agentx.compiler.data.held_back import draw_held_back
from agentx.compiler.data.ranks import rank_of, without_continued, without_overruled
from agentx.compiler.data.small_talk import small_talk
from agentx.runtime.prompt.synthetic_examples import synthetic_examples
from agentx.runtime.values.marks import by_tool, marked_tool

MIN_TRACES = 30  # for a prior; with fewer, the model's own judgement is the better one
MAX_EXAMPLES = 12_000  # more cost the build minutes and each request milliseconds
_MAX_TURNS = 4  # of an example's history
_MAX_TRAINED_TURNS = 48
_MAX_TURN = 400  # characters
_ENOUGH_EACH = 15  # traces for each tool
_ENOUGH = 5000  # traces in all


@dataclass(frozen=True)
class Corpus:
    """Synthetic examples come first and held-back traces last, so an index is the same with and without those."""

    examples: Sequence[Trace]
    synthetic_examples: int
    held_back: int
    digest: str  # of all distinct traces, in any order
    groundings: tuple[Grounding, ...] = ()
    asking: Sequence[Trace] = ()  # the traces with `missing`. They give no whole plan, so they are no examples

    @classmethod
    def of(
        cls, tools: Sequence[Tool], traces: Sequence[Trace], earlier: Sequence[Trace] = (), *, trained: bool = False
    ) -> "Corpus":
        """Takes each distinct trace once, without what a bundle has no use for, and of very many a sample.

        `earlier` synthetic examples are used in place of new ones, so that their KV stays good. For a `trained`
        model, traces keep their conversations, and more are held back.
        """
        known = _distinct(traces, trained=trained)
        distinct = _sample(known) if len(known) > MAX_EXAMPLES else list(known.values())
        asking = [trace for trace in distinct if trace.missing]
        distinct = [trace for trace in distinct if not trace.missing]
        had = {trace.calls[0].name: trace for trace in earlier}
        held = draw_held_back(tools, distinct, list(map(identity, distinct)), trained=trained)
        made = [had.get(trace.calls[0].name, trace) for trace in synthetic_examples(tools, distinct)]
        kept = [trace for number, trace in enumerate(distinct) if number not in held]
        chatter = small_talk(tools, distinct) if len(distinct) + len(asking) >= MIN_TRACES else []
        examples = [*made, *kept, *chatter, *(distinct[number] for number in sorted(held))]
        return cls(examples, len(made), len(held), _digest(known), asking=asking)

    def grounded(self, tools: Sequence[Tool], groundings: tuple[Grounding, ...]) -> "Corpus":
        """Returns the corpus with these groundings, and with the marks that they call for."""
        mark = Marker(tools, groundings).mark
        examples = list(map(mark, self.examples))
        return replace(self, examples=examples, groundings=groundings, asking=list(map(mark, self.asking)))

    def marked_tools(self, tools: Sequence[Tool]) -> list[Tool]:
        groundings = by_tool(self.groundings)
        return [marked_tool(tool, groundings) for tool in tools]

    @property
    def traces(self) -> Sequence[Trace]:
        return self.examples[self.synthetic_examples :]

    @property
    def has_prior(self) -> bool:
        return len(self.traces) + len(self.asking) >= MIN_TRACES

    def is_sparse(self, tools: int) -> bool:
        """Returns whether the traces are so few that what the model knows of words helps to select tools."""
        return len(self.traces) < max(MIN_TRACES, min(_ENOUGH_EACH * tools, _ENOUGH))

    @property
    def kept(self) -> "Corpus":
        held = self.held_asking
        examples = self.examples[: len(self.examples) - self.held_back]
        return replace(self, examples=examples, held_back=0, asking=[each for each in self.asking if each not in held])

    @property
    def held_asking(self) -> Sequence[Trace]:
        """Returns the same share of the traces with `missing` as is held back of the others."""
        count = len(self.asking) * self.held_back // max(1, len(self.examples))
        return sorted((each for each in self.asking if not each.is_pinned), key=identity)[:count]

    @property
    def held(self) -> Sequence[Trace]:
        return self.examples[len(self.examples) - self.held_back :]


def traces_digest(traces: Sequence[Trace], *, trained: bool = False) -> str:
    """Returns the digest of a corpus without the work of making one."""
    return _digest(_distinct(traces, trained=trained))


def right_by_tool(traces: Sequence[Trace], right: Sequence[bool]) -> dict[str, tuple[int, int]]:
    """Counts each tool's traces that came out right, and all of its traces. The empty name stands for no call."""
    tools = [{call.name for call in trace.calls} or {""} for trace in traces]
    good = Counter(name for names, is_right in zip(tools, right, strict=True) for name in names if is_right)
    return {name: (good[name], count) for name, count in sorted(Counter(n for each in tools for n in each).items())}


def _distinct(traces: Sequence[Trace], *, trained: bool) -> dict[bytes, Trace]:
    """Of the traces for one request, only those of the highest rank stay."""
    known: dict[bytes, Trace] = {}
    for trace in map(_with_conversation if trained else bare, without_overruled(without_continued(traces))):
        known.setdefault(identity(trace), trace)
    return known


def _digest(known: dict[bytes, Trace]) -> str:
    return digest_of(b"".join(sorted(known)))


def bare(trace: Trace) -> Trace:
    """Drops results, the answer, and all but the end of the history, which has to fit a prompt among others."""
    history = tuple(Turn(turn.role, turn.content[:_MAX_TURN]) for turn in without_calls(trace.history)[-_MAX_TURNS:])
    calls = without_results(trace.calls)
    return replace(trace, calls=calls, history=history, answer="", outcome="", labels={}, marked=None)


def _with_conversation(trace: Trace) -> Trace:
    """Keeps the exchanges that the renderer could show, with their calls. The renderer cuts them as a device does."""
    system = [turn for turn in trace.history[:-_MAX_TRAINED_TURNS] if turn.role == "system"]
    return replace(bare(trace), history=(*system, *trace.history[-_MAX_TRAINED_TURNS:]))


def identity(trace: Trace) -> bytes:
    return blake2b(msgspec.json.encode(_hashed_trace_v1(trace), order="sorted"), digest_size=16).digest()


def _hashed_trace_v1(trace: Trace) -> dict[str, Json]:
    """Bundles of version 1 store a digest of exactly these keys. Hash a new field only for a trace that sets it."""
    return {
        "request": trace.request,
        "calls": [{"name": call.name, "arguments": call.arguments, "result": call.result} for call in trace.calls],
        "history": [_hashed_turn(turn) for turn in trace.history],
        "context": trace.context,
        "answer": trace.answer,
        "generated_by": "",  # since version 1 kept no teacher's name
        "outcome": trace.outcome,
        **({"missing": trace.missing.to_json()} if trace.missing else {}),
        **({} if trace.given is None else {"given": trace.given}),
    }


def _hashed_turn(turn: Turn) -> dict[str, Json]:
    calls = {"calls": [call.to_json() for call in turn.calls]} if turn.calls else {}
    return {"role": turn.role, "content": turn.content, **calls}


def _sample(known: dict[bytes, Trace]) -> list[Trace]:
    """Each tool keeps a few, however rare it is. The rest is drawn evenly, so common tools stay common.

    The draw is by each trace's own hash, so more traces leave most of the sample as it was. A higher rank comes first.
    """
    traces = list(known.values())
    hashes = list(known)
    order = sorted(range(len(known)), key=lambda number: (-rank_of(traces[number]), hashes[number]))
    uses = Counter[str]()
    rare = set[int]()
    each = MAX_EXAMPLES // 2 // len({call.name for trace in traces for call in trace.calls} | {""})
    for number in order:
        names = {call.name for call in traces[number].calls} or {""}
        if min(uses[name] for name in names) < each:
            rare.add(number)
            uses.update(names)
    rest = [number for number in order if number not in rare][: MAX_EXAMPLES - len(rare)]
    return [traces[number] for number in sorted([*rare, *rest])]
