"""The policy has what the server's owner has decided for all requests."""

from dataclasses import dataclass
from pathlib import Path

from agentx.runtime.agent.fallback import Fallback


@dataclass(frozen=True, kw_only=True)
class ServerPolicy:
    min_confidence: float = 0.0
    fallback: Fallback | None = None
    log: Path | None = None  # of the fallback's plans
    samples_plans: bool = False  # whether a request's temperature applies to its plan
