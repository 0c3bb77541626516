"""The names that tools from several servers go by. A build and a run must agree on them."""

import re
from collections import Counter
from collections.abc import Sequence


def plain_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip("_")


def qualify(offered: Sequence[tuple[str, str]]) -> list[str]:
    """For each server and tool: the tool's own name, behind the server's where another server has that name too."""
    servers = Counter(name for _, name in set(offered))
    return [f"{plain_name(server)}_{name}" if servers[name] > 1 else name for server, name in offered]
