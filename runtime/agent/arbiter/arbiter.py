"""The arbiter judges failures and writes the answers that no template serves, on the model without any adapter.

Its grammar is a tag dispatch: free text up to a tag, at which the planner goes on under the grammar of the tools.
"""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from time import perf_counter

import numpy as np

from agentx.artifacts.errors import NoRoomError
from agentx.artifacts.records import Call, Request, Turn
from agentx.runtime.agent.arbiter.prompts import ArbiterPrompt
from agentx.runtime.agent.arbiter.reports import findings, plain, report
from agentx.runtime.agent.arbiter.text_stream import GenerationParams, TextStream
from agentx.runtime.agent.steps import Step
from agentx.runtime.decoding.drafts.blend import Drafter
from agentx.runtime.decoding.drafts.copies import PhraseDrafter
from agentx.runtime.decoding.drafts.drafting import Drafting
from agentx.runtime.decoding.drafts.suffixes import SuffixDrafter, suffix_index
from agentx.runtime.decoding.loop import Stats, decode
from agentx.runtime.decoding.sampler import Sampler
from agentx.runtime.grammar.matcher import Grammar
from agentx.runtime.kv_cache.cache import LoadedPrompt
from agentx.runtime.planner.session import Session
from agentx.runtime.prompt.segments import KVSource, Prompt, Segment

_TEXT = r"/\S(?s:.*)/"
_CHAT = ""  # the case that has no examples
_RESULT_TOKENS = 600  # of all results: each costs a CPU as much as a token of the request
_OWN_TOKENS = 40  # by which an answer may be longer than what it answers
_TALK_TOKENS = 256
_MIN_ROOM = 16  # tokens that a prompt must leave for the reply


@dataclass(frozen=True)
class Verdict:
    text: str
    replan: bool = False
    unfinished: bool = False
    stats: Stats | None = None  # None where the model did not run


class Arbiter:
    """`facts` is the device's own text. `cache` and `draft` each switch one optimisation."""

    def __init__(self, session: Session, facts: str = "", *, cache: bool = True, draft: bool = True) -> None:
        self._session = session = session.base
        self._facts = facts
        self._cache = cache
        self._stored = stored = session.bundle.manifest.arbiter
        self._tokenizer = session.model.tokenizer
        cases = {_CHAT: None, **{str(name): case for name, case in stored.cases.items()}}
        self._prompts = {name: ArbiterPrompt(stored, case, self._tokenizer) for name, case in cases.items()}
        without_tag = f"{_TEXT} & ~(/(?s:.*)/ {json.dumps(stored.tag)} /(?s:.*)/)"
        self._free = Grammar(session.vocabulary, f"start: {_TEXT}")
        self._final = Grammar(session.vocabulary, f"start: TEXT\nTEXT: {without_tag}")
        self._either = Grammar(session.vocabulary, f"start: {' | '.join(map(json.dumps, stored.verdicts))}")
        shown = [(name, reply) for name, case in stored.cases.items() for _, reply in case.examples]
        self._topics = [topic for topic, _ in shown]  # the case of each example's reply
        self._index = suffix_index(self._tokenizer.text(reply) for _, reply in shown)
        drafters = ("suffix", "copy", "hidden")
        self._drafting = Drafting(None, None, session.curve, session.engine.capabilities, drafters) if draft else None

    def answer(self, request: Request, params: GenerationParams, *, may_replan: bool) -> Verdict:
        """Answers from the results of the calls that were made, if there are any."""
        results = findings(request.made)
        if params.grammar:  # which the cases' examples would not follow
            return self._generate(_CHAT, request, results, params)
        case = "unserved" if not request.made else "found" if results else "acted"
        if case == "acted":
            # Given the request, a small model says that it was fulfilled, whatever the calls did.
            request = replace(request, text="", context="")
        elif may_replan:
            return self._generate(case, request, results, params, self._stored.tag)
        return self._generate(case, request, results, replace(params, grammar=self._final))

    def chat(self, request: Request, params: GenerationParams) -> Verdict:
        """Replies where there are no tools at all."""
        return self._generate(_CHAT, request, {}, params)

    def reconsider(self, request: Request, failed: Step) -> Verdict:
        """Says only whether a failure is worth another plan, since a small model would add that all is well."""
        asked = Request(request.text, made=(Call(failed.name, failed.arguments),))
        results = {0: f"error: {plain(failed.error)}"}
        return self._generate(
            "failed", asked, results, GenerationParams(grammar=self._either), self._stored.verdicts[0]
        )

    def _generate(
        self, case: str, request: Request, results: Mapping[int, str], params: GenerationParams, tag: str = ""
    ) -> Verdict:
        """Writes a reply. If the model writes the `tag`, the reply ends there and asks for a new plan."""
        began = perf_counter()
        engine = self._session.engine
        prompt, lines = self._prompt(case, request, results, params.hint)
        if (room := engine.capabilities.context - len(prompt.tokens)) < _MIN_ROOM:
            size = f"{len(prompt.tokens):,} tokens, too many for a context of {engine.capabilities.context:,}"
            raise NoRoomError(f"the prompt has {size}. Shorten the request or its history, or raise --context-size")
        if not self._cache:
            self._session.cache.hold()
        loaded = self._session.cache.load_in_place(prompt) if self._cache else LoadedPrompt(prompt.tokens)
        # An answer cannot rightly tell much more than it was told, and a small model that tries has lost its way.
        usual = _OWN_TOKENS + len(prompt.segments[-1].tokens) if request.made else _TALK_TOKENS
        limit = min(params.max_tokens or (room if case == _CHAT else usual), room)
        stream = TextStream(params, tag, limit, brief=case != _CHAT)
        drafters = self._drafters(case, f"{request.text}\n{lines}")
        speculation = self._drafting.start(None, drafters) if self._drafting else None
        matcher = (params.grammar or self._free).start(sys.maxsize)
        decoded = decode(engine, loaded, matcher, room, speculation, Sampler(sampling=params.sampling), stream.is_over)
        stream.end()
        return Verdict(stream.text, stream.tagged, stream.unfinished, decoded.stats(began))

    def _prompt(self, case: str, request: Request, results: Mapping[int, str], hint: str) -> tuple[Prompt, str]:
        """Returns the prompt, and its lines about the calls."""
        stored = self._prompts[case]
        # The calls say what an earlier turn meant, so where there are some, only the system's turns are read.
        turns = [turn for turn in request.history if turn.role == "system" or not request.made or case == _CHAT]
        facts = [Turn("user", self._facts)] if self._facts and case != "failed" else []
        earlier = Segment(stored.history([*facts, *turns]), KVSource.MEMORY if turns else KVSource.DISK)
        used = len(stored.tokens) + len(earlier.tokens) + len(stored.question(request.context, request.text, hint))
        room = min(_RESULT_TOKENS, (self._session.engine.capabilities.context - used) // 2)
        tag = self._stored.tag  # which is broken up, or a result that is read out would ask for a new plan
        lines = report(request.made, results, room, self._tokenizer).replace(tag, f"{tag[0]} {tag[1:]}")
        question = Segment(stored.question(request.context, request.text, lines, hint), KVSource.PREFILLED)
        return Prompt([*stored.path, *([earlier] if earlier.tokens else []), question]), lines

    def _drafters(self, case: str, source: str) -> dict[str, Callable[[], Drafter]]:
        similarity = np.array([0.5 * (topic == case) for topic in self._topics])
        return {
            "suffix": lambda: SuffixDrafter(self._index, similarity),
            "copy": lambda: PhraseDrafter(source, self._tokenizer),
        }
