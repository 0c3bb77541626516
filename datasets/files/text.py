"""Reads a file's text, however it was saved: packed or not, in Unicode or a named encoding, with any line ends."""

import codecs
import gzip
import io
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

import zstandard

from agentx.artifacts.errors import InputError

MAX_FILE_BYTES = 2_000_000_000  # unpacked
_MAX_PLAIN_CHARACTERS = 4_000_000
_CHUNK = 1 << 20
_GZIP = b"\x1f\x8b"
_ZSTD = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")  # a frame, or a skippable one
_ARCHIVES = {b"PK\x03\x04": "a ZIP file or a workbook", b"BZh9": "a bzip2 file", b"\xfd7zX": "an xz file"}
_NAME_THE_ENCODING = ", or name a table's encoding, as in --encoding cp1252 for Excel's CSV in western languages"


class CutOffError(InputError):
    """The file ends too soon. All before that has been given."""


def read_text(path: Path) -> str:
    text = ""
    for chunk in read_chunks(path):
        if len(text := text + chunk) > _MAX_PLAIN_CHARACTERS:
            raise InputError(f"{path}: has more than {_MAX_PLAIN_CHARACTERS:,} characters, which is the limit")
    return text


def check_appendable(path: Path) -> None:
    """Refuses a file that can be read, but that lines in plain UTF-8 would spoil."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(4)
        if start.startswith((_GZIP, *_ZSTD)) or not json.detect_encoding(start).startswith("utf-8"):
            raise InputError(f"{path}: lines can be added only to plain UTF-8. Save it so, or name another file")


def read_chunks(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Yields the text in parts, with \\n for each line end. The path `-` is standard input.

    A byte-order mark overrides `encoding`. Without an `encoding`, the file must be in Unicode.
    """
    advice = "Save the file as UTF-8" + (_NAME_THE_ENCODING if encoding else "")
    decoder = None
    lines = 1
    for data in _read_bytes(path):
        if decoder is None:
            marked = json.detect_encoding(data)
            used = encoding if encoding and marked == "utf-8" else marked.removesuffix("-sig")
            data = data.removeprefix(codecs.BOM_UTF8)
            decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(used)(), translate=True)
        try:
            text = decoder.decode(data)
        except UnicodeError as error:
            lines += error.object[: error.start].count(10) if isinstance(error, UnicodeDecodeError) else 0
            raise InputError(f"{path}, line {lines}: not {used.upper()} text. {advice}") from None
        lines += text.count("\n")
        yield text
    try:
        yield decoder.decode(b"", True) if decoder else ""
    except UnicodeDecodeError:
        raise CutOffError(f"{path}, line {lines}: the file ends inside a character. {advice}") from None


def check_encoding(encoding: str) -> None:
    try:
        "".encode(encoding)
    except (LookupError, ValueError):
        raise InputError(f'--encoding must name a text encoding, such as cp1252, not "{encoding[:60]}"') from None


def check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 10**9} GB. Split it, or use a sample")


def _read_bytes(path: Path) -> Iterator[bytes]:
    size = 0
    data = bytearray()
    try:
        with ExitStack() as stack:
            stream = _unpacked(path, sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb")))
            while part := stream.read1(_CHUNK):
                check_size(path, size := size + len(part))
                data += part
                if len(data) >= _CHUNK:
                    yield bytes(data)
                    data.clear()
    except EOFError:
        yield bytes(data)
        raise CutOffError(f"{path}: the packed file is cut off") from None
    except (gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
        raise InputError(f"{path}: cannot be unpacked: {error}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    yield bytes(data)


def _unpacked(path: Path, file: IO[bytes]) -> "io.BufferedIOBase | zstandard.ZstdDecompressionReader":
    buffered = file if isinstance(file, io.BufferedReader) else io.BufferedReader(file)  # type: ignore[type-var]
    head = buffered.peek(32)[:32]
    check_size(path, path.stat().st_size if path.is_file() else 0)
    if head[:4] in _ARCHIVES:
        raise InputError(f"{path}: is {_ARCHIVES[head[:4]]}. Unpack it, or save it as JSON or CSV")
    if head.startswith(_GZIP):
        return gzip.GzipFile(fileobj=buffered)
    if head.startswith(_ZSTD):
        with suppress(zstandard.ZstdError):
            check_size(path, zstandard.frame_content_size(head))
        return zstandard.ZstdDecompressor().stream_reader(buffered, read_across_frames=True)
    return buffered
