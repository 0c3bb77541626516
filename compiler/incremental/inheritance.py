"""What a comparison or a rebuild is not given on the command line, it takes from the earlier bundle."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.bundle.replies import ReplyTemplates
from agentx.artifacts.errors import InputError
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Tool, Trace
from agentx.artifacts.schemas.validation import CallChecker
from agentx.compiler.config.job import Job
from agentx.compiler.config.recipe import Recipe
from agentx.compiler.data.pins import name_of, stored_pins
from agentx.compiler.data.redaction import Redactor
from agentx.compiler.models import ModelSource, locate
from agentx.compiler.models.quantisation import quant_for
from agentx.runtime.planner.pins import Pins

_log = logging.getLogger("agentx")
_OF_UNTRAINED = ("exact", "tune", "examples", "tool_list")  # options about what only an untrained model reads


def whole_job(recipe: Recipe, bundle: Bundle | None) -> Job:
    """Inherits only the pins and a trained bundle's adapter, which stays even if the recipe asks for no training."""
    job = recipe.job(keeps_adapter=bool(bundle and bundle.manifest.training))
    return replace(job, traces=[*_inherited_pins(recipe, job, bundle), *job.traces]) if bundle else job


def inherited_job(recipe: Recipe, bundle: Bundle, fallback: Sequence[Tool] = ()) -> Job:
    """A recipe without traces gives a job without any, and `compare` lets the bundle's examples stand in."""
    inputs = bundle.manifest.inputs
    has_text = bool(recipe.traces or recipe.pin)
    if has_text and not recipe.redact_pattern and inputs.redaction not in (None, Redactor().digest):
        cause = "its traces are redacted by patterns that it does not keep"
        raise InputError(f"{bundle.root}: {cause}. Pass each --redact-pattern again")
    given = msgspec.structs.asdict(recipe)
    defaults = msgspec.structs.asdict(Recipe())
    is_first_training = recipe.train and not bundle.manifest.training
    options = {key: value for key, value in inputs.options.items() if not (is_first_training and key in _OF_UNTRAINED)}
    given |= {key: value for key, value in options.items() if key in given and given[key] == defaults[key]}
    given["redact"] = recipe.redact or bool(has_text and inputs.redaction)
    job = msgspec.convert(given, Recipe).job(fallback, keeps_adapter=bool(bundle.manifest.training))
    if not (recipe.include or recipe.exclude):
        tools = [tool for tool in job.tools if tool.name not in inputs.left_out]
        traces = [e for e in job.traces if e.is_pinned or not any(call.name in inputs.left_out for call in e.calls)]
        if not tools:
            raise InputError(f"{bundle.root}: its --include and --exclude leave none of these tools. Pass others")
        job = replace(job, tools=tools, traces=traces, left_out=inputs.left_out)
    job = replace(job, traces=[*_inherited_pins(recipe, job, bundle), *job.traces])
    instructions = job.instructions if recipe.instructions else bundle.manifest.prompt_format.instructions
    replies = _inherited_replies(recipe, job, bundle)
    return replace(job, instructions=instructions, redaction=job.redaction or inputs.redaction, replies=replies)


def _inherited_pins(recipe: Recipe, job: Job, bundle: Bundle) -> list[Trace]:
    """A pin stays until its own file is given again without it, or a new pin has its request."""
    new = Pins(job.pins)
    kept = [each for each in bundle.pins if not new.find(each.to_request())]
    for name in (Path(each).name for each in recipe.pin):
        dropped = _of_file(kept, name)
        if dropped and _of_file(job.pins, name) and dropped == _of_file(bundle.pins, name):
            cause = f"{name_of(dropped[0])} would be lost, since this {name} has none of the earlier one's pins"
            raise InputError(f"{bundle.root}: {cause}. To keep them, rename the file. To drop them, pass it empty once")
        for pin in dropped:
            _log.warning("%s", f'This pin is dropped, since its file no longer has it: "{pin.request[:80]}"')
        kept = [each for each in kept if each not in dropped]
    checker = CallChecker(job.tools)
    for pin in (*kept, *job.pins):
        if fault := checker.diagnose_trace(pin):
            advice = "Pass its file again with --pin, mended or without it"
            raise InputError(f"{bundle.root}: {name_of(pin)} no longer fits the tools: {fault.message}. {advice}")
    return stored_pins(kept, Redactor(recipe.redact_pattern) if job.redaction else None)


def _of_file(pins: Sequence[Trace], name: str) -> list[Trace]:
    """Returns the pins from a file or a folder of this name."""
    return [each for each in pins if each.origin.startswith((f"{name},", f"{name}/"))]


def _inherited_replies(recipe: Recipe, job: Job, bundle: Bundle) -> ReplyTemplates:
    """The bundle's examples have no answers, so without traces its learnt templates stay."""
    own = job.replies.own if recipe.replies else bundle.replies.own
    learnt = job.replies if recipe.traces else bundle.replies
    return msgspec.structs.replace(learnt, own=own).of_tools({tool.name for tool in job.tools})


def source_of(recipe: Recipe, bundle: Bundle | None, whole: bool, progress: Progress) -> ModelSource:
    """A `whole` recipe takes only the model, if it names none."""
    own = ModelSource.of(bundle) if bundle else None
    if recipe.model:
        if own and not whole:
            return locate(recipe.model, recipe.quant, progress, own.quant, recipe.engine or own.engine)
        return locate(recipe.model, recipe.quant, progress, engine=recipe.engine)
    if not own:
        raise InputError("the bundle of --from is damaged, so name the model with --model")
    if recipe.engine not in (None, own.engine):
        raise InputError(f"the bundle's model is for {own.engine}, so --engine {recipe.engine} needs --model")
    if recipe.quant and quant_for(own.engine, recipe.quant) != own.quant:
        raise InputError(f"--quant {recipe.quant} is not how the bundle's model was converted, so it needs --model")
    return own


def checkpoint_of(bundle: Bundle, progress: Progress, model: str | None = None) -> ModelSource:
    """Finds the files that the bundle's model was converted from, by default by its name."""
    own = ModelSource.of(bundle)
    name = model or own.name
    advice = "Pass its checkpoint as --model"
    if "/" not in name and not Path(name).exists():
        raise InputError(f"{bundle.root}: training needs the files of its model, {own.name}. {advice}")
    source = locate(name, None, progress, own.quant, own.engine)
    if not source.gives(bundle.manifest):
        raise InputError(f"{bundle.root}: was built from other files than {name} has now. {advice}")
    return source
