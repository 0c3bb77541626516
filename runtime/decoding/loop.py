"""The decoding loop has the model write its tokens. Drafts change only the steps, but for rounding at near-ties."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Protocol

from agentx.artifacts.errors import PlanError, UnfinishedError
from agentx.runtime.decoding.drafts.tree import Node
from agentx.runtime.decoding.sampler import Sampler
from agentx.runtime.engines.base import MAX_TREE, Engine
from agentx.runtime.grammar.matcher import GrammarMatcher
from agentx.runtime.grammar.tokens import END
from agentx.runtime.kv_cache.cache import LoadedPrompt

_NO_DRAFT = [Node(END, -1)]
# A plan may rightly repeat a call, so a loop is a run that is both this long and repeated this often.
_LOOP_TOKENS = 96
_LOOP_REPEATS = 8


class Speculator(Protocol):
    """A speculator drafts a tree of tokens for each step, and hears what became of it."""

    def draft(self, matcher: GrammarMatcher, pending: int, room: int) -> list[Node]: ...

    def padding(self, batch: int, room: int) -> int:
        """Returns how many further tokens, up to `room`, would make a batch of this size faster."""

    def review(self, nodes: list[Node], path: list[int], chosen: list[int], engine: Engine, root: int) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Stats:
    seconds: float  # from request to plan
    prefill_seconds: float  # selection, loading KV and prefilling
    decode_seconds: float  # the rest, with the draft tokens that were batched with the prefill
    prompt_tokens: int
    cached_tokens: int  # of the prompt: loaded, or still held by the engine
    output_tokens: int  # with the one that ends the plan
    steps: int  # passes through the model that gave logits


@dataclass(frozen=True)
class Decoded:
    prompt: LoadedPrompt
    text: str
    tokens: int
    steps: int
    prefill_end: float  # when the prefill would have ended, had no draft been batched with it
    confidence: float = 1.0  # the product of its tokens' probabilities
    probs: Sequence[tuple[range, float]] = ()  # for each token, its bytes in the text and its probability

    def stats(self, began: float) -> Stats:
        """Accounts for a request that `began` at that time and ends now."""
        now = perf_counter()
        return Stats(
            seconds=now - began,
            prefill_seconds=self.prefill_end - began,
            decode_seconds=now - self.prefill_end,
            prompt_tokens=len(self.prompt.tokens),
            cached_tokens=self.prompt.cached,
            output_tokens=self.tokens,
            steps=self.steps,
        )


def decode(
    engine: Engine,
    prompt: LoadedPrompt,
    matcher: GrammarMatcher,
    max_tokens: int,
    speculation: Speculator | None = None,
    sampler: Sampler | None = None,
    until: Callable[[GrammarMatcher], bool] | None = None,
) -> Decoded:
    """Prefills what the engine lacks of the prompt, and writes a text that the grammar allows.

    Each step verifies a tree of drafted tokens in one batch, and the first shares the prefill's. `until` sees the
    text after each token, and can end it there.
    """
    limit = min(max_tokens, engine.capabilities.context - len(prompt.tokens))
    pending = list(prompt.tokens[len(engine.held) :])
    choose = sampler.choose if sampler else lambda at, logits: (at.best(logits), 1.0)
    prefill_end = prompt.time
    confidence = 1.0
    probs = []
    steps = 0
    while True:
        room = min(limit - len(matcher.tokens), MAX_TREE)
        nodes = speculation.draft(matcher, len(pending), room) if speculation else _NO_DRAFT
        root = len(pending) - 1
        asked = [index for index, node in enumerate(nodes) if node.forced is None]
        tokens = pending + [node.token for node in nodes[1:]]
        parents = [*range(-1, root), *(root + node.parent for node in nodes[1:])]
        padding = speculation.padding(len(tokens), room - len(nodes) + 1) if speculation else 0
        parents += range(len(tokens) - 1, len(tokens) - 1 + padding)
        tokens += tokens[-1:] * padding
        start = perf_counter()
        logits = dict(zip(asked, engine.verify(tokens, parents, [root + index for index in asked]), strict=True))
        if not steps:
            prefill_end += (perf_counter() - start) * len(pending) / len(tokens)
        steps += 1
        children = {(node.parent, node.token): index for index, node in enumerate(nodes)}
        path = [0]  # the nodes that are accepted
        chosen = []
        try:
            while True:
                forced = nodes[path[-1]].forced
                token, prob = choose(matcher, logits[path[-1]]) if forced is None else (forced, 1.0)
                chosen.append(token)
                confidence *= prob
                if not (ended := token == END):
                    written = len(matcher.text)
                    matcher.take(token)
                    probs.append((range(written, len(matcher.text)), prob))
                    if not (ended := bool(until and until(matcher))):
                        _check_progress(matcher, limit, max_tokens)
                if ended or (path[-1], token) not in children:
                    break
                path.append(children[path[-1], token])
        finally:
            engine.keep(root + path[-1])
        if speculation:
            speculation.review(nodes, path, chosen, engine, root)
        if ended:
            count = len(matcher.tokens) + (chosen[-1] == END)
            return Decoded(prompt, matcher.text.decode(errors="ignore"), count, steps, prefill_end, confidence, probs)
        pending = chosen[-1:]


def is_repeating(tokens: Sequence[int], length: int = _LOOP_TOKENS, repeats: int = _LOOP_REPEATS) -> bool:
    for period in range(1, len(tokens) // repeats + 1) if len(tokens) >= length else ():
        run = tokens[-max(length, period * repeats) :]
        if run[period:] == run[:-period]:
            return True
    return False


def _check_progress(matcher: GrammarMatcher, limit: int, max_tokens: int) -> None:
    if is_repeating(tokens := matcher.tokens):
        ending = matcher.text[-80:].decode(errors="ignore")
        raise PlanError(f"the plan loops: after {len(tokens)} tokens the model is still repeating {ending!r}")
    if len(tokens) > limit:
        cause = "--max-tokens" if limit == max_tokens else "--context-size"
        advice = f"Split the request, or raise {cause}"
        raise UnfinishedError(f"the plan reached the token limit of {limit} unfinished. {advice}")
