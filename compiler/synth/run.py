"""A run of synthesis writes prompts for what the files lack, and adds the traces of the answers to them."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from pathlib import Path

from agentx.artifacts.endpoint import NoAnswerError
from agentx.artifacts.errors import InputError
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Tool, Trace
from agentx.compiler.synth.chat import Chat, Reply
from agentx.compiler.synth.collection import REPEATED, Collection, is_for_test
from agentx.compiler.synth.coverage import Coverage
from agentx.compiler.synth.curriculum import Curriculum, quotas, shares_by_arguments
from agentx.compiler.synth.files import append_traces, earlier_traces, test_file_of
from agentx.compiler.synth.prompts import Prompt, Weakness, tool_of, write_prompt
from agentx.compiler.synth.weaknesses import shares_by_weakness

_log = logging.getLogger("agentx")
_SPARE_ROUNDS = 2  # for the tools that still have too few traces
_ANSWERED = 0.6  # of a tool's quota, from which an earlier run has had its answer
_ROOM = 2.5  # times the tokens that an answer is expected to have


@dataclass(frozen=True)
class Goal:
    total: int  # requests to ask for
    per_tool: int  # traces that each tool should have at least
    paired: float
    languages: Sequence[str] = ()


@dataclass(frozen=True)
class Result:
    kept: int  # new traces in the file of --out
    invalid: int
    repeated: int
    lacking: tuple[str, ...]  # the tools that have fewer traces than each should
    test: int  # new traces in the test file
    dropped: dict[str, int]  # lines, by cause
    failed: int  # prompts without a usable answer
    output_tokens: int  # of the answers that state theirs
    coverage: Coverage


class Synthesis:
    def __init__(self, tools: Sequence[Tool], seeds: Sequence[Trace], goal: Goal, out: Path | None) -> None:
        """Only a run with a `total` starts a test split. Without `out`, it can only write prompts."""
        self.traces = list(earlier_traces(out)) if out else []
        self._tests = list(earlier_traces(test_file_of(out))) if out else []
        self._splits = bool(goal.total or self._tests)
        self._tools = tools
        self._seeds = [each for each in seeds if not each.generated_by]
        self._goal = goal
        self._out = out
        self._curriculum = Curriculum(tools, seeds, goal.paired, goal.languages)
        self._collection = Collection(tools, self._seeds, [*seeds, *self.traces, *self._tests])
        self._before = len(self.traces), len(self._tests)
        self._failed = 0
        self._tokens = 0

    def prompts(self) -> list[Prompt]:
        """Returns the prompts for the part of the curriculum that the files lack."""
        had = Counter(map(tool_of, self.traces))
        wanted = quotas(shares_by_arguments(self._tools), self._goal.total, least=0)
        rest = {name: count - had[name] for name, count in wanted.items() if had[name] < _ANSWERED * count}
        return self._prompts(Counter(rest) | self._lacking())

    def prompts_for(self, weaknesses: Sequence[Weakness]) -> list[Prompt]:
        """Returns the prompts of a further round, whose requests go to the tools with the most weaknesses."""
        shares = shares_by_weakness(weaknesses)
        return self._prompts(quotas(shares, self._goal.total, least=0) | {"": 0} if shares else {}, weaknesses)

    def ask(self, chat: Chat, prompts: Sequence[Prompt], parallel: int, progress: Progress) -> None:
        """Adds each answer's traces as it comes, so that an interrupted run can resume."""

        def ask(numbered: tuple[int, Prompt]) -> Reply | NoAnswerError:
            seed, prompt = numbered
            try:
                return chat.ask(prompt.messages, round(_ROOM * prompt.output_tokens), seed)
            except NoAnswerError as error:
                return error

        assert self._out
        append_traces(self._out, [])  # a file that cannot be written must not cost a first answer
        asked = len(self.traces)
        errors = []
        # Its threads are daemons, so an error or Ctrl-C does not wait for the replies that are under way.
        with ThreadPool(parallel) as pool:
            for attempt in range(1 + _SPARE_ROUNDS):
                with progress.stage("Asking", len(prompts)) as advance:
                    for reply in pool.imap(ask, enumerate(prompts, asked)):
                        if isinstance(reply, NoAnswerError):
                            errors.append(reply)
                        else:
                            self.take([reply])
                        advance(1)
                if errors and not attempt and len(errors) == len(prompts):
                    raise errors[0]
                asked += len(prompts)
                if not (prompts := self._prompts(self._lacking())):
                    break
        self._failed += len(errors)
        for cause in dict.fromkeys(map(str, errors)):
            _log.warning("%s. That answer is left out", cause)

    def take(self, replies: Iterable[Reply], failed: int = 0) -> None:
        assert self._out
        self._failed += failed
        for reply in replies:
            before = self._collection.dropped.total()
            traces = self._collection.take(reply)
            tests = [each for each in traces if self._splits and is_for_test(each)]
            append_traces(self._out, new := [each for each in traces if each not in tests])
            if tests:
                append_traces(test_file_of(self._out), tests)
            self.traces += new
            self._tests += tests
            self._failed += not traces and self._collection.dropped.total() == before
            self._tokens += reply.tokens

    def result(self) -> Result:
        dropped = +self._collection.dropped
        if not self.traces:
            causes = ", ".join(f"{count:,} {cause}" for cause, count in dropped.items()) or "it wrote no line with =>"
            raise InputError(f"none of the teacher's traces was valid: {causes}. Try a stronger model")
        return Result(
            kept=len(self.traces) - self._before[0],
            invalid=dropped.total() - dropped[REPEATED],
            repeated=dropped[REPEATED],
            lacking=tuple(self._lacking()),
            test=len(self._tests) - self._before[1],
            dropped=dict(dropped),
            failed=self._failed,
            output_tokens=self._tokens,
            coverage=Coverage.of(self._tools, self.traces),
        )

    def _lacking(self) -> Counter[str]:
        """Counts the traces that each tool lacks. A trace counts for its first tool."""
        least = Counter({tool.name: self._goal.per_tool for tool in self._tools})
        return least - Counter(map(tool_of, self.traces))

    def _prompts(self, wanted: Mapping[str, int], weaknesses: Sequence[Weakness] = ()) -> list[Prompt]:
        return [
            write_prompt(each, self._tools, self._seeds, weaknesses) for each in self._curriculum.assignments(wanted)
        ]
