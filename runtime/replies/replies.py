"""`Replies` words the agent's questions."""

from collections.abc import Mapping, Sequence

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.records import Call, Json, Tool
from agentx.runtime.values.gaps import Gap


class Replies:
    @classmethod
    def of(cls, bundle: Bundle) -> "Replies":
        return cls()

    def question(self, tool: Tool, given: Mapping[str, Json], gaps: Sequence[Gap], request: str) -> str:
        """Asks for the values that a call lacks. It has the `given` arguments already."""
        return f"Which {' and '.join(gap.key.replace('_', ' ') for gap in gaps)} do you mean?"

    def confirmation(self, calls: Sequence[Call], request: str) -> str:
        """Asks whether a best guess is right. The same calls and request always give the same text."""
        return f"Shall I run {', then '.join(call.name for call in calls)}?"
