"""Filling a layout with its KV, and keeping its examples' hidden states."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from agentx.artifacts.arrays import Array, Arrays
from agentx.artifacts.manifest import Arbitration, Blob, Layout
from agentx.artifacts.records import Tool, Trace
from agentx.compiler.arbiter import rehearsals, rehearse, stock_arbiter
from agentx.compiler.design import Design
from agentx.compiler.progress import Progress
from agentx.runtime.votes import END


def stock(
    design: Design, layout: Layout, examples: Sequence[Trace], progress: Progress
) -> tuple[Layout, Arrays | None]:
    renderer, shelf, pool, cards = design.renderer, design.shelf, layout.pool, list(layout.cards)
    plans: dict[int, tuple[list[int], Array]] = {}

    def piece(before: list[list[int]], shown: Sequence[int], bits: int = 16) -> Blob:
        tokens = renderer.examples([examples[index] for index in shown]) if before else renderer.static
        blob = shelf.piece([*before, tokens], bits)
        plans.update(_plans(design, shelf.states(blob), shown, examples))
        paths.append([*before, tokens])
        advance(len(tokens))
        return blob

    with progress.stage("Computing KV", design.tokens(layout)) as advance:
        paths: list[list[list[int]]] = []
        prefixes = [replace(layout.prefixes[0], kv=piece([], ()))]
        for prefix in layout.prefixes[1:]:
            shown = layout.clusters[prefix.cluster or 0].examples
            prefixes.append(replace(prefix, kv=piece(paths[prefix.parent or 0], shown)))
        if pool:
            stored = [replace(each, kv=piece(paths[0], [each.example], pool.bits)) for each in pool.stored]
            pool = replace(pool, stored=tuple(stored))
            for label in design.stored_cards:
                blob = shelf.piece([renderer.static, renderer.card(cards[label].text)], pool.bits)
                cards[label] = replace(cards[label], kv=blob)
                advance(cards[label].tokens)
    layout = replace(layout, prefixes=tuple(prefixes), pool=pool, cards=tuple(cards))
    if not plans:
        return layout, None
    tokens, keys = zip(*plans.values(), strict=True)
    return layout, {"tokens": np.concatenate(tokens).astype(np.int32), "keys": np.concatenate(keys)}


def equip_arbiter(design: Design, tools: Sequence[Tool], examples: Sequence[Trace], progress: Progress) -> Arbitration:
    traces, arbiter, tokenizer = rehearsals(tools, examples), design.arbiter, design.model.tokenizer
    with progress.stage("Preparing the arbiter", len(traces)) as advance:
        arbiter = stock_arbiter(arbiter, design.shelf, tokenizer) if design.arbiter_tokens else arbiter
        design.shelf.hold([])
        return rehearse(arbiter, traces, design.engine, tokenizer, design.vocabulary, advance)


def _plans(
    design: Design, states: Array | None, shown: Sequence[int], examples: Sequence[Trace]
) -> Iterator[tuple[int, tuple[list[int], Array]]]:
    """For each example in a piece: its plan's tokens with `END`, and the state that led to each."""
    start = 0
    for index in shown if states is not None else ():
        assert states is not None
        span = design.renderer.plan_span(examples[index])
        yield index, ([*design.plans[index], END], states[start + span.start - 1 : start + span.stop])
        start += len(design.renderer.example(examples[index]))
