"""All that is learnt from a corpus without running the model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.records import Tool
from agentx.compiler.cluster import cluster_tools
from agentx.compiler.corpus import Corpus
from agentx.compiler.learn import Learnt, folds_for, label_matrix, learn
from agentx.compiler.prior import train_prior
from agentx.compiler.progress import Progress
from agentx.runtime.knowledge import Knowledge
from agentx.runtime.prior.meanings import Meanings
from agentx.runtime.quotations import abridge


@dataclass(frozen=True)
class Study:
    corpus: Corpus
    learnt: Learnt
    labels: Array  # examples x labels
    groups: list[list[int]]  # the tools, clustered
    selector: Arrays
    prior: Arrays | None
    knowledge: Knowledge


def study(
    tools: Sequence[Tool],
    corpus: Corpus,
    abridged: bool,
    lexicon: Arrays,
    meanings: Arrays,
    progress: Progress,
    title: str,
) -> Study:
    folds = folds_for(len(corpus.traces)) if corpus.has_prior else 0
    # One thread, so that sums come out the same on any number of cores.
    with progress.stage(title, 2 * len(corpus.traces) or None) as advance, threadpool_limits(1):
        learnt, prior = learn(tools, corpus.examples, folds), None
        labels = label_matrix(tools, corpus.examples)
        groups = cluster_tools(labels[:, :-1])
        selector = {**learnt.selector, **meanings}
        if corpus.has_prior and meanings:
            known = Meanings(selector)
            leaning = [known.lean(each, learnt.held_out(n)).chances for n, each in enumerate(corpus.examples)]
            learnt = replace(learnt, unseen_chances=np.array(leaning))
        if corpus.has_prior:
            shown = [abridge(trace) if abridged else trace for trace in corpus.traces]
            prior = train_prior(tools, shown, corpus.stand_ins, learnt, lexicon, advance)
    return Study(corpus, learnt, labels, groups, selector, prior, Knowledge(tools, selector, learnt.index, prior))
