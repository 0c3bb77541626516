import sys
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, getchar

from agentx.artifacts.errors import InputError, PlanError
from agentx.artifacts.records import Trace
from agentx.cli.options import BundleFolder, Encoding, Threads
from agentx.cli.output import count, plan_text, say

if TYPE_CHECKING:
    from agentx.cli.building.correction import Corrector
    from agentx.compiler.data.review import Destination, Item

_KEYS = "[a]ccept  [p]in  [c]orrect  [n]o call  [s]kip  [b]ack  [q]uit"
_TURNS = 4  # of a history, from its end


def review(
    folder: BundleFolder,
    logs: Annotated[
        list[Path], Argument(metavar="LOG...", help="What --log wrote, or any traces.", show_default=False)
    ],
    traces: Annotated[Path, Option(metavar="FILE", help="Where accepted plans go.")] = Path("reviewed.jsonl"),
    pin: Annotated[Path, Option(metavar="FILE", help="Where pinned plans go.")] = Path("pins.jsonl"),
    encoding: Encoding = None,
    threads: Threads = None,
) -> None:
    """Go through a log, least sure first, and accept, correct or pin each plan."""
    from agentx.artifacts.bundle.reader import Bundle
    from agentx.cli.building.correction import Corrector
    from agentx.cli.loading import planner_of
    from agentx.compiler.data.comparison import is_right
    from agentx.compiler.data.review import Destination, pending
    from agentx.datasets.workload import WorkloadReader

    if len({traces.resolve(), pin.resolve()} - {each.resolve() for each in logs}) < 2:
        raise InputError("--traces and --pin must be two files, and neither can be the log")
    bundle = Bundle(folder)
    accepted = Destination(traces)
    pinned = Destination(pin)
    reader = WorkloadReader(encoding=encoding, keeps_undone=True)
    reader.read_traces(logs, carried=False)
    planner = cache(lambda: planner_of(folder, None, threads))

    def estimate(trace: Trace) -> float:
        with suppress(PlanError):
            plan = planner().plan(trace.to_request())
            return plan.confidence if is_right(plan, trace) else 0.0
        return 0.0

    items = pending(reader.finish(bundle.tools).traces, [*accepted.earlier, *pinned.earlier], estimate)
    with suppress(EOFError, KeyboardInterrupt):
        _go_through(items, Corrector(bundle.tools, bundle.groundings), {"a": accepted, "p": pinned})
    left = count(len(items) - accepted.added - pinned.added, "request")
    say(
        f"\nAdded {count(accepted.added, 'trace')} to {traces}, and {count(pinned.added, 'pin')} to {pin}. {left} left."
    )


def _go_through(items: list["Item"], corrector: "Corrector", destinations: dict[str, "Destination"]) -> None:
    decisions: list[Destination | None] = []  # None for a request that was skipped
    while len(decisions) < len(items):
        item = items[len(decisions)]
        _show(item, len(decisions) + 1, len(items))
        key, trace = _decide(item.trace, corrector)
        if key == "q":
            return
        if key == "b":
            if decisions and (last := decisions.pop()):
                last.take_back()
            continue
        decisions.append(destination := destinations.get(key))
        if destination:
            destination.add(trace)


def _decide(trace: Trace, corrector: "Corrector") -> tuple[str, Trace]:
    """Returns the key that settles a request, and its trace as it then stands."""
    while True:
        say(f"  {plan_text(trace)}\n{_KEYS}")
        while (key := _key()) not in "apcnsbq":
            say(_KEYS)
        if key == "c":
            trace = corrector.correct(trace)
        elif key == "n":
            trace = replace(trace, calls=(), missing=None, given=None, answer="")
        else:
            return key, trace


def _key() -> str:
    """Reads one key from a terminal, and else one line. Anything else than a single character is a space."""
    typed = ""
    with suppress(UnicodeError):
        typed = getchar() if sys.stdin.isatty() else input().strip()
    return typed.lower() if len(typed) == 1 else " "


def _show(item: "Item", number: int, total: int) -> None:
    trace = item.trace
    facts = [f"confidence {item.confidence:.2f}", trace.outcome, f"{item.times} times" * (item.times > 1), trace.origin]
    say(f"\n{number} of {total}: {', '.join(filter(None, facts))}")
    earlier = [f"  {turn.role}: {turn.content}" for turn in trace.history[-_TURNS:] if turn.role != "system"]
    say("\n".join([*[f"  ({trace.context})"] * bool(trace.context), *earlier, f"> {trace.request}"]))
