"""One reply to one question."""

import secrets
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import blake2b

import msgspec

from agentx.artifacts.errors import PlanError, UnfinishedError, UnlistedError
from agentx.artifacts.records import Call, Trace
from agentx.artifacts.references import encode
from agentx.runtime.accounts import account, spoken
from agentx.runtime.arbiter.arbiter import Arbiter, Verdict
from agentx.runtime.arbiter.speech import Manner
from agentx.runtime.memo import Memo
from agentx.runtime.planner import Planner, Terms
from agentx.runtime.plans import Stats
from agentx.runtime.server.courses import Course, has_failed, steps_of
from agentx.runtime.server.forms import Form
from agentx.runtime.server.questions import Question
from agentx.runtime.steps import Step
from agentx.runtime.task import MAX_REPLANS

_MAX_COURSES = 512
_MAX_FORMS = 32


@dataclass
class Reply:
    text: str = ""
    calls: list[tuple[str, Call]] = field(default_factory=list)  # with their ids, and plain arguments
    unfinished: bool = False
    prompt_tokens: int = 0  # these are sums over the uses of the model
    cached_tokens: int = 0
    output_tokens: int = 0

    def count(self, stats: Stats) -> None:
        self.prompt_tokens += stats.prompt_tokens
        self.cached_tokens += stats.cached_tokens
        self.output_tokens += stats.output_tokens


class Responder:
    """It remembers the plans under way only to save time: one that it has lost, it makes again."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.arbiter, self.forms = planner, Arbiter(planner), Memo[Form](_MAX_FORMS)
        self.courses: OrderedDict[bytes, Course] = OrderedDict()

    def respond(self, question: Question, on_text: Callable[[str], None]) -> Reply:
        return _Turn(self, question, on_text).respond()


class _Turn:
    def __init__(self, responder: Responder, question: Question, on_text: Callable[[str], None]) -> None:
        self._responder, self._planner, self._question = responder, responder.planner, question
        self._reply, self._on_text, self._made = Reply(), on_text, question.request.calls
        self._toolset = self._planner.toolsets.of(question.tools, question.required) if question.tools else None
        schema, vocabulary = question.schema, self._planner.vocabulary
        self._form = None if schema is None else responder.forms.get(schema, lambda: Form.of(schema, vocabulary))

    def respond(self) -> Reply:
        try:
            if self._toolset:
                self._follow(self._course())
            else:
                self._speak(self._question.request, may_replan=False)
        except UnlistedError as error:
            self._say(str(error))
        except UnfinishedError:
            if self._question.max_tokens is None:
                raise
            self._reply.unfinished = True
            self._reply.output_tokens += self._question.max_tokens
        return self._reply

    def _course(self) -> Course:
        question, made = self._question, self._made
        if not made:
            return Course(self._plan((), question.required))
        course = self._responder.courses.get(self._key(question.call_ids[-1]))
        if course is None and not question.required:
            with suppress(PlanError):
                course = Course(self._plan((), False))
        # Calls that are not the plan's come from elsewhere, or from a replan that is forgotten.
        if course is None or [call.name for call in course.plan[: len(made)]] != [call.name for call in made]:
            return Course(made, MAX_REPLANS, len(made))
        return course

    def _follow(self, course: Course) -> None:
        failed, required = self._send(course), self._question.required
        if self._reply.calls:
            return
        request = replace(self._question.request, calls=tuple(course.so_far(self._made)))
        may_replan = course.replans < MAX_REPLANS and (not failed or steps_of(self._made).count(failed) < 2)
        if not (failed or required or self._speak(request, may_replan).replan):
            return
        # A client that requires a call gets one whatever has happened, and bounds its loop itself.
        if required or not failed or (may_replan and self._reconsider(request, failed)):
            known = len(request.calls)
            while known and has_failed(request.calls[known - 1]):  # so that the planner sees these as still to do
                known -= 1
            note = f"{spoken(failed)} failed: {failed.error}" if failed else self._reply.text
            calls = self._plan(request.calls[:known], required or not failed, note)
            failed = self._send(course.replanned(len(request.calls), known, calls)) or failed
        if failed and not self._reply.calls:
            if required:
                raise PlanError(f"the model's call of {failed.name} cannot be made: {failed.error}")
            self._say(" " * bool(self._reply.text) + account([*steps_of(self._made), failed]))

    def _send(self, course: Course) -> Step | None:
        """Puts the calls that are ready into the reply. Gives the failure that keeps it from having any."""
        ready, failed = course.ready(self._made, self._fault, may_repeat=self._question.required)
        self._reply.calls = [(f"call_{secrets.token_hex(12)}", call) for call in ready[: self._question.most_calls]]
        if ready:
            courses = self._responder.courses
            courses[self._key(self._reply.calls[-1][0])] = course
            if len(courses) > _MAX_COURSES:
                courses.popitem(last=False)
        return failed

    def _fault(self, call: Call) -> str | None:
        assert self._toolset
        fault = self._toolset.checker.examine(Call(call.name, encode(call.arguments, 0)), 0)
        return fault.message if fault else self._planner.facts.lists.fault(call.name, call.arguments)

    def _plan(self, made: Sequence[Call], required: bool, note: str = "") -> list[Call]:
        question, planner = self._question, self._planner
        request = replace(question.request, context="\n".join(filter(None, [question.request.context, note])))
        terms = Terms(
            toolset=self._toolset if required == question.required else planner.toolsets.of(question.tools, required),
            made=made,
            single=question.named,
            keep=True,
            sampling=question.sampling,
            max_tokens=question.max_tokens and min(question.max_tokens, planner.max_tokens),
        )
        plan = planner.plan(request, planner.drafting, terms=terms)
        self._reply.count(plan.stats)
        return plan.calls

    def _speak(self, request: Trace, may_replan: bool) -> Verdict:
        question, form, arbiter = self._question, self._form, self._responder.arbiter
        whole = not (self._toolset or request.calls)
        limit = question.max_tokens or (
            self._planner.engine.capabilities.context if whole or form else Manner.max_tokens
        )
        manner = Manner(
            max_tokens=limit,
            stops=() if form else question.stops,
            sampling=question.sampling,
            form=form.grammar if form else None,
            hint=form.hint if form else "",
            on_text=self._say,
        )
        verdict = arbiter.chat(request, manner) if whole else arbiter.answer(request, may_replan, manner)
        self._reply.count(verdict.stats)
        self._reply.unfinished = verdict.unfinished
        if form and not verdict.unfinished:
            form.check(verdict.text)
        return verdict

    def _reconsider(self, request: Trace, failed: Step) -> bool:
        verdict = self._responder.arbiter.reconsider(request, Call(failed.name, failed.arguments), failed.error)
        self._reply.count(verdict.stats)
        return verdict.replan

    def _say(self, text: str) -> None:
        self._reply.text += text
        self._on_text(text)

    def _key(self, call_id: str) -> bytes:
        """The id is random, so a plan is found only by the client that it was made for."""
        return blake2b(msgspec.json.encode([call_id, self._question.request.request])).digest()
