"""Composes the traces that the selector and the prior learn from, beside the user's.

The prior is trained on what the selector and the tagger say of traces that they have not seen. So a composed trace lies
in the same fold as those that it is made of.
"""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from agentx.artifacts.records import Tool, Trace
from agentx.compiler.data.corpus import Corpus
from agentx.compiler.data.ranks import rank_of, repeats_by_rank
from agentx.compiler.train.composition.composer import Composer
from agentx.runtime.values.marks import by_tool

FOLDS = 4
NO_FOLD = -1  # of a trace that is made of a tool's definition, which every fold knows
_PASSES = 3  # more, for the fewest traces
_VARIED = 0.5  # of the values of a trace that is repeated for its rank
_VARIANTS = 5  # of each of those, with other values


class Composed(NamedTuple):
    trace: Trace
    fold: int


def compose_by_fold(tools: Sequence[Tool], corpus: Corpus) -> list[Composed]:
    """The user's traces with `missing` count as composed, since they are no examples either."""
    asking = [Composed(trace.as_marked(), number % FOLDS) for number, trace in enumerate(corpus.asking)]
    if not corpus.has_prior:
        return asking
    traces = list(map(Trace.as_marked, corpus.traces))
    composer = Composer(tools, by_tool(corpus.groundings), traces)
    random = Random(0)
    share = 1 + _PASSES * composer.scarcity
    composed = [Composed(trace, NO_FOLD) for trace in composer.describe(random, share)]
    for fold in range(FOLDS):
        own = composer.within(traces[(fold - corpus.synthetic_examples) % FOLDS :: FOLDS])
        made = [*own.vary(random, _VARIANTS * composer.scarcity**2), *own.compose(random, share, conversations=False)]
        composed += [Composed(trace, fold) for trace in made]
    repeats = repeats_by_rank(corpus.traces)
    for number, trace in enumerate(traces, corpus.synthetic_examples):
        variants = (composer.substitution.apply(trace, _VARIED, random) for _ in range(repeats[rank_of(trace)] - 1))
        composed += [Composed(each, number % FOLDS) for each in variants]
    return asking + composed
