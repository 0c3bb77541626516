"""The grammar matcher says which tokens may come next in a plan. llguidance does the matching."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import llguidance
import numpy as np

from agentx.artifacts.arrays import Array
from agentx.artifacts.bundle.manifest import Fragment, Syntax
from agentx.artifacts.errors import InputError, PlanError
from agentx.runtime.engines.base import Tokenizer
from agentx.runtime.engines.logits import Logits
from agentx.runtime.grammar.fragments import SHARED_RULES, literal
from agentx.runtime.grammar.tokens import END

STRINGS = re.compile(rb'"(?:[^"\\]|\\.?)*(?:"|$)')
_REFERENCES = re.compile(rb"\$([0-9]*)")
# llguidance keeps a trie for each slice of the vocabulary that it can allow at once. Its other defaults gain little.
_PLAIN_TEXT = r'[^"\\\x00-\x1F\x7F]+'
_CACHED_TEXTS = 1024
_MAX_FILTERED = 64  # tokens, after which the filters give way
_LIMITS = llguidance.LLParserLimits(
    max_items_in_row=100_000, initial_lexer_fuel=50_000_000, step_max_items=1_000_000, max_grammar_size=5_000_000
)

# Says whether a token's piece may follow a text, by a rule that differs for each request.
TokenFilter = Callable[[bytes, bytes], bool]
# Gives the only tokens that are worth scoring behind a text, in ascending order, or None for all.
Shortlist = Callable[[bytes], Array | None]


class Vocabulary:
    """Wraps a tokenizer for llguidance. That takes a moment to set up, so grammars share one."""

    def __init__(self, tokenizer: Tokenizer, stops: frozenset[int], lines: int = 1) -> None:
        self.pieces = tokenizer.pieces
        self.stops = sorted(stops)
        self.lines = lines  # that one call takes
        wrapper = llguidance.TokenizerWrapper(_Adapter(tokenizer, self.stops[0]))
        self.guide = llguidance.LLTokenizer(wrapper, slices=[_PLAIN_TEXT])

    def text(self, tokens: Sequence[int]) -> str:
        return b"".join(map(self.pieces.__getitem__, tokens)).decode(errors="replace")

    def for_plans(self, tokenizer: Tokenizer, syntax: Syntax) -> "Vocabulary":
        """Returns this vocabulary, or another for a native notation, which has tag tokens and calls of many lines."""
        return Vocabulary(tokenizer, frozenset(self.stops), syntax.lines) if syntax.before else self


class _Adapter:
    bos_token_id = None

    def __init__(self, tokenizer: Tokenizer, end: int) -> None:
        self._tokens_of = lru_cache(_CACHED_TEXTS)(tokenizer.text)  # since a grammar forces the same ones again
        self.eos_token_id = end
        self.special_token_ids = sorted(tokenizer.controls)
        self.tokens = list(tokenizer.pieces)

    def __call__(self, text: str | bytes) -> list[int]:
        if not isinstance(text, str):
            raise TypeError("text only")  # tells llguidance to split off incomplete characters itself
        return self._tokens_of(text)


def plan_rules(fragments: Sequence[Fragment], nothing: str | None) -> str:
    """Returns rules for plans of one or more calls of these tools, and the empty plan unless `nothing` is None."""
    plans = ['call ("\\n" call)*'] * bool(fragments) + ([] if nothing is None else [literal(nothing)])
    lines = [f"start: {' | '.join(plans)}", _rules_of(fragments)]
    if fragments:
        lines.append(f"call: {' | '.join(fragment.start for fragment in fragments)}")
    return "\n".join(lines)


def sequence_rules(fragments: Sequence[Fragment]) -> str:
    """Returns rules for plans of just one call of each tool, in their order."""
    start = ' "\\n" '.join(fragment.start for fragment in fragments)
    return f"start: {start}\n{_rules_of(fragments)}"


def _rules_of(fragments: Sequence[Fragment]) -> str:
    return "\n".join([*dict.fromkeys(line for each in fragments for line in each.rules.split("\n")), SHARED_RULES])


class Grammar:
    def __init__(self, vocabulary: Vocabulary, rules: str) -> None:
        self._vocabulary = vocabulary
        self._matcher = llguidance.LLMatcher(vocabulary.guide, rules, log_level=0, limits=_LIMITS)
        if self._matcher.is_error():
            raise InputError(f"the grammar does not compile: {self._matcher.get_error()[:300]}")

    def start(
        self, earlier: int = 0, filters: Sequence[TokenFilter] = (), shortlist: Shortlist | None = None
    ) -> "GrammarMatcher":
        """Returns a matcher at the start of a plan. `earlier` calls stand before it, and references may count them."""
        return GrammarMatcher(self._vocabulary, self._matcher.deep_copy(), earlier, filters, shortlist)


@dataclass(eq=False)
class GrammarMatcher:
    """Follows one plan through the grammar as it is written."""

    _vocabulary: Vocabulary
    _matcher: llguidance.LLMatcher
    _earlier: int
    _filters: Sequence[TokenFilter]
    _shortlist: Shortlist | None
    tokens: list[int] = field(default_factory=list)
    text: bytes = b""

    def after(self, token: int) -> "GrammarMatcher":
        """Returns a copy that has taken one more token."""
        matcher = replace(self, _matcher=self._matcher.deep_copy(), tokens=list(self.tokens))
        matcher.take(token)
        return matcher

    @property
    def is_complete(self) -> bool:
        """Says whether nothing can follow."""
        return self._matcher.is_stopped()

    @property
    def may_end(self) -> bool:
        return self._matcher.is_accepting() and self._is_admitted(END)

    def forced(self) -> int | None:
        """Returns the next token, if the grammar leaves no choice. Forced text is cut as by the tokenizer."""
        tokens = self._matcher.compute_ff_tokens()
        return tokens[0] if tokens else None

    def allows(self, token: int) -> bool:
        if token in self._vocabulary.stops or self._matcher.is_stopped():
            return False
        return (
            self._matcher.validate_tokens([token]) == 1 and not self._refers_ahead(token) and self._is_admitted(token)
        )

    def options(self, logits: Logits) -> tuple[Array, Array]:
        """Returns the tokens that the grammar allows, ascending, with `END` for any stop token, and their logits."""
        stops = self._vocabulary.stops
        if self._matcher.is_stopped():
            return np.array([END]), np.zeros(1, np.float32)
        mask = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8, len(logits)) != 0
        self._check()
        may_end = mask[stops[0]]
        mask[stops[0]] = False
        listed = self._shortlist(self.text) if self._shortlist else None
        allowed = mask.nonzero()[0] if listed is None else listed[mask[listed]]
        if not may_end:
            return allowed, logits[allowed]
        scores = logits[np.concatenate([stops, allowed])]
        scores[len(stops) - 1] = scores[: len(stops)].max()
        return np.concatenate([[END], allowed]), scores[len(stops) - 1 :]

    def best(self, logits: Logits) -> int:
        """Returns the likeliest token that may come next, or `END`."""
        tokens, scores = self.options(logits)
        return int(tokens[self.pick(tokens, scores)])

    def pick(self, tokens: Array, scores: Array) -> int:
        """Returns the index of the best of the `options`. The filters give way if they refuse all the better ones."""
        scores = scores.copy()
        filtered: list[int] = []
        while len(scores) and scores[index := int(scores.argmax())] > -np.inf and len(filtered) < _MAX_FILTERED:
            token = int(tokens[index])
            if token == END or not self._refers_ahead(token):
                if self._is_admitted(token):
                    return index
                filtered.append(index)
            scores[index] = -np.inf
        if filtered:
            return filtered[0]
        raise PlanError("no value fits the schema of the tool that the model chose")

    def take(self, token: int) -> None:
        self._matcher.consume_token(token)
        self._check()
        self.tokens.append(token)
        self.text += self._vocabulary.pieces[token]

    def _refers_ahead(self, token: int) -> bool:
        """Returns whether the token would refer to a call that does not come earlier, which no grammar can count."""
        text = self.text + self._vocabulary.pieces[token]
        line = text.rpartition(b"\n")[2]
        if b"$" not in line:
            return False
        earlier = self._earlier + text.count(b"\n") // self._vocabulary.lines
        return any(int(number or 1) > earlier for number in _REFERENCES.findall(STRINGS.sub(b"", line)))

    def _is_admitted(self, token: int) -> bool:
        piece = b"\n" if token == END else self._vocabulary.pieces[token]
        return all(admits(self.text, piece) for admits in self._filters)

    def _check(self) -> None:
        if self._matcher.is_error():
            reason = self._matcher.get_error().partition("\n")[0]
            raise PlanError(f"the grammar could not go on: {reason[:200]}")
