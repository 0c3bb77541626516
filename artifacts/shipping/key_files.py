"""The text of a file of keys, however an editor or a shell saved it."""

import json
from pathlib import Path

from agentx.artifacts.errors import InputError

_MAX_BYTES = 1_000_000


def read_key_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 MB, so it is no file of keys")
    return "".join(f"{line}\n" for line in data.decode(json.detect_encoding(data), "replace").splitlines())
