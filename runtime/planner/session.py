"""A session owns the engine and its KV cache. The planner works through one, and the arbiter through its base."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Final

import msgspec

from agentx.artifacts.bundle.manifest import kv_owner
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import InputError
from agentx.runtime.engines import costs
from agentx.runtime.engines.base import Engine, Model
from agentx.runtime.grammar.matcher import Vocabulary
from agentx.runtime.grammar.notation import Notation
from agentx.runtime.kv_cache.cache import KVCache
from agentx.runtime.kv_cache.chunk_store import BundleChunks, fingerprint
from agentx.runtime.kv_cache.prefix_cache import PrefixCache
from agentx.runtime.prompt.renderer import Renderer
from agentx.runtime.prompt.segments import KVSource, Segment


class Session:
    """A session is one bundle, loaded on one engine. One thread uses it at a time."""

    def __init__(self, bundle: Bundle, model: Model, context_size: int | None = None) -> None:
        """`model` has the bundle's base weights. The session's engine applies the bundle's adapter to them."""
        manifest = bundle.manifest
        static = manifest.layout.prefixes[0]
        context = context_size or manifest.settings.context
        if not static.tokens < context <= model.facts.context:
            bounds = f"over the static prefix's {static.tokens:,} tokens, up to {model.facts.context:,}"
            raise InputError(f"a context of {context:,} does not suit this bundle and model. It must be {bounds}")
        self.bundle: Final = bundle
        self.model: Final = model
        self.settings: Final = msgspec.structs.replace(manifest.settings, context=context)
        self.vocabulary: Final = Vocabulary(model.tokenizer, model.facts.stops)
        notation = Notation(manifest.prompt_format.syntax, [each.alias for each in bundle.fragments], bundle.tools)
        self.renderer: Final = Renderer(model.tokenizer, manifest.prompt_format, notation)
        self.static: Final = Segment(self.renderer.static, KVSource.PREFIX, static.kv)

        self._adapted: Model | None = None
        self._base: Session | None = None
        self._chunks: BundleChunks | None = None
        self._check: Callable[[], None] | None = None
        if manifest.adapter:
            with bundle.reading(manifest.adapter) as adapter:
                self._adapted = model = model.with_adapter(adapter)
        speed = manifest.model.digest, manifest.adapter and manifest.adapter.size  # which a further training keeps
        self.curve: Final = costs.cost_curve(model, speed, static.tokens, self._load_static)
        self.engine = model.engine(context, self.curve.mode)
        self.chunks = self._chunks_for(self.engine)
        self.cache = KVCache(self.engine, self.chunks, manifest.layout.rotations, capacity=context)

    @property
    def base(self) -> "Session":
        """Returns the session that runs the model without an adapter. For a trained bundle, its first use makes it.

        It has an engine and KV of its own, and shares all else. That includes the cost curve, which only sizes drafts.
        """
        if self._adapted and not self._base:
            base = copy.copy(self)
            base._adapted = None
            base.chunks = self.chunks.without_adapter()
            base.engine = self.model.engine(self.settings.context, self.curve.mode)
            base.engine.watch(self._check)
            base.engine.release_thread()
            base.cache = KVCache(base.engine, base.chunks, self.bundle.manifest.layout.rotations, self.settings.context)
            self._base = base
        return self._base or self

    @contextmanager
    def interruptible(self, check: Callable[[], None]) -> Iterator[None]:
        """Calls `check` before each batch of the model, so that it can end the work by raising."""
        self._watch(check)
        try:
            yield
        finally:
            self._watch(None)

    def close(self) -> None:
        """Frees the engines and the adapter, and leaves the model open. Closing the model frees them too."""
        for owned in (self.engine, self._base, self._adapted):
            if owned:
                owned.close()

    def _watch(self, check: Callable[[], None] | None) -> None:
        self._check = check
        self.engine.watch(check)
        if self._base:
            self._base.engine.watch(check)

    def _load_static(self, engine: Engine) -> None:
        PrefixCache(engine, self._chunks_for(engine)).restore([self.static])

    def _chunks_for(self, engine: Engine) -> BundleChunks:
        """Returns the session's chunk store, which the first engine's layout of KV settles."""
        if not self._chunks:
            manifest = self.bundle.manifest
            weights = kv_owner(manifest.model, manifest.adapter)
            template = manifest.prompt_format.template
            running = fingerprint(manifest.fingerprint.engine, weights, self.model, template, engine.capabilities)
            self._chunks = BundleChunks(self.bundle, running)
        return self._chunks
