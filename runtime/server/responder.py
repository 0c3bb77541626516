"""One reply to one question. A client cannot resolve references, so a plan goes out in parts, as results come in."""

import secrets
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import blake2b

import msgspec

from agentx.artifacts.errors import PlanError, UnfinishedError, UnlistedError
from agentx.artifacts.records import Call, Trace
from agentx.artifacts.references import dependencies, encode
from agentx.runtime.accounts import account, spoken
from agentx.runtime.arbiter.arbiter import Arbiter, Verdict
from agentx.runtime.arbiter.speech import Manner
from agentx.runtime.ledger import UnresolvedError, fingerprint_of, resolve
from agentx.runtime.memo import Memo
from agentx.runtime.planner import Planner, Terms
from agentx.runtime.plans import Stats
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


@dataclass(frozen=True)
class _Course:
    plan: Sequence[Call]  # from the request's first call on
    replans: int = 0
    seen: int = 0  # the calls that had been made when it was planned


class Responder:
    """It remembers the plans under way only to save time: one that it has lost, it makes again."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.arbiter, self.forms = planner, Arbiter(planner), Memo[Form](_MAX_FORMS)
        self.courses: OrderedDict[bytes, _Course] = OrderedDict()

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

    def _course(self) -> _Course:
        question, made = self._question, self._made
        if not made:
            return _Course(self._plan(()))
        course = self._responder.courses.get(self._key(question.call_ids[-1]))
        if course is None and not question.required:
            with suppress(PlanError):
                course = _Course(self._plan(()))
        # Calls that are not the plan's come from elsewhere, or from a replan that is forgotten.
        if course is None or [call.name for call in course.plan[: len(made)]] != [call.name for call in made]:
            return _Course(made, MAX_REPLANS, len(made))
        return course

    def _follow(self, course: _Course) -> None:
        failed = self._send(course)
        while not self._reply.calls:
            done = zip(course.plan, self._made, strict=False)
            request = replace(self._question.request, calls=tuple(replace(a, result=b.result) for a, b in done))
            fresh = course.seen < len(self._made) or not (self._made or course.replans)
            may_replan, note = course.replans < MAX_REPLANS and fresh, ""
            if self._question.required:  # the client wants a call whatever has happened, and bounds its loop itself
                if course.replans > MAX_REPLANS and not fresh:
                    raise PlanError(f"the model gave no call that can be made: {failed.error if failed else 'none'}")
                course = replace(course, replans=MAX_REPLANS)
            elif failed:
                if not (may_replan and self._reconsider(request, failed)):
                    earlier = [Step(name=call.name, arguments=call.arguments, status="done") for call in self._made]
                    return self._say(account([*earlier, failed]))
            elif self._reply.text or not self._speak(request, may_replan).replan:
                return None
            note = f"{spoken(failed)} failed: {failed.error}" if failed else self._reply.text
            calls = self._plan(request.calls, note)
            course = _Course([*course.plan[: len(self._made)], *calls], course.replans + 1, len(self._made))
            failed = self._send(course) or (None if calls else failed)
        return None

    def _send(self, course: _Course) -> Step | None:
        """Adds the calls that are ready to the reply. Gives the next call if it cannot be made."""
        question, made, ready = self._question, self._made, list[Call]()
        assert self._toolset
        results, needs = [call.result for call in made], dependencies(course.plan)
        for index in range(len(made), len(course.plan)):
            if (ready and question.single) or any(needed >= len(made) for needed in needs[index]):
                break
            call = course.plan[index]
            try:
                arguments = resolve(call, [*results, *[None] * len(ready)])
                fault = self._fault(call.name, arguments, course)
            except UnresolvedError as error:
                arguments, fault = call.arguments, str(error)
            if fault and not ready:
                return Step(name=call.name, arguments=arguments, status="failed", error=fault)
            if fault:
                break
            ready.append(Call(call.name, arguments))
        self._reply.calls = [(f"call_{secrets.token_hex(12)}", call) for call in ready]
        if ready:
            courses = self._responder.courses
            courses[self._key(self._reply.calls[-1][0])] = replace(
                course, plan=[Call(c.name, c.arguments) for c in course.plan]
            )
            if len(courses) > _MAX_COURSES:
                courses.popitem(last=False)
        return None

    def _fault(self, name: str, arguments: dict[str, object], course: _Course) -> str | None:
        assert self._toolset
        if fault := self._toolset.checker.examine(Call(name, encode(arguments, 0)), 0):
            return fault.message
        # Only the client knows whether a call took effect, so a replan repeats none, unless the client demands a call.
        earlier = [] if self._question.required else self._made[: course.seen]
        if fingerprint_of(name, arguments) in {
            fingerprint_of(call.name, resolve(call, [None] * n)) for n, call in enumerate(earlier)
        }:
            return "it has been called with these arguments already"
        return self._planner.facts.lists.fault(name, arguments)

    def _plan(self, made: Sequence[Call], note: str = "") -> list[Call]:
        question, planner = self._question, self._planner
        request = replace(question.request, context="\n".join(filter(None, [question.request.context, note])))
        limit = question.max_tokens and min(question.max_tokens, planner.max_tokens)
        terms = Terms(
            toolset=self._toolset,
            made=made,
            single=question.named,
            keep=True,
            sampling=question.sampling,
            max_tokens=limit,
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
