"""The responder drives the agent loop for a client that calls the tools itself.

It keeps no loop between questions, only the plans that were made. For each question it replays those with the
client's results, and goes on from there. So a question that is sent twice gets the same calls.
"""

import re
import secrets
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from agentx.artifacts.errors import InputError, PlanError, UnfinishedError, UnlistedError
from agentx.artifacts.records import DESTROYS, READS, Call, Request, Tool
from agentx.runtime.agent.answers import Answerer
from agentx.runtime.agent.arbiter.arbiter import Verdict
from agentx.runtime.agent.arbiter.text_stream import GenerationParams
from agentx.runtime.agent.call_log import CallLog, fingerprint_of
from agentx.runtime.agent.fallback import FallbackPlan, threshold_for
from agentx.runtime.agent.lookups import failed_like
from agentx.runtime.agent.loop import AgentLoop, Answer, Execute, Finish, HandOver, MakePlan, Policy, Reconsider
from agentx.runtime.agent.messages import failure_report
from agentx.runtime.agent.steps import Step
from agentx.runtime.decoding.loop import Stats
from agentx.runtime.planner.memo import Memo
from agentx.runtime.planner.planner import Plan, Planner
from agentx.runtime.planner.requests import PlanParams
from agentx.runtime.planner.toolsets import Toolset
from agentx.runtime.server.core.exchange import InvalidToolsError, Question, Reply
from agentx.runtime.server.core.hand_over import HandedRequest
from agentx.runtime.server.core.history import fitted
from agentx.runtime.server.core.pending_plan import PendingPlan
from agentx.runtime.server.core.plan_store import PlanStore
from agentx.runtime.server.core.policy import ServerPolicy
from agentx.runtime.server.core.results import as_failure, judged, unwrapped
from agentx.runtime.server.core.structured_output import OutputSchema

_MAX_SCHEMAS = 32
_FINAL = re.compile(r"final|answer|result|respon|finish|output|done|complete", re.IGNORECASE)
_SURELY_FINAL = re.compile(r"final.?(answer|result|respon|output)", re.IGNORECASE)

_Result = TypeVar("_Result")
# Such work yields a function that asks the fallback, and is sent its result. So another thread can do the waiting.
_Resumable = Generator[Callable[[], FallbackPlan | None], FallbackPlan | None, _Result]


class Responder:
    def __init__(self, planner: Planner, policy: ServerPolicy) -> None:
        self.planner = planner
        self.policy = policy
        self.min_confidence = threshold_for(policy.min_confidence, policy.fallback)
        self.answerer = Answerer(planner)
        self.arbiter = self.answerer.arbiter  # which is made now, so that no request waits for it
        self.schemas = Memo[OutputSchema](_MAX_SCHEMAS)
        self.pending = PlanStore()

    def respond(self, question: Question, on_text: Callable[[str], None]) -> _Resumable[Reply]:
        return (yield from _Turn(self, question, on_text).respond())


class _Turn:
    def __init__(self, responder: Responder, question: Question, on_text: Callable[[str], None]) -> None:
        self._responder = responder
        self._planner = responder.planner
        tools = [*self._planner.session.bundle.tools, *question.tools]
        self._destructive = {tool.name for tool in tools if tool.effect == DESTROYS}
        self._read_only = {tool.name for tool in tools if tool.effect == READS} - self._destructive
        steps = [judged(step, reads=step.name in self._read_only) for step in question.steps]
        request = fitted(question.request, self._planner) if question.tools else question.request
        self._asked = question  # with all of its history
        self._question = question.with_conversation(request, steps)
        self._on_text = on_text
        self._reply = Reply()
        self._must_call = question.required
        self._schema = None
        if (schema := question.schema) is not None:
            self._schema = responder.schemas.get(
                schema, lambda: OutputSchema.of(schema, self._planner.session.vocabulary)
            )

    def respond(self) -> _Resumable[Reply]:
        question = self._question
        try:
            if question.tools:
                self._reply.route = None if question.steps else "device"
                plans = (self._responder.pending.recall(question) or self._recover()) if question.steps else []
                yield from self._drive(plans)
            elif _has_failure(question.steps):
                wording = self._planner.replies.wording(question.request)
                self._decline(wording.phrase("failed", report=failure_report(question.steps)))
            else:
                self._answer(self._new_loop(adopted=len(question.steps)).request, may_replan=False)
        except UnfinishedError:
            if question.max_tokens is None:
                raise
            self._count_failure(question.max_tokens)
            self._reply.unfinished = True
        return self._reply

    def _drive(self, plans: list[PendingPlan]) -> _Resumable[None]:
        """Runs the loop until it has calls for the client or ends. It starts with `plans`, and adds those it makes."""
        loop = self._new_loop(adopted=plans[0].start if plans else 0)
        used = 0
        while True:
            match loop.action:
                case Execute():
                    end = plans[used].start if used < len(plans) else None
                    steps = self._steps(plans[used - 1], loop, end)
                    if end is None and (ready := [step for step in steps if step.status == "planned"]):
                        return self._send(ready, plans)
                    if plans[used - 1].closing and plans[used - 1].start == len(self._question.steps):
                        raise PlanError(f"the model's call of {steps[0].name} cannot be made: {steps[0].error}")
                    loop.executed(steps)
                case MakePlan() | HandOver() as due if used < len(plans) and _takes(due, plans[used]):
                    self._submit(plans[used], loop)
                    used += 1
                case _ if used < len(plans):  # an earlier reply went on to that plan
                    loop.replan()
                case HandOver():
                    if not loop.steps:  # the plan that was in doubt is dropped
                        plans.clear()
                        used = 0
                    yield from self._hand_over(loop, plans)
                case Finish("done", answer) if loop.generated_by and not (self._must_call and loop.steps):
                    return self._pass_on(loop.request, answer)
                case Finish(outcome, answer, missing) if outcome != "done":
                    if first := next((plan for plan in plans if plan.generated_by), None):
                        self._handed(loop).record(first.calls, first.generated_by, outcome)
                    self._decline(answer)
                    self._reply.missing = missing
                    is_report = self._must_call and outcome != "unsure"  # the user must answer a question first
                    return self._report_by_call(loop.request, answer) if is_report else None
                case Finish() if not self._must_call:
                    return None
                case _:
                    self._ask_model(loop, plans)

    def _hand_over(self, loop: AgentLoop, plans: list[PendingPlan]) -> _Resumable[None]:
        question = self._question
        if loop.steps and (question.single or plans[-1].closing):
            return loop.handed(FallbackPlan((), "", loop.generated_by))
        plan = yield self._handed(loop).ask
        if not loop.steps:
            self._reply.route = "fallback" if plan else "fallback_failed"
        if plan and plan.calls:
            return plans.append(PendingPlan(plan.calls, len(question.steps), generated_by=plan.model))
        loop.handed(plan)
        self._reply.generated_by = loop.generated_by
        return None

    def _handed(self, loop: AgentLoop) -> HandedRequest:
        toolset = self._toolset(self._question.tools, self._question.required)
        return HandedRequest(self._responder.policy, self._planner, toolset, self._asked, loop.request)

    def _pass_on(self, request: Request, answer: str) -> None:
        """Replies with the fallback's words, unless a reply has been written. The model here fits them to a schema."""
        if self._reply.text:
            return
        if self._schema:
            self._answer(request.with_note(answer), may_replan=False)
        else:
            self._say(answer)

    def _submit(self, plan: PendingPlan, loop: AgentLoop) -> None:
        """Gives the loop a plan. One that the client has begun, or that only closes the request, is never in doubt."""
        if plan.generated_by:
            self._reply.generated_by = plan.generated_by
            loop.handed(FallbackPlan(plan.calls, "", plan.generated_by))
            return
        if plan.confidence is not None:
            self._reply.confidence = plan.confidence
        is_begun = plan.start < len(self._question.steps)
        confidence = 1.0 if is_begun or plan.confidence is None else plan.confidence
        loop.planned(plan.calls, confidence, is_answer=plan.closing and bool(_FINAL.search(plan.calls[0].name)))

    def _ask_model(self, loop: AgentLoop, plans: list[PendingPlan]) -> None:
        question = self._question
        try:
            match loop.action:
                case MakePlan(request, calls_due=due):
                    toolset = self._toolset(question.tools, required=due if loop.replans else question.required)
                    self._add(self._plan(request, toolset), loop, plans)
                case Reconsider(failed):
                    verdict = self._responder.arbiter.reconsider(loop.request, failed)
                    self._count(verdict.stats)
                    loop.reconsidered(verdict.replan)
                case Answer(may_replan) if not self._must_call:
                    verdict = self._answer(loop.request, may_replan=may_replan)
                    loop.answered(verdict.text, verdict.replan)
                case _:
                    self._add(self._closing_call(loop.request), loop, plans, closing=True)
        except UnlistedError as error:
            self._count_failure(0)
            loop.abort(error)
            self._must_call &= not loop.steps  # the report of those ends in a question, which the user must see
        except PlanError as error:
            is_cut_short = isinstance(error, UnfinishedError) and question.max_tokens
            if loop.steps or is_cut_short or not self._responder.policy.fallback:
                raise
            loop.abort(error)

    def _add(self, plan: Plan, loop: AgentLoop, plans: list[PendingPlan], *, closing: bool = False) -> None:
        """Adds a new plan to the `plans`, or ends the loop with its question."""
        if plan.missing:
            self._reply.confidence = plan.confidence
            self._must_call &= not loop.steps
            loop.asked(plan.question, plan.missing, plan.confidence)
        else:
            confidence = None if closing else plan.confidence
            plans.append(PendingPlan(plan.calls, len(self._question.steps), confidence, closing))

    def _recover(self) -> list[PendingPlan]:
        """Finds a plan for calls that the server does not know, as after a restart."""
        question = self._question
        usual: Sequence[Call] = ()
        with suppress(PlanError):
            plan = self._plan(question.request, self._toolset(question.tools, question.required))
            usual = plan.calls
            if (first := PendingPlan(usual, 0, plan.confidence)).fits(question.steps):
                return [first]
        # The calls come from elsewhere, or from a replan that is forgotten. The planner says whether more are due.
        loop = self._new_loop(adopted=len(question.steps))
        if any(accounts := [failed_like(step, usual, 0) for step in loop.steps]):
            self._end_at_lookups(usual, accounts)
            return [PendingPlan((), len(self._question.steps))]
        with suppress(PlanError):
            if question.steps[-1].status == "done" and not loop.owes:
                plan = self._plan(loop.request, self._toolset(question.tools, False))
                more = PendingPlan(plan.calls, len(question.steps), plan.confidence)
                if any(step.status == "planned" for step in self._steps(more, loop)):
                    return [more]
        return [PendingPlan((), len(question.steps))]

    def _end_at_lookups(self, usual: Sequence[Call], accounts: Sequence[str]) -> None:
        """Marks the failed lookups, unless the plan was carried out, as when a client clears an old result."""
        steps = self._question.steps
        called = {step.name for step in steps}
        if left := [Step(name=call.name, arguments={}, status="skipped") for call in usual if call.name not in called]:
            pairs = zip(steps, accounts, strict=True)
            marked = [as_failure(step, unwrapped(step).result) if account else step for step, account in pairs]
            self._question = self._question.with_conversation(self._question.request, [*marked, *left])

    def _closing_call(self, request: Request) -> Plan:
        """The plan is over, and the client requires a call. Frameworks do that to get their tool for the answer."""
        tools = self._question.tools
        called = {step.name for step in self._question.steps}
        fresh = [tool for tool in self._toolset(tools, required=True).new if tool.name not in called]
        names = {tool.name for tool in [each for each in fresh if _FINAL.search(each.name)] or fresh or tools}
        return self._plan(request, self._toolset([tool for tool in tools if tool.name in names], True), single=True)

    def _report_by_call(self, request: Request, report: str) -> None:
        """After a failure, a client that requires a call gets none but that of its framework's tool for the answer."""
        called = {step.name for step in self._question.steps}
        new = self._toolset(self._question.tools, required=True).new
        if tools := [tool for tool in new if _SURELY_FINAL.search(tool.name) and tool.name not in called]:
            toolset = self._toolset(tools[:1], required=True)
            keys = list(tools[0].parameters.get("properties") or ())
            calls = [Call(tools[0].name, dict.fromkeys(keys, report))]
            if len(keys) != 1 or toolset.checker.fault(calls, 0):
                calls = self._plan(replace(request, made=()).with_note(report), toolset, single=True).calls
            self._reply.calls = [(secrets.token_hex(12), call) for call in calls]

    def _new_loop(self, adopted: int) -> AgentLoop:
        """Makes a loop that starts behind the client's first `adopted` calls."""
        policy = Policy(self._responder.min_confidence, hands_over=bool(self._responder.policy.fallback))
        loop = AgentLoop(self._question.request, policy, CallLog({}), self._read_only, self._planner.replies)
        if adopted:
            loop.resume([unwrapped(step) for step in self._question.steps[:adopted]])
        return loop

    def _steps(self, plan: PendingPlan, loop: AgentLoop, end: int | None = None) -> list[Step]:
        checker = self._toolset(self._question.tools, self._question.required).checker
        made = self._question.steps[plan.start : end]
        fault_of = partial(self._planner.facts.allowed_values.fault_of, checker=checker)
        return plan.steps(made, loop.call_log, fault_of, self._destructive)

    def _send(self, ready: Sequence[Step], plans: Sequence[PendingPlan]) -> None:
        calls = [(secrets.token_hex(12), Call(step.name, step.arguments)) for step in ready[: self._question.max_calls]]
        self._reply.calls = calls
        self._responder.pending.keep(self._question, calls, plans)

    def _toolset(self, tools: Sequence[Tool], required: bool) -> Toolset:
        try:
            return self._planner.toolsets.of(tools, required)
        except InputError as error:
            raise InvalidToolsError(str(error)) from None

    def _plan(self, request: Request, toolset: Toolset, single: bool = False) -> Plan:
        question = self._question
        params = PlanParams(
            toolset=toolset,
            single=single or question.single,
            keep_history=True,
            sampling=question.sampling if self._responder.policy.samples_plans else None,
            max_tokens=question.max_tokens and min(question.max_tokens, self._planner.max_tokens),
        )
        plan = self._planner.plan(request, params)
        self._count(plan.stats)
        return plan

    def _answer(self, request: Request, *, may_replan: bool) -> Verdict:
        question = self._question
        params = GenerationParams(
            max_tokens=question.max_tokens, stops=question.stops, sampling=question.sampling, on_text=self._say
        )
        if self._schema:
            params = replace(params, stops=(), grammar=self._schema.grammar, hint=self._schema.hint)
        if self._reply.text:
            self._say(" ")
        if question.tools or request.made:
            verdict = self._responder.answerer.answer(request, question.tools, params, may_replan=may_replan)
        else:
            verdict = self._responder.arbiter.chat(request, params)
        self._count(verdict.stats)
        self._reply.unfinished = verdict.unfinished
        if self._schema and not verdict.unfinished:
            self._schema.check(verdict.text)
        return verdict

    def _decline(self, text: str) -> None:
        """Replies in the server's own words, which fit no schema."""
        if self._schema:
            self._reply.refusal = text
        else:
            self._say(" " * bool(self._reply.text) + text)

    def _say(self, text: str) -> None:
        self._reply.text += text
        self._on_text(text)

    def _count(self, stats: Stats | None) -> None:
        if not stats:
            return
        self._reply.prompt_tokens += stats.prompt_tokens
        self._reply.cached_tokens += stats.cached_tokens
        self._reply.output_tokens += stats.output_tokens

    def _count_failure(self, output_tokens: int) -> None:
        """Counts the tokens of a plan that ended in an error."""
        loaded = self._planner.session.cache.last
        self._reply.prompt_tokens += len(loaded.tokens)
        self._reply.cached_tokens += loaded.cached
        self._reply.output_tokens += output_tokens


def _takes(action: MakePlan | HandOver, plan: PendingPlan) -> bool:
    return bool(plan.generated_by) or isinstance(action, MakePlan)


def _has_failure(steps: Sequence[Step]) -> bool:
    """Says whether a call failed when it was last made."""
    return "failed" in {fingerprint_of(step.name, step.arguments): step.status for step in steps}.values()
