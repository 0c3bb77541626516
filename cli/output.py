"""The terminal shows text from files, models and users as plain text, never as markup or as control codes."""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from time import monotonic

from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Call, Json, Planned, Tool, Trace

_LOG_SECONDS = 15
_PART = 500  # records
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def safe(text: object) -> str:
    escaped = _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def say(text: object = "") -> None:
    print(safe(text), flush=True)


def complain(level: str, message: str) -> None:
    print(safe(f"{level}: {message}" if level else message), file=sys.stderr, flush=True)


def print_json(value: Json) -> None:
    print(_json(value), flush=True)


def print_json_lists(lists: Mapping[str, Sequence[Tool | Trace]], rest: Mapping[str, Json]) -> None:
    """Prints one object in parts, because as one string a large log would take its memory several times."""
    for number, (key, records) in enumerate(lists.items()):
        print(f'{", " if number else "{"}"{key}": [', end="")
        for start in range(0, len(records), _PART):
            part = _json([record.to_json() for record in records[start : start + _PART]])
            print(", " * bool(start) + part[1:-1], end="")
        print("]", end="")
    print("".join(f', "{key}": {_json(value)}' for key, value in rest.items()) + "}", flush=True)


def _json(value: Json) -> str:
    line = json.dumps(value, ensure_ascii=False)
    return line if safe(line) == line else json.dumps(value)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], left: Sequence[int] = (0,)) -> None:
    """Prints a table whose columns in `left` hold text, and whose other columns hold numbers."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, header in enumerate(headers):
        table.add_column(Text(header), justify="left" if index in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*(Text(safe(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 120).print(table)


def call_text(call: Call) -> str:
    arguments = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in call.arguments.items())
    return f"{call.name}({', '.join(arguments)})"


def plan_text(plan: Planned) -> str:
    if plan.missing:
        return f"a question for {', '.join(plan.missing.arguments)} of {plan.missing.name}"
    return "; ".join(map(call_text, plan.calls)) or "no call"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


class Bars(Progress):
    """Progress goes to standard error, as bars on a terminal and as occasional lines in a log."""

    @contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        if total is None or not sys.stderr.isatty():
            complain("", f"{name} ...")
            yield _log_lines(name, total or 1)
            return
        from rich import progress as bars
        from rich.console import Console

        columns = (bars.TextColumn(name), bars.BarColumn(), bars.TaskProgressColumn())
        left = bars.TimeRemainingColumn(compact=True, elapsed_when_finished=True)
        # Redrawn only between units of work: a thread that drew meanwhile would disturb timings.
        console = Console(stderr=True)
        with bars.Progress(*columns, left, console=console, auto_refresh=False, speed_estimate_period=600) as bar:
            task = bar.add_task(name, total=total)
            yield lambda done: bar.update(task, advance=done, refresh=True)


def _log_lines(name: str, total: int) -> Callable[[int], None]:
    done = 0
    began = shown = monotonic()

    def advance(units: int) -> None:
        nonlocal done, shown
        done += units
        if monotonic() - shown >= _LOG_SECONDS and 0 < done < total:
            shown = monotonic()
            left = round((shown - began) * (total - done) / done)
            complain("", f"{name}: {done / total:.0%}, {left // 60}:{left % 60:02} left")

    return advance


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        complain("warning" if record.levelno >= logging.WARNING else "", record.getMessage())


def show_warnings() -> None:
    log = logging.getLogger("agentx")
    log.handlers = [_Warnings()]
    log.propagate = False
    log.setLevel(logging.INFO)
