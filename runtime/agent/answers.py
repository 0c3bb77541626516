"""The answerer says what a request came to. Templates do that, and the arbiter only where none serves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from agentx.artifacts import references
from agentx.artifacts.errors import NoRoomError
from agentx.artifacts.records import Call, Request, Tool
from agentx.artifacts.turns import texts_of
from agentx.runtime.agent.arbiter.arbiter import Arbiter, Verdict
from agentx.runtime.agent.arbiter.text_stream import GenerationParams
from agentx.runtime.planner.planner import Planner
from agentx.runtime.replies.checks import claims_action, unfounded
from agentx.runtime.replies.language import asks_for_knowledge, is_about_the_present
from agentx.runtime.replies.replies import Part
from agentx.runtime.replies.results import is_error

_UNASKED = Verdict("")


class Answerer:
    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._replies = planner.replies

    @cached_property
    def arbiter(self) -> Arbiter:
        """Returns the arbiter, which its first use makes. For a trained bundle, that takes a second engine."""
        return Arbiter(self._planner.session, self._planner.facts.text)

    def answer(self, request: Request, tools: Sequence[Tool], params: GenerationParams, *, may_replan: bool) -> Verdict:
        """Answers from the calls that were made, if any. No text is passed on before it is checked."""
        if params.grammar:
            return self.arbiter.answer(request, params, may_replan=may_replan)
        held = replace(params, on_text=None)
        verdict = self._after_calls(request, tools, held, may_replan) if request.made else self._unserved(request, held)
        verdict = self._within_limits(verdict, params)
        if params.on_text and verdict.text:
            params.on_text(verdict.text)
        return verdict

    def _after_calls(
        self, request: Request, tools: Sequence[Tool], params: GenerationParams, may_replan: bool
    ) -> Verdict:
        wording = self._replies.wording(request)
        parts = self._replies.parts(request, tools)
        plain = wording.paragraph(part.text for part in parts)
        errors = [part for part in parts if is_error(part.call.result)]
        if errors:
            # The model would say that all is well, so it only decides whether another plan is due.
            verdict = self._ask(_about(request, errors), params, may_replan=True) if may_replan else _UNASKED
            return replace(verdict, text="" if verdict.replan else plain, unfinished=False)
        if not (long := [part for part in parts if not part.is_whole]) or wording.has_own("cut"):
            return Verdict(plain)
        verdict = self._ask(_about(request, long), params, may_replan=may_replan)
        sources = [[part.call.tool.name, part.call.arguments, part.call.names, part.call.result] for part in long]
        is_true = not (verdict.unfinished or claims_action(verdict.text) or unfounded(verdict.text, sources))
        if verdict.replan:
            return replace(verdict, text=verdict.text if is_true else "")
        if not (is_true and _has_words(verdict.text)):
            return replace(verdict, text=plain, unfinished=False)
        return replace(verdict, text=wording.paragraph([*(p.text for p in parts if p.is_whole), verdict.text]))

    def _unserved(self, request: Request, params: GenerationParams) -> Verdict:
        """The model may answer a question. Of the user and the present, it may say only what it has been told."""
        if courtesy := self._replies.courtesy(request):
            return Verdict(courtesy)
        wording = self._replies.wording(request)
        refusal = wording.phrase("no_tool")
        told = [text for text in (self._planner.facts.text, request.context, *texts_of(request.history)) if text]
        needs_source = is_about_the_present(request.text)
        if wording.has_own("no_tool") or not asks_for_knowledge(request.text) or (needs_source and not told):
            return Verdict(refusal)
        verdict = self._ask(request, params, may_replan=False)
        if (
            not _has_words(verdict.text)
            or claims_action(verdict.text)
            or (needs_source and unfounded(verdict.text, told))
        ):
            return replace(verdict, text=refusal, unfinished=False)
        return verdict

    def _ask(self, request: Request, params: GenerationParams, *, may_replan: bool) -> Verdict:
        try:
            return self.arbiter.answer(request, params, may_replan=may_replan)
        except NoRoomError:  # the default needs none
            return _UNASKED

    def _within_limits(self, verdict: Verdict, params: GenerationParams) -> Verdict:
        """Applies a client's stops and its limit of tokens, which the model's own text has met already."""
        text = verdict.text
        for stop in filter(None, params.stops):
            text = text.partition(stop)[0]
        tokenizer = self._planner.session.model.tokenizer
        if params.max_tokens and len(tokens := tokenizer.text(text)) > params.max_tokens:
            start = b"".join(tokenizer.pieces[token] for token in tokens[: params.max_tokens])
            return replace(verdict, text=start.decode(errors="ignore").strip(), unfinished=True)
        return replace(verdict, text=text)


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _about(request: Request, parts: Sequence[Part]) -> Request:
    """Returns the request with only these calls."""
    calls = [part.call for part in parts]
    made = (Call(call.tool.name, references.encode(call.names, at), call.result) for at, call in enumerate(calls))
    return replace(request, made=tuple(made))
