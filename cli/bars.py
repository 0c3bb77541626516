"""Progress on standard error: bars on a terminal, and occasional lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich import progress as bars
from rich.console import Console

from agentx.artifacts.progress import Progress
from agentx.cli.output import complain

_LOG_SECONDS = 15


class Bars(Progress):
    @contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        if total is None or not sys.stderr.isatty():
            complain("", f"{name} ...")
            yield _Lines(name, total or 1).advance
            return
        columns = (bars.TextColumn(name), bars.BarColumn(), bars.TaskProgressColumn())
        left = bars.TimeRemainingColumn(compact=True, elapsed_when_finished=True)
        # Redrawn only between units of work: a thread that drew meanwhile would disturb timings.
        with bars.Progress(
            *columns, left, console=Console(stderr=True), auto_refresh=False, speed_estimate_period=600
        ) as bar:
            task = bar.add_task(name, total=total)
            yield lambda done: bar.update(task, advance=done, refresh=True)


class _Lines:
    def __init__(self, name: str, total: int) -> None:
        self._name, self._total, self._done = name, total, 0
        self._began = self._shown = monotonic()

    def advance(self, done: int) -> None:
        self._done += done
        if monotonic() - self._shown >= _LOG_SECONDS and 0 < self._done < self._total:
            self._shown = monotonic()
            left = round((self._shown - self._began) * (self._total - self._done) / self._done)
            complain("", f"{self._name}: {self._done / self._total:.0%}, {left // 60}:{left % 60:02} left")
