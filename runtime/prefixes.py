"""Getting a prompt's stored prefixes into the engine."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

import msgspec
import numpy as np

from agentx.artifacts.arrays import Arrays, map_arrays, pack_arrays
from agentx.artifacts.bundle import Bundle
from agentx.artifacts.cache import cache_path, digest_of, remember
from agentx.artifacts.errors import BundleError
from agentx.artifacts.manifest import Fingerprint, Template
from agentx.runtime.engines.base import KV, Capabilities, Engine, Model

_log = logging.getLogger("agentx")
_MAX_BYTES_IN_MEMORY = 128_000_000


def fingerprint(engine: str, weights: str, model: Model, template: Template, capabilities: Capabilities) -> Fingerprint:
    tokenizer = digest_of(msgspec.msgpack.encode(model.tokenizer.pieces))
    chat = digest_of(msgspec.json.encode(template))
    return Fingerprint(engine, weights, model.facts.quantisation, tokenizer, chat, capabilities.kv_layout)


def pack_piece(tokens: Sequence[int], kv: KV, weights: str) -> bytes:
    owner = np.frombuffer(bytes.fromhex(weights.removeprefix("sha256:")), np.uint8)
    return pack_arrays({"tokens": np.array(tokens, np.int32), "keys": kv.keys, "values": kv.values, "weights": owner})


def keep_shared(engine: Engine, tokens: Sequence[int]) -> None:
    """Cut the engine back to what it shares with a prompt, less the last token, whose logits are needed."""
    shared = 0
    for held, wanted in zip(engine.held, tokens[:-1], strict=False):
        if held != wanted:
            break
        shared += 1
    engine.truncate(shared)


class PrefixStore:
    """The bundle's KV. Where that does not fit the running engine, KV that this machine computes and keeps."""

    def __init__(self, bundle: Bundle, running: Fingerprint, edge: Callable[[int], list[int]]) -> None:
        self._bundle, self._running, self._edge = bundle, running, edge
        self._in_memory: dict[tuple[int, ...], KV] = {}
        self._warned = False
        stored = bundle.manifest.fingerprint
        self._misfits = [name for name in stored.__struct_fields__ if getattr(stored, name) != getattr(running, name)]

    def restore(self, engine: Engine, path: Sequence[int], tokens: Sequence[int]) -> int:
        """Keep what the engine holds of the prompt and load the rest of `path`. Gives the tokens not prefilled."""
        keep_shared(engine, tokens)
        cached, start = len(engine.held), 0
        for depth, prefix in enumerate(path if self._running.kv_layout else ()):
            held, end = len(engine.held), start + len(self._edge(prefix))
            stop = min(end, len(tokens) - 1)
            if held < stop:
                steps = tuple(path[: depth + 1])
                if (kv := self._stored(prefix) or self._recomputed(steps)) is not None:
                    engine.load(tokens[held:stop], kv.span(held - start, stop - start))
                    cached += stop - held
                else:
                    engine.feed(tokens[held:stop])
                    if stop == end:
                        self._keep(steps, engine.save(start, end))
            start = end
        return cached

    def _stored(self, prefix: int) -> KV | None:
        blob = self._bundle.manifest.prefixes[prefix].kv
        if blob and not self._misfits:
            arrays = self._bundle.arrays(blob)
            if f"sha256:{arrays['weights'].tobytes().hex()}" != self._running.weights:
                raise BundleError(f"{self._bundle.root}: its KV was computed with other weights. Build it again")
            if arrays["tokens"].tolist() == self._edge(prefix):
                return _kv(arrays)
            self._misfits = ["tokens"]  # and so the KV behind this piece is void too
        if not self._warned:
            self._warned = True
            _log.warning(
                "%s: the stored KV does not fit this engine (%s), so it is computed here as needed. "
                "Build the bundle again with this release to avoid that",
                self._bundle.root,
                ", ".join(f"other {name.replace('_', ' ')}" for name in self._misfits),
            )
        return None

    def _recomputed(self, path: tuple[int, ...]) -> KV | None:
        with suppress(OSError, ValueError, KeyError):
            return _kv(map_arrays(cache_path("kv", self._running, *map(self._edge, path))))
        return self._in_memory.get(path)

    def _keep(self, path: tuple[int, ...], kv: KV) -> None:
        entry = cache_path("kv", self._running, *map(self._edge, path))
        if not remember(entry, pack_piece(self._edge(path[-1]), kv, self._running.weights)):
            used = sum(kept.keys.nbytes + kept.values.nbytes for kept in self._in_memory.values())
            if used < _MAX_BYTES_IN_MEMORY:
                self._in_memory[path] = kv


def _kv(arrays: Arrays) -> KV:
    return KV(arrays["keys"], arrays["values"])
