"""The optimiser is Muon, with an exponential moving average of the weights.

Muon makes each matrix's update orthogonal, and so learns more from each token than Adam. The factors of one shape are
stacked, so that a step is a few large operations and not thousands of small ones.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from agentx.artifacts.arrays import Array, Arrays

_LEARNING_RATE = 4.55e-4  # the root mean square of an update, at the full rate
_MOMENTUM = 0.8
_AVERAGE = 0.99  # the share of the average that a step leaves
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # the coefficients that Muon's authors give
_ITERATIONS = 5
_DAMPING = 1e-5  # which is more than the rounding of a Gram matrix
_STACKED = 15  # matrices, which a CPU's cache can hold
_SAVED = ("master", "momentum", "average")


@dataclass(frozen=True)
class _Stack:
    weights: list[nn.Parameter]
    working: Tensor  # in the network's type. The weights are views of it
    master: Tensor  # in float32, since bfloat16 would lose small updates
    momentum: Tensor
    average: Tensor

    @classmethod
    def of(cls, weights: list[nn.Parameter], dtype: torch.dtype) -> "_Stack":
        master = torch.stack([_wide(weight.detach()).float() for weight in weights])
        working = master.to(dtype, copy=True)
        for weight, view in zip(weights, working, strict=True):
            weight.data = view if view.shape == weight.shape else view.T
        return cls(weights, working, master, torch.zeros_like(working), master.clone())

    def take_gradient(self) -> Tensor:
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in self.weights]
        for weight in self.weights:
            weight.grad = None
        return torch.stack(list(map(_wide, gradients)))


class Optimizer:
    def __init__(self, weights: Sequence[nn.Parameter], dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[_wide(weight).shape].append(weight)
        batches = [each[at : at + _STACKED] for each in by_shape.values() for at in range(0, len(each), _STACKED)]
        self._weights = weights
        self._stacks = [_Stack.of(each, dtype) for each in batches]
        self._steps = 0

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Applies and clears the gradients, whose norm is first clipped to 1."""
        gradients = [stack.take_gradient() for stack in self._stacks]
        scale = 1 / max(1.0, float(nn.utils.get_total_norm(gradients)))
        self._steps += 1
        kept = min(_AVERAGE, self._steps / (9 + self._steps))  # so that the first steps soon fade
        for stack, gradient in zip(self._stacks, gradients, strict=True):
            stack.momentum.mul_(_MOMENTUM).add_(gradient, alpha=scale)
            nesterov = gradient.add_(stack.momentum, alpha=_MOMENTUM / scale).float()
            size = rate * _LEARNING_RATE * nesterov.shape[2] ** 0.5
            stack.master.baddbmm_(_whitening(nesterov), nesterov, alpha=-size)
            stack.average.lerp_(stack.master, 1 - kept)
            stack.working.copy_(stack.master)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Has the network use the average for a while."""
        for stack in self._stacks:
            stack.working.copy_(stack.average)
        yield
        for stack in self._stacks:
            stack.working.copy_(stack.master)

    def average(self) -> list[Array]:
        """Returns the average of each weight, in their order."""
        found = {}
        for stack in self._stacks:
            for weight, wide in zip(stack.weights, stack.average.cpu().numpy(), strict=True):
                found[id(weight)] = (wide if wide.shape == weight.shape else wide.T).copy()
        return [found[id(weight)] for weight in self._weights]

    def state(self) -> Arrays:
        stacks = enumerate(self._stacks)
        arrays = {f"{name} {at}": getattr(stack, name).float().cpu().numpy() for at, stack in stacks for name in _SAVED}
        return arrays | {"steps": np.array([self._steps])}

    def restore(self, state: Arrays) -> None:
        self._steps = int(state["steps"][0])
        for at, stack in enumerate(self._stacks):
            for name in _SAVED:
                getattr(stack, name).copy_(torch.tensor(state[f"{name} {at}"]))
            stack.working.copy_(stack.master)


def _wide(matrix: Tensor) -> Tensor:
    return matrix.T if matrix.shape[0] > matrix.shape[1] else matrix


def _whitening(wide: Tensor) -> Tensor:
    """Returns for each matrix the small one that, multiplied with it, moves all its singular values near to 1.

    This is the Newton-Schulz iteration, run on the Gram matrix.
    """
    gram = wide @ wide.mT
    squared_norm = gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-20
    identity = torch.eye(gram.shape[1], device=gram.device)
    gram = gram / squared_norm + _DAMPING * identity
    product = identity / squared_norm.sqrt()
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic) + linear * identity
        product = factor @ product
        gram = factor @ gram @ factor
    return product
