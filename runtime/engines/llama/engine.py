"""An engine is one llama.cpp context.

Sequence 0 holds the tokens. A tree's other branches borrow the further sequences, and spans of KV go in and out
through sequence 1. llama.cpp reuses the cells that have left a sliding window unless two sequences have them, so for
such a model the last sequence has them all too. It can then roll back and be spliced like any other.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.artifacts.errors import InputError, PlanError
from agentx.runtime.engines.base import MAX_STATES, STATE_DEPTH, Capabilities
from agentx.runtime.engines.kv import KV, Layers
from agentx.runtime.engines.llama.headless import Embeddings
from agentx.runtime.engines.llama.library import (
    VERSION,
    as_half,
    check_process,
    dismiss_team,
    last_error,
    llama,
    metadata,
)
from agentx.runtime.engines.llama.state import StateFormat
from agentx.runtime.engines.logits import DeferredLogits, LogitRows
from agentx.runtime.engines.tree import Tree

_MAIN, _SCRATCH = 0, 1
_DECODE = 1
_BATCH = MAX_STATES
_BRANCHES = 6
_PIN = _BRANCHES
_MAX_OUTPUTS = 64  # rows of logits in one batch, which llama.cpp reserves memory for
_LOAD_TOKENS = 256  # a span is loaded in parts, to bound the copy that it needs
_RECURRENT_ONLY = 1  # a flag of a saved sequence
_FIRST_CELLS = 256  # of the KV cache. llama.cpp fills it with zeros, so an unused one costs its whole size
_PROBE = [1, 2]
# Asking for a layer's input aborts the process unless the architecture's graph marks it, as these do.
_GIVE_STATES = {"llama", "granite", "qwen3", "qwen3moe", "gemma4", "gpt-oss"}
_BYTES = ctypes.POINTER(ctypes.c_uint8)


@dataclass(frozen=True)
class Weights:
    """These are the loaded weights that an engine runs."""

    owner: object  # which keeps them alive
    model: Any
    adapter: Any
    embeddings: Embeddings | None  # of a model that has only its decoder layers
    lock: AbstractContextManager[object]  # for the model's list of adapters, which each new context reads


class LlamaEngine:
    def __init__(self, weights: Weights, context: int, flash: bool, threads: int) -> None:
        model = weights.model
        self._params = params = llama.llama_context_default_params()
        params.n_batch = params.n_ubatch = _BATCH
        recurrent = llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model)
        self._window = 0 if recurrent else llama.llama_model_n_swa(model)
        params.n_seq_max = 2 if recurrent else _BRANCHES + bool(self._window)
        params.kv_unified = params.swa_full = True
        params.n_outputs_max = params.n_outputs_max_per_seq = _MAX_OUTPUTS
        self._threads = params.n_threads = params.n_threads_batch = threads
        params.flash_attn_type = int(flash)
        self._weights = weights
        self._layer = int(STATE_DEPTH * llama.llama_model_n_layer(model))
        self._gives_states = metadata(model, "general.architecture") in _GIVE_STATES and not recurrent
        self._open(context if recurrent or self._window else min(context, _FIRST_CELLS))
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self.held: list[int] = []
        self._tree: Tree | None = None
        self._check: Callable[[], None] | None = None
        self._first = 0  # the index, among the tokens last given, of the last batch's first
        self._process(_PROBE, [])
        snapshot = len(self.snapshot()) if recurrent else 0
        self._format = None if recurrent and llama.llama_model_n_swa(model) else self._learn_format(recurrent=recurrent)
        self._clear()
        # A recurrent state is stored as llama.cpp wrote it.
        more = f", {snapshot} recurrent of llama.cpp {VERSION}" * recurrent
        self.capabilities = Capabilities(
            context=context,
            kv_layout=f"ggml f16 {self._format.layers}{more}" if self._format else None,
            layers=self._format.layers if self._format else Layers(),
            snapshot_bytes=snapshot,
            branches=1 if recurrent else _BRANCHES,
            state_width=llama.llama_model_n_embd(model) if self._gives_states else 0,
        )

    def feed(self, tokens: Sequence[int], outputs: Sequence[int] = ()) -> LogitRows:
        self._reserve(len(tokens))
        rows = []
        start = 0
        while start < len(tokens):
            wanted = [index - start for index in outputs if start <= index < start + _BATCH]
            end = start + (wanted[_MAX_OUTPUTS] if len(wanted) > _MAX_OUTPUTS else _BATCH)
            logits = self._process(tokens[start:end], wanted[:_MAX_OUTPUTS])
            self._first = start
            if start == 0 and end >= len(tokens):
                return self._logits(logits)
            rows.append(logits.copy())
            start = end
        return self._logits(np.concatenate(rows) if rows else np.empty((0, self._vocabulary), np.float32))

    def verify(self, tokens: Sequence[int], parents: Sequence[int], outputs: Sequence[int]) -> LogitRows:
        self._reserve(len(tokens))
        tree = Tree(tokens, parents)
        self.feed(tokens[: tree.first])
        for sequence in range(1, tree.branches):
            llama.llama_memory_seq_cp(self._memory, _MAIN, sequence, -1, -1)
        self._tree = tree
        self._first = tree.first
        return self._logits(self._process(tree.tokens, [index - tree.first for index in outputs], tree))

    def keep(self, last: int) -> None:
        tree = self._tree
        assert tree
        start = len(self.held)
        path = tree.path(last - tree.first)
        winner = tree.sequences[path[-1]][0]
        shared = sum(tree.sequences[index][0] == _MAIN for index in path)
        if shared < len(tree.tokens):
            llama.llama_memory_seq_rm(self._memory, _MAIN, start + shared, -1)
        if winner != _MAIN:
            llama.llama_memory_seq_cp(self._memory, winner, _MAIN, start + shared, start + len(path))
        for sequence in range(1, tree.branches):
            llama.llama_memory_seq_rm(self._memory, sequence, -1, -1)
        self._hold([tree.tokens[index] for index in path])
        self._tree = None

    def states(self, indices: Sequence[int]) -> Array:
        pointer = llama.llama_get_embeddings_layer_inp(self._context, self._layer)
        states = np.ctypeslib.as_array(pointer, (_BATCH, self.capabilities.state_width))
        return np.asarray(states[np.subtract(indices, self._first)])

    def truncate(self, length: int) -> None:
        if self._tree:  # an interrupt came before `keep`
            self._clear()
        if length >= len(self.held):
            return
        if not (length and llama.llama_memory_seq_rm(self._memory, _MAIN, length, -1)):
            self._clear()
        if self._window:
            llama.llama_memory_seq_rm(self._memory, _PIN, length, -1)
        del self.held[length:]

    def snapshot(self) -> Array:
        return self._read(_MAIN, _RECURRENT_ONLY)

    def restore(self, length: int, snapshot: Any) -> None:
        self._write(snapshot, _MAIN, _RECURRENT_ONLY)
        self.truncate(length)

    def save(self, start: int, end: int) -> KV:
        assert self._format
        return self._format.unpack(self._states(start, end))

    def load(self, tokens: Sequence[int], kv: KV) -> None:
        assert self._format
        self._reserve(len(tokens))
        size = _LOAD_TOKENS if kv.snapshot is None else len(tokens)
        for start in range(0, len(tokens), size):
            part = kv.span(start, start + size)
            own = tokens[start : start + size]
            halved = KV(as_half(part.keys), as_half(part.values), part.snapshot)
            self._write(self._format.pack(halved, own, len(self.held)), _SCRATCH)
            llama.llama_memory_seq_cp(self._memory, _SCRATCH, _MAIN, -1, -1)
            llama.llama_memory_seq_rm(self._memory, _SCRATCH, -1, -1)
            self._hold(own)

    def keys_at(self, token: int, position: int) -> Array:
        self._clear()
        self.held.extend([0] * position)  # which only sets where the batch starts
        self._process([token], [])
        keys = self.save(position, position + 1).keys
        self._clear()
        return keys

    def watch(self, check: Callable[[], None] | None) -> None:
        self._check = check

    def reserve_core(self, wanted: bool) -> None:
        threads = self._params.n_threads = self._params.n_threads_batch = max(1, self._threads - wanted)
        llama.llama_set_n_threads(self._context, threads, threads)

    def release_thread(self) -> None:
        dismiss_team()

    def close(self) -> None:
        self._free()

    def _open(self, cells: int) -> None:
        """Makes a context with room for so many tokens."""
        self._params.n_ctx = cells
        with self._weights.lock:
            context = llama.llama_init_from_model(self._weights.model, self._params)
        if not context:
            raise InputError(f"llama.cpp cannot make a context of {cells} tokens: {last_error()}")
        if adapter := self._weights.adapter:
            adapters = (llama.llama_adapter_lora_p_ctypes * 1)(adapter)
            llama.llama_set_adapters_lora(context, adapters, 1, (ctypes.c_float * 1)(1.0))
        if self._gives_states:
            llama.llama_set_embeddings_layer_inp(context, self._layer, True)
        self._cells = cells
        self._context = context
        self._memory = llama.llama_get_memory(context)
        self._batch = llama.llama_batch_ext_init(context)
        self._free = weakref.finalize(self, _free, self._batch, context)

    def _reserve(self, tokens: int) -> None:
        """Moves to a larger context if this one has no room for so many more tokens."""
        needed = min(len(self.held) + tokens, self.capabilities.context)
        if needed <= self._cells:
            return
        state = self._read(_MAIN)
        free_smaller = self._free
        try:
            self._open(min(1 << (needed - 1).bit_length(), self.capabilities.context))
            free_smaller()
            self._write(state, _MAIN)
        except BaseException:
            self._clear()
            raise

    def _logits(self, outputs: Array) -> LogitRows:
        if not (embeddings := self._weights.embeddings):
            return outputs
        head = embeddings.output
        product = partial(head.times, threads=self._params.n_threads)
        return [DeferredLogits(len(head), partial(product, state)) for state in outputs.copy()]

    def _hold(self, tokens: Sequence[int]) -> None:
        if self._window:
            llama.llama_memory_seq_cp(self._memory, _MAIN, _PIN, len(self.held), len(self.held) + len(tokens))
        self.held.extend(tokens)

    def _clear(self) -> None:
        llama.llama_memory_clear(self._memory, False)
        self.held.clear()
        self._tree = None

    def _process(self, tokens: Sequence[int], outputs: Sequence[int], tree: Tree | None = None) -> Array:
        check_process()
        if self._check:
            self._check()
        position = llama.llama_pos()
        llama.llama_batch_ext_clear(self._batch)
        vectors = self._weights.embeddings.input.rows(tokens) if self._weights.embeddings and tokens else None
        for index, token in enumerate(tokens):
            first, *others = tree.sequences[index] if tree else [_MAIN]
            if vectors is None:
                llama.llama_batch_ext_add_token(self._batch, first, token)
            else:
                vector = ctypes.pointer(ctypes.c_float.from_buffer(vectors.data, index * vectors.strides[0]))
                llama.llama_batch_ext_add_embd(self._batch, first, llama.llama_embd(vector, 1, vectors.shape[1]))
            for sequence in others:
                llama.llama_batch_ext_add_seq(self._batch, index, sequence)
            position.value = len(self.held) + (tree.depths[index] if tree else index)
            llama.llama_batch_ext_set_pos(self._batch, index, ctypes.byref(position))
        for index in outputs:
            llama.llama_batch_ext_set_output_logits(self._batch, index, True)
        try:
            if llama.llama_process(self._context, _DECODE, self._batch):
                raise PlanError(f"llama.cpp failed at token {len(self.held)}: {last_error()}")
            self._hold(() if tree else tokens)
        except BaseException:
            # An interrupt arrives as the call returns, when the cache has tokens that `held` lacks.
            self._clear()
            raise
        if not outputs:
            return np.empty((0, self._vocabulary), np.float32)
        return np.ctypeslib.as_array(llama.llama_get_logits(self._context), (len(outputs), self._vocabulary))

    def _states(self, start: int, end: int) -> list[Array]:
        """llama.cpp saves only the cells that the last one sees, so a span is halved until none is missing."""
        assert self._format
        state = self._span(start, end)
        middle = (start + end) // 2
        if len(state) == self._format.size(end - start):
            return [state]
        if middle == start:
            raise PlanError(f"llama.cpp no longer has the KV of token {start}")
        return self._states(start, middle) + self._states(middle, end)

    def _span(self, start: int, end: int) -> Array:
        llama.llama_memory_seq_cp(self._memory, _MAIN, _SCRATCH, start, end)
        state = self._read(_SCRATCH)
        llama.llama_memory_seq_rm(self._memory, _SCRATCH, -1, -1)
        return state

    def _read(self, sequence: int, flags: int = 0) -> Array:
        check_process()
        state = np.empty(llama.llama_state_seq_get_size_ext(self._context, sequence, flags), np.uint8)
        llama.llama_state_seq_get_data_ext(self._context, state.ctypes.data_as(_BYTES), len(state), sequence, flags)
        return state

    def _write(self, state: Array, sequence: int, flags: int = 0) -> None:
        check_process()
        data = state.ctypes.data_as(_BYTES)
        if not llama.llama_state_seq_set_data_ext(self._context, data, len(state), sequence, flags):
            raise PlanError(f"llama.cpp refused a KV chunk: {last_error()}")

    def _learn_format(self, recurrent: bool) -> StateFormat | None:
        found = StateFormat.learn(self._span(0, len(_PROBE)), _PROBE, caches=1 + bool(self._window))
        return found if found and bool(found.snapshot_bytes) == recurrent else None


def _free(batch: Any, context: Any) -> None:
    llama.llama_batch_ext_free(batch)
    llama.llama_free(context)
