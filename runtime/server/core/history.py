"""This makes a client's history like that of a chat: with the calls of each turn, and no longer than its room."""

from collections.abc import Sequence
from dataclasses import replace

from agentx.artifacts.links import Sources
from agentx.artifacts.records import Call, Request
from agentx.artifacts.references import encode
from agentx.runtime.agent.steps import Step
from agentx.runtime.planner.planner import Planner
from agentx.runtime.server.core.results import judged, unwrapped

_MAX_UNLEARNT = 400  # characters of system text, past which it only slows and misleads a model that has learnt little


def calls_made(request: str, rounds: Sequence[Sequence[Step]]) -> tuple[Call, ...]:
    """Returns the calls that succeeded. A value that came from an earlier round's result becomes a reference again."""
    sources = Sources(request)
    calls: list[Call] = []
    seen = 0
    for steps in rounds:
        for number, call in enumerate(calls[seen:], seen + 1):
            sources.add(number, call)
        seen = len(calls)
        for step in steps:
            if judged(step, reads=True).status == "done":
                calls.append(Call(step.name, encode(sources.link(step.arguments), len(calls)), unwrapped(step).result))
    return tuple(calls)


def fitted(request: Request, planner: Planner) -> Request:
    """Cuts the history to what the context leaves beside a plan, or to the bundle's own room if that is less."""
    renderer = planner.session.renderer
    is_long = sum(len(turn.content) for turn in request.history if turn.role == "system") > _MAX_UNLEARNT
    if is_long and planner.session.bundle.manifest.training and not planner.predictors.examples.have_long_context:
        request = replace(request, history=tuple(turn for turn in request.history if turn.role != "system"))
    system = renderer.history([turn for turn in request.history if turn.role == "system"])
    lasting = len(renderer.static) + len(planner.input_processor.facts_segment.tokens) + len(system)
    free = max(0, planner.session.settings.context - lasting)
    return replace(request, history=renderer.kept(request.history, max(free - planner.max_tokens, free // 2)))
