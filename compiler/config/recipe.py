"""A recipe checks a build's options, and reads the files that they name."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentx.artifacts.bundle.replies import OwnTemplates, ReplyTemplates
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Tool
from agentx.artifacts.sizes import parse_size
from agentx.compiler.config.inputs import read_inputs
from agentx.compiler.config.job import Job, given_style
from agentx.compiler.config.options import BuildOptions
from agentx.compiler.data.pins import stored_pins
from agentx.compiler.data.redaction import Redactor
from agentx.compiler.data.replies.learning import learn_questions, learn_replies
from agentx.compiler.data.replies.reading import read_replies
from agentx.compiler.models.quantisation import QUANTS
from agentx.compiler.prompt.style import PLAIN
from agentx.datasets.files.text import read_text
from agentx.datasets.workload import read_pins
from agentx.runtime.engines import check_engine


# It inherits `frozen`. Were that repeated here, mypy would give each field the wider type that the constructor takes.
class Recipe(BuildOptions):  # type: ignore[misc]
    def check(self) -> None:
        """Raises an error for any bad option that shows without reading a file."""
        for engine in filter(None, [self.engine, self.compute_engine]):
            check_engine(engine)
        if self.bits not in (None, 4, 8):
            raise InputError(f"--bits must be 4 or 8, not {self.bits}")
        if self.quant and self.quant.lower() not in QUANTS:
            raise InputError(f'--quant must be one of {", ".join(QUANTS)}, not "{self.quant}"')
        if self.train_tokens is not None and self.train_tokens < 1:
            raise InputError(f"--train-tokens must be 1 or more, not {self.train_tokens}")
        PLAIN.changed(given_style(self))
        parse_size(0 if self.budget is None else self.budget)
        Redactor(self.redact_pattern)

    def _check_trained(self, cause: str) -> None:
        """Raises an error for options that do not suit a trained model. `cause` is the flag that asks for one."""
        of_examples = {
            "--tune": self.tune,
            "--exact": self.exact,
            "--examples": self.examples,
            "--tool-list index": self.tool_list == "index",
        }
        if given := [flag for flag, value in of_examples.items() if value]:
            raise InputError(f"a trained model reads no examples or descriptions, so leave out {given[0]} or {cause}")

    def job(self, fallback: Sequence[Tool] = (), *, keeps_adapter: bool = False) -> Job:
        """Checks the options, and then reads the files. The `fallback` tools are used if the files have none."""
        self.check()
        if self.train or keeps_adapter:
            self._check_trained("--train" if self.train else "--from")
        if self.train_tokens and not self.train:
            raise InputError("--train-tokens needs --train")
        redactor = Redactor(self.redact_pattern) if self.redact or self.redact_pattern else None
        workload = read_inputs(self, fallback)
        replies = ReplyTemplates(
            read_replies(Path(self.replies), workload.tools, workload.left_out) if self.replies else OwnTemplates(),
            learn_replies(workload.tools, workload.traces, redactor),
            learn_questions(workload.tools, workload.traces, redactor),
        )
        job = Job(
            given=self,
            tools=workload.tools,
            traces=workload.traces,
            instructions=read_text(Path(self.instructions)).strip() if self.instructions else "",
            left_out=workload.left_out,
            redaction=redactor.digest if redactor else None,
            skipped=workload.skipped,
            keeps_adapter=keeps_adapter,
            replies=replies,
        )
        traces = redactor.redact_all(job.tools, job.traces, trained=job.trained) if redactor else job.traces
        pins = stored_pins(read_pins(list(map(Path, self.pin)), job.tools, self.encoding) if self.pin else [], redactor)
        return replace(job, traces=[*traces, *pins])
