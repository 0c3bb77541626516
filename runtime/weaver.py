"""PromptWeaver: a request's prompt, ordered from the most stable part to the least."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from agentx.artifacts.errors import PlanError
from agentx.artifacts.manifest import Cluster, Manifest
from agentx.artifacts.records import Tool, Trace
from agentx.runtime.examples import Examples
from agentx.runtime.prompts import Renderer
from agentx.runtime.selector import Selection

_MIN_ROOM = 64  # tokens that a prompt must leave for the plan


@dataclass(frozen=True)
class Prompt:
    prefixes: tuple[int, ...]  # a path through the trie, from its root
    tokens: list[int]
    fresh: int  # where the tokens that no prefix holds begin


def clusters_of(tools: Collection[str], clusters: Sequence[Cluster]) -> tuple[int, ...]:
    """The clusters whose examples a request for these tools wants, in their fixed order."""
    return tuple(i for i, cluster in enumerate(clusters) if cluster.examples and any(t in tools for t in cluster.tools))


class PromptWeaver:
    def __init__(
        self, manifest: Manifest, tools: Sequence[Tool], renderer: Renderer, examples: Examples, context: int
    ) -> None:
        self._manifest, self._tools, self._renderer, self._examples = manifest, tools, renderer, examples
        self._context = context
        self._children = {(prefix.parent, prefix.cluster): index for index, prefix in enumerate(manifest.prefixes)}
        self._edges = {0: renderer.static}

    def edge(self, prefix: int) -> list[int]:
        """The tokens that a stored prefix adds to its parent."""
        if prefix not in self._edges:
            self._edges[prefix] = self._renderer.examples([self._examples[index] for index in self._shown(prefix)])
        return self._edges[prefix]

    def weave(self, request: Trace, selection: Selection) -> Prompt:
        question = self._renderer.request(request)
        room = self._context - len(self.edge(0)) - len(question)
        if room < _MIN_ROOM:
            size = f"{self._context - room:,} tokens ({len(question):,} for the request and its history)"
            advice = "Shorten the request or its history, or raise --context-size"
            raise PlanError(f"the prompt has {size}, too many for a context of {self._context:,}. {advice}")
        # Examples give way before the plan does: first the clusters', then the nearest ones.
        room -= self._manifest.settings.max_tokens
        retrieved: list[int] = []
        for index in self._examples.nearest(selection, self._manifest.settings.retrieved):
            example = self._renderer.example(self._examples[index])
            if len(example) + len(retrieved) <= room:
                retrieved = example + retrieved
        path = self._path(selection, room - len(retrieved))
        stored = [token for prefix in path for token in self.edge(prefix)]
        return Prompt(path, stored + retrieved + question, len(stored))

    def _path(self, selection: Selection, room: int) -> tuple[int, ...]:
        """A cluster whose examples are not stored at this point is left out: prefilling them costs too much."""
        labels = selection.labels(self._manifest.settings.threshold)
        names = {self._tools[label].name for label in labels if label < len(self._tools)}
        path = [0]
        for cluster in clusters_of(names, self._manifest.clusters):
            child = self._children.get((path[-1], cluster))
            if child is not None and self._manifest.prefixes[child].tokens <= room:
                path.append(child)
                room -= self._manifest.prefixes[child].tokens
        return tuple(path)

    def _shown(self, prefix: int) -> Sequence[int]:
        cluster = self._manifest.prefixes[prefix].cluster
        return () if cluster is None else self._manifest.clusters[cluster].examples
