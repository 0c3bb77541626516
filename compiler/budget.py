"""The budget for stored KV."""

import math
import re

from agentx.artifacts.errors import InputError

_DEFAULT_TOKENS = 12_000
_DEFAULT_CEILING = 2_000_000_000
PIECE_OVERHEAD = 1024  # bytes: a piece's header
TOKEN_OVERHEAD = 4 + PIECE_OVERHEAD // 8  # its id, and a share of the header that the shortest piece still covers
_SIZE = re.compile(r"(\d{1,15}(?:\.\d*)?|\.\d+) *(?:([kmgt])(i)?)?b?", re.IGNORECASE)


def parse_size(size: int | str) -> int:
    match = _SIZE.fullmatch(str(size).strip())
    if not match:
        raise InputError(f'--budget must be a size such as 512MB or 1.5GB, not "{size}"')
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index((match[2] or " ").lower()))


def format_size(size: int) -> str:
    """Rounded up, so that the figure serves as a budget."""
    unit, name = next((u, n) for u, n in ((10**9, "GB"), (10**6, "MB"), (1000, "kB")) if size >= u or n == "kB")
    return f"{math.ceil(size * 10 / unit) / 10:g}{name}"


def default_budget(bytes_per_token: int) -> int:
    return min(_DEFAULT_TOKENS * bytes_per_token, _DEFAULT_CEILING)


def spare_bytes(budget: int, bytes_per_token: int, static: int) -> int:
    """What the budget leaves besides the static prefix and the header of the hidden states."""
    if not bytes_per_token:
        return 0
    needed = static * (bytes_per_token + 4) + 2 * PIECE_OVERHEAD
    if budget < needed:
        part = f"the instructions and tools alone ({static:,} tokens) need {format_size(needed)}"
        raise InputError(f"a budget of {format_size(budget)} is too small: {part}. Raise --budget")
    return budget - needed
