"""This pass settles the prompt format. It needs the model's tokenizer and chat template, but not its weights."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from agentx.artifacts.arrays import Array
from agentx.artifacts.bundle.manifest import (
    ArbiterPrompts,
    Fragment,
    Notice,
    PromptFormat,
    Revision,
    Settings,
    ToolDescription,
)
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Tool
from agentx.compiler.config.job import Job
from agentx.compiler.data.corpus import Corpus
from agentx.compiler.data.grounding.marking import needs_clock
from agentx.compiler.data.small_talk import is_small_talk
from agentx.compiler.incremental.revision import Revised, revise, revise_trained
from agentx.compiler.kv_cache.budget import PromptSizes
from agentx.compiler.kv_cache.limits import choose_settings
from agentx.compiler.models import open_text_model
from agentx.compiler.pipeline.arbiter import format_arbiter, prefix_lengths
from agentx.compiler.pipeline.inputs import BuildInputs
from agentx.compiler.prompt.native import native_prompt_format
from agentx.compiler.prompt.style import (
    NATIVE,
    Style,
    default_style,
    make_aliases,
    make_prompt_format,
    terse,
    trained_style,
)
from agentx.compiler.prompt.template import read_template
from agentx.compiler.train.composition.composer import scarcity
from agentx.runtime.engines.base import TextModel
from agentx.runtime.grammar.fragments import compile_fragment
from agentx.runtime.grammar.notation import Notation
from agentx.runtime.planner.follow_ups import questioned
from agentx.runtime.prompt.descriptions import describe_in_full
from agentx.runtime.prompt.renderer import Renderer

_PRIOR_WEIGHT_OF_FEW = 1.5  # beside a trained model, which then knows few wordings
_SMOOTHING_OF_FEW = 0.13  # more than the usual, so that the model still decides where the prior is wrong
_MANY_ANSWERS = 100  # traces that answer a question, from which a model reads an answer better than code does
_ANSWER_SHARE = 0.25  # of the traces, from which fewer answers are enough
_HISTORY_TOKENS = 512  # that a trained model reads


@dataclass(frozen=True)
class Prompts:
    """These are a bundle's prompts and grammar in one style."""

    model: TextModel  # owns the renderer's tokenizer
    style: Style
    format: PromptFormat
    renderer: Renderer
    fragments: list[Fragment]
    descriptions: tuple[ToolDescription, ...]  # one for each tool if any is described, or else none
    notice: Notice | None
    arbiter: ArbiterPrompts
    plans: list[list[int]]  # the tokens of each example's plan
    lengths: Array  # of each example, in tokens
    sizes: PromptSizes
    settings: Settings
    revision: Revision | None  # only an incremental build has one, and keeps the earlier bundle's static prefix


def format_prompt(inputs: BuildInputs) -> Prompts:
    """Keeps the earlier bundle's format where it can, and else chooses a style for the inputs."""
    job = inputs.job
    model = open_text_model(inputs.source.engine, inputs.weights or inputs.source.files)
    if not model.facts.stops:
        raise InputError(f"{job.model}: the model has no token that ends a reply, so it cannot end a plan")
    if job.given.tool_list == "none" and not job.trained:
        raise InputError("--tool-list none needs --train, since an untrained model knows its tools only from that list")
    if inputs.previous and inputs.drift and inputs.drift.unlearnt:
        kept = revise_trained(inputs.previous, inputs.drift, trains=job.given.train)
        return apply_style(job, inputs.corpus, model, kept.style, kept)
    style = usual_style(job, inputs.corpus, model).changed(job.style)
    revised = revise(inputs.previous, inputs.drift, style) if inputs.drift else None
    return apply_style(job, inputs.corpus, model, revised.style if revised else style, revised)


def usual_style(job: Job, corpus: Corpus, model: TextModel) -> Style:
    if job.trained:
        return trained_style(job.tools, corpus)
    return default_style(job.tools, corpus, model.tokenizer, job.list_room(model))


def apply_style(job: Job, corpus: Corpus, model: TextModel, style: Style, revised: Revised | None = None) -> Prompts:
    tokenizer = model.tokenizer
    template = read_template(model.facts, job.model)
    if revised:
        form = revised.prompt_format
        aliases = revised.aliases
    elif style.notation == NATIVE:
        form = native_prompt_format(model, job.model, template, job.tools, job.instructions, style.abridged)
        aliases = make_aliases(style, job.tools)
    else:
        form, aliases = make_prompt_format(
            style, job.tools, corpus.traces, job.instructions, template, model, job.list_room(model)
        )
    if not revised:
        hides_clock = not needs_clock(corpus.traces, corpus.groundings)
        form = replace(form, history_tokens=_HISTORY_TOKENS if job.trained else None, hides_clock=hides_clock)
    tools = corpus.marked_tools(job.tools)
    fragments = [compile_fragment(tool, alias, form.syntax) for tool, alias in zip(tools, aliases, strict=True)]
    renderer = Renderer(tokenizer, form, Notation(form.syntax, aliases, job.tools))
    described = {tool.name for tool in job.tools} if style.tool_list == "index" else revised and revised.unlearnt
    descriptions = _descriptions(tools, described, renderer) if described else ()
    notice = Notice(text, len(renderer.paragraph(text)), None) if revised and (text := revised.notice) else None
    arbiter = format_arbiter(job.instructions, template, terse(template, model))
    plans = list(map(renderer.plan, corpus.examples))
    uses = Counter(call.name for trace in corpus.traces for call in trace.calls)
    by_use = sorted(range(len(descriptions)), key=lambda label: -uses[job.tools[label].name])
    sizes = PromptSizes(
        static=len(renderer.static),
        arbiter=prefix_lengths(arbiter, tokenizer),
        notice=notice.tokens if notice else 0,
        descriptions={label: descriptions[label].tokens for label in by_use if descriptions[label].text},
    )
    longest = max(map(len, plans), default=0)
    settings = choose_settings(
        sizes.static, longest, model.facts.context, job.given.context_size, style.examples, prior=corpus.has_prior
    )
    if job.trained:
        few = scarcity(len(corpus.traces)) ** 2
        smoothing = round(settings.smoothing + _SMOOTHING_OF_FEW * few, 2)
        settings = replace(settings, prior_weight=round(_PRIOR_WEIGHT_OF_FEW * few, 1), smoothing=smoothing)
        given = sum(not is_small_talk(trace) for trace in corpus.traces)
        answers = sum(questioned(trace.to_request()) is not None for trace in corpus.traces)
        reads_answers = answers >= min(_MANY_ANSWERS, max(1, _ANSWER_SHARE * given))
        settings = replace(settings, retrieves=False, reads_answers=reads_answers)
    lengths = np.array([len(renderer.example(example)) for example in corpus.examples], np.int64)
    revision = revised.revision if revised else None
    return Prompts(
        model,
        style,
        form,
        renderer,
        fragments,
        descriptions,
        notice,
        arbiter,
        plans,
        lengths,
        sizes,
        settings,
        revision,
    )


def _descriptions(tools: Sequence[Tool], described: Collection[str], renderer: Renderer) -> tuple[ToolDescription, ...]:
    aliases = renderer.notation.aliases
    texts = [describe_in_full(tool, aliases[tool.name]) if tool.name in described else "" for tool in tools]
    return tuple(ToolDescription(text, len(renderer.paragraph(text)) if text else 0, None) for text in texts)
