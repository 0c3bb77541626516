"""llama.cpp loads a GGUF file's weights, or only its vocabulary, and LoRA adapters for those weights."""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from agentx.artifacts.errors import InputError
from agentx.runtime.engines.base import Engine, Model, ModelFacts
from agentx.runtime.engines.llama.engine import LlamaEngine, Weights
from agentx.runtime.engines.llama.headless import ARCHITECTURES, Embeddings, headless_copy
from agentx.runtime.engines.llama.library import VERSION, check_process, last_error, llama, metadata
from agentx.runtime.engines.llama.tokenizer import LlamaTokenizer
from agentx.runtime.engines.machine import processor
from agentx.runtime.engines.snapshots import Snapshots


class LlamaModel:
    modes = ("plain", "flash")

    def __init__(self, path: Path, threads: int, *, vocab_only: bool = False, headless: bool = False) -> None:
        """With `headless`, logits are computed only as they are asked for, if the model and the machine allow that."""
        check_process()
        gpu = bool(llama.llama_supports_gpu_offload())
        headless = headless and not gpu
        self.threads = threads
        self._engines: weakref.WeakSet[LlamaEngine] = weakref.WeakSet()
        self._embeddings: Embeddings | None = None
        self._model = self._text = _load(path, vocab_only=vocab_only or headless)
        with ThreadPoolExecutor(1) as beside:
            layers = beside.submit(self._load_layers, path) if headless else None
            self.tokenizer = LlamaTokenizer(llama.llama_model_get_vocab(self._text))
        # The tokenizer reads the model's memory, and a renderer may keep it after a text model has been dropped.
        owner = self.tokenizer if vocab_only or headless else self
        self._free = weakref.finalize(owner, llama.llama_model_free, self._text)
        if layers:
            self._model = layers.result()
            self._free = weakref.finalize(self, llama.llama_model_free, self._model)
        # llama.cpp keeps a list of a model's adapters, which each new context reads. It has no lock of its own.
        self._lock = threading.RLock()
        self.facts = self._facts()
        build = f"llama.cpp {VERSION}, {llama.llama_print_system_info().decode()}"
        self.build = f"{build}, {processor()}, {'GPU' if gpu else 'no GPU'}"

    def engine(self, context: int, mode: str) -> Engine:
        return self._engine(self, None, context, mode)

    def with_adapter(self, path: Path) -> Model:
        return _AdaptedModel(self, path)

    def close(self) -> None:
        for engine in list(self._engines):
            engine.close()
        self._embeddings = None
        self._free()

    def _load_layers(self, path: Path) -> Any:
        if (architecture := metadata(self._text, "general.architecture")) not in ARCHITECTURES:
            return _load(path, vocab_only=False)
        with headless_copy(path, architecture) as (copy, self._embeddings):
            return _load(copy, vocab_only=False)

    def _engine(self, owner: "LlamaModel | _AdaptedModel", adapter: Any, context: int, mode: str) -> Engine:
        weights = Weights(owner, self._model, adapter, self._embeddings, self._lock)
        engine = LlamaEngine(weights, context, flash=mode == "flash", threads=self.threads)
        self._engines.add(engine)
        owner._engines.add(engine)
        return Snapshots(engine) if engine.capabilities.snapshot_bytes else engine

    def _stated_context(self) -> int:
        architecture = metadata(self._text, "general.architecture")
        return int(metadata(self._text, f"{architecture}.context_length") or 0)

    def _facts(self) -> ModelFacts:
        vocab = llama.llama_model_get_vocab(self._text)
        pieces = self.tokenizer.pieces
        template, for_tools = (llama.llama_model_chat_template(self._text, name) for name in (None, b"tool_use"))
        bos, eos = llama.llama_vocab_bos(vocab), llama.llama_vocab_eos(vocab)
        stops = frozenset(t for t in self.tokenizer.controls if llama.llama_vocab_is_eog(vocab, t))
        return ModelFacts(
            quantisation=llama.llama_ftype_name(llama.llama_model_ftype(self._model)).decode().lower(),
            # Without the weights, llama.cpp leaves the model's shape unread.
            context=llama.llama_model_n_ctx_train(self._model) or self._stated_context(),
            chat_template=template.decode(errors="replace") if template else None,
            bos=pieces[bos].decode(errors="replace") if bos >= 0 else "",
            eos=pieces[eos].decode(errors="replace") if eos >= 0 else "",
            adds_bos=bool(llama.llama_vocab_get_add_bos(vocab)),
            stops=stops,
            tool_template=for_tools.decode(errors="replace") if for_tools else None,
        )


class _AdaptedModel:
    def __init__(self, base: LlamaModel, path: Path) -> None:
        check_process()
        with base._lock:
            self._adapter = llama.llama_adapter_lora_init(base._model, bytes(path))
        if not self._adapter:
            raise InputError(f"{path}: llama.cpp cannot load this adapter: {last_error()}")
        self._base = base
        self._engines: weakref.WeakSet[LlamaEngine] = weakref.WeakSet()
        self._free = weakref.finalize(self, _free_adapter, self._adapter, base._lock, base._free.peek)
        self.facts = base.facts
        self.tokenizer = base.tokenizer
        self.modes = base.modes
        self.threads = base.threads
        self.build = base.build

    def engine(self, context: int, mode: str) -> Engine:
        return self._base._engine(self, self._adapter, context, mode)

    def with_adapter(self, path: Path) -> Model:
        return self._base.with_adapter(path)

    def close(self) -> None:
        for engine in list(self._engines):
            engine.close()
        self._free()


def _load(path: Path, *, vocab_only: bool) -> Any:
    params = llama.llama_model_default_params()
    params.vocab_only = vocab_only
    params.n_gpu_layers = -1 if llama.llama_supports_gpu_offload() else 0
    # A mapped file ends the process if it is copied over, and is resident twice where the CPU kernels repack it.
    params.load_mode = llama.LLAMA_LOAD_MODE_NONE
    params.lazy_mode = llama.LLAMA_LAZY_MODE_OFF
    # A prompt is tokenised in segments, and SentencePiece would start each with a space.
    overrides = (llama.llama_model_kv_override * 2)()
    overrides[0].tag = llama.LLAMA_KV_OVERRIDE_TYPE_BOOL
    overrides[0].key = b"tokenizer.ggml.add_space_prefix"
    params.kv_overrides = overrides
    if not (model := llama.llama_model_load_from_file(bytes(path), params)):
        raise InputError(f"{path}: llama.cpp cannot load this model: {last_error()}")
    return model


def _free_adapter(adapter: Any, lock: AbstractContextManager[object], has_model: Callable[[], object]) -> None:
    """llama.cpp frees a model's adapters with the model, so this one may be gone already."""
    with lock:
        if has_model():
            llama.llama_adapter_lora_free(adapter)
