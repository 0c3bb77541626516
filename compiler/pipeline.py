"""The build, pass by pass."""

import logging
from contextlib import closing
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path

import msgspec
from msgspec.structs import replace
from threadpoolctl import threadpool_limits

from agentx.artifacts.arrays import Array, Arrays, pack_arrays
from agentx.artifacts.bundle import Bundle, blob_path
from agentx.artifacts.cache import digest_of
from agentx.artifacts.errors import InputError, PlanError
from agentx.artifacts.manifest import FORMAT, VERSION, Arbitration, Blob, Inputs, Layout, Manifest
from agentx.artifacts.records import Trace, dump
from agentx.artifacts.writer import Staging, write_bundle
from agentx.compiler import models
from agentx.compiler.choose import Choice, choose_layout, tune
from agentx.compiler.corpus import MIN_TO_HOLD_BACK, Corpus
from agentx.compiler.descriptions import describe
from agentx.compiler.design import Design
from agentx.compiler.job import Job
from agentx.compiler.lexicon import Embeddings, word_classes
from agentx.compiler.meanings import word_meanings
from agentx.compiler.progress import Progress
from agentx.compiler.stock import equip_arbiter, stock
from agentx.compiler.study import Study, study
from agentx.compiler.style import default_style
from agentx.runtime.drafts.blend import Rates
from agentx.runtime.drafts.suffixes import suffix_index
from agentx.runtime.engines import open_model
from agentx.runtime.engines.base import Model
from agentx.runtime.planner import Planner
from agentx.runtime.prefixes import fingerprint

_log = logging.getLogger("agentx")
_PLENTY = 4000  # examples, beside which the held-back ones are not worth learning everything again


def compile_bundle(job: Job, out: Path, progress: Progress) -> None:
    corpus = Corpus.of(job.tools, job.traces)
    if job.tune and not corpus.held:
        raise InputError(f"--tune needs traces to hold back: at least {MIN_TO_HOLD_BACK}, with several of each tool")
    with write_bundle(out) as staging:
        weights = models.prepare(job.model, job.quant, progress)
        with closing(open_model(job.engine, weights, job.threads)) as model:
            if not model.facts.stops:
                raise InputError(f"{job.model}: the model has no token that ends a reply, so it cannot end a plan")
            staging.reserve(weights.stat().st_size)
            staging.seal(_compile(job, corpus, model, staging.add_file(weights), staging, progress))
            with progress.stage("Planning a trial request"):
                _try_out(Bundle(staging.root), model, job)


def _compile(job: Job, corpus: Corpus, model: Model, weights: Blob, staging: Staging, progress: Progress) -> Manifest:
    design_of = partial(Design, job, corpus, model=model, staging=staging, weights=weights.digest)
    words, meanings = Embeddings(blob_path(staging.root, weights), model.tokenizer.pieces), dict[str, Array]()
    with progress.stage("Reading the model's words"), threadpool_limits(1, "blas"):
        lexicon = word_classes(words) if corpus.has_prior else {}
    if corpus.is_sparse(len(job.tools)):
        with (
            progress.stage("Asking the model about the tools", len(job.tools)) as advance,
            threadpool_limits(1, "blas"),
        ):
            meanings.update(word_meanings(job.tools, corpus.traces, words, model, advance))
    study_with = partial(study, job.tools, lexicon=lexicon, meanings=meanings, progress=progress)
    study_of = cache(partial(study_with, corpus.kept, title="Learning from the traces"))
    style = default_style(job.tools, corpus, model.tokenizer, job.list_room(model)).changed(job.style)
    if job.tune:
        style = tune(job, style, design_of, lambda each: study_of(each.abridged), corpus.held, progress)
    with closing(design_of(style)) as design:
        studied = study_of(style.abridged)
        choice = choose_layout(job, design, studied, corpus.held, progress)
        if corpus.held and len(corpus.examples) < _PLENTY:
            studied = study_with(corpus, style.abridged, title="Learning from the held-back ones too")
        layout, states = choice.layout, None
        if design.engine.capabilities.kv_layout:
            staging.reserve(design.size(layout))
            layout, states = stock(design, layout, corpus.examples, progress)
        else:
            _log.warning("%s: this kind of model's KV cannot be stored, so each start computes it", job.model)
        arbiter = equip_arbiter(design, job.tools, corpus.examples, progress)
        return _manifest(job, design, studied, choice, layout, arbiter, states, weights, staging)


def _manifest(
    job: Job,
    design: Design,
    studied: Study,
    choice: Choice,
    layout: Layout,
    arbiter: Arbitration,
    states: Arrays | None,
    weights: Blob,
    staging: Staging,
) -> Manifest:
    tools, result = staging.add(dump([tool.to_json() for tool in job.tools])), choice.result
    traces, instructions = dump([trace.to_json() for trace in job.traces]), job.instructions.encode()
    capabilities, plans = design.engine.capabilities, design.plans[: len(studied.labels)]
    return Manifest(
        format=FORMAT,
        version=VERSION,
        inputs=Inputs(
            tools.digest, digest_of(traces), digest_of(instructions), len(job.traces), design.budget, job.left_out
        ),
        fingerprint=fingerprint(job.engine, weights.digest, design.model, design.wording.template, capabilities),
        model_name=Path(job.model).name if Path(job.model).exists() else job.model,
        model=weights,
        tools=tools,
        grammars=staging.add(msgspec.json.encode(design.fragments)),
        selector=staging.add(pack_arrays(studied.selector)),
        examples=staging.add(pack_arrays(studied.learnt.index)),
        drafts=staging.add(pack_arrays(suffix_index(plans) | (result.rates if result else Rates()).arrays())),
        states=staging.add(pack_arrays(states)) if states else None,
        prior=staging.add(pack_arrays(studied.prior)) if studied.prior else None,
        style=asdict(design.style),
        wording=design.wording,
        settings=replace(design.settings, model_weight=result.weight) if result else design.settings,
        layout=layout,
        arbiter=arbiter,
        comparison=choice.comparison,
    )


def _try_out(bundle: Bundle, model: Model, job: Job) -> None:
    planner = Planner(bundle, model)
    try:
        planner.plan(job.traces[0] if job.traces else Trace(describe(job.tools[0])), planner.drafting)
    except PlanError as error:
        _log.warning("the bundle works, but the model gave no plan for the trial request: %s", error)
