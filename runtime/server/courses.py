"""A plan that a client carries out. It cannot resolve references, so the plan goes out in parts, as results come in."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from agentx.artifacts import references
from agentx.artifacts.records import Call, Json
from agentx.runtime.arbiter.reports import plain
from agentx.runtime.ledger import UnresolvedError, fingerprint_of, resolve
from agentx.runtime.steps import Step

# The protocol has no mark for a failure, so this is how frameworks word one.
_ERROR = re.compile(r"\W*(an? )?(error\b(?!s)|exception\b|traceback\b)|\w*(error|exception):", re.IGNORECASE)
_MAX_ERROR = 300  # characters


@dataclass(frozen=True)
class Course:
    plan: Sequence[Call]  # from the request's first call on
    replans: int = 0
    seen: int = 0  # the calls that had been made when it was planned

    def so_far(self, made: Sequence[Call]) -> list[Call]:
        """The calls that the client has made, with the references that they were planned with."""
        return [replace(planned, result=call.result) for planned, call in zip(self.plan, made, strict=False)]

    def ready(
        self, made: Sequence[Call], fault_of: Callable[[Call], str | None], may_repeat: bool
    ) -> tuple[list[Call], Step | None]:
        """The next calls up to the first that needs a result to come, or else what keeps the next from being made."""
        failures = [step for step in steps_of(made)[self.seen :] if step.status == "failed"]
        if failures and len(self.plan) > len(made):
            return [], failures[0]
        # Only the client knows what a call has changed, so a replan repeats none that succeeded.
        earlier = [] if may_repeat else [step for step in steps_of(made[: self.seen]) if step.status == "done"]
        done = {fingerprint_of(step.name, step.arguments) for step in earlier}
        ready: list[Call] = []
        for call, needs in list(zip(self.plan, references.dependencies(self.plan), strict=True))[len(made) :]:
            if any(needed >= len(made) for needed in needs):
                break
            try:
                call = Call(call.name, resolve(call, [*(each.result for each in made), *[None] * len(ready)]))
            except UnresolvedError as error:
                fault: str | None = str(error)
            else:
                fault = "it needs the result of a call that failed" if any(has_failed(made[n]) for n in needs) else None
                fault = "it has been made already" if fingerprint_of(call.name, call.arguments) in done else fault
            if fault := fault or fault_of(call):
                return ready, None if ready else Step(
                    name=call.name, arguments=call.arguments, status="failed", error=fault
                )
            ready.append(call)
        return ready, None

    def replanned(self, made: int, known: int, calls: Sequence[Call]) -> "Course":
        """`calls` were planned to follow only the first `known` of the calls that were made."""

        def moved(found: references.Reference) -> references.Reference:
            return replace(found, call=found.call + (made - known) * (found.call > known))

        added = [
            Call(call.name, references.encode(references.decode(call.arguments, known + n, moved), made + n))
            for n, call in enumerate(calls)
        ]
        return Course([*(Call(call.name, call.arguments) for call in self.plan[:made]), *added], self.replans + 1, made)


def has_failed(call: Call) -> bool:
    result: Json = call.result
    return bool(result.get("error") if isinstance(result, dict) else isinstance(result, str) and _ERROR.match(result))


def steps_of(made: Sequence[Call]) -> list[Step]:
    return [
        Step(
            name=call.name,
            arguments=references.decode(call.arguments, earlier),
            status="failed" if has_failed(call) else "done",
            error=plain(call.result)[:_MAX_ERROR] if has_failed(call) else "",
        )
        for earlier, call in enumerate(made)
    ]
