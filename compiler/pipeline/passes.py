"""`compile_bundle` runs the passes of a build in order."""

from contextlib import nullcontext
from pathlib import Path

import msgspec

from agentx.artifacts.arrays import Arrays, pack_arrays
from agentx.artifacts.bundle.manifest import FORMAT, ArbiterPrompts, Inputs, Manifest, Revision, version_for
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import InputError
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import dump
from agentx.compiler.data.comparison import is_right
from agentx.compiler.data.pins import name_of
from agentx.compiler.incremental.revision import stored_style
from agentx.compiler.pipeline.adapter.calibration import Calibrated, calibrate, confirm_adapter
from agentx.compiler.pipeline.adapter.record import record_training
from agentx.compiler.pipeline.adapter.training import retrain_adapter, train_adapter
from agentx.compiler.pipeline.context import BuildContext, KVWorkspace, convert_and_stage, open_workspace
from agentx.compiler.pipeline.formatting import format_prompt
from agentx.compiler.pipeline.inputs import BuildInputs
from agentx.compiler.pipeline.precompute import StoredKV, precompute_kv, prepare_arbiter
from agentx.compiler.pipeline.predictors import (
    TrainedPredictors,
    build_word_tables,
    retrain_predictors,
    train_predictors,
    train_prior_in_background,
)
from agentx.compiler.pipeline.selection import select_kv
from agentx.compiler.pipeline.tuning import tune_style
from agentx.compiler.pipeline.validation import Choice, validate, with_weight
from agentx.runtime.decoding.drafts.suffixes import suffix_index
from agentx.runtime.engines import engine_release
from agentx.runtime.planner.planner import Planner
from agentx.runtime.planner.probe import try_request
from agentx.runtime.planner.session import Session


def compile_bundle(inputs: BuildInputs, out: Path, scheduler: str | None, progress: Progress) -> None:
    """Stages a bundle, which is published as `out` only if every pass succeeds."""
    prompts = format_prompt(inputs)
    with convert_and_stage(inputs, out, scheduler, progress) as base:
        words = build_word_tables(base)
        prompts = tune_style(base, prompts, words)
        context = train_adapter(base, prompts)
        with open_workspace(context, prompts) as workspace:
            predictors = train_predictors(context, prompts, words)
            layouts = select_kv(context, workspace, predictors)
            choice = validate(context, workspace, predictors, layouts)
            calibrated = calibrate(context, workspace, predictors, choice)
        retrained = retrain_adapter(base, prompts, context)
        context = confirm_adapter(context, retrained, prompts, predictors, choice, calibrated)
        predictors = retrain_predictors(context, prompts, words, predictors)
        with open_workspace(context, prompts) as workspace:
            training = train_prior_in_background(predictors, workspace.engine)
            stored = precompute_kv(context, workspace, choice.layout)
            with open_workspace(base, prompts) if context.adapter else nullcontext(workspace) as of_base:
                arbiter = prepare_arbiter(base, of_base)
            with progress.stage("Finishing the tables"):
                prior = training.result()
            write_manifest(context, workspace, predictors, prior, choice, calibrated, stored, arbiter)
        smoke_test(base)


def write_manifest(
    context: BuildContext,
    workspace: KVWorkspace,
    predictors: TrainedPredictors,
    prior: Arrays | None,
    choice: Choice,
    calibrated: Calibrated | None,
    stored: StoredKV,
    arbiter: ArbiterPrompts,
) -> None:
    """Adds the tables to the staged bundle, and seals it with its manifest."""
    job = context.job
    corpus = context.corpus
    prompts = workspace.prompts
    add = context.staging.add
    tools = add(dump([tool.to_json() for tool in job.tools]))
    grammars = add(msgspec.json.encode(prompts.fragments))
    training = record_training(context, prompts, calibrated)
    groundings = add(msgspec.json.encode(corpus.groundings)) if corpus.groundings else None
    pins = add(dump([each.to_json() | {"origin": each.origin} for each in job.pins])) if job.pins else None
    manifest = Manifest(
        format=FORMAT,
        version=version_for(training, groundings, pins),
        inputs=Inputs(
            traces=corpus.digest,
            model=context.source.digest,
            quant=context.source.quant,
            engine=engine_release(context.source.engine),
            options=job.options,
            redaction=job.redaction,
            trace_count=len(job.traces),
            synthetic_examples=corpus.synthetic_examples,
            budget=workspace.budget.total,
            left_out=job.left_out,
        ),
        fingerprint=context.fingerprint(prompts.format.template, workspace.engine),
        model_name=context.source.name,
        model=context.weights,
        tools=tools,
        grammars=grammars,
        selector=add(pack_arrays(predictors.selector)),
        examples=add(pack_arrays(predictors.index)),
        drafts=add(pack_arrays(suffix_index(prompts.plans[: len(predictors.labels)]) | choice.rates.arrays())),
        states=tuple(add(pack_arrays(shard)) for shard in stored.states),
        prior=add(pack_arrays(prior)) if prior else None,
        style=stored_style(prompts.style),
        prompt_format=prompts.format,
        settings=with_weight(prompts.settings, choice.weight),
        layout=stored.layout,
        arbiter=arbiter,
        comparison=choice.comparison,
        held_back=choice.held_back,
        revision=prompts.revision or Revision(len(corpus.traces), len(choice.layout.examples)),
        training=training,
        groundings=groundings,
        replies=add(job.replies.encode()) if job.replies.digest else None,
        pins=pins,
        confusions=calibrated.confusions if calibrated else choice.confusions,
    )
    context.staging.seal(manifest, manifest.encode())


def smoke_test(context: BuildContext) -> None:
    """Loads the staged bundle as a device would, and plans one request and each pin with it."""
    with context.progress.stage("Planning a trial request"):
        planner = Planner(Session(Bundle(context.staging.root), context.model))
        try_request(planner)
        for pin in context.job.pins:
            if not is_right(planner.plan(pin.to_request()), pin):
                raise InputError(f"{name_of(pin)} does not come out right. Any bundle that was there is unchanged")
