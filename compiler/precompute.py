"""The KV of every edge of the trie, each computed once."""

from collections.abc import Callable, Iterator, Sequence

from agentx.artifacts.manifest import Prefix
from agentx.runtime.engines.base import KV, Engine

_BATCH = 256  # fixed, since the last bits of the KV depend on how tokens are batched


def precompute(
    engine: Engine, prefixes: Sequence[Prefix], edges: Sequence[Sequence[int]], advance: Callable[[int], None]
) -> Iterator[KV]:
    """`prefixes` come depth first, so the engine always holds a prefix's parent."""
    ends: list[int] = []
    for prefix, tokens in zip(prefixes, edges, strict=True):
        start = 0 if prefix.parent is None else ends[prefix.parent]
        engine.truncate(start)
        for at in range(0, len(tokens), _BATCH):
            engine.feed(batch := tokens[at : at + _BATCH])
            advance(len(batch))
        ends.append(start + len(tokens))
        yield engine.save(start, ends[-1])
