"""How the system message puts the task and the tools."""

from collections.abc import Sequence

from agentx.artifacts.manifest import Spelling
from agentx.artifacts.records import Tool

_TASK = "Reply to each request with the tool calls that carry it out, one a line, or with none if no tool fits."
_REFERENCES = "$1 is the result of call 1."
_MAX_SUMMARY = 300  # characters


def task_text(tools: Sequence[Tool], spellings: Sequence[Spelling]) -> str:
    lines = [_line(tool, spelling) for tool, spelling in zip(tools, spellings, strict=True)]
    return f"{_TASK} {_REFERENCES}\nTools:\n" + "\n".join(lines)


def _line(tool: Tool, spelling: Spelling) -> str:
    keys = "" if spelling.form == "bare" or not spelling.keys else f" ({', '.join(spelling.keys.values())})"
    return spelling.name + keys + (f": {tool.summary[:_MAX_SUMMARY].rstrip('.')}" if tool.summary else "")
