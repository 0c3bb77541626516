"""Running a request gives back these records."""

from dataclasses import asdict, dataclass, field
from typing import Literal

from agentx.artifacts.records import Call, Json, Missing

Status = Literal["done", "failed", "unknown", "refused", "skipped", "repeated", "planned"]
Outcome = Literal["done", "failed", "unknown", "refused", "unsure", "planned"]


@dataclass(frozen=True, kw_only=True)
class Step:
    """A step is one call, and what became of it."""

    name: str
    arguments: dict[str, Json]  # as the tool got them, or as they were planned if their references were not resolved
    status: Status
    result: Json = None
    error: str = ""
    # It is set where the plan is at fault, so that the tool never ran: for a bad reference, or invalid arguments.
    error_type: Literal["reference", "arguments"] | None = field(default=None, compare=False, repr=False)

    def to_json(self) -> dict[str, Json]:
        ending = {"error": self.error} if self.error else {"result": self.result} if self.status == "done" else {}
        return {"name": self.name, "arguments": self.arguments, "status": self.status, **ending}


@dataclass(frozen=True, kw_only=True)
class RunStats:
    seconds: float  # from request to answer
    plan_seconds: float
    tool_seconds: float  # with the waits for consent
    answer_seconds: float
    prompt_tokens: int  # this and the next are of the first plan
    cached_tokens: int
    replans: int


@dataclass(frozen=True, kw_only=True)
class Run:
    request: str
    calls: list[Step]
    answer: str
    outcome: Outcome
    confidence: float  # of the first plan
    stats: RunStats = field(repr=False)
    # These are the calls that succeeded as a history has them, with their references and results.
    made: tuple[Call, ...] = field(default=(), compare=False, repr=False)
    missing: Missing | None = None  # the values that the answer asks for
    generated_by: str = ""  # the fallback's model, if that made the plan

    def to_json(self) -> dict[str, Json]:
        stats = {name: round(value, 6) for name, value in asdict(self.stats).items()}
        told = {"answer": self.answer, "outcome": self.outcome, "confidence": round(self.confidence, 4)}
        told |= {"missing": self.missing.to_json()} if self.missing else {}
        told |= {"generated_by": self.generated_by} if self.generated_by else {}
        return {"request": self.request, "calls": [step.to_json() for step in self.calls], **told, "stats": stats}
