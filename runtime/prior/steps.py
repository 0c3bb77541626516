"""The features of a plan's next step: one of the tools, or, as the last label, its end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from agentx.artifacts.arrays import Array
from agentx.runtime.prior.linear import Choice, Features, mix
from agentx.runtime.prior.reading import STRONG, Reading

_LEVELS = (0.02, 0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.95)
_DISTANCES = (-12, -5, -1, 2, 5, 9, 16)
_MAX_CANDIDATES = 20
_WINDOW = 6


@dataclass(frozen=True)
class Neighbour:
    labels: Sequence[int]  # its plan's tools
    weight: float


def step_choice(
    reading: Reading, chances: Array, neighbours: Sequence[Neighbour], tools: Array
) -> tuple[Array, Choice]:
    """Those of `tools` worth considering, then the end, and their features. `chances` are the selector's."""
    words, done, end = reading.words, reading.labels, len(chances) - 1
    exact, loose = _votes(done, neighbours, end)
    strength = reading.cues.max(axis=0)
    promise = (chances + exact + loose + strength)[tools]
    labels = np.append(np.sort(tools[np.argsort(-promise, kind="stable")[:_MAX_CANDIDATES]]), end)
    owners, ending = np.arange(len(labels)), len(labels) - 1
    uses = np.minimum(np.bincount(np.array(done, np.int64), minlength=end + 1), 2)[labels]
    uses[ending] = 3 + bool(done)
    strength, chance = strength[labels], chances[labels]
    places = (reading.cues[:, labels] >= 0.7 * strength).argmax(axis=0)
    share = chance / (chance.max() + 1e-9)
    waiting = (share > 0.5) & (uses == 0)
    rank = np.minimum((chance[uses == 0] > chance[:, None]).sum(axis=1), 4)
    earlier = np.minimum((places[:, None] > places[waiting & (strength > STRONG)]).sum(axis=1), 3)
    level, cue_level = np.digitize(chance, _LEVELS), np.digitize(strength, _LEVELS)
    previous = [end, end, *done][-2:]

    general = Features()  # each has a weight for all tools, and one for its own
    general.add("uses", owners, uses)
    general.add("selected", owners, mix(level, uses))
    general.add("odds", owners, uses, np.log(chance + 1e-3) / 4)
    general.add("share", owners, mix(np.digitize(share, _LEVELS), uses))
    general.add("rank", owners, mix(rank, uses))
    general.add("cue", owners, mix(cue_level, uses))
    left = 1 - np.prod(1 - reading.cues[:, labels], axis=0)
    general.add("cue odds", owners, uses, np.log(left + 1e-3) / 4)
    skipped = ((places[:, None] > places + 1) * strength * (uses == 0)).max(axis=1)
    general.add("skipped", owners, mix(np.digitize(skipped, (0.1, 0.4, 0.8)), strength > STRONG))
    general.add("cue left", ending, np.digitize((left * (uses == 0)).max(), _LEVELS))
    general.add("cue left again", ending, np.digitize((left * (uses > 0)).max(), _LEVELS))
    general.add("idle", ending, 0, min(reading.idle, 20) / 2)
    general.add("repeats", ending, 0, min(len(done) - len(set(map(repr, reading.calls))), 20) / 2)
    general.add("cues before", owners, mix(earlier, waiting))
    general.add("cue ahead", owners, mix(np.digitize(places - reading.position, _DISTANCES), strength > STRONG))
    general.add("exact votes", owners, np.digitize(exact[labels], _LEVELS))
    general.add("loose votes", owners, np.digitize(loose[labels], _LEVELS))
    general.add("votes", owners, 0, exact[labels] + loose[labels])
    general.add("again", owners, mix(labels == previous[1], labels == previous[0]))
    quotes = sum(not reading.copied[start] for start, _ in words.quotes)
    numbers = sum(not reading.copied[at] and not words.quoted[at] for at in words.numbers)
    general.add("quotes left", owners, mix(uses, min(quotes, 3)))
    general.add("numbers left", owners, mix(uses, min(numbers, 3)))
    general.add("news left", owners, mix(uses, min(int(reading.news.sum()), 4)))
    general.add("waiting", ending, min(int(waiting.sum()), 3))
    general.add("best waiting", ending, level[uses == 0].max(initial=0))
    general.add("best cue", ending, cue_level[:ending][share[:ending] > 0.5].max(initial=0))
    general.add("words left", ending, np.digitize(len(words) - reading.position, _DISTANCES))

    own, column = Features(), owners[:, None]
    own.add("after", owners, previous[1])
    own.add("after two", owners, mix(*previous))
    own.add("done", column, np.unique(np.array(done, np.int64)), 0.5)
    own.add("to come", column, labels[waiting], 0.5)
    pending = np.flatnonzero(strength[:ending] > STRONG)
    pending = pending[np.argsort(places[pending], kind="stable")]
    sides = np.sign(places[:, None] - places[pending])
    own.add("asked", column, mix(labels[pending][None, :], sides), strength[pending])
    if len(pending):
        first = pending[places[pending] <= places[pending[0]] + 1]
        own.add("asked first", column, labels[first], strength[first])
        own.add("asked first after", column, mix(labels[first], previous[1]), strength[first])
    else:
        own.add("nothing asked", owners, previous[1])
    own.add("cue pair", owners, mix(words.at(places - 1), words.at(places)))
    own.add("ahead", column, words.at(reading.position + np.arange(_WINDOW)), 0.5)
    free = np.flatnonzero(~words.quoted & ~reading.copied)
    grams = np.unique(np.concatenate([words.codes[free], mix(words.at(free - 1), words.codes[free])]))
    own.add("words", column, mix(grams[None, :], (uses > 0)[:, None]), 1.5 / np.sqrt(len(grams) + 1))
    own.add("words after", column, mix(grams, previous[1]), 1.5 / np.sqrt(len(grams) + 1))

    features, shared, specific = Features(), general.choice(len(labels)), own.choice(len(labels))
    features.include(shared, [-1, labels[shared.owners]])
    features.include(specific, [labels[specific.owners]])
    return labels, features.choice(len(labels))


def _votes(done: Sequence[int], neighbours: Sequence[Neighbour], end: int) -> tuple[Array, Array]:
    """What the nearest plans do next: those that began exactly as this one, and those that had its last tool."""
    exact, loose = np.zeros(end + 1), np.zeros(end + 1)
    for neighbour in neighbours:
        labels = [*neighbour.labels, end]
        if labels[: len(done)] == list(done):
            exact[labels[len(done)]] += neighbour.weight
        following = [labels[at + 1] for at, label in enumerate(neighbour.labels) if done and label == done[-1]]
        for label in following:
            loose[label] += neighbour.weight / len(following)
    return exact / (exact.sum() + 0.1), loose / (loose.sum() + 0.1)
