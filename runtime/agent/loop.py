"""The agent loop takes one request from its plan to its answer. It is a state machine without I/O.

Its `action` says what must happen next. A driver does that, and reports back through the method that the action names.
`Task` is the driver for `run` and `voice`, and the server's `Responder` the one for `serve`.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from agentx.artifacts import references
from agentx.artifacts.errors import PlanError, UnlistedError
from agentx.artifacts.records import Call, Missing, Request
from agentx.runtime.agent.arbiter.reports import plain
from agentx.runtime.agent.call_log import CallLog
from agentx.runtime.agent.fallback import FallbackPlan
from agentx.runtime.agent.lookups import failed_like, failed_lookups
from agentx.runtime.agent.messages import call_text, failure_note, failure_report
from agentx.runtime.agent.replans import passed_on, skips_failure
from agentx.runtime.agent.steps import Outcome, Step
from agentx.runtime.replies.replies import Replies

MAX_REPLANS = 2
_NO_FALLBACK = "The larger model did not say whether more is due"
_NO_WAY = "I found no way on"
_MAX_STEPS = 40  # of a stepwise task
_MAX_ROUNDS = 8  # of a fallback's calls
_MAX_POLLS = 3  # equal calls in a row with equal results


@dataclass(frozen=True)
class Policy:
    min_confidence: float = 0.0
    stepwise: bool = False
    dry_run: bool = False
    hands_over: bool = False  # whether a fallback plans in place of an unsure model


@dataclass(frozen=True)
class MakePlan:
    """The driver asks the planner, and calls `planned`, or `asked` if the plan lacks a value."""

    request: Request
    single: bool = False  # whether only the next call is wanted
    calls_due: bool = False  # whether the arbiter has said that a call must still be made


@dataclass(frozen=True)
class HandOver:
    """The driver asks the fallback for the request's next calls, and calls `handed`."""

    request: Request


@dataclass(frozen=True)
class Execute:
    """The driver makes these calls, and calls `executed`."""

    calls: Sequence[Call]


@dataclass(frozen=True)
class Reconsider:
    """The driver asks the arbiter whether this failure is worth another plan, and calls `reconsidered`."""

    failed: Step


@dataclass(frozen=True)
class Answer:
    """The driver has the answer written, and calls `answered`."""

    may_replan: bool


@dataclass(frozen=True)
class Finish:
    outcome: Outcome
    answer: str
    missing: Missing | None = None  # the values that the answer asks for


class AgentLoop:
    """`read_only` names the tools that change nothing."""

    def __init__(
        self, request: Request, policy: Policy, call_log: CallLog, read_only: Collection[str], replies: Replies
    ) -> None:
        self.action: MakePlan | HandOver | Execute | Reconsider | Answer | Finish = MakePlan(request)
        self.call_log = call_log
        self.steps: list[Step] = []
        self.replans = 0
        self.generated_by = ""  # the fallback's model, once that has taken the request
        self._rounds = 0  # of its calls
        self._instead = Finish("unsure", "")  # if the fallback fails
        self._request = request
        self._policy = policy
        self._read_only = read_only
        self._replies = replies
        self._plan: Sequence[Call] = ()  # the latest whole plan
        self._start = 0  # its first step
        self._made_before = 0  # how many calls its references count before its own
        self._retry_only = False  # whether a new plan may only repeat calls, as after a failed lookup
        self._means: set[int] = set()  # its calls that only read, for another of its calls
        self._owed = Counter[str]()  # the tools whose calls were planned and have not succeeded

    @property
    def request(self) -> Request:
        """Returns the request, with the calls that have succeeded so far."""
        return replace(self._request, made=tuple(self.call_log.made))

    @property
    def owes(self) -> bool:
        """Says whether a call that the request needs has failed, and has not been made since."""
        return bool(self._owed)

    def planned(self, calls: Sequence[Call], confidence: float = 1.0, *, is_answer: bool = False) -> None:
        """`is_answer` says that the call only takes the answer to the user, so that it may quote any result."""
        assert isinstance(self.action, MakePlan)
        unsure = confidence < self._policy.min_confidence and bool(calls or not self._replies.courtesy(self._request))
        if self.replans and not is_answer and (objection := self._objection(calls, single=self.action.single)):
            self._conclude(may_replan=False, cause=objection)
        elif self.action.single and calls and unsure:
            self._review(f"I am not sure of the next step, {call_text(calls[0])}")
        elif self.action.single:
            self._execute(calls)
        elif unsure and not self.replans:
            self._doubt(Finish("unsure", self._replies.confirmation(calls, self._request.text)))
        else:
            self._adopt(() if unsure else calls)

    def handed(self, plan: FallbackPlan | None) -> None:
        """Takes the fallback's next calls, or None if it has failed. From then on, the request is the fallback's."""
        if not plan:
            self.action = Finish("failed", self._report(_NO_FALLBACK)) if self.steps else self._instead
            return
        self.generated_by = plan.model
        self._policy = replace(self._policy, stepwise=False)
        self._rounds += 1
        has_acted = any(step.name not in self._read_only for step in self.steps)
        if plan.is_question and not has_acted:  # or else it is most likely "Anything else?"
            self.asked(plan.text)
        elif plan.calls or self._policy.dry_run:
            self._adopt(plan.calls)
        else:
            self.action = Finish("done", plan.text) if plan.text else Answer(may_replan=False)

    def _doubt(self, asking: Finish) -> None:
        self._instead = asking
        self.action = HandOver(self._request) if self._policy.hands_over else asking

    def _adopt(self, calls: Sequence[Call]) -> None:
        if self._policy.dry_run:
            self.steps = [Step(name=call.name, arguments=call.arguments, status="planned") for call in calls]
            self.action = Finish("planned", "")
        else:
            self._plan = calls
            self._start = len(self.steps)
            self._made_before = len(self.call_log.made)
            needed = set[int]().union(*self.call_log.needs(self._plan))
            self._means = {at for at in needed if self._plan[at].name in self._read_only}
            self.call_log.expect(self._plan)
            self._execute(self._plan)

    def asked(self, question: str, missing: Missing | None = None, confidence: float = 1.0) -> None:
        """Ends the loop with a question to the user. If calls have run, it is a part of their report."""
        if self.steps:
            self.action = Finish("failed", self._report(question), missing)
        elif confidence < self._policy.min_confidence:
            self._doubt(Finish("unsure", question, missing))
        else:
            self.action = Finish("unsure", question, missing)

    def executed(self, steps: Sequence[Step]) -> None:
        assert isinstance(self.action, Execute)
        lookups = failed_lookups(self.call_log.made, self.action.calls, dict(enumerate(steps)))
        self.call_log.record(self.action.calls, steps)
        self.steps += steps
        own = self.steps[self._start :]
        last = own[-1]
        # A server's client may have sent an error as plain text. Such a step is failed, and may be tried again.
        accounts = [account for at, account in lookups.items() if at < 0 or steps[at].status != "failed"]
        self._retry_only = bool(lookups)
        if accounts and any(step.status in ("failed", "skipped") for step in steps):
            self._review(". ".join(account.rstrip(".") for account in accounts))
        elif self._policy.stepwise and (account := failed_like(last, self._plan, self._made_before)):
            self._review(account)
        elif self._policy.stepwise and (last.status == "repeated" or own[-_MAX_POLLS:].count(last) == _MAX_POLLS):
            left = _names(self._plan) - _names(own)
            self._review(f"I began to repeat {last.name}, and never got to {', '.join(left)}" if left else "")
        elif self._policy.stepwise and last.status == "done":
            self.action = MakePlan(self.request, single=True)
        else:
            self._review()

    def reconsidered(self, replan: bool) -> None:
        assert isinstance(self.action, Reconsider)
        if replan:
            self.replan("" if self._retry_only else failure_note(self.action.failed))
        else:
            self._conclude(may_replan=True)

    def answered(self, text: str, replan: bool) -> None:
        if replan:
            self.replan(text, calls_due=True)
        else:
            self.action = Finish("done", text)

    def replan(self, note: str = "", calls_due: bool = False) -> None:
        self.replans += 1
        self.action = MakePlan(self.request.with_note(note), calls_due=calls_due)

    def abort(self, error: PlanError) -> None:
        """Ends the loop because the model gave nothing valid. Raises the error if there is nothing else to tell."""
        if isinstance(error, UnlistedError):
            self.asked(str(error))
        elif self.steps:
            self.action = Finish("failed", self._report(f"{_NO_WAY}: {error}"))
        elif self._policy.hands_over and isinstance(self.action, MakePlan):
            self._doubt(Finish("unsure", self._replies.confirmation((), self._request.text)))
        else:
            raise error

    def resume(self, steps: Sequence[Step]) -> None:
        """Starts behind calls that no known plan made. One more plan may follow them."""
        for step in steps:
            call = Call(step.name, references.encode(step.arguments, len(self.call_log.made)))
            self.call_log.expect([call])
            self.call_log.record([call], [step])
            self.steps.append(step)
            if step.status == "done":
                self._owed -= _names([step])
            elif step is steps[-1] or step.name not in self._read_only:  # an earlier lookup may have been only a means
                self._owed |= _names([step])
        self.replans = MAX_REPLANS
        self.action = MakePlan(self.request)

    def _objection(self, calls: Sequence[Call], *, single: bool) -> str:
        """Says why a new plan must not run, if it builds on a failure."""
        unexpected = self.call_log.unexpected(calls)
        for at in unexpected:
            if step := passed_on(calls[at], len(self.call_log.made) + at, self.request, self.steps):
                return _NO_WAY if step.error else f"{step.name} said: {plain(step.result)}"
        owed = self._owed - _names([step for step in self.steps[self._start :] if single and step.status == "done"])
        changes = [name for name in owed if name not in self._read_only]
        return _NO_WAY if (self._retry_only and unexpected) or skips_failure(calls, changes, self.steps) else ""

    def _execute(self, calls: Sequence[Call]) -> None:
        if not calls:
            self._review()
        elif self._policy.stepwise and len(self.steps) >= _MAX_STEPS:
            self._review(f"I stopped at the limit of {_MAX_STEPS} steps")
        else:
            self.action = Execute(calls[:1] if self._policy.stepwise else calls)

    def _review(self, cause: str = "") -> None:
        """Decides what follows a plan whose calls have ended. A `cause` says why the task must end here."""
        own = self.steps[self._start :]
        for status in ("unknown", "refused"):  # neither is the agent's to try again
            if any(step.status == status for step in own):
                self.action = Finish(status, self._report())
                return
        read_before = [step for step in self.steps[: self._start] if step.name in self._read_only]
        self._owed -= _names([step for step in own if step.status == "done" and step not in read_before])
        self._owed |= self._left_undone(own)
        failed = next((step for step in own if step.status == "failed"), None)
        may_replan = self.replans < MAX_REPLANS and bool(self._plan) and not (cause or self.generated_by)
        if self.generated_by and not (cause or failed or self._owed) and any(each.status == "done" for each in own):
            # Most models make a call only once they have the results that it needs, so more may be due.
            is_endless = self._rounds >= _MAX_ROUNDS
            self.action = Finish("failed", self._report(_NO_WAY)) if is_endless else HandOver(self.request)
        elif not (failed and may_replan and self.steps.count(failed) == 1):
            self._conclude(may_replan, cause)
        elif failed.error_type:  # the plan was at fault, so another may well do better
            self.replan(failure_note(failed))
        else:
            self.action = Reconsider(failed)

    def _conclude(self, may_replan: bool, cause: str = "") -> None:
        has_failed = self._owed or cause
        self.action = Finish("failed", self._report(cause)) if has_failed else Answer(may_replan)

    def _report(self, cause: str = "") -> str:
        return self._replies.wording(self._request).phrase("failed", report=failure_report(self.steps, cause))

    def _left_undone(self, own: Sequence[Step]) -> Counter[str]:
        """Counts the tools that a later plan must call for the task to be done. A lookup is only a means."""
        if not self._policy.stepwise:
            return _names(
                [s for at, s in enumerate(own) if s.status in ("failed", "skipped") and at not in self._means]
            )
        # The calls after the first were planned anew, so only their tools count.
        if own and own[-1].status == "failed":
            return (_names(self._plan) - _names(own[:-1])) | _names(own[-1:])
        return Counter()


def _names(calls: Sequence[Call | Step]) -> Counter[str]:
    return Counter(call.name for call in calls)
