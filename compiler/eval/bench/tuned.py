"""The row `tuned` is a llama-server with a model that is fine-tuned on the bundle's traces, as a user would by hand.

Its prompt has the history and the request in the model's chat template, and no tools. It writes `name(arg=json)`, with
no grammar to slow it.
"""

from contextlib import closing
from dataclasses import replace

from agentx.artifacts.bundle.manifest import PromptFormat
from agentx.artifacts.errors import InputError
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Request, Trace
from agentx.compiler.data.small_talk import is_small_talk
from agentx.compiler.eval.bench.baseline import checked
from agentx.compiler.eval.bench.fine_tuning import PlainSamples, fine_tuned
from agentx.compiler.incremental.inheritance import checkpoint_of
from agentx.compiler.kv_cache.limits import plan_limit
from agentx.compiler.models.checkpoint import Checkpoint
from agentx.compiler.pipeline.adapter.training import stop_token
from agentx.compiler.pipeline.inputs import require_training
from agentx.compiler.prompt.template import read_template
from agentx.runtime.decoding.loop import Decoded
from agentx.runtime.engines import LLAMA, open_model
from agentx.runtime.grammar.aliases import CALLS, exact_aliases
from agentx.runtime.grammar.notation import Notation
from agentx.runtime.planner.planner import Plan, Planner
from agentx.runtime.prompt.renderer import Renderer

_TRIALS = 32


class Tuned:
    def __init__(self, planner: Planner, model: str | None, progress: Progress) -> None:
        """Trains the model, unless the cache folder has it. `model` is where the bundle's checkpoint lies."""
        self._planner = planner
        session = planner.session
        bundle = session.bundle
        manifest = bundle.manifest
        require_training()
        source = checkpoint_of(bundle, progress, model) if manifest.training else None
        if not (source and source.engine == LLAMA and isinstance(source.files, Checkpoint)):
            raise InputError(f"{bundle.root}: the row tuned needs a trained bundle for {LLAMA}")
        own = manifest.prompt_format
        template = read_template(session.model.facts, manifest.model_name)
        plain = PromptFormat(template, own.instructions, "", CALLS, abridged=False, history_tokens=own.history_tokens)
        self.tokenizer = session.model.tokenizer
        self.threads = session.model.threads
        self.context = session.settings.context
        self.renderer = Renderer(self.tokenizer, plain, Notation(CALLS, exact_aliases(bundle.tools), bundle.tools))
        examples = planner.predictors.examples.traces()[manifest.inputs.synthetic_examples :]
        self._traces = [replace(each, marked=None) for each in examples if not (each.missing or is_small_talk(each))]
        self.max_tokens = plan_limit(max(len(self.renderer.plan(each)) for each in self._traces))
        samples = PlainSamples(bundle.tools, self._traces, self.renderer, stop_token(session.model, template))
        key = source.digest, manifest.inputs.traces, manifest.tools.digest, own.instructions
        self.file = fine_tuned(source.files, samples, key, self.threads, progress)
        with closing(open_model(LLAMA, self.file, self.threads)) as made:
            self.quantisation = made.facts.quantisation

    def completion(self, request: Request, skip: int = 0) -> tuple[list[int], str]:
        return self.renderer.static + self.renderer.request(request), ""

    def finish(self, request: Request, decoded: Decoded, began: float) -> Plan:
        calls = checked(self._planner, self.renderer.parse(decoded.text, request))
        return Plan.of(request, calls, decoded, self._planner.session.vocabulary, began)

    def trials(self) -> list[Trace]:
        return self._traces[:: len(self._traces) // _TRIALS + 1]
