"""`Replies` words all that the agent says without a model: by the user's templates, the learnt ones, or by default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.bundle.replies import NO_TEMPLATES, ReplyTemplates, ToolTemplates
from agentx.artifacts.records import Call, Json, Request, Tool
from agentx.runtime.replies import phrases
from agentx.runtime.replies.calls import ToldCall, is_lookup, told_calls
from agentx.runtime.replies.language import request_language
from agentx.runtime.replies.plain import plain_proposal, plain_reply
from agentx.runtime.replies.questions import ask
from agentx.runtime.replies.results import is_empty, may_deny
from agentx.runtime.replies.wording import QUESTION_MARKS, Wording, render, uses
from agentx.runtime.values.gaps import Gap

_NONE = ToolTemplates()
_MAX_EARLIER = 4  # requests that may tell the language
_ANY_CALLS = "\ufffc"  # a character that no phrase has


@dataclass(frozen=True)
class Part:
    """A part of a reply tells of one call."""

    call: ToldCall
    text: str
    is_whole: bool = True  # or else it is the default, and has only the start of a long result


class Replies:
    def __init__(self, templates: ReplyTemplates = NO_TEMPLATES, tools: Sequence[Tool] = ()) -> None:
        self._templates = templates
        self._tools = {tool.name: tool for tool in tools}

    @classmethod
    def of(cls, bundle: Bundle) -> "Replies":
        return cls(bundle.replies, bundle.tools)

    def wording(self, request: Request) -> Wording:
        """Returns the general phrases in the request's language."""
        earlier = [turn.content for turn in reversed(request.history) if turn.role == "user"]
        return Wording(request_language(request.text, earlier[:_MAX_EARLIER]), self._templates.own.phrases)

    def parts(self, request: Request, tools: Sequence[Tool] = ()) -> list[Part]:
        """Tells of the calls that were made for a request. `tools` may have marks and tools that the bundle lacks."""
        wording = self.wording(request)
        known = self._tools | {tool.name: tool for tool in tools if tool.effect or tool.name not in self._tools}
        with_ids = not {"id", "ids"}.isdisjoint(phrases.words(request.text))
        parts = []
        for call in told_calls(request.made, known):
            if text := self._own_reply(call, wording) or self._learnt_reply(call, wording):
                parts.append(Part(call, wording.sentence(text)))
            else:
                recital = plain_reply(call, wording, with_ids=with_ids)
                parts.append(Part(call, recital.text, recital.is_whole))
        return parts

    def courtesy(self, request: Request) -> str:
        """Returns a civil word if the request is only a thank-you, a greeting, a no or a yes. Else returns ""."""
        text = request.text
        languages = phrases.PHRASES.values()
        kinds = {
            "declined": any(each.is_no(text) or each.is_withdrawal(text) for each in languages),
            "thanks": any(each.is_thanks(text) for each in languages),
            "greeting": any(each.is_greeting(text) for each in languages),
            "ready": phrases.is_yes(text),
        }
        has_asked = any(turn.content.endswith(QUESTION_MARKS) for turn in request.history[-1:])
        kinds["declined"] |= has_asked and phrases.is_no(text)
        return next((self.wording(request).phrase(name) for name, holds in kinds.items() if holds), "")

    def question(self, tool: Tool, given: Mapping[str, Json], gaps: Sequence[Gap], request: str) -> str:
        """Asks for the values that a call lacks. It has the `given` arguments already."""
        wording = self.wording(Request(request))
        wanted = tool.name, wording.language, tuple(sorted(gap.key for gap in gaps))
        learnt = (each.text for each in self._templates.questions if (each.tool, each.language, each.keys) == wanted)
        return ask(tool, given, gaps, wording, self._own(tool).questions, next(learnt, ""))

    def confirmation(self, calls: Sequence[Call], request: str) -> str:
        """Asks whether a best guess is right. The same calls and request always give the same text."""
        wording = self.wording(Request(request))
        text = wording.phrase("best_guess", calls=self._proposal(calls, wording)) if calls else wording.phrase("unsure")
        return wording.question(text)

    def is_confirmation(self, question: str, request: str) -> bool:
        """Says whether a question is worded as those about a best guess for this request are."""
        wording = self.wording(Request(request))
        start, _, end = wording.question(wording.phrase("best_guess", calls=_ANY_CALLS)).partition(_ANY_CALLS)
        return question.strip().startswith(start) and question.strip().endswith(end)

    def intention(self, calls: Sequence[Call], request: Request) -> str:
        """Says what a plan would do."""
        wording = self.wording(request)
        if not calls:
            return self.courtesy(request) or wording.phrase("no_tool")
        return wording.phrase("planned", calls=self._proposal(calls, wording))

    def _proposal(self, calls: Sequence[Call], wording: Wording) -> str:
        texts = [
            render(wording.source(self._own(call.tool).confirmation), call.variables) or plain_proposal(call, wording)
            for call in told_calls(calls, self._tools, proposal=wording)
        ]
        return reduce(lambda first, last: wording.phrase("then", first=first, last=last), texts)

    def _own(self, tool: Tool) -> ToolTemplates:
        return self._templates.own.tools.get(tool.name, _NONE)

    def _own_reply(self, call: ToldCall, wording: Wording) -> str:
        """A template that never reads the result would tell of a success where the result denies one."""
        source = wording.source(self._own(call.tool).reply)
        result = call.result
        denies = may_deny(result) or (is_lookup(call.tool) and is_empty(result))
        is_blind = bool(source) and denies and not uses(source, "result")
        # One that goes through a list would take the empty list beside an error for news.
        hides_error = isinstance(result, dict) and bool(result.get("error")) and "error" not in source
        return "" if is_blind or hides_error else render(source, call.variables)

    def _learnt_reply(self, call: ToldCall, wording: Wording) -> str:
        for learnt in self._templates.replies:
            is_for_it = (learnt.tool, learnt.language) == (call.tool.name, wording.language)
            if is_for_it and call.leaves and call.shape(learnt.fixed) == learnt.shape:
                return render(learnt.text, call.variables)
        return ""
