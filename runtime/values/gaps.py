"""A gap is an argument that a call needs, and for which nothing usable was said."""

from dataclasses import dataclass

from agentx.artifacts.records import Json


@dataclass(frozen=True)
class Gap:
    key: str  # of the tool's argument
    said: str = ""  # the user's words for it, if there are some that cannot be used
    is_unclear: bool = False  # whether those words are not understood. If not, the tool cannot take their value
    choices: tuple[Json, ...] = ()  # all that the argument can be, if the schema lists them
    minimum: float | None = None
    maximum: float | None = None
