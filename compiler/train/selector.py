"""Trains the tool selector and builds the example index, and exports both as plain arrays."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.records import Call, Request, Tool, Trace, dump
from agentx.compiler.data.descriptions import describe
from agentx.compiler.data.small_talk import is_small_talk
from agentx.compiler.train.augmentation.phrasebook import ASIDES
from agentx.compiler.train.composition.folds import FOLDS, NO_FOLD, Composed
from agentx.runtime.predictor.features import Vector, count_features, vectorise
from agentx.runtime.predictor.selector import Selection

_MAX_PRIOR_TRACES = 4000
_MAX_FEATURES = 40_000
_REGULARISATION = 30.0  # scikit-learn's C
_MAX_CELLS = 400_000  # texts times labels, past which a label is trained on a part of the texts
_MIN_NEGATIVES = 300  # the least number of hard negatives
_NEVER = -20.0  # the bias of a label that no text has


@dataclass(frozen=True)
class TrainedSelector:
    selector: Arrays
    index: Arrays
    rows: csr_array  # the examples and then the composed traces x features
    held_out_probs: Array  # those x labels, each row from a selector that was trained without it
    examples: int

    @property
    def vectors(self) -> csr_array:
        return self.rows[: self.examples]

    def held_out(self, number: int) -> Selection:
        row = slice(*self.rows.indptr[number : number + 2])
        return Selection(Vector(self.rows.indices[row], self.rows.data[row]), self.held_out_probs[number])


def folds_for(traces: int) -> int:
    """Returns how many folds the prior is trained on: as many as hold about `_MAX_PRIOR_TRACES`."""
    return min(FOLDS, max(1, round(FOLDS * _MAX_PRIOR_TRACES / traces)))


def label_matrix(tools: Sequence[Tool], traces: Sequence[Trace]) -> Array:
    """Returns a traces x labels matrix, with a column for each tool, and a last one for the empty plan."""
    columns = {tool.name: column for column, tool in enumerate(tools)}
    labels = np.zeros((len(traces), len(tools) + 1), bool)
    for row, trace in enumerate(traces):
        labels[row, [columns[call.name] for call in trace.calls] or -1] = True
    return labels


def text_vectors(tools: Sequence[Tool], examples: Sequence[Trace]) -> tuple[Array, Array, csr_array]:
    """Returns the features, their idf, and a row for each example and then for each tool's description."""
    texts = [*map(Trace.to_request, examples), *(Request(describe(tool)) for tool in tools)]
    counts = list(map(count_features, texts))
    frequency = Counter(feature for found in counts for feature in found)
    features = np.array(sorted(feature for feature, _ in frequency.most_common(_MAX_FEATURES)), np.uint32)
    idf = np.array([1 + np.log((1 + len(counts)) / (1 + frequency[f])) for f in features.tolist()], np.float32)
    rows = [vectorise(found, features, idf) for found in counts]
    starts = np.cumsum([0, *(len(row.columns) for row in rows)], dtype=np.int32)
    columns = np.concatenate([row.columns for row in rows]).astype(np.int32)
    values = np.concatenate([row.values for row in rows])
    return features, idf, csr_array((values, columns, starts), (len(rows), len(features)))


def train_selector(
    tools: Sequence[Tool],
    examples: Sequence[Trace],
    folds: int,
    composed: Sequence[Composed] = (),
    asking: Sequence[Trace] = (),
) -> TrainedSelector:
    """Returns the selector, with held-out selections for the first `folds` of `FOLDS`. The index keeps the `asking`."""
    traces = [*examples, *(each.trace for each in composed)]
    features, idf, matrix = text_vectors(tools, traces)
    labels = label_matrix(tools, [*traces, *(Trace("", (Call(tool.name),)) for tool in tools)])
    # A negated request is still about its tool, and it is the prior that learns not to call that.
    is_fitted = np.ones(len(labels), bool)
    is_fitted[len(examples) : len(traces)] = [
        bool(each.trace.calls) or is_small_talk(each.trace) or each.trace.request in ASIDES for each in composed
    ]
    selector = {"features": features, "idf": idf} | _fit(matrix[is_fitted], labels[is_fitted])
    parts = np.array([*np.arange(len(examples)) % FOLDS, *(each.fold for each in composed), *[NO_FOLD] * len(tools)])
    held_out = np.zeros(labels.shape, np.float32)
    for fold in range(folds):
        fitted = _fit(matrix[is_fitted & (parts != fold)], labels[is_fitted & (parts != fold)])
        held_out[parts == fold] = expit(matrix[parts == fold] @ fitted["weights"].astype(np.float32) + fitted["bias"])
    index = _index(tools, examples, matrix[: len(examples)])
    index |= {"asking": np.frombuffer(dump([each.to_json() for each in asking]), np.uint8)} if asking else {}
    index["origins"] = np.frombuffer(dump([each.origin for each in (*examples, *asking)]), np.uint8)
    return TrainedSelector(selector, index, matrix[: len(traces)], held_out[: len(traces)], len(examples))


def _fit(matrix: csr_array, labels: Array) -> dict[str, Array]:
    weights = np.zeros((matrix.shape[1], labels.shape[1]), np.float16)
    bias = np.where(labels.any(axis=0), -_NEVER, _NEVER).astype(np.float32)
    for column, wanted in enumerate(labels.T):
        if wanted.any() and not wanted.all():
            rows, row_weights = _subsample(matrix, wanted) if labels.size > _MAX_CELLS else (slice(None), None)
            # Balanced classes keep a tool with few traces from being drowned out.
            balance = {side: len(wanted) / 2 / np.count_nonzero(wanted == side) for side in (False, True)}
            model = LogisticRegression(C=_REGULARISATION, solver="liblinear", class_weight=balance, random_state=0)
            part = matrix[rows]
            used, places = np.unique(part.indices, return_inverse=True)  # the solver's time goes with the width
            narrow = csr_array((part.data, places.astype(np.int32), part.indptr), (part.shape[0], len(used)))
            model.fit(narrow, wanted[rows], row_weights)
            weights[used, column] = model.coef_[0]
            bias[column] = model.intercept_[0]
    return {"weights": weights, "bias": bias}


def _subsample(matrix: csr_array, wanted: Array) -> tuple[Array, Array]:
    """Returns a label's own rows, its hard negatives and a sample that stands for the rest, and each row's weight."""
    own = np.flatnonzero(wanted)
    similarity = np.where(wanted, -np.inf, matrix @ matrix[own].sum(axis=0, dtype=np.float32))
    others = np.argsort(-similarity, kind="stable")[: len(wanted) - len(own)]
    count = max(_MIN_NEGATIVES, len(own))
    near, far = others[:count], others[count:]
    sample = far[:: len(far) // count + 1]
    row_weights = np.concatenate([np.ones(len(own) + len(near)), np.full(len(sample), len(far) / max(1, len(sample)))])
    return np.concatenate([own, near, sample]), row_weights


def _record(example: Trace) -> bytes:
    marked = {"marked": [call.to_json() for call in example.marked]} if example.marked else {}
    return dump(example.to_json() | marked)


def _index(tools: Sequence[Tool], examples: Sequence[Trace], vectors: csr_array) -> dict[str, Array]:
    records = list(map(_record, examples))
    postings = vectors.tocsc()
    owners, used = np.nonzero(label_matrix(tools, examples))
    labels = {tool.name: label for label, tool in enumerate(tools)}
    return {
        "records": np.frombuffer(b"".join(records), np.uint8),
        "record_starts": np.cumsum([0, *map(len, records)], dtype=np.int64),
        "posting_starts": postings.indptr.astype(np.int64),
        "posting_examples": postings.indices.astype(np.int32),
        "posting_weights": postings.data.astype(np.float32),
        "label_examples": owners.astype(np.int32),
        "labels": used.astype(np.int32),
        "steps": np.array([labels[call.name] for example in examples for call in example.calls], np.int32),
        "step_starts": np.cumsum([0, *(len(example.calls) for example in examples)], dtype=np.int64),
    }
