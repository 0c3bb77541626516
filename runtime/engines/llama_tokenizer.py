"""The tokenizer inside a GGUF file."""

import ctypes
import re
from typing import Any

from agentx.runtime.engines.llama_library import llama

_MAX_PIECE_BYTES = 1024
_TAG = re.compile(rb"<.+>|\[.+\]")


class LlamaTokenizer:
    def __init__(self, vocab: Any) -> None:
        self._vocab = vocab
        buffer = ctypes.create_string_buffer(_MAX_PIECE_BYTES)
        self.pieces: list[bytes] = []
        controls: set[int] = set()
        tags: list[bytes] = []
        special = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN | llama.LLAMA_TOKEN_ATTR_UNUSED
        for token in range(llama.llama_vocab_n_tokens(vocab)):
            piece = buffer[: max(0, llama.llama_token_to_piece(vocab, token, buffer, len(buffer), 0, True))]
            assert isinstance(piece, bytes)
            self.pieces.append(piece)
            kind = llama.llama_vocab_get_attr(vocab, token)
            if kind & special or not piece:
                controls.add(token)
            elif kind & llama.LLAMA_TOKEN_ATTR_USER_DEFINED and _TAG.fullmatch(piece):
                controls.add(token)
                tags.append(piece)
        self.controls = frozenset(controls)
        # llama.cpp finds a user-defined token such as <tool_call> in any text, so text is cut inside each of them.
        inside = [b"(?<=%b)(?=%b)" % (re.escape(tag[:1]), re.escape(tag[1:])) for tag in tags]
        self._inside_tags = re.compile(b"|".join(inside)) if tags else None

    def text(self, text: str) -> list[int]:
        data = text.encode()
        parts = self._inside_tags.split(data) if self._inside_tags else [data]
        return [token for part in parts for token in self._tokenize(part, special=False)]

    def markup(self, text: str) -> list[int]:
        return self._tokenize(text.encode(), special=True)

    def _tokenize(self, data: bytes, special: bool) -> list[int]:
        # SentencePiece writes a space as three bytes, and may fall back on a token for each.
        tokens = (llama.llama_token * (3 * len(data) + 8))()
        return list(tokens[: llama.llama_tokenize(self._vocab, data, len(data), tokens, len(tokens), False, special)])
