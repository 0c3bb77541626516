"""A headless model is a GGUF file's decoder layers. It takes embeddings, and gives its last hidden states.

llama.cpp multiplies each output by the whole vocabulary, of which a grammar allows little, and has no switch for that.
So it gets a copy of the file whose embeddings are an identity matrix, and the real ones are kept here.
"""

import ctypes
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, NamedTuple

import numpy as np

from agentx.artifacts.errors import InputError
from agentx.runtime.engines.llama import ggml
from agentx.runtime.engines.llama.matrix import Matrix

# These take an embedding as they take its token's, and their logits are linear in the last hidden state.
ARCHITECTURES = frozenset({"llama", "granite", "qwen2", "qwen3"})
_INPUT = b"token_embd.weight"
_OUTPUT = b"output.weight"
_ALIGNMENT = 32  # of each tensor's data
_CHUNK = 1 << 20  # bytes that are copied at a time
_DESCRIPTION_BYTES = 1024  # of one tensor in a ggml context


@dataclass(frozen=True)
class Embeddings:
    input: Matrix
    output: Matrix  # the same, where the model ties them


class _Tensor(NamedTuple):
    kind: int
    width: int
    height: int
    start: int  # in the file
    size: int


@contextmanager
def headless_copy(path: Path, architecture: str) -> Iterator[tuple[Path, Embeddings]]:
    """Yields the copy, which lasts until the block ends, and the embeddings that it lacks."""
    with ExitStack() as stack:
        descriptions = ctypes.c_void_p()
        if not (header := ggml.read_header(bytes(path), ggml.FileParams(True, ctypes.addressof(descriptions)))):
            raise InputError(f"{path}: not a whole GGUF file")
        stack.callback(ggml.free, descriptions)
        stack.callback(ggml.free_header, header)
        tensors = _tensors(header)
        source = stack.enter_context(path.open("rb"))
        matrices = [_read_matrix(source, tensors.pop(name)) for name in (_INPUT, _OUTPUT) if name in tensors]
        width = matrices[0].width
        try:
            copy = stack.enter_context(NamedTemporaryFile(prefix="agentx-", suffix=".gguf"))
            described = [ggml.tensor_named(descriptions, name) for name in tensors]
            copy.write(_new_header(header, architecture, width, described))
            copy.write(np.eye(width, dtype=np.float16).data)
            for tensor in tensors.values():
                copy.write(bytes(-copy.tell() % _ALIGNMENT))
                source.seek(tensor.start)
                for done in range(0, tensor.size, _CHUNK):
                    copy.write(source.read(min(_CHUNK, tensor.size - done)))
            copy.flush()
        except OSError as error:
            advice = "Free some space, or set TMPDIR to another folder"
            raise InputError(f"loading a trained model takes a temporary file: {error.strerror}. {advice}") from None
        yield Path(copy.name), Embeddings(matrices[0], matrices[-1])


def _tensors(header: int) -> dict[bytes, _Tensor]:
    start = ggml.data_offset(header)
    return {
        ggml.tensor_name(header, index): _Tensor(
            ggml.tensor_type(header, index),
            ggml.tensor_shape(header, index)[0],
            ggml.tensor_shape(header, index)[1],
            start + ggml.tensor_offset(header, index),
            ggml.tensor_size(header, index),
        )
        for index in range(ggml.tensor_count(header))
    }


def _read_matrix(source: IO[bytes], tensor: _Tensor) -> Matrix:
    matrix = Matrix(tensor.kind, tensor.width, tensor.height)
    source.seek(tensor.start)
    source.readinto(matrix.data)  # type: ignore[attr-defined]
    return matrix


def _new_header(old: int, architecture: str, width: int, tensors: list[int]) -> bytes:
    """Describes the identity matrix and then these tensors, in a model without a tokenizer."""
    for key in [ggml.key_name(old, index) for index in range(ggml.key_count(old))]:
        if key.startswith(b"tokenizer."):
            ggml.remove_key(old, key)
    with ExitStack() as stack:
        stack.callback(ggml.free_header, header := ggml.empty_header())
        stack.callback(ggml.free, context := ggml.init(ggml.InitParams(_DESCRIPTION_BYTES, None, True)))
        ggml.copy_keys(header, old)
        ggml.set_text(header, b"tokenizer.ggml.model", b"none")
        ggml.set_count(header, f"{architecture}.vocab_size".encode(), width)
        for tensor in (ggml.set_name(ggml.new_tensor(context, ggml.F16, width, width), _INPUT), *tensors):
            ggml.add_tensor(header, tensor)
        data = ctypes.create_string_buffer(ggml.header_size(header))
        ggml.write_header(header, data)
        return data.raw
