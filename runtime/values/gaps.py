"""A gap is an argument that a call needs, and for which nothing usable was said."""

from collections.abc import Sequence
from dataclasses import dataclass

from agentx.artifacts.records import Call, Json, Missing, Schema

_MAX_SAID = 80  # characters


@dataclass(frozen=True)
class Gap:
    key: str  # of the tool's argument
    said: str = ""  # the user's words for it, if there are some that cannot be used
    is_unclear: bool = False  # whether those words are not understood. If not, the tool cannot take their value
    choices: tuple[Json, ...] = ()  # all that the argument can be, if the schema lists them
    minimum: float | None = None
    maximum: float | None = None

    @classmethod
    def of(cls, key: str, schema: Schema, said: str = "", *, is_unclear: bool = False) -> "Gap":
        """Takes the choices and the range from the flat schema of the value that is lacking."""
        choices = tuple(each for each in schema.get("enum", ()) if each is not None)
        return cls(key, said[:_MAX_SAID], is_unclear, choices, schema.get("minimum"), schema.get("maximum"))


@dataclass(frozen=True)
class Resolution:
    """A resolution has a plan's calls with their values, and for each call the arguments that it lacks."""

    calls: Sequence[Call] = ()
    gaps: Sequence[tuple[Gap, ...]] = ()

    @property
    def incomplete(self) -> int | None:
        """Returns the place of the first call that has gaps."""
        return next((at for at, gaps in enumerate(self.gaps) if gaps), None)

    @property
    def missing(self) -> Missing | None:
        at = self.incomplete
        return None if at is None else Missing(self.calls[at].name, tuple(gap.key for gap in self.gaps[at]))

    def with_call(self, at: int, call: Call, gaps: Sequence[Gap]) -> "Resolution":
        calls = [*self.calls[:at], call, *self.calls[at + 1 :]]
        return Resolution(calls, [*self.gaps[:at], tuple(gaps), *self.gaps[at + 1 :]])
