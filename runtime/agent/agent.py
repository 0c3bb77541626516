"""`load` and `Agent` are the runtime as programs see it."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Self, TypedDict, Unpack

from agentx.artifacts.records import Call, Json
from agentx.artifacts.schemas.definitions import read_definitions
from agentx.runtime.agent.chat import Chat, Options
from agentx.runtime.agent.shared import SharedModel
from agentx.runtime.agent.steps import Run, Step
from agentx.runtime.agent.tools.toolbox import Functions, Toolbox
from agentx.runtime.grammar.allowed_values import Values
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.planner import Plan, Planner
from agentx.runtime.planner.requests import History, PlanParams, checked_request


class RunOptions(TypedDict, total=False):
    allow: str | Sequence[str]  # patterns of the tools that need no consent
    consent: Callable[[Call], bool] | None  # asked about any other that does. Without it, those are refused
    timeout: float  # seconds for each call
    min_confidence: float
    fallback: str | None  # the URL of an OpenAI-compatible server, which plans under that confidence
    fallback_model: str | None
    fallback_timeout: float
    stepwise: bool
    dry_run: bool
    log: str | os.PathLike[str] | None
    on_step: Callable[[Step], None] | None  # gets each call as it ends


class Agent:
    """An agent is a loaded bundle, which `load` makes. Threads may share it: their requests take turns."""

    def __init__(self, planner: Planner) -> None:
        self._model = SharedModel(planner)

    def plan(
        self,
        request: str,
        history: History = (),
        *,
        context: str = "",
        cache: bool = True,
        draft: bool = True,
        exact: bool = False,
    ) -> Plan:
        """Returns the calls that serve a request, valid for their schemas. Raises `PlanError` if there are none.

        `history` holds earlier turns, and `context` any text that the request depends on, such as the time.
        `cache=False`, `draft=False` and `exact=True` each switch off one optimisation and keep the prompt.
        """
        params = PlanParams(cache=cache, draft=draft, splice=not exact)
        return self._model.plan(checked_request(request, history, context), params)

    def run(
        self,
        request: str,
        tools: Toolbox | Functions,
        history: History = (),
        *,
        context: str = "",
        **options: Unpack[RunOptions],
    ) -> Run:
        """Plans, calls the tools and answers. Raises `PlanError` if the model gives no plan; then nothing has run."""
        return self._chat(tools, history, options, lasts=False).send(request, context=context)

    def chat(self, tools: Toolbox | Functions, history: History = (), **options: Unpack[RunOptions]) -> Chat:
        """Starts a conversation, whose `send` is `run` with the earlier turns and their KV."""
        return self._chat(tools, history, options, lasts=True)

    def close(self) -> None:
        """Frees the model's memory now."""
        self._model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _chat(self, tools: Toolbox | Functions, history: History, options: RunOptions, lasts: bool) -> Chat:
        toolbox = tools if isinstance(tools, Toolbox) else Toolbox(tools)
        return Chat(self._model, toolbox, history, Options(**options), lasts)


def load(
    path: str | os.PathLike[str],
    *,
    threads: int | None = None,
    context_size: int | None = None,
    max_tokens: int | None = None,
    drafters: Sequence[str] | None = None,
    context: str = "",
    values: Values | None = None,
    tools: Sequence[Mapping[str, Json]] | None = None,
) -> Agent:
    """Opens a bundle. By default it uses the cores that the process may use, and the bundle's own limits.

    `context` is the device's own text, and `values` has its lists of allowed values, by argument.
    `tools` are definitions as a tools file has them, and are those that `plan` has in place of the bundle's.
    """
    handed = None if tools is None else read_definitions(list(tools))
    return Agent(open_planner(path, threads, context_size, max_tokens, drafters, context, values, handed))
