"""A pending plan is one that a client carries out. A client cannot resolve references, so it goes out in parts."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from agentx.artifacts.records import Call
from agentx.runtime.agent.call_log import CallLog, fingerprint_of, resolve
from agentx.runtime.agent.lookups import failed_lookups, wanted_paths
from agentx.runtime.agent.steps import Step
from agentx.runtime.server.core.results import as_failure, unwrapped


@dataclass(frozen=True)
class PendingPlan:
    calls: Sequence[Call]
    start: int  # how many calls the client had made when it was planned
    confidence: float | None = None  # None for a plan that the planner did not make
    closing: bool = False  # whether it only meets the client's demand for a call, so that it may repeat one
    generated_by: str = ""  # the fallback's model, if that made it

    def fits(self, made: Sequence[Step]) -> bool:
        """Says whether the plan starts with these calls."""
        results = [unwrapped(*each).result for each in zip(made, wanted_paths(self.calls, 0), strict=False)]
        planned = [resolve(call, results[:at]) for at, call in enumerate(self.calls[: len(made)])]
        return list(map(_fingerprint, planned)) == list(map(_fingerprint, made))

    def steps(
        self,
        made: Sequence[Step],
        call_log: CallLog,
        fault_of: Callable[[Call], str | None],
        destructive: Collection[str],
    ) -> list[Step]:
        """Returns a step for each call, given those that the client has `made` of this plan.

        The calls that can go out now are `planned`. They reach up to the first that needs a result still to come, and
        there are none after a failure. A `destructive` call goes out alone, since clients run a reply's calls at once
        and go on after one that fails.
        """
        paths = wanted_paths(self.calls, len(call_log.made))
        unread = list(made)
        steps: dict[int, Step] = {}
        for index, needed in enumerate(call_log.needs(self.calls)):
            step = resolve(self.calls[index], call_log.results(steps, index), fault_of)
            sent = [at for at, each in steps.items() if each.status != "repeated"]
            has_failed = any(each.status == "failed" for each in steps.values())
            has_failed = has_failed or bool(failed_lookups(call_log.made, self.calls, steps))
            waiting = [at for at, each in steps.items() if each.status == "planned"]
            goes_alone = any(self.calls[at].name in destructive for at in (*waiting, index))
            if waiting and (step.error or goes_alone or set(needed) & set(waiting)):
                break
            # Only the client knows what a call has changed, so every tool counts as one that changes something.
            if not self.closing and (repeated := call_log.repeated(self.calls, index, step, sent)):
                step = repeated
            elif unread:
                step = unwrapped(unread.pop(0), paths[index])
                if paths[index] and isinstance(step.result, str) and step.result:  # many clients send an error so
                    step = as_failure(step, step.result)
            elif has_failed:
                break
            steps[index] = step
        skipped = [
            Step(name=call.name, arguments=call.arguments, status="skipped") for call in self.calls[len(steps) :]
        ]
        return [*steps.values(), *skipped]


def _fingerprint(step: Step) -> bytes:
    return fingerprint_of(step.name, step.arguments)
