"""Trains the prior's step model and value model, which share one array of weights.

Each trace is replayed call by call, and each choice on the way (a tool, a value, the end) is a training instance.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec
import numpy as np

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.bundle.manifest import Grounding
from agentx.artifacts.records import Json, Tool, Trace
from agentx.compiler.data.descriptions import describe
from agentx.compiler.data.small_talk import is_small_talk
from agentx.compiler.train.composition.composer import scarcity
from agentx.compiler.train.composition.folds import FOLDS, NO_FOLD, Composed
from agentx.compiler.train.instances import Instances
from agentx.compiler.train.selector import TrainedSelector, folds_for, label_matrix
from agentx.compiler.train.tagger import train_tagger
from agentx.runtime.grammar.aliases import words_of
from agentx.runtime.predictor.examples import Examples
from agentx.runtime.predictor.format_v1 import ABSENT, UNKNOWN
from agentx.runtime.predictor.prior.linear import Choice, pack_weights, softmax
from agentx.runtime.predictor.prior.model import PriorModel
from agentx.runtime.predictor.prior.slots import find_slots
from agentx.runtime.predictor.prior.state import PlanState
from agentx.runtime.predictor.prior.steps import step_choice
from agentx.runtime.predictor.prior.values import value_choices
from agentx.runtime.predictor.prior.words import READS_MENTIONS, Words
from agentx.runtime.values.marks import by_tool

_EPOCHS = (4, 16)  # as many between these as make about `_UPDATES`
_UPDATES = 50_000
_MAX_FEATURES = 100_000_000  # of all instances together; further traces are left out
_LEARNING_RATE = 0.08
_DAMPING = 0.1  # the start of AdaGrad's sums of squares
_DROPOUT = 0.3
_SNAPSHOTS = 16
_NAME_REPEATS = 5
_EMPTY_PLAN_BOOST = 7.0  # a factor on its odds: a call that is this doubtful is seldom right, and worse than none
_EMPTY_OF_FEW = 0.6  # that factor, where the traces are fewest
_SELECTOR_OF_FEW = 0.6  # the weight of the selector's log-odds beside the step model's, likewise
_OVERRUN_SHARE = 0.15  # of the plans, which are also shown running past their end


def train_prior(
    tools: Sequence[Tool],
    traces: Sequence[Trace],
    composed: Sequence[Composed],
    slots: Array,
    selector: TrainedSelector,
    taggers: Sequence[Arrays],
    advance: Callable[[int], None],
) -> Arrays:
    """Returns the prior's arrays. The traces are the selector's last examples, and `advance` gets two for each."""
    first = selector.examples - len(traces)
    arrays, *held_out = taggers
    prior = PriorModel({**arrays, "slots": slots}, tools)
    index = Examples(selector.index)
    # A tool without traces is no candidate here, or all that it learnt would be never to come next.
    traced = np.flatnonzero(arrays["label_counts"][:-1])
    random = np.random.RandomState(0)
    instances = Instances()
    every = [*(Composed(trace, (first + at) % FOLDS) for at, trace in enumerate(traces)), *composed]
    for number in random.permutation(len(every)).tolist():
        trace, fold = every[number]
        if instances.features < _MAX_FEATURES and fold < len(held_out):
            # The trace is shown as a new request would be: unknown to the selector, the tagger and the index.
            step = None
            if fold != NO_FOLD:
                selection = selector.held_out(first + number)
                similarity = index.similarity(selection)
                similarity[first + number if number < len(traces) else slice(fold, None, FOLDS)] = -1
                neighbours = index.neighbours(similarity)
                step = partial(
                    step_choice, probs=selection.probs, neighbours=neighbours, tools=traced, needs=prior.needs
                )
            state = PlanState.start(trace.request, arrays if fold == NO_FOLD else held_out[fold], counted=True)
            for choice, right in _replay(prior, state, trace, step, random):
                instances.add(choice, right)
        advance(number < len(traces))
    size = 2 ** int(np.clip(instances.features.bit_length() - 1, 14, 22))
    weights = _fit(instances, size, _UPDATES * len(traces) // len(every), random)  # composed traces repeat theirs
    advance(len(traces))
    # Small talk says too little of which requests no tool serves to be given the benefit of the doubt.
    caution = _EMPTY_PLAN_BOOST if any(not trace.calls and not is_small_talk(trace) for trace in traces) else 1.0
    # Of few traces, most words are unknown, and the step model takes those for small talk or trusts the wrong ones.
    few = scarcity(len(traces))
    factors = {"caution": caution ** (1 - few) * _EMPTY_OF_FEW**few, "selector_weight": _SELECTOR_OF_FEW * few}
    return {
        **prior.arrays,
        **pack_weights(weights),
        **{name: np.array([each], np.float32) for name, each in factors.items()},
    }


def pack_slots(tools: Sequence[Tool], traces: Sequence[Trace], groundings: Sequence[Grounding]) -> Array:
    return np.frombuffer(msgspec.json.encode(list(find_slots(tools, traces, by_tool(groundings)))), np.uint8)


def _replay(
    prior: PriorModel,
    state: PlanState,
    trace: Trace,
    step: Callable[[PlanState], tuple[Array, Choice]] | None,
    random: np.random.RandomState,
) -> Iterator[tuple[Choice, Array]]:
    """Yields each choice, and for each of its candidates whether the trace has it. Without `step`, only values."""
    for call in [*trace.calls, None]:
        label = prior.labels[call.name] if call else len(prior.tools)
        if step:
            labels, choice = step(state)
            if label in labels:
                yield choice, labels == label
        if call is None:
            break
        for (slot, values, _), choice in value_choices(state, label, prior.arguments[label]):
            if trace.missing and slot.key not in call.arguments:
                continue  # since the trace does not say
            wanted = call.arguments.get(slot.key)
            right = np.array([slot.key in call.arguments and _same(value, wanted) for value in values])
            right[ABSENT] = slot.key not in call.arguments
            right[UNKNOWN] = False
            right[UNKNOWN] = not right.any()
            yield choice, right
        state = state.after(call, label)
    # No trace loops, so none would teach how to get out of a loop.
    if step and trace.calls and random.random_sample() < _OVERRUN_SHARE:
        for call in trace.calls[-random.randint(1, 4) :] * random.randint(1, 4):
            state = state.after(call, prior.labels[call.name])
        labels, choice = step(state)
        yield choice, labels == len(prior.tools)


def _fit(instances: Instances, size: int, updates: int, random: np.random.RandomState) -> Array:
    """Runs AdaGrad on the log of the right candidates' summed probability, with dropout against overconfidence.

    It overwrites the instances' keys.
    """
    in_use = instances.renumber(size)
    used = int(in_use.sum())
    weights = np.zeros(used, np.float32)
    squares = np.full(used, _DAMPING, np.float32)
    sums = np.zeros(used)
    longest = instances.longest
    dropout_mask = ((random.random_sample(2 * longest) >= _DROPOUT) / (1 - _DROPOUT)).astype(np.float32)
    epochs = np.clip(updates // len(instances), *_EPOCHS)
    order = np.concatenate([random.permutation(len(instances)) for _ in range(epochs)])
    mean = np.zeros(used, np.float32)  # of the weights over the last half, which is steadier than their end
    for part, numbers in enumerate(np.array_split(order, 2 * _SNAPSHOTS)):
        for number in numbers:
            owners, places, strengths, right = instances[number]
            at = random.randint(longest)
            values = strengths * dropout_mask[at : at + len(places)]
            probs = softmax(np.bincount(owners, weights.take(places) * values, len(right))) + 1e-30
            errors = (probs - right * probs / probs[right].sum()).astype(np.float32)
            active = np.flatnonzero((np.abs(errors) > 1e-3)[owners])
            keys = places[active]  # a key that comes twice gets its whole gradient, and is written twice alike
            np.add.at(sums, keys, (errors[owners[active]] * values[active]).astype(np.float64))
            gradient = sums[keys]
            sums[keys] = 0
            squares[keys] += gradient**2
            weights[keys] -= _LEARNING_RATE * gradient / np.sqrt(squares[keys])
        if part >= _SNAPSHOTS:
            mean += weights / _SNAPSHOTS
    full = np.zeros(size, np.float32)
    full[in_use] = mean
    return full


def train_taggers(
    tools: Sequence[Tool], traces: Sequence[Trace], composed: Sequence[Composed], first: int, lexicon: Arrays
) -> list[Arrays]:
    """Returns the word counts and the tagger, and then for each fold the same with a tagger that never saw it.

    A description counts as a request, and an untraced tool's name as several. Composed traces add to no count.
    """
    lexicon = {**lexicon, READS_MENTIONS: np.zeros(0, np.uint8)}
    labels = label_matrix(tools, traces)
    untraced = np.flatnonzero(~labels[:, :-1].any(axis=0)).tolist() * _NAME_REPEATS
    names = [" ".join(words_of(tools[label].name)) or tools[label].name for label in untraced]
    given = [*(trace.request for trace in traces), *map(describe, tools), *names]
    made = [each.trace for each in composed]
    texts = [Words(text, lexicon) for text in [*given, *(trace.request for trace in made)]]
    alone = np.eye(len(tools), len(tools) + 1)
    uses = np.concatenate([_call_counts(tools, traces), alone, alone[untraced], _call_counts(tools, made)])
    hashes = [np.unique(words.hashes) for words in texts[: len(given)]]
    known, totals = np.unique(np.concatenate(hashes), return_counts=True)
    counts = {
        "words": known.astype(np.uint32),
        "word_counts": totals.astype(np.int32),
        "label_counts": labels.sum(0, dtype=np.int32),
    }
    numbers = np.arange(len(texts))
    folds = np.where(numbers < len(traces), (first + numbers) % FOLDS, NO_FOLD)
    folds[len(given) :] = [each.fold for each in composed]
    parts = [numbers, *(numbers[folds != fold] for fold in range(folds_for(len(traces))))]
    return [{**lexicon, **counts, **train_tagger([texts[number] for number in part], uses[part])} for part in parts]


def _call_counts(tools: Sequence[Tool], traces: Sequence[Trace]) -> Array:
    """Returns the label matrix with the number of each tool's calls."""
    counts = label_matrix(tools, traces).astype(np.float64)
    columns = {tool.name: column for column, tool in enumerate(tools)}
    for row, calls in enumerate(Counter(call.name for call in trace.calls) for trace in traces):
        counts[row, [columns[name] for name in calls]] = list(calls.values())
    return counts


def _same(first: Json, second: Json) -> bool:
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)
