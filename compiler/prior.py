"""Training the prior over plans from the traces."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

import msgspec
import numpy as np

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.manifest import Slot
from agentx.artifacts.records import Json, Schema, Tool, Trace
from agentx.artifacts.schemas import Signature, flatten
from agentx.compiler.learn import Learnt, label_matrix
from agentx.compiler.stand_ins import describe
from agentx.runtime.examples import Examples
from agentx.runtime.prior.forecast import Prior, cue_strengths, neighbours
from agentx.runtime.prior.linear import Choice
from agentx.runtime.prior.reading import Reading
from agentx.runtime.prior.steps import step_choice
from agentx.runtime.prior.values import ABSENT, UNKNOWN, value_choice
from agentx.runtime.prior.words import Words

MIN_TRACES = 30  # with fewer, the model's own judgement is the better one
EPOCHS = 4
_MAX_FEATURES = 100_000_000  # of all lessons together, at 8 bytes each; further traces are left out
_MAX_USUAL = 24
_MAX_USUAL_CHARACTERS = 80
_RATE = 0.1
_DAMPING = 0.1
_DROPOUT = 0.3

_Lesson = tuple[Choice, Array]  # a choice, and which of its candidates are right


def train_prior(
    tools: Sequence[Tool], examples: Sequence[Trace], learnt: Learnt, advance: Callable[[int], None]
) -> Arrays:
    """`advance` gets twice the number of examples in all."""
    labels = label_matrix(tools, examples)
    slots = np.frombuffer(msgspec.json.encode(list(_slots(tools, examples))), np.uint8)
    prior, index = Prior(_count_cues(tools, examples, labels) | {"slots": slots}, tools), Examples(learnt.index)
    random = np.random.RandomState(0)
    lessons: list[_Lesson] = []
    size = 0
    for number in random.permutation(len(examples)).tolist():
        if size < _MAX_FEATURES:
            # The trace is shown as a new request would be: unknown to the selector, the cues and the index.
            selection, words = learnt.held_out(number), Words(examples[number].request)
            nearness = index.nearness(selection)
            nearness[number] = -1
            reading = Reading.start(words, cue_strengths(words, prior.arrays, labels[number]))
            near = neighbours(index, nearness)
            for lesson in _lessons(prior, reading, examples[number], lambda r: step_choice(r, selection.chances, near)):  # noqa: B023
                lessons.append(lesson)
                size += len(lesson[0].keys)
        advance(1)
    weights = _fit(lessons, 2 ** int(np.clip(size.bit_length() - 3, 12, 22)), random)
    advance(len(examples))
    return {**prior.arrays, "weights": weights.astype(np.float16)}


def _lessons(
    prior: Prior, reading: Reading, trace: Trace, step: Callable[[Reading], tuple[Array, Choice]]
) -> Iterator[_Lesson]:
    for call in [*trace.calls, None]:
        label = prior.labels[call.name] if call else len(prior.tools)
        labels, choice = step(reading)
        if label in labels:
            yield choice, labels == label
        if call is None:
            return
        for slot in prior.slots[label]:
            candidates = value_choice(reading, label, slot)
            wanted = call.arguments.get(slot.key)
            right = np.array([slot.key in call.arguments and _same(value, wanted) for value in candidates.values])
            right[ABSENT] = slot.key not in call.arguments
            right[UNKNOWN] = False
            right[UNKNOWN] = not right.any()
            yield candidates.choice, right
        reading = reading.after(call, label)


def _fit(lessons: Sequence[_Lesson], size: int, random: np.random.RandomState) -> Array:
    """AdaGrad on the log of the right candidates' summed chance. Dropout keeps the chances from being too sure."""
    weights, squares = np.zeros(size, np.float32), np.full(size, _DAMPING, np.float32)
    longest = max(len(choice.keys) for choice, _ in lessons)
    kept = ((random.random_sample(2 * longest) >= _DROPOUT) / (1 - _DROPOUT)).astype(np.float32)
    for _ in range(EPOCHS):
        for number in random.permutation(len(lessons)):
            choice, right = lessons[number]
            at = random.randint(longest)
            values = choice.values * kept[at : at + len(choice.keys)]
            chances = Choice(choice.size, choice.owners, choice.keys, values).chances(weights) + 1e-30
            errors = (chances - right * chances / chances[right].sum()).astype(np.float32)
            felt = np.flatnonzero((np.abs(errors) > 1e-3)[choice.owners])
            keys, inverse = np.unique(choice.keys[felt] & (size - 1), return_inverse=True)
            gradient = np.bincount(inverse, errors[choice.owners[felt]] * values[felt], len(keys))
            squares[keys] += gradient**2
            weights[keys] -= _RATE * gradient / np.sqrt(squares[keys])
    return weights


def _count_cues(tools: Sequence[Tool], examples: Sequence[Trace], labels: Array) -> dict[str, Array]:
    """How often each word meets each label. A tool's description counts as a request for it."""
    texts = [*(example.request for example in examples), *map(describe, tools)]
    labels = np.concatenate([labels, np.eye(len(tools), len(tools) + 1, dtype=bool)])
    found = [np.unique(Words(text).codes) for text in texts]
    known, totals = np.unique(np.concatenate(found), return_counts=True)
    counts = np.zeros((len(known), labels.shape[1]), np.float32)
    for codes, row in zip(found, labels, strict=True):
        counts[np.ix_(np.searchsorted(known, codes), np.flatnonzero(row))] += 1
    rates = labels.mean(axis=0, dtype=np.float32)
    return {"cue_words": known, "cue_counts": counts, "cue_totals": totals.astype(np.float32), "cue_rates": rates}


def _slots(tools: Sequence[Tool], examples: Sequence[Trace]) -> Iterator[Slot]:
    seen: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for call in (call for example in examples for call in example.calls):
        for key, value in call.arguments.items():
            seen[call.name, key][json.dumps(value)] += 1
    for tool in tools:
        signature = Signature.of(tool)
        for key, schema in signature.properties.items():
            kind, listed = _kind(schema, signature.schema)
            usual = [text for text, count in seen[tool.name, key].most_common(_MAX_USUAL) if count > 1]
            texts = dict.fromkeys([*usual, *map(json.dumps, listed)])
            values = tuple(json.loads(text) for text in texts if len(text) <= _MAX_USUAL_CHARACTERS)
            yield Slot(tool.name, key, kind, key in signature.required, values[: 4 * _MAX_USUAL])


def _kind(schema: Json, root: Schema) -> tuple[str, list[Json]]:
    """Whether spans of the request could be its value, and the values that the schema itself lists."""
    flat = flatten(schema, root)
    for branch in [flat, *(flatten(part, root) for part in flat.get("anyOf", []) + flat.get("oneOf", []))]:
        types = [branch["type"]] if isinstance(branch.get("type"), str) else branch.get("type", [])
        if "enum" in branch or "boolean" in types:
            return "other", branch.get("enum", [True, False])
        if "string" in types or "number" in types or "integer" in types:
            return ("string" if "string" in types else "number"), []
    return "other", []


def _same(first: Json, second: Json) -> bool:
    return bool(first == second) and isinstance(first, bool) == isinstance(second, bool)
