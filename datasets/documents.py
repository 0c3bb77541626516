"""Text and JSON files, however they were saved: any Unicode encoding, any line ends, an array or one value a line."""

import codecs
import json
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json

MAX_FILE_BYTES = 512_000_000
MAX_RECORD_CHARACTERS = 4_000_000
MAX_DEPTH = 64

_SPACE = re.compile(r"[\s\ufeff]*")  # files joined with `cat` have a byte-order mark at each seam
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Record:
    place: str  # file and line
    value: Json = None
    fault: str = ""  # why there is no value


def read_text(path: Path) -> str:
    """A file's text, or standard input's for `-`."""
    try:
        if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
            raise _too_large(path)
        if str(path) == "-":
            data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise _too_large(path)
    encoding = json.detect_encoding(data)
    if encoding == "utf-8-sig":
        data, encoding = data.removeprefix(codecs.BOM_UTF8), "utf-8"
    try:
        return re.sub(r"\r\n?", "\n", data.decode(encoding))
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise InputError(f"{path}, line {line}: not {encoding.upper()} text. Save the file as UTF-8") from None


def read_records(path: Path) -> Iterator[Record]:
    """The items of a JSON array, or the values of JSON Lines. A broken line is a record with a fault."""
    text = read_text(path)
    at, line, counted = _skip(text, 0), 1, 0
    in_array, items = False, 0
    while at < len(text):
        line, counted = line + text.count("\n", counted, at), at
        place = f"{path}, line {line}"
        if text[at] == ("]" if in_array else "["):
            in_array, items, at = not in_array, 0, _skip(text, at + 1)
            continue
        if in_array and items:
            if text[at] != ",":
                raise InputError(f"{place}: not valid JSON: expected a comma or the array's end")
            items, at = 0, _skip(text, at + 1)
            continue
        value, fault, end = _decode(text, at)
        if fault and in_array:
            raise InputError(f"{path}, line {line + text.count(chr(10), at, end)}: {fault}")
        if fault and text.find("\n", at, end) > at + 1:
            # A broken line of JSON Lines runs on into the next one, so it is read again by itself.
            fault = _decode(text[at : text.index("\n", at)], 0)[1] or fault
        yield Record(place, value, fault)
        items, at = items + 1, _skip(text, (text.find("\n", at) + 1 or len(text)) if fault else end)
    if in_array:
        raise InputError(f"{path}, line {line}: not valid JSON: the file ends before its array does")


def parse_json(text: str) -> Json:
    """One JSON value, under the same limits as a file's."""
    value, fault, end = _decode(text, _skip(text, 0))
    if fault or text[end:].strip():
        raise InputError(fault or "not valid JSON: text follows the value")
    return value


def _decode(text: str, at: int) -> tuple[Json, str, int]:
    """A value and where it ends, or a fault and where it lies."""
    try:
        value, end = _DECODER.raw_decode(text, at)
        if end - at > MAX_RECORD_CHARACTERS:
            raise ValueError(f"the record has more than {MAX_RECORD_CHARACTERS:,} characters")
        _check(value, 1)
    except json.JSONDecodeError as error:
        return None, f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}", error.pos
    except RecursionError:
        return None, f"nested more than {MAX_DEPTH} deep", at
    except ValueError as error:
        return None, str(error).partition(";")[0], at
    return value, "", end


def _check(value: Json, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_DEPTH:
            raise RecursionError
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check(item, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"not valid JSON: {value} is not a finite number")
    elif isinstance(value, str) and _SURROGATE.search(value):
        raise ValueError("a string has half of a surrogate pair, which is not Unicode text")


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    found: dict[str, Json] = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value and found[key] != value:
            raise ValueError(f"the key {key[:60]!r} stands twice in one object, with different values")
    return found


def _skip(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _too_large(path: Path) -> InputError:
    return InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 1_000_000} MB. Split it, or use a sample")


_DECODER = json.JSONDecoder(object_pairs_hook=_object)
