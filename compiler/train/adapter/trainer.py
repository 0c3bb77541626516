"""The trainer runs steps of LoRA training on a transformers model."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import peft
import torch
from torch import Tensor
from torch.nn import functional

from agentx.artifacts.arrays import Arrays
from agentx.artifacts.errors import InputError
from agentx.compiler.models.adapters import Factors
from agentx.compiler.models.checkpoint import Checkpoint
from agentx.compiler.models.network import load_network
from agentx.compiler.train.adapter.kernels import ADAPTER, fuse, use_packed_attention
from agentx.compiler.train.adapter.optimizer import Optimizer
from agentx.compiler.train.adapter.packing import Pack
from agentx.runtime.engines.machine import features

_log = logging.getLogger("agentx")
RANK = 64
_TILE = 16  # tokens. The library compiles a kernel for each length, so there should be few
_LOSS_SCALE = 100  # tokens. A fixed divisor gives each token the same weight, whatever else its step holds
_BFLOAT16 = {"avx512_bf16", "bf16"}  # features of a CPU. Without them, bfloat16 is slower than float32


class Score(NamedTuple):
    accuracy: float  # the share of samples whose every token is the likeliest
    loss: float  # for each sample


def best_device() -> tuple[torch.device, torch.dtype]:
    if torch.cuda.is_available() and _computes("cuda"):
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.device("cuda"), torch.bfloat16 if has_bfloat16 else torch.float32
    if torch.backends.mps.is_available() and _computes("mps"):
        return torch.device("mps"), torch.float32
    return torch.device("cpu"), torch.bfloat16 if _BFLOAT16.intersection(features()) else torch.float32


def _computes(device: str) -> bool:
    """Says whether a GPU works. torch also lists one that it has no kernels for, or that has no memory to give."""
    try:
        torch.ones(2, device=device).sum().item()
    except RuntimeError as error:
        _log.warning("Training does without %s, which fails: %s", device.upper(), str(error).partition("\n")[0][:200])
        return False
    return True


@contextmanager
def _reporting_memory() -> Iterator[None]:
    """Turns a lack of memory into an error for the user. On MPS and the CPU, only torch's message tells of it."""
    try:
        yield
    except RuntimeError as error:
        if not any(words in str(error) for words in ("out of memory", "DefaultCPUAllocator")):
            raise
        advice = 'Try a smaller --model or shorter traces. With CUDA_VISIBLE_DEVICES="", it does without a CUDA GPU'
        raise InputError(f"training ran out of memory. {advice}") from None


@_reporting_memory()
def open_trainer(
    checkpoint: Checkpoint,
    shipped: Path,
    modules: Sequence[str],
    threads: int,
    start: Factors | None = None,
    rank: int = RANK,
) -> "Trainer":
    """Returns a trainer on the best device here, for the weights as the `shipped` file has them."""
    torch.set_num_threads(threads)
    device, dtype = best_device()
    return Trainer(load_network(checkpoint, shipped, dtype), modules, device, start, rank)


class Trainer:
    def __init__(
        self, network: Any, modules: Sequence[str], device: torch.device, start: Factors | None, rank: int = RANK
    ) -> None:
        """Adds an adapter to these modules of a frozen network. It begins as `start`, or else changes nothing."""
        rank = len(start[modules[0]][0]) if start else rank
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            peft.inject_adapter_in_model(
                peft.LoraConfig(r=rank, lora_alpha=rank, target_modules=list(modules)), network
            )
        fuse(network)
        self._network = network.to(device).eval()
        self._device = device
        self._modules = modules
        self.device = f"{device.type.upper()} in {str(network.dtype).removeprefix('torch.')}"
        layers = map(network.get_submodule, modules)
        weights = [part[ADAPTER].weight for layer in layers for part in (layer.lora_A, layer.lora_B)]
        if start:
            for weight, factor in zip(weights, (part for name in modules for part in start[name]), strict=True):
                weight.data = torch.tensor(factor, device=device)
        self._optimizer = Optimizer(weights, network.dtype)
        config = network.config
        # A recurrent layer reads its row in order, and a sliding window would need a mask of its own.
        kinds = getattr(config, "layer_types", None) or ["sliding" if getattr(config, "sliding_window", None) else ""]
        self._takes_tries = set(kinds) <= {"", "full_attention"}
        if self._takes_tries:
            use_packed_attention(network)

    @_reporting_memory()
    def step(self, pack: Pack, rate: float) -> list[float]:
        """Learns from a pack, at this share of the full learning rate. Returns each sample's loss before that."""
        losses = functional.cross_entropy(self._logits(pack).float(), self._tensor(pack.targets), reduction="none")
        (losses.sum() / _LOSS_SCALE).backward()  # type: ignore[no-untyped-call]
        self._optimizer.step(rate)
        return [float(each.sum()) for each in losses.detach().cpu().split_with_sizes(pack.lengths)]

    @_reporting_memory()
    def score(self, packs: Iterable[Pack]) -> Score:
        """Scores the adapter as `factors` gives it."""
        right = []
        loss = 0.0
        with torch.no_grad(), self._optimizer.averaged():
            for pack in packs:
                logits = self._logits(pack).float()
                targets = self._tensor(pack.targets)
                loss += functional.cross_entropy(logits, targets, reduction="sum").item()
                hits = (logits.argmax(-1) == targets).cpu().split_with_sizes(pack.lengths)
                right += [bool(each.all()) for each in hits]
        return Score(sum(right) / len(right), loss / len(right))

    def factors(self) -> Factors:
        """Returns the moving average of the adapter, which is better than its last step."""
        arrays = self._optimizer.average()
        return dict(zip(self._modules, zip(arrays[::2], arrays[1::2], strict=True), strict=True))

    def state(self) -> Arrays:
        return self._optimizer.state()

    def restore(self, state: Arrays) -> None:
        self._optimizer.restore(state)

    def _logits(self, pack: Pack) -> Tensor:
        """Returns the logits for each token of each completion."""
        if not self._takes_tries:
            return self._padded_logits(pack)
        dtype = self._network.dtype
        config = self._network.config
        padding = [0] * (-len(pack.tokens) % _TILE)
        mask = torch.where(self._tensor(pack.mask(len(padding))), 0.0, -torch.inf).to(dtype)
        output = self._network(
            input_ids=self._tensor([pack.tokens + padding]),
            attention_mask=mask.repeat(1, config.num_attention_heads // config.num_key_value_heads, 1, 1),
            position_ids=self._tensor([pack.positions + padding]),
            logits_to_keep=self._tensor(pack.outputs),
            use_cache=False,
        )
        return torch.as_tensor(output.logits.squeeze(0))

    def _padded_logits(self, pack: Pack) -> Tensor:
        """Gives each sample a row. The padding comes last, so no token of a sample reads it."""
        rows = np.zeros((len(pack.samples), max(len(sample.inputs) for sample in pack.samples)), np.int64)
        wanted = np.zeros(rows.shape, bool)
        for row, sample in enumerate(pack.samples):
            rows[row, : len(sample.inputs)] = sample.inputs
            wanted[row, len(sample.prompt) - 1 : len(sample.inputs)] = True
        head = self._network.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, inputs: inputs[0][self._tensor(wanted)]):
            return torch.as_tensor(self._network(input_ids=self._tensor(rows), use_cache=False).logits)

    def _tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self._device)
