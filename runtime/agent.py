"""The runtime as programs see it."""

import os
import threading
from collections.abc import Mapping, Sequence
from typing import Self

from agentx.artifacts.bundle import Bundle
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Trace, Turn, request_from_json
from agentx.runtime.drafts.drafting import DEFAULT_DRAFTERS, check_drafters
from agentx.runtime.engines import open_model
from agentx.runtime.planner import Planner
from agentx.runtime.plans import Plan

MAX_REQUEST_CHARACTERS = 1_000_000  # with its history and context


def open_planner(
    path: str | os.PathLike[str],
    threads: int | None = None,
    context_size: int | None = None,
    max_tokens: int | None = None,
    drafters: Sequence[str] | None = None,
) -> Planner:
    check_drafters(drafters or ())
    if max_tokens is not None and max_tokens < 1:
        raise InputError(f"the token limit must be 1 or more, not {max_tokens}")
    bundle = Bundle(path)
    bundle.check_sizes()
    model = open_model(bundle.manifest.fingerprint.engine, bundle.path(bundle.manifest.model), threads)
    return Planner(bundle, model, context_size, max_tokens, DEFAULT_DRAFTERS if drafters is None else drafters)


class Agent:
    """A loaded bundle, which `load` makes. Threads may share it: their requests take turns."""

    def __init__(self, planner: Planner) -> None:
        self._planner: Planner | None = planner
        self._turn = threading.Lock()

    def plan(
        self,
        request: str,
        history: Sequence[Turn | Mapping[str, str]] = (),
        *,
        context: str = "",
        cache: bool = True,
        draft: bool = True,
        exact: bool = False,
    ) -> Plan:
        """The calls that serve a request, valid for their schemas. Raises `PlanError` if the model gives none.

        `history` holds earlier turns, and `context` any text that the request depends on, such as the time.
        `cache=False`, `draft=False` and `exact=True` each switch off one optimisation and keep the prompt.
        """
        turns = [turn.to_json() if isinstance(turn, Turn) else turn for turn in history]
        trace = Trace(request, (), request_from_json({"request": request, "history": turns})[1], context)
        _check_text([request, context, *(turn.content for turn in trace.history)])
        with self._turn:
            if self._planner is None:
                raise InputError("this agent is closed. Load the bundle again")
            return self._planner.plan(trace, self._planner.drafting if draft else None, cache, exact)

    def close(self) -> None:
        """Free the model's memory now."""
        with self._turn:
            if self._planner:
                self._planner.model.close()
            self._planner = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def load(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    context_size: int | None = None,
    max_tokens: int | None = None,
    drafters: Sequence[str] | None = None,
) -> Agent:
    """Open a bundle. By default it uses the cores that the process may use, and the bundle's own limits."""
    return Agent(open_planner(path, threads, context_size, max_tokens, drafters))


def _check_text(texts: Sequence[str]) -> None:
    if (size := sum(map(len, texts))) > MAX_REQUEST_CHARACTERS:
        limit = f"past any context; the limit is {MAX_REQUEST_CHARACTERS:,}"
        raise InputError(f"the request and its history have {size:,} characters, {limit}")
    try:
        "".join(texts).encode()
    except UnicodeEncodeError:
        raise InputError("the request is not valid Unicode text. Pass it in UTF-8") from None
