"""Finds which words the model expects in a request for each tool.

The model reads the tool's description and the starts of a few requests. What it would write next knows more than the
description does: that a calendar has meetings, and that a lamp is dimmed.
"""

from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np
from scipy.special import log_softmax, logsumexp

from agentx.artifacts.arrays import Array
from agentx.artifacts.records import Tool
from agentx.runtime.engines.base import Engine, Model
from agentx.runtime.grammar.aliases import words_of
from agentx.runtime.kv_cache.prefix_cache import keep_shared
from agentx.runtime.predictor.format_v1 import hash_text

TOKENS_PER_TOOL = 55  # about
_OPENINGS = (' "', ' "Can you', ' "What', ' "It is about my', "\nRelated words:")
_MAX_TOKENS = 100  # of a description
_CONTEXT = 256
_USUAL = 3000  # words, over which each tool's scores are made to average 0


def associations(tools: Sequence[Tool], model: Model, words: Sequence[int], advance: Callable[[int], None]) -> Array:
    """Returns for hashed words x tools how much likelier, in nats, the word is for that tool than for all."""
    rows = {word: row for row, word in enumerate(words)}
    texts = (piece.decode(errors="replace").strip().casefold() for piece in model.tokenizer.pieces)
    token_rows = [rows.get(hash_text(text), -1) for text in texts]
    columns = []
    with closing(model.engine(_CONTEXT, model.modes[0])) as engine:
        for tool in tools:
            probs = np.exp(_next_token_log_probs(tool, model, engine)[: len(token_rows)])
            columns.append(np.log(np.bincount(np.add(token_rows, 1), probs, len(words) + 1)[1:] + 1e-12))
            advance(1)
    logs = np.column_stack(columns).astype(np.float32)
    usual = np.argsort(-logs.mean(axis=1), kind="stable")[:_USUAL]
    logs -= logs.mean(axis=1, keepdims=True)
    return np.asarray(logs - logs[usual].mean(axis=0))


def _next_token_log_probs(tool: Tool, model: Model, engine: Engine) -> Array:
    text = model.tokenizer.text
    about = text(f'Assistant feature "{" ".join(words_of(tool.name)) or tool.name}": {tool.summary[:200]}')
    start = about[:_MAX_TOKENS] + text("\nExample of what a user says to use it:")
    logits = []
    engine.truncate(0)
    for tokens in (start + text(opening) for opening in _OPENINGS):
        keep_shared(engine, tokens)
        rest = tokens[len(engine.held) :]
        logits.append(log_softmax(np.asarray(engine.feed(rest, [len(rest) - 1])[0]).astype(np.float64)))
    return np.asarray(logsumexp(logits, axis=0))
