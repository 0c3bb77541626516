"""The names that tools from several servers go by. A build and a run must agree on them."""

import re
from collections import Counter
from collections.abc import Sequence


def plain_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip("_")


def numbered(servers: Sequence[str]) -> list[str]:
    """A server whose name an earlier one has gets a number."""
    counts = [servers[: at + 1].count(name) for at, name in enumerate(servers)]
    return [f"{name}{count}" if count > 1 else name for name, count in zip(servers, counts, strict=True)]


def qualify(offered: Sequence[tuple[str, str]]) -> list[str]:
    """For each server and tool: the tool's own name, behind the server's where another server has that name too."""
    servers = Counter(name for _, name in set(offered))
    return [f"{plain_name(server)}_{name}" if servers[name] > 1 else name for server, name in offered]
