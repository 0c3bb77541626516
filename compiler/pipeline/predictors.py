"""These passes train the predictors: the tool selector, the example index, the clusters and the prior."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.bundle.reader import blob_path
from agentx.artifacts.records import Trace
from agentx.compiler.data.corpus import Corpus
from agentx.compiler.pipeline.context import BuildContext
from agentx.compiler.pipeline.formatting import Prompts
from agentx.compiler.train.affinity import word_affinity
from agentx.compiler.train.cluster import cluster_tools
from agentx.compiler.train.composition.folds import compose_by_fold
from agentx.compiler.train.lexicon import Embeddings, word_classes
from agentx.compiler.train.prior import pack_slots, train_prior, train_taggers
from agentx.compiler.train.selector import folds_for, label_matrix, train_selector
from agentx.runtime.agent.tools.threads import in_thread
from agentx.runtime.engines.base import Engine
from agentx.runtime.predictor.prior.slots import find_slots
from agentx.runtime.predictor.prior.words import NO_CLASSES
from agentx.runtime.predictor.zero_shot.affinity import WordAffinity
from agentx.runtime.prompt.quotations import abridge
from agentx.runtime.values.marks import by_tool

_PLENTY = 4000  # examples, beside which the held-back ones are not worth training again
_PLENTY_FOR_ADAPTER = 1000  # where an adapter is trained further, which takes little longer than the prior does


@dataclass(frozen=True)
class TrainedPredictors:
    corpus: Corpus
    labels: Array  # examples x labels
    vectors: csr_array  # of the examples' texts
    groups: list[list[int]]  # the tools, clustered
    selector: Arrays
    index: Arrays  # of the examples
    prior: Callable[[], Arrays | None]  # trains it at the first call


@dataclass(frozen=True)
class WordTables:
    """These tables hold what the model knows of words."""

    lexicon: Arrays
    affinity: Arrays


def build_word_tables(context: BuildContext) -> WordTables:
    tools = context.job.tools
    corpus = context.corpus
    previous = context.previous
    embeddings = Embeddings(blob_path(context.staging.root, context.weights), context.model.tokenizer.pieces)
    lexicon: Arrays = {}
    affinity: Arrays = {}
    if corpus.has_prior and previous and previous.manifest.prior:
        old = previous.bundle.arrays(previous.manifest.prior)
        lexicon = {name: array for name, array in old.items() if name in NO_CLASSES}
    elif corpus.has_prior:
        with context.progress.stage("Reading the model's words"), threadpool_limits(1, "blas"):
            lexicon = context.checkpoint.once("lexicon", lambda: word_classes(embeddings))
    if corpus.is_sparse(len(tools)):
        stage = context.progress.stage("Asking the model about the tools", len(tools))
        with stage as advance, threadpool_limits(1, "blas"):
            slots = list(find_slots(tools, list(map(Trace.as_marked, corpus.traces)), by_tool(corpus.groundings)))
            ask = partial(word_affinity, tools, slots, embeddings, context.model, advance)
            affinity = context.checkpoint.once("affinity", ask)
    return WordTables(lexicon, affinity)


def train_predictors(context: BuildContext, prompts: Prompts, words: WordTables) -> TrainedPredictors:
    """Trains on the traces that are not held back.

    An incremental build validates nothing, so it trains on all. It starts anew, to keep nothing of a removed trace.
    """
    corpus = context.corpus if prompts.revision else context.corpus.kept
    return _train(context, prompts, words, corpus, "Learning from the traces", wait=not prompts.revision)


def retrain_predictors(
    context: BuildContext, prompts: Prompts, words: WordTables, trained: TrainedPredictors
) -> TrainedPredictors:
    """Trains again with the held-back traces, once validation is done with them."""
    plenty = _PLENTY_FOR_ADAPTER if context.unlearnt else _PLENTY
    if prompts.revision or not context.corpus.held or len(context.corpus.examples) >= plenty:
        return trained
    return _train(context, prompts, words, context.corpus, "Learning from the held-back ones too", wait=False)


def train_prior_in_background(predictors: TrainedPredictors, engine: Engine) -> Future[Arrays | None]:
    """Trains the prior on one core, while the engine computes KV on the others."""
    prior = in_thread(predictors.prior)
    engine.watch(lambda: engine.reserve_core(not prior.done()))
    return prior


def _train(
    context: BuildContext, prompts: Prompts, words: WordTables, corpus: Corpus, title: str, *, wait: bool
) -> TrainedPredictors:
    """Trains the predictors on a corpus. Without `wait`, the prior is left to be trained later."""
    tools = context.job.tools
    abridged = prompts.style.abridged
    key = ("prior", len(corpus.examples), abridged)
    shown = [abridge(trace) if abridged else trace for trace in map(Trace.as_marked, corpus.traces)]
    composed = compose_by_fold(tools, corpus)
    composed_shown = [each._replace(trace=abridge(each.trace)) for each in composed] if abridged else composed
    slots = pack_slots(tools, shown, corpus.groundings)
    known = None
    if corpus.has_prior:
        known = _earlier_prior(context, corpus, slots, abridged=abridged) or context.checkpoint.get(key)
    folds = folds_for(len(corpus.traces)) if corpus.has_prior and not known else 0
    stage = context.progress.stage(title, 2 * len(corpus.traces) * wait or None)
    # Each sum gets one thread, so that sums come out the same on any number of cores.
    with stage as advance, threadpool_limits(1), ThreadPoolExecutor(1) as beside:
        tagging = partial(train_taggers, tools, shown, composed_shown, corpus.synthetic_examples, words.lexicon)
        pending = beside.submit(tagging) if folds else None
        trained = train_selector(tools, corpus.examples, folds, composed, corpus.asking)
        labels = label_matrix(tools, corpus.examples)
        groups = cluster_tools(labels[:, :-1])
        selector = {**trained.selector, **words.affinity}
        if pending and words.affinity:
            adjust = WordAffinity(selector).adjust
            every = [*corpus.examples, *(each.trace for each in composed)]
            probs = [adjust(each.to_request(), trained.held_out(n)).probs for n, each in enumerate(every)]
            trained = replace(trained, held_out_probs=np.array(probs))
        taggers = pending.result() if pending else None

        @cache
        def prior() -> Arrays | None:
            if not taggers:
                return known
            step = advance if wait else lambda _: None
            train = partial(train_prior, tools, shown, composed_shown, slots, trained, taggers, step)
            return context.checkpoint.once(key, train)

        if wait:
            prior()
    return TrainedPredictors(corpus, labels, trained.vectors, groups, selector, trained.index, prior)


def _earlier_prior(context: BuildContext, corpus: Corpus, slots: Array, *, abridged: bool) -> Arrays | None:
    """A prior stays good for the same tools, examples and kinds of arguments, whatever their descriptions say."""
    previous = context.previous
    tools = context.job.tools
    if not previous or not previous.manifest.prior or previous.manifest.prompt_format.abridged != abridged:
        return None
    if list(previous.tools) != [tool.name for tool in tools] or previous.examples != list(corpus.examples):
        return None
    old = previous.bundle.arrays(previous.manifest.prior)
    return old if old["slots"].tobytes() == slots.tobytes() and previous.asking == list(corpus.asking) else None
