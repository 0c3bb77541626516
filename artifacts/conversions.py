"""Converted models, in this machine's cache folder."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from agentx.artifacts.cache import cache_path
from agentx.artifacts.errors import InputError

_VERSION = 2  # of the converters: raise it when their output changes


def made_once(make: Callable[[Path], Path], *key: object) -> Path:
    """`make` gets a temporary folder, and gives the file or folder that it wrote there."""
    target = cache_path("models", _VERSION, *key)
    if target.exists():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            make(Path(folder)).replace(target)
    except OSError as error:
        reason = f"{error.strerror or error}. Free some space, or set AGENTX_CACHE to another folder"
        raise InputError(f"cannot write the converted model into {target.parent}: {reason}") from None
    return target
