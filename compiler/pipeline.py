"""The build, pass by pass."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from agentx.artifacts.arrays import pack_arrays
from agentx.artifacts.bundle import Bundle
from agentx.artifacts.cache import digest_of
from agentx.artifacts.errors import InputError, PlanError
from agentx.artifacts.manifest import FORMAT, VERSION, Inputs, Manifest, Wording
from agentx.artifacts.records import Call, Tool, Trace, dump
from agentx.artifacts.writer import Staging, write_bundle
from agentx.compiler import models
from agentx.compiler.budget import default_budget, spare_tokens
from agentx.compiler.cluster import cluster_tools
from agentx.compiler.learn import FOLDS, label_matrix, learn
from agentx.compiler.limits import choose_settings
from agentx.compiler.precompute import precompute
from agentx.compiler.prior import MIN_TRACES, train_prior
from agentx.compiler.progress import Progress
from agentx.compiler.select import select_prefixes
from agentx.compiler.small_talk import small_talk
from agentx.compiler.stand_ins import describe, stand_ins
from agentx.compiler.template import read_template
from agentx.compiler.wording import task_text
from agentx.runtime.drafts import trigram_table
from agentx.runtime.engines import open_model
from agentx.runtime.engines.base import Model
from agentx.runtime.fragments import compile_fragment
from agentx.runtime.notation import Notation
from agentx.runtime.planner import Planner
from agentx.runtime.prefixes import fingerprint, pack_piece
from agentx.runtime.prompts import Renderer
from agentx.runtime.spelling import WORDS, spell_in_words

_log = logging.getLogger("agentx")


@dataclass(frozen=True)
class Job:
    tools: Sequence[Tool]
    traces: Sequence[Trace]
    instructions: str
    model: str
    engine: str
    quant: str | None
    budget: int | None
    context: int | None
    threads: int | None


def compile_bundle(job: Job, out: Path, progress: Progress) -> None:
    with write_bundle(out) as staging:
        weights = models.prepare(job.model, job.quant, progress)
        with closing(open_model(job.engine, weights, job.threads)) as model:
            if not model.facts.stops:
                raise InputError(f"{job.model}: the model has no token that ends a reply, so it cannot end a plan")
            staging.seal(_compile(job, model, weights, staging, progress))
            with progress.stage("Planning a trial request"):
                _try_out(Bundle(staging.root), model, job)


def _compile(job: Job, model: Model, weights: Path, staging: Staging, progress: Progress) -> Manifest:
    tools, traces = job.tools, _traces(job)
    examples = [*traces, *stand_ins(tools, traces)]
    spellings = spell_in_words(tools)
    wording = Wording(read_template(model.facts, job.model), job.instructions, task_text(tools, spellings), WORDS)
    renderer = Renderer(model.tokenizer, wording, Notation(WORDS, spellings, tools))
    static, plans = len(renderer.static), [renderer.plan(example) for example in examples]
    has_prior = len(traces) >= MIN_TRACES
    settings = choose_settings(static, max(map(len, plans), default=0), model.facts.context, job.context, has_prior)

    with closing(model.engine(settings.context, model.modes[0])) as engine:
        per_token = engine.capabilities.kv_bytes_per_token
        budget = default_budget(per_token) if job.budget is None else job.budget
        spare = spare_tokens(budget, per_token, static)

        # One thread, so that sums come out the same on any number of cores.
        with progress.stage("Learning the tools' uses", FOLDS + 1) as advance, threadpool_limits(1):
            learnt = learn(tools, examples, advance)
            used = label_matrix(tools, examples)[:, :-1]
            lengths = np.array([len(renderer.example(example)) for example in examples], np.int64)
            depth = (settings.context - static - settings.max_tokens) // 2
            trie = select_prefixes(tools, cluster_tools(used), used, learnt.vectors, lengths, static, spare, depth)
        prior = None
        if has_prior:
            with progress.stage("Learning the plans", 2 * len(traces)) as advance:
                prior = staging.add(pack_arrays(train_prior(tools, examples, len(traces), learnt, advance)))

        shown = [trie.clusters[prefix.cluster or 0].examples for prefix in trie.prefixes[1:]]
        edges = [renderer.static, *(renderer.examples([examples[i] for i in indices]) for indices in shown)]
        staging.reserve(weights.stat().st_size + per_token * sum(map(len, edges)))
        model_blob, prefixes = staging.add_file(weights), list(trie.prefixes)
        if per_token:
            with progress.stage("Computing KV", sum(map(len, edges))) as advance:
                for index, kv in enumerate(precompute(engine, trie.prefixes, edges, advance)):
                    blob = staging.add(pack_piece(edges[index], kv, model_blob.digest))
                    prefixes[index] = msgspec.structs.replace(prefixes[index], kv=blob)
        else:
            _log.warning("%s: this kind of model's KV cannot be stored, so each start computes it", job.model)

        fragments = [compile_fragment(tool, spelling, WORDS) for tool, spelling in zip(tools, spellings, strict=True)]
        tools_blob = staging.add(dump([tool.to_json() for tool in tools]))
        given = digest_of(dump([trace.to_json() for trace in job.traces]))
        return Manifest(
            format=FORMAT,
            version=VERSION,
            inputs=Inputs(tools_blob.digest, given, digest_of(job.instructions.encode()), len(job.traces), budget),
            fingerprint=fingerprint(job.engine, model_blob.digest, model, wording.template, engine.capabilities),
            model_name=Path(job.model).name if Path(job.model).exists() else job.model,
            model=model_blob,
            tools=tools_blob,
            grammars=staging.add(msgspec.json.encode(fragments)),
            selector=staging.add(pack_arrays(learnt.selector)),
            examples=staging.add(pack_arrays(learnt.index)),
            drafts=staging.add(pack_arrays(trigram_table(plans))),
            prior=prior,
            wording=wording,
            settings=settings,
            clusters=trie.clusters,
            prefixes=tuple(prefixes),
            coverage=round(trie.coverage, 4),
        )


def _traces(job: Job) -> list[Trace]:
    """Each distinct trace once, without its results and answer, which a bundle has no use for."""
    bare = [
        Trace(t.request, tuple(Call(c.name, c.arguments) for c in t.calls), t.history, t.context) for t in job.traces
    ]
    distinct = list({dump(trace.to_json()): trace for trace in bare}.values())
    return distinct + (small_talk(job.tools, distinct) if len(distinct) >= MIN_TRACES else [])


def _try_out(bundle: Bundle, model: Model, job: Job) -> None:
    planner = Planner(bundle, model)
    try:
        planner.plan(job.traces[0] if job.traces else Trace(describe(job.tools[0])))
    except PlanError as error:
        _log.warning("the bundle works, but the model gave no plan for the trial request: %s", error)
