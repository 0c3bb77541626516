"""The step model's features score a plan's next step: one of the tools or, as the last label, the plan's end."""

from bisect import bisect
from collections.abc import Sequence

import numpy as np

from agentx.artifacts.arrays import Array, greatest
from agentx.runtime.predictor import format_v1 as v1
from agentx.runtime.predictor.examples import Neighbour
from agentx.runtime.predictor.prior.fit import Needs
from agentx.runtime.predictor.prior.linear import Block, Choice, table
from agentx.runtime.predictor.prior.state import STRONG_TAG, PlanState

_PROB_BINS = np.array([0.02, 0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95], np.float32)
_SKIP_BINS = np.array([0.1, 0.4, 0.8], np.float32)
_DISTANCE_BINS = np.array([-12, -5, -1, 2, 5, 9, 16])
_MAX_CANDIDATES = 20
_FIT_STRENGTH = 2.0
_NO_NEEDS = Needs(())  # of the plan's end
_WINDOW = 6  # words ahead


def step_choice(
    state: PlanState, probs: Array, neighbours: Sequence[Neighbour], tools: Array, needs: Sequence[Needs]
) -> tuple[Array, Choice]:
    """Returns those of `tools` worth considering, then the end, and their features. `probs` are the selector's."""
    words = state.words
    end = len(probs) - 1
    knn = _knn_probs(state.labels, neighbours, end)
    best_tags = state.tags.max(axis=0)
    shortlist = tools[greatest((probs + knn[0] + knn[1] + best_tags)[tools], _MAX_CANDIDATES)]
    labels = np.concatenate([np.sort(shortlist), [end]])

    # Each of these arrays has an entry for each candidate.
    uses = np.array([*(min(state.labels.count(label), 2) for label in labels[:-1].tolist()), 3 + bool(state.labels)])
    uncalled = uses == 0
    exact, loose = knn[:, labels]
    prob = probs[labels]
    ratio = prob / (prob.max() + 1e-9)
    pending = (ratio > 0.5) & uncalled
    tags = state.tags[:, labels]
    tag = best_tags[labels]
    strong = tag > STRONG_TAG
    any_tag = 1 - (1 - tags).prod(axis=0)
    triggers = (tags >= 0.7 * tag).argmax(axis=0)
    skipped = ((triggers[:, None] > triggers + 1) * (tag * uncalled)).max(axis=1)
    prob_bin, tag_bin, ratio_bin, exact_bin, loose_bin = _PROB_BINS.searchsorted([prob, tag, ratio, exact, loose])

    before, last = [end, end, *state.labels][-2:]
    quotes, numbers, rare = state.unused
    general = table(  # each has a weight for all labels, and one for its own
        len(labels),
        {
            v1.USES: uses,
            v1.SELECTOR_LOG_PROB: uses,
            v1.TAG_LOG_PROB: uses,
            v1.SELECTOR_BIN: prob_bin * 5 + uses,
            v1.SELECTOR_RATIO: ratio_bin * 5 + uses,
            v1.TAG_BIN: tag_bin * 5 + uses,
            v1.SELECTOR_RANK: np.minimum((prob[uncalled] > prob[:, None]).sum(axis=1), 4) * 5 + uses,
            v1.SKIPPED_TRIGGER: _SKIP_BINS.searchsorted(skipped) * 2 + strong,
            v1.TRIGGERS_BEFORE: np.minimum((triggers[:, None] > triggers[pending & strong]).sum(1), 3) * 2 + pending,
            v1.TRIGGER_DISTANCE: _DISTANCE_BINS.searchsorted(triggers - state.position, "right") * 2 + strong,
            v1.KNN_EXACT: exact_bin,
            v1.KNN_LOOSE: loose_bin,
            v1.KNN_TOTAL: 0,
            v1.REPEATED: (labels == last) * 2 + (labels == before),
            v1.QUOTES_LEFT: uses + 5 * min(len(quotes), 3),
            v1.NUMBERS_LEFT: uses + 5 * min(len(numbers), 3),
            v1.RARE_WORDS_LEFT: uses + 5 * min(rare, 4),
        },
        {
            v1.SELECTOR_LOG_PROB: np.log(prob + 1e-3) / 4,
            v1.TAG_LOG_PROB: np.log(any_tag + 1e-3) / 4,
            v1.KNN_TOTAL: exact + loose,
        },
    )
    ending = table(
        1,
        {
            v1.IDLE_CALLS: 0,
            v1.REPEATED_CALLS: 0,
            v1.PENDING_COUNT: min(int(np.count_nonzero(pending)), 3),
            v1.BEST_UNCALLED: prob_bin[uncalled].max(initial=0),
            v1.BEST_TAG: tag_bin[:-1][ratio[:-1] > 0.5].max(initial=0),
            v1.UNCALLED_TAG: _PROB_BINS.searchsorted((any_tag * uncalled).max()),
            v1.CALLED_TAG: _PROB_BINS.searchsorted((any_tag * ~uncalled).max()),
            v1.WORDS_LEFT: bisect(_DISTANCE_BINS, len(words) - state.position),
        },
        {v1.IDLE_CALLS: min(state.idle, 20) / 2, v1.REPEATED_CALLS: min(state.repeats, 20) / 2},
    )

    tagged = strong[:-1].nonzero()[0]
    first = tagged[triggers[tagged] <= triggers[tagged].min(initial=len(words)) + 1]
    ngram_strength = 1.5 / (len(state.ngrams) + 1) ** 0.5
    context = [  # each has a weight for every label
        (v1.LAST_TOOL, [last], 1.0),
        (v1.LAST_TWO_TOOLS, [before * (end + 1) + last], 1.0),
        (v1.CALLED_TOOL, sorted(set(state.labels)), 0.5),
        (v1.PENDING_TOOL, labels[pending], 0.5),
        (v1.FIRST_TAGGED, labels[first], tag[first]),
        (v1.FIRST_TAGGED_AND_LAST_TOOL, labels[first] * (end + 1) + last, tag[first]),
        (v1.NOTHING_TAGGED, [last] * (not len(tagged)), 1.0),
        (v1.WORD_AHEAD, words.at(np.arange(state.position, state.position + _WINDOW)), 0.5),
        (v1.NGRAM_AND_LAST_TOOL, state.ngrams + last, ngram_strength),
    ]
    sides = np.sign(triggers - triggers[tagged, None]) + 1
    blocks = [
        general.scoped(np.array([np.zeros_like(labels), (labels + 1) * v1.LABEL_STRIDE])),
        Block(ending.keys, ending.values, len(labels) - 1),
        _for_each_label(context, labels),
        Block(state.ngrams[:, None] + (labels * 2 + ~uncalled), np.array(ngram_strength, np.float32)),
        Block(v1.mix(labels[tagged, None], v1.TAGGED_TOOL) + (labels * 3 + sides), tag[tagged, None]),
        Block(v1.mix(words.at(triggers - 1), words.at(triggers))[None] + labels, np.array(1, np.float32)),
    ]
    if words.reads_mentions:
        blocks.append(_fit_features(state, [needs[label] for label in labels[:-1].tolist()], uses))
    return labels, Choice(len(labels), blocks)


def _fit_features(state: PlanState, needs: Sequence[Needs], uses: Array) -> Block:
    """Their weights are the same for all tools, so a tool with few traces gains from the others'."""
    unused = [each for each in state.words.mentions if not state.copied[each.start : each.end].any()]
    fits = np.array([each.fit(state.words, state.copied, unused) for each in (*needs, _NO_NEEDS)], np.int64)
    lacking, taken, left, named, has_text = np.minimum(fits, 3).T
    group = uses * 2 + bool(state.labels)
    return table(
        len(fits),
        {
            v1.LACKING: lacking * 10 + group,
            v1.TAKEN: taken * 10 + group,
            v1.LEFT: (left * 2 + has_text) * 10 + group,
            v1.NAMED: named * 10 + group,
        },
        dict.fromkeys((v1.LACKING, v1.TAKEN, v1.LEFT, v1.NAMED), _FIT_STRENGTH),
    )


def _for_each_label(features: Sequence[tuple[int, Sequence[int] | Array, float | Array]], labels: Array) -> Block:
    size = sum(len(each) for _, each, _ in features)
    keys, names = np.empty((2, size), np.int64)
    values = np.empty(size, np.float32)
    at = 0
    for name, each, strength in features:
        part = slice(at, at := at + len(each))
        names[part] = name
        keys[part] = each
        values[part] = strength
    return Block(v1.mix(keys, names)[:, None] + labels, values[:, None])


def _knn_probs(called: Sequence[int], neighbours: Sequence[Neighbour], end: int) -> Array:
    """Returns what the nearest plans do next: a row for those that began as this one, and one for its last tool."""
    exact = [0.0] * (end + 1)
    loose = [0.0] * (end + 1)
    begun = list(called)
    for steps, weight in neighbours:
        labels = [*steps, end]
        if labels[: len(called)] == begun:
            exact[labels[len(called)]] += weight
        if called and (count := labels.count(called[-1])):
            for at, label in enumerate(labels):
                if label == called[-1]:
                    loose[labels[at + 1]] += weight / count
    weights = np.array([exact, loose], np.float32)
    return np.asarray(weights / (weights.sum(axis=1, keepdims=True) + 0.1))
