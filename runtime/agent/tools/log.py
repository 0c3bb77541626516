"""The log keeps runs as native traces, for the next build."""

import logging
import os
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Call, Trace, dump

_log = logging.getLogger("agentx")
_MAX_RESULT = 20_000  # bytes


def record(path: Path, trace: Trace, now: datetime, **labels: float) -> None:
    """Appends a trace with its time. A fault is only a warning, since the request's reply must still go out."""
    try:
        append(path, replace(trace, labels={**labels, "time": now.isoformat(timespec="seconds")}))
    except InputError as error:
        _log.warning("%s", error)


def append(path: Path, trace: Trace | None) -> None:
    """Appends in one write, so that several agents can share a file. Without a trace, it only tries the file."""
    line = (
        dump(replace(trace, calls=tuple(map(_bounded, trace.calls))).to_json() | {**trace.labels}) + b"\n"
        if trace
        else b""
    )
    try:
        with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            size = os.fstat(file.fileno()).st_size
            is_cut = bool(line and size) and os.pread(file.fileno(), 1, size - 1) != b"\n"
            if file.write(b"\n" * is_cut + line) < len(line):
                raise InputError(f"{path}: the disk took only a part of the log's line")
    except OSError as error:
        raise InputError(f"{path}: cannot write the log: {error.strerror}") from None


def _bounded(call: Call) -> Call:
    written = dump(call.result)
    if len(written) <= _MAX_RESULT:
        return call
    return replace(call, result=written[:_MAX_RESULT].decode(errors="ignore") + " [cut]")
