"""Drafting decides which drafters run on this device, from the time that each has saved and cost."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from time import perf_counter

from agentx.artifacts.arrays import Arrays
from agentx.artifacts.errors import InputError
from agentx.runtime.decoding.drafts.blend import SOURCES, Blend, Drafter, Rates
from agentx.runtime.decoding.drafts.states import StateDrafter, StateIndex, unit_states
from agentx.runtime.decoding.drafts.tree import Node, grow
from agentx.runtime.engines.base import Capabilities, Engine
from agentx.runtime.engines.costs import CostCurve
from agentx.runtime.grammar.matcher import GrammarMatcher
from agentx.runtime.predictor.token_prior import NO_PRIOR, TokenPrior

DEFAULT_DRAFTERS = ("prior", "suffix", "copy", "hidden")
# A drafter's balance is the time that it has saved, in plain steps.
_FIRST_BALANCE = 10.0
_MAX_BALANCE = 50.0
_MAX_LOSS = 4.0  # in one request
_ALLOWANCE = 0.02  # for each request while it is paused, so that it is tried again later


def check_drafters(names: Collection[str]) -> None:
    if unknown := [name for name in names if name not in SOURCES]:
        raise InputError(f'there is no drafter "{unknown[0]}"; there are {", ".join(SOURCES)}')


class Drafting:
    """What it learns stays in memory, for as long as its agent lives."""

    def __init__(
        self,
        tables: Arrays | None,
        states: Arrays | None,
        curve: CostCurve,
        capabilities: Capabilities,
        names: Collection[str],
    ) -> None:
        self.curve = curve
        self.branches = capabilities.branches
        self.pads = not capabilities.snapshot_bytes  # since recurrent layers pay for each token that is taken back
        self.rates = Rates(tables)
        self.balances = {name: _FIRST_BALANCE for name in names if name != "hidden" or capabilities.state_width}
        self._floors: dict[str, float] = {}
        self._states = StateIndex(states, capabilities.state_width)

    def start(
        self, prior: Callable[[Sequence[int]], TokenPrior] | None, makers: Mapping[str, Callable[[], Drafter]]
    ) -> "Speculation":
        """Starts a request. A drafter that has cost this machine more time than it saved is left out."""
        makers = {**makers, "hidden": lambda: StateDrafter(self._states)}
        for name in [name for name, balance in self.balances.items() if balance <= 0]:
            self.balances[name] += _ALLOWANCE
        # One request in which the model loses its way must not pause a good drafter.
        self._floors = {name: balance - _MAX_LOSS for name, balance in self.balances.items()}
        drafters = {name: make() for name, make in makers.items() if self.balances.get(name, 0) > 0}
        prior = prior if prior and "prior" in self.balances else lambda _: NO_PRIOR
        return Speculation(self, Blend(prior, drafters, self.rates))

    def credit(self, name: str, seconds: float) -> None:
        if name in self.balances and name != "prior":  # which the sampler needs anyway
            balance = self.balances[name] + seconds / self.curve.cost(1)
            self.balances[name] = min(max(balance, self._floors.get(name, balance)), _MAX_BALANCE)


@dataclass(frozen=True)
class Speculation:
    """A speculation drafts for one request."""

    drafting: Drafting
    blend: Blend

    def draft(self, matcher: GrammarMatcher, pending: int, room: int) -> list[Node]:
        drafting = self.drafting
        return grow(matcher, self.blend.propose, drafting.curve, pending, room, drafting.branches, drafting.pads)

    def padding(self, batch: int, room: int) -> int:
        padding = self.drafting.curve.padded(batch) - batch
        return padding if self.drafting.pads and padding <= room else 0

    def review(self, nodes: list[Node], path: list[int], chosen: list[int], engine: Engine, root: int) -> None:
        """Learns from a step: `chosen` came after each of the nodes on `path`. The root is the batch's token `root`."""
        drafting = self.drafting
        for index, token in zip(path, chosen, strict=True):
            drafting.rates.record(nodes[index].proposals, token)
        if isinstance(hidden := self.blend.drafters.get("hidden"), StateDrafter):
            began = perf_counter()
            hidden.observe(chosen, unit_states(engine, [root + index for index in path]))
            self.blend.seconds["hidden"] += perf_counter() - began
        for index, node in enumerate(nodes):
            drafting.credit(node.source, (index in path) * drafting.curve.cost(1) - drafting.curve.slope)
        while self.blend.seconds:
            name, seconds = self.blend.seconds.popitem()
            drafting.credit(name, -seconds)
