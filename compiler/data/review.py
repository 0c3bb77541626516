"""A review goes through logged traces, and adds those that a person has approved to the traces or the pins."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from agentx.artifacts.atomic import append_lines
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import DONE, Trace, dump
from agentx.datasets.files.documents import read_records
from agentx.datasets.files.text import check_appendable
from agentx.runtime.planner.pins import request_key
from agentx.runtime.values.clock import clock_sentences, stated_date


@dataclass(frozen=True)
class Item:
    trace: Trace
    confidence: float
    times: int  # that the log has its request


def pending(logged: Sequence[Trace], reviewed: Sequence[Trace], estimate: Callable[[Trace], float]) -> list[Item]:
    """Returns each request that is not yet reviewed once, the least sure first.

    `estimate` gives the confidence of a trace that was logged without one.
    """
    done = {request_key(each.to_request()) for each in reviewed}
    items: dict[str, Item] = {}
    for trace in logged:
        if (key := request_key(trace.to_request())) not in done:
            stated = trace.labels.get("confidence")
            earlier = items.get(key)
            if isinstance(stated, int | float):
                item = Item(_dated(trace), stated, 1)
            else:
                item = earlier or Item(_dated(trace), estimate(trace), 1)
            least = earlier if earlier and earlier.confidence <= item.confidence else item
            items[key] = replace(least, times=earlier.times + 1 if earlier else 1)
    return sorted(items.values(), key=lambda each: (each.confidence, -each.times))


def _dated(trace: Trace) -> Trace:
    """Puts the time of the run into the context, since "tomorrow" means nothing without it."""
    with suppress(TypeError, ValueError):
        if not stated_date(trace.context):
            now = clock_sentences(datetime.fromisoformat(trace.labels.get("time")))  # type: ignore[arg-type]
            return replace(trace, context=f"{trace.context}\n{now}".strip())
    return trace


class Destination:
    """A destination is a file of native traces. Each one is written at once, so that quitting loses none."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.earlier = list(self._read())
        self.added = 0
        self._sizes: list[int] = []  # before each trace that was added

    def add(self, trace: Trace) -> None:
        answer = trace.answer if trace.outcome in ("", DONE) else ""
        record = replace(trace, answer=answer, outcome="", generated_by="", handed_over=False).to_json()
        try:
            size = self.path.stat().st_size if self.path.exists() else 0
            append_lines(self.path, dump(record) + b"\n")
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}. All that came before is saved") from None
        self._sizes.append(size)
        self.added += 1

    def take_back(self) -> None:
        """Removes the last trace that was added."""
        os.truncate(self.path, self._sizes.pop())
        self.added -= 1

    def _read(self) -> Iterator[Trace]:
        if self.path.suffix not in (".jsonl", ".ndjson") or self.path.is_dir():
            raise InputError(f"{self.path}: a review adds to plain JSON Lines, so name a file that ends in .jsonl")
        check_appendable(self.path)
        for record in read_records(self.path) if self.path.exists() else ():
            try:
                if record.array:
                    raise InputError("this is an array, and no line can be added to one")
                yield Trace.from_json(record.checked())
            except InputError as error:
                raise InputError(f"{record.place}: {error}. A review adds only to a file of native traces") from None
