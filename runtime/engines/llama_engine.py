"""One llama.cpp context.

Sequence 0 holds the tokens. A tree's other branches borrow the further sequences, and spans of KV go in and out
through sequence 1.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.artifacts.errors import InputError, PlanError
from agentx.runtime.engines.base import KV, MAX_STATES, MAX_TREE, Capabilities
from agentx.runtime.engines.llama_library import as_half, dismiss_team, last_error, llama
from agentx.runtime.engines.llama_state import StateFormat
from agentx.runtime.engines.llama_tree import Tree

_MAIN, _SCRATCH = 0, 1
_DECODE = 1
_BATCH = MAX_STATES
_BRANCHES = 6
_MAX_OUTPUTS = 64  # rows of logits in one batch, which llama.cpp reserves memory for
_LOAD_TOKENS = 256  # a span is loaded in parts, to bound the copy that it needs
_STATE_DEPTH = 0.85  # of the layers
# Asking for a layer's input aborts the process unless the architecture's graph marks it, as these do.
_GIVE_STATES = {b"llama", b"granite", b"qwen3", b"qwen3moe", b"gemma4", b"gpt-oss"}
_BYTES = ctypes.POINTER(ctypes.c_uint8)


class LlamaEngine:
    def __init__(self, owner: object, model: Any, context: int, flash: bool, threads: int) -> None:
        params = llama.llama_context_default_params()
        params.n_ctx, params.n_batch, params.n_ubatch = context, _BATCH, _BATCH
        recurrent = llama.llama_model_is_recurrent(model) or llama.llama_model_is_hybrid(model)
        params.n_seq_max, params.kv_unified, params.swa_full = 2 if recurrent else _BRANCHES, True, True
        params.n_outputs_max = params.n_outputs_max_per_seq = _MAX_OUTPUTS
        self._threads = params.n_threads = params.n_threads_batch = threads
        params.flash_attn_type = int(flash)
        self._owner = owner  # the weights must outlive the context
        self._context = llama.llama_init_from_model(model, params)
        if not self._context:
            raise InputError(f"llama.cpp cannot make a context of {context} tokens: {last_error()}")
        self._batch = llama.llama_batch_ext_init(self._context)
        self._free = weakref.finalize(self, _free, self._batch, self._context)
        self._memory = llama.llama_get_memory(self._context)
        self._vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model))
        self.held: list[int] = []
        self._tree: Tree | None = None
        self._check: Callable[[], None] | None = None
        self._first = 0  # the index, among the tokens last given, of the last batch's first
        self._layer = int(_STATE_DEPTH * llama.llama_model_n_layer(model))
        if states := _architecture(model) in _GIVE_STATES:
            llama.llama_set_embeddings_layer_inp(self._context, self._layer, True)
        self._format = None if recurrent or llama.llama_model_n_swa(model) else self._learn_format()
        self.capabilities = Capabilities(
            context=context,
            rollback=not recurrent,
            kv_layout=self._format.layout if self._format else None,
            kv_bytes_per_token=self._format.bytes_per_token if self._format else 0,
            branches=1 if recurrent else _BRANCHES,
            state_width=llama.llama_model_n_embd(model) if states else 0,
        )

    def feed(self, tokens: Sequence[int], outputs: Sequence[int] = ()) -> Array:
        rows, start = [], 0
        while start < len(tokens):
            wanted = [index - start for index in outputs if start <= index < start + _BATCH]
            end = start + (wanted[_MAX_OUTPUTS] if len(wanted) > _MAX_OUTPUTS else _BATCH)
            logits, self._first = self._process(tokens[start:end], wanted[:_MAX_OUTPUTS]), start
            if start == 0 and end >= len(tokens):
                return logits
            rows.append(logits.copy())
            start = end
        return np.concatenate(rows) if rows else np.empty((0, self._vocabulary), np.float32)

    def verify(self, tokens: Sequence[int], parents: Sequence[int], outputs: Sequence[int]) -> Array:
        first = max(0, min(len(tokens) - MAX_TREE - 1, (len(tokens) - 1) // _BATCH * _BATCH))
        self.feed(tokens[:first])
        tree = Tree(tokens[first:], [parent - first for parent in parents[first:]])
        for sequence in range(1, tree.branches):
            llama.llama_memory_seq_cp(self._memory, _MAIN, sequence, -1, -1)
        self._tree, self._first = tree, first
        return self._process(tree.tokens, [index - first for index in outputs], tree)

    def keep(self, last: int) -> None:
        assert self._tree
        tree, start, last = self._tree, len(self.held), last - self._first
        path, winner = tree.path(last), tree.sequences[last][0]
        shared = sum(tree.sequences[index][0] == _MAIN for index in path)
        if shared < len(tree.tokens):
            llama.llama_memory_seq_rm(self._memory, _MAIN, start + shared, -1)
        if winner != _MAIN:
            llama.llama_memory_seq_cp(self._memory, winner, _MAIN, start + shared, start + len(path))
        for sequence in range(1, tree.branches):
            llama.llama_memory_seq_rm(self._memory, sequence, -1, -1)
        self.held.extend(tree.tokens[index] for index in path)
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
        if not (length and self.capabilities.rollback and llama.llama_memory_seq_rm(self._memory, _MAIN, length, -1)):
            self._clear()
        del self.held[length:]

    def save(self, start: int, end: int) -> KV:
        assert self._format
        return self._format.unpack(self._state(start, end))

    def load(self, tokens: Sequence[int], kv: KV) -> None:
        assert self._format
        for start in range(0, len(tokens), _LOAD_TOKENS):
            end = start + _LOAD_TOKENS
            part = kv.span(start, end)
            state = self._format.pack(KV(as_half(part.keys), as_half(part.values)), len(self.held))
            if not llama.llama_state_seq_set_data(self._context, state.ctypes.data_as(_BYTES), len(state), _SCRATCH):
                raise PlanError(f"llama.cpp refused a piece of KV: {last_error()}")
            llama.llama_memory_seq_cp(self._memory, _SCRATCH, _MAIN, -1, -1)
            llama.llama_memory_seq_rm(self._memory, _SCRATCH, -1, -1)
            self.held.extend(tokens[start:end])

    def watch(self, check: Callable[[], None] | None) -> None:
        self._check = check

    def leave_core(self, wanted: bool) -> None:
        threads = max(1, self._threads - wanted)
        llama.llama_set_n_threads(self._context, threads, threads)

    def rest(self) -> None:
        dismiss_team()

    def close(self) -> None:
        self._free()

    def _clear(self) -> None:
        llama.llama_memory_clear(self._memory, False)
        self.held.clear()
        self._tree = None

    def _process(self, tokens: Sequence[int], outputs: Sequence[int], tree: Tree | None = None) -> Array:
        if self._check:
            self._check()
        batch, position = self._batch, llama.llama_pos()
        llama.llama_batch_ext_clear(batch)
        for index, token in enumerate(tokens):
            first, *others = tree.sequences[index] if tree else [_MAIN]
            llama.llama_batch_ext_add_token(batch, first, token)
            for sequence in others:
                llama.llama_batch_ext_add_seq(batch, index, sequence)
            position.value = len(self.held) + (tree.depths[index] if tree else index)
            llama.llama_batch_ext_set_pos(batch, index, ctypes.byref(position))
        for index in outputs:
            llama.llama_batch_ext_set_output_logits(batch, index, True)
        try:
            if llama.llama_process(self._context, _DECODE, batch):
                raise PlanError(f"llama.cpp failed at token {len(self.held)}: {last_error()}")
            self.held.extend(() if tree else tokens)
        except BaseException:
            # An interrupt arrives as the call returns, when the cache has tokens that `held` lacks.
            self._clear()
            raise
        if not outputs:
            return np.empty((0, self._vocabulary), np.float32)
        return np.ctypeslib.as_array(llama.llama_get_logits(self._context), (len(outputs), self._vocabulary))

    def _state(self, start: int, end: int) -> Array:
        llama.llama_memory_seq_cp(self._memory, _MAIN, _SCRATCH, start, end)
        state = np.empty(llama.llama_state_seq_get_size(self._context, _SCRATCH), np.uint8)
        llama.llama_state_seq_get_data(self._context, state.ctypes.data_as(_BYTES), len(state), _SCRATCH)
        llama.llama_memory_seq_rm(self._memory, _SCRATCH, -1, -1)
        return state

    def _learn_format(self) -> StateFormat | None:
        self._process([0, 0], [])
        state = self._state(0, 2)
        self._clear()
        return StateFormat.learn(state)


def _architecture(model: Any) -> bytes:
    name = ctypes.create_string_buffer(128)
    llama.llama_model_meta_val_str(model, b"general.architecture", name, len(name))
    return name.value


def _free(batch: Any, context: Any) -> None:
    llama.llama_batch_ext_free(batch)
    llama.llama_free(context)
