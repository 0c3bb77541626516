"""The example index holds the traces that a bundle keeps, and finds those nearest to a request."""

import json
import re
from dataclasses import replace
from functools import cached_property

import numpy as np

from agentx.artifacts.arrays import Array, Arrays, greatest
from agentx.artifacts.records import Call, Json, Trace
from agentx.runtime.predictor.selector import Selection

_LONG_CONTEXT = re.compile(rb'(?:"role": ?"system", ?"content"|"context"): ?"(?:[^"\\]|\\.){200}')
_NEIGHBOURS = 16
_SHARPNESS = 6.0  # of a neighbour's weight in its similarity

Neighbour = tuple[list[int], float]  # the tools of a near example's plan, and its weight


class Examples:
    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays
        self._count = len(arrays["record_starts"]) - 1
        self._sizes = np.bincount(arrays["label_examples"], minlength=self._count)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Trace:
        start, end = self._arrays["record_starts"][index : index + 2]
        trace = Trace.from_json(record := json.loads(self._arrays["records"][start:end].tobytes()))
        return replace(trace, marked=tuple(map(Call.from_json, record["marked"]))) if "marked" in record else trace

    def traces(self) -> list[Trace]:
        """Returns the examples and then the traces with `missing`, each with its origin if the bundle has that."""
        traces = [*(self[index] for index in range(self._count)), *map(Trace.from_json, self._listed("asking"))]
        origins = self._listed("origins")
        return [replace(each, origin=place) for each, place in zip(traces, origins, strict=True)] if origins else traces

    @cached_property
    def have_long_context(self) -> bool:
        """Says whether some example has a context or a turn of the system with more than the time or a line or two."""
        return bool(_LONG_CONTEXT.search(self._arrays["records"].tobytes()))

    def steps(self, index: int) -> list[int]:
        """Returns the labels of an example's tools, in the order of its calls."""
        start, end = self._arrays["step_starts"][index : index + 2].tolist()
        return list(self._arrays["steps"][start:end].tolist())

    def similarity(self, selection: Selection) -> Array:
        """Returns for each example the cosine of the texts plus the cosine of its tools and the likely ones."""
        arrays = self._arrays
        vector, probs = selection.vector, selection.probs
        starts = arrays["posting_starts"][vector.columns]
        lengths = arrays["posting_starts"][vector.columns + 1] - starts
        postings = np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
        products = arrays["posting_weights"][postings] * np.repeat(vector.values, lengths)
        texts = np.bincount(arrays["posting_examples"][postings], products, self._count)
        tools = np.bincount(arrays["label_examples"], probs[arrays["labels"]], self._count)
        return np.asarray(texts + tools / np.sqrt(self._sizes * np.square(probs).sum() + 1e-12))

    def nearest_with(self, label: int, similarity: Array) -> list[int]:
        """Returns the most similar example that calls a tool, if any does."""
        having = self._arrays["label_examples"][self._arrays["labels"] == label]
        return list(having[greatest(similarity[having], 1)].tolist())

    def neighbours(self, similarity: Array) -> list[Neighbour]:
        nearest = greatest(similarity, _NEIGHBOURS)
        weights = np.exp(_SHARPNESS * (similarity[nearest] - similarity.max(initial=0)))
        return list(zip(map(self.steps, nearest.tolist()), (weights / weights.sum()).tolist(), strict=True))

    def _listed(self, name: str) -> list[Json]:
        return list(json.loads(self._arrays[name].tobytes())) if name in self._arrays else []
