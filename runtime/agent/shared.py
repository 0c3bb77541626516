"""Threads share a planner and its answerer by taking turns."""

import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Request, Tool
from agentx.runtime.agent.answers import Answerer
from agentx.runtime.agent.arbiter.arbiter import Verdict
from agentx.runtime.agent.arbiter.text_stream import GenerationParams
from agentx.runtime.agent.steps import Step
from agentx.runtime.planner.planner import Plan, Planner
from agentx.runtime.planner.requests import PlanParams

_models = weakref.WeakSet["SharedModel"]()
_registry = threading.RLock()
_paused: list["SharedModel"] = []


class SharedModel:
    """Each use of the model takes a turn of its own, so that the engine is free while tools run."""

    def __init__(self, planner: Planner) -> None:
        self.replies = planner.replies
        self.answerer = Answerer(planner)
        self._planner = planner
        self._lock = threading.RLock()
        self._closed = False
        with _registry:
            _models.add(self)

    @contextmanager
    def turn(self) -> Iterator[Planner]:
        with self._lock:
            if self._closed:
                raise InputError("this agent is closed. Load the bundle again")
            try:
                yield self._planner
            finally:
                self._planner.session.engine.release_thread()

    def plan(self, request: Request, params: PlanParams) -> Plan:
        with self.turn() as planner:
            return planner.plan(request, params)

    def answer(self, request: Request, tools: Sequence[Tool], params: GenerationParams, *, may_replan: bool) -> Verdict:
        with self.turn():
            return self.answerer.answer(request, tools, params, may_replan=may_replan)

    def reconsider(self, request: Request, failed: Step) -> Verdict:
        with self.turn():
            return self.answerer.arbiter.reconsider(request, failed)

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._closed = True
                self._planner.session.model.close()


def _pause() -> None:
    """Has a fork wait for each model's turn, since the child would get another thread's work half done."""
    _registry.acquire()
    for model in list(_models):
        model._lock.acquire()
        _paused.append(model)
        model._planner.toolsets.end_thread()


def _resume() -> None:
    while _paused:
        _paused.pop()._lock.release()
    _registry.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause, after_in_parent=_resume, after_in_child=_resume)
