"""The budget for stored KV goes first to the static prefix, then to the arbiter, the notice and tool descriptions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from agentx.artifacts.arrays import Array
from agentx.artifacts.bundle.manifest import Layout
from agentx.artifacts.errors import InputError
from agentx.artifacts.sizes import format_size
from agentx.compiler.config.job import Job
from agentx.runtime.engines.base import Capabilities
from agentx.runtime.kv_cache.splicing import rounded_bytes

POOL_TOKENS = 8000  # unless a budget is given: more take longer to compute than they give in accuracy
_DEFAULT_TOKENS = 12_000
_DEFAULT_CEILING = 2_000_000_000
_ARBITER_SHARE = 0.4  # of the budget, at most
_DESCRIPTION_SHARE = 0.75  # of the budget, at most
_CHUNK_OVERHEAD = 1024  # bytes of a chunk's header
TOKEN_OVERHEAD = 4 + _CHUNK_OVERHEAD // 8  # its id, and a share of the header that the shortest chunk still covers

_Count = TypeVar("_Count", int, Array)


@dataclass(frozen=True)
class PromptSizes:
    """These are the lengths, in tokens, of all that is stored besides examples."""

    static: int
    arbiter: Sequence[int]  # its system message, then each case
    notice: int
    descriptions: Mapping[int, int]  # by label, the most used tool first


@dataclass(frozen=True)
class Budget:
    total: int
    spare: int  # the bytes that are left for tool descriptions and examples
    arbiter_tokens: int  # that are stored. A device computes what has no room when it first needs it
    stores_notice: bool
    descriptions: Mapping[int, int]  # the lengths of those that a spliced layout stores, by label
    bits: int
    token_bytes: int  # of exact KV
    snapshot_bytes: int  # with each exact chunk
    state_bytes: int  # of a token's hidden state
    quantised_bytes: tuple[int, int]  # of spliced KV, for each token and for each chunk

    def spliced_bytes(self, tokens: _Count) -> _Count:
        per_token, per_chunk = self.quantised_bytes
        size: _Count = tokens * (per_token + 4) + (per_chunk + _CHUNK_OVERHEAD)
        return size

    @property
    def description_bytes(self) -> int:
        return sum(map(self.spliced_bytes, self.descriptions.values()))

    def layout_bytes(self, layout: Layout) -> int:
        """Estimates the size of a layout's KV."""
        exact = sum(prefix.tokens for prefix in layout.prefixes)
        spliced = layout.tokens - exact + (sum(self.descriptions.values()) if layout.pool else 0)
        return self.token_bytes * (exact + self.arbiter_tokens + spliced * self.bits // 16)


def plan_budget(job: Job, capabilities: Capabilities, sizes: PromptSizes) -> Budget:
    per_token = capabilities.kv_bytes_per_token
    snapshot = capabilities.snapshot_bytes * bool(per_token)
    total = min(_DEFAULT_TOKENS * per_token, _DEFAULT_CEILING) if job.budget is None else job.budget

    def exact_bytes(tokens: int) -> int:
        return tokens * (per_token + 4) + _CHUNK_OVERHEAD

    needed = exact_bytes(sizes.static) + snapshot + _CHUNK_OVERHEAD  # the hidden states have a header too
    if per_token and total < needed:
        part = f"the instructions and tools alone ({sizes.static:,} tokens) need {format_size(needed)}"
        raise InputError(f"a budget of {format_size(total)} is too small: {part}. Raise --budget")
    spare = total - needed if per_token else 0
    arbiter_tokens = 0
    size = sum(exact_bytes(tokens) + snapshot for tokens in sizes.arbiter)
    fits_context = sizes.arbiter[0] + max(sizes.arbiter[1:]) < capabilities.context
    # A trained bundle replies from templates, and seldom needs its arbiter.
    if capabilities.kv_layout and not job.trained and fits_context and size <= _ARBITER_SHARE * spare:
        arbiter_tokens = sum(sizes.arbiter)
        spare -= size
    if stores_notice := bool(sizes.notice) and exact_bytes(sizes.notice) <= spare:
        spare -= exact_bytes(sizes.notice)
    quantised = rounded_bytes(capabilities.layers.empty(1), job.bits) if per_token else (0, 0)
    state = 2 * capabilities.state_width + 4
    budget = Budget(total, spare, arbiter_tokens, stores_notice, {}, job.bits, per_token, snapshot, state, quantised)
    room = _DESCRIPTION_SHARE * spare
    stored = {}
    for label, tokens in sizes.descriptions.items():
        if (size := budget.spliced_bytes(tokens)) <= room:
            stored[label] = tokens
            room -= size
    return replace(budget, descriptions=dict(sorted(stored.items())))
