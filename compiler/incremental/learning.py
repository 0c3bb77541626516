"""Works out what an earlier bundle's adapter has yet to learn of today's inputs. It needs no model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from agentx.artifacts.records import Tool, Trace
from agentx.artifacts.schemas.structure import Signature
from agentx.compiler.data.corpus import Corpus, identity
from agentx.compiler.data.small_talk import is_small_talk
from agentx.compiler.incremental.previous import Previous
from agentx.runtime.planner.pins import Pins


@dataclass(frozen=True)
class Unlearnt:
    tools: list[str]  # that are new to the adapter, or have other arguments
    untraced: list[str]  # those of them that no trace calls, and that training therefore cannot teach
    traces: list[Trace]  # that training would add
    removed: list[str]  # the learnt tools that have gone, and of which the earlier bundle has examples
    declined: list[Trace]  # those examples, with empty plans

    @property
    def changes_tools(self) -> bool:
        """Says whether training would teach or unteach a tool, and not just add traces."""
        return bool(self.removed or set(self.tools) - set(self.untraced))


def unlearnt_tools(tools: Sequence[Tool], learnt: Sequence[Tool]) -> list[str]:
    shapes = {tool.name: Signature.of(tool).shape for tool in learnt}
    return [tool.name for tool in tools if shapes.get(tool.name) != Signature.of(tool).shape]


def find_unlearnt(previous: Previous, tools: Sequence[Tool], corpus: Corpus) -> tuple[Unlearnt, Corpus]:
    """Also returns the corpus as further training would split it."""
    learnt = [tool for tool, _ in previous.bundle.learnt]
    names = unlearnt_tools(tools, learnt)
    corpus = _holding_back_unseen(corpus, previous.learnt_traces)
    traces = [trace for trace in (*corpus.kept.traces, *corpus.asking) if not is_small_talk(trace)]
    traced = {call.name for trace in traces for call in trace.calls}
    gone = {tool.name for tool in learnt} - {tool.name for tool in tools}
    requests = {trace.request for trace in corpus.traces}  # a renamed tool still serves its old requests
    of_gone = [each for each in previous.examples if _calls_any(each, gone)]
    pinned = Pins(previous.bundle.pins)

    def is_new(trace: Trace) -> bool:
        """A trace that has become a pin was not learnt well enough."""
        is_new_pin = trace.is_pinned and not pinned.find(trace.to_request())
        return is_new_pin or identity(trace) not in previous.learnt_traces or _calls_any(trace, names)

    unlearnt = Unlearnt(
        tools=names,
        untraced=[name for name in names if name not in traced],
        traces=list(filter(is_new, traces)),
        removed=sorted(gone.intersection(call.name for each in of_gone for call in each.calls)),
        declined=[replace(each, calls=(), marked=None) for each in of_gone if each.request not in requests],
    )
    return unlearnt, corpus


def _holding_back_unseen(corpus: Corpus, learnt: Collection[bytes]) -> Corpus:
    """Holds back only traces that the adapter has never learnt from, and none if it has learnt from most of them."""
    seen = [trace for trace in corpus.held if identity(trace) in learnt]
    unseen = [trace for trace in corpus.held if identity(trace) not in learnt]
    examples = [*corpus.kept.examples, *seen, *unseen]
    return replace(corpus, examples=examples, held_back=len(unseen) if len(unseen) > len(seen) else 0)


def _calls_any(trace: Trace, names: Collection[str]) -> bool:
    return any(call.name in names for call in trace.calls)
