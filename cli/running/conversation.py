"""`run` and `voice` talk through this terminal. Answers go to standard output, and all else to standard error."""

import json
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress

from agentx.artifacts.errors import InputError, PlanError
from agentx.artifacts.records import Call, Json
from agentx.cli.output import call_text, complain, print_json, safe, say
from agentx.runtime import Run, Step

_SHOWN = 200  # characters of a result
_NOTES = {"listening": "Listening. Ctrl-C ends it.", "wake": "  (awake)", "interrupted": "  (interrupted)"}


class Terminal:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._out = sys.stdout
        self.is_attended = bool(sys.stdin) and sys.stdin.isatty()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Sends what tools and their children print to standard error, and has SIGTERM unwind to end the servers."""
        with ExitStack() as stack:
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, lambda *_: sys.exit(143)))
            if sys.stdout is sys.__stdout__ and not os.isatty(1):
                self._out = stack.enter_context(open(os.dup(1), "w", encoding=self._out.encoding))  # noqa: PTH123
                os.dup2(2, 1)  # for good, since a tool that timed out may print at any time
            elif not sys.stdout.isatty():
                stack.enter_context(redirect_stdout(sys.stderr))
            yield

    def requests(self) -> Iterator[str]:
        if self.is_attended:
            with suppress(ImportError):
                import readline  # noqa: F401  (gives `input` its editing keys)
            complain("", "Type a request. Ctrl-D ends the chat.")
        while (line := self._ask("> ")) is not None:
            if line.strip():
                yield line

    def serve(self, request: str, send: Callable[[str], Run]) -> int:
        """Runs one request, shows its outcome and returns the exit status."""
        try:
            run = send(request)
        except (InputError, PlanError) as error:
            if self._as_json:
                with redirect_stdout(self._out):
                    print_json({"request": request, "error": str(error)})
            complain("error", str(error))
            return 2
        with redirect_stdout(self._out):
            return self._show(run)

    def _show(self, run: Run) -> int:
        if run.generated_by and not self._as_json:
            complain("", f"  (handed over to {run.generated_by})")
        if self._as_json:
            print_json(run.to_json())
        elif run.outcome == "planned":
            lines = (f"{number}. {_call(step)}" for number, step in enumerate(run.calls, 1))
            say("\n".join(lines) or "No tool applies.")
        else:
            say(run.answer)
        if run.outcome == "refused" and not self.is_attended:
            complain("", "To consent beforehand, pass --allow with the tool's name, or --yes.")
        return int(run.outcome not in ("done", "planned"))

    def consent(self, call: Call) -> bool:
        return (self._ask(safe(f"Run {call_text(call)}? [y/N] ")) or "").strip().lower() in ("y", "yes")

    def show_step(self, step: Step) -> None:
        if not self._as_json or step.status == "unknown":  # an interrupted run has no other report
            result = "" if step.result is None else json.dumps(step.result, ensure_ascii=False)
            said = " ".join((step.error or result).split())
            ending = f": {said[:_SHOWN]}{'...' * (len(said) > _SHOWN)}" if said else ""
            complain("", f"  {_call(step)} {step.status}{ending}")

    def show_event(self, event: dict[str, Json]) -> None:
        kind = event["event"]
        with redirect_stdout(self._out):
            if self._as_json:
                print_json(event)
            elif kind in ("transcript", "speaking"):
                say(f"{'> ' * (kind == 'transcript')}{event['text']}")
        if kind == "call":
            self.show_step(Step(**{key: value for key, value in event.items() if key not in ("event", "time")}))
        elif kind == "error":
            complain("error", event["message"])
        elif kind in _NOTES and not self._as_json:
            complain("", _NOTES[kind])

    def _ask(self, prompt: str) -> str | None:
        try:
            if self.is_attended and sys.stdout.isatty() and sys.stdout is sys.__stdout__:
                return input(prompt)
            print(prompt * self.is_attended, end="", file=sys.stderr, flush=True)
            line = sys.stdin.readline() if sys.stdin else ""
        except EOFError:
            line = ""
        except UnicodeDecodeError:
            raise InputError("standard input is not UTF-8 text") from None
        if not line and self.is_attended:
            complain("", "")
        return line.removeprefix("\ufeff").rstrip("\r\n") if line else None


def allowed(yes: bool, patterns: list[str] | None) -> list[str]:
    return ["*"] if yes else [part.strip() for pattern in patterns or [] for part in pattern.split(",")]


def _call(step: Step) -> str:
    return call_text(Call(step.name, step.arguments))
