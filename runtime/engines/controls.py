"""Keeping control tokens out of text."""

import re
from collections.abc import Callable, Iterable, Sequence

# An added token of this form, such as <tool_call>, structures a chat even if its tokenizer does not call it special.
TAG = re.compile(rb"<.+>|\[.+\]")


def without_controls(
    tokens: Iterable[int], pieces: Sequence[bytes], controls: frozenset[int], cut: Callable[[bytes], list[int]]
) -> list[int]:
    """Each control token among them is spelt out, with its first character apart so that it cannot form again."""
    plain = []
    for token in tokens:
        if token not in controls:
            plain.append(token)
        else:
            text = pieces[token].decode(errors="replace")
            parts = [cut(part.encode()) for part in (text[:1], text[1:])] if len(text) > 1 else []
            plain += [each for part in parts for each in without_controls(part, pieces, controls, cut)]
    return plain
