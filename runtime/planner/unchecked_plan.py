"""An unchecked plan is what the model and the resolver have made of a request. It may still lack values."""

from dataclasses import dataclass

from agentx.runtime.decoding.loop import Decoded
from agentx.runtime.grammar.value_constraints import UnlistedValueError, ValueConstraints
from agentx.runtime.values.gaps import Gap, Resolution


@dataclass(frozen=True)
class UncheckedPlan:
    resolution: Resolution
    decoded: Decoded
    unlisted: UnlistedValueError | None = None  # for a value that the device does not list, which is then a gap too
    asked: str = ""  # the request that it was made for, if this one only answers a question

    @classmethod
    def of(
        cls, resolution: Resolution, decoded: Decoded, constraints: ValueConstraints | None, made: int = 0
    ) -> "UncheckedPlan":
        """Spells values as the device lists them."""
        for at, (call, gaps) in enumerate(zip(resolution.calls, resolution.gaps, strict=True)):
            try:
                settled = constraints.settle(call, made + at) if constraints and not gaps else call
            except UnlistedValueError as error:
                is_first = resolution.incomplete is None or at < resolution.incomplete
                resolution = resolution.with_call(at, call, [Gap(error.key, choices=error.suggested)])
                return cls(resolution, decoded, error if is_first else None)
            resolution = resolution.with_call(at, settled, gaps)
        return cls(resolution, decoded)
