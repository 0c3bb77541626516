"""Requests take turns at the engine, in one thread."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from agentx.artifacts.errors import AgentxError
from agentx.runtime.agent.fallback import FallbackPlan
from agentx.runtime.server.core.exchange import Question, Reply
from agentx.runtime.server.core.responder import Responder

Event = str | Reply | BaseException  # some text, or the end


class QueueFullError(AgentxError):
    pass


class _CancelledError(Exception):
    pass


class Job:
    def __init__(self) -> None:
        self.events = asyncio.Queue[Event]()
        self.cancelled = threading.Event()
        self.withdraw: Callable[[], object] = lambda: None

    def cancel(self) -> None:
        """A waiting job leaves the queue, and a running one ends before its next batch."""
        self.cancelled.set()
        self.withdraw()

    def check(self) -> None:
        if self.cancelled.is_set():
            raise _CancelledError


class Queue:
    def __init__(self, responder: Responder, waiting: int) -> None:
        self.responder = responder
        self._waiting = waiting
        self._thread = ThreadPoolExecutor(1, "agentx-engine")
        self._jobs: set[Job] = set()

    def __len__(self) -> int:
        """Counts the jobs that wait and the one that runs."""
        return len(self._jobs)

    def submit(self, question: Question, stream: bool) -> Job:
        if len(self._jobs) > self._waiting:
            raise QueueFullError("the queue is full. Try again shortly")
        job = Job()
        loop = asyncio.get_running_loop()
        self._jobs.add(job)

        def emit(event: Event) -> None:
            if not isinstance(event, str):
                self._jobs.discard(job)
            if (stream or not isinstance(event, str)) and not job.cancelled.is_set():
                loop.call_soon_threadsafe(job.events.put_nowait, event)

        self._start(question, job, emit)
        return job

    def switch_to(self, responder: Responder) -> None:
        """Later jobs go to this one. The one before finishes its own, and is then freed."""
        old = self.responder.planner.session
        self.responder = responder
        self._thread.submit(old.close if old.model is responder.planner.session.model else old.model.close)

    def close(self) -> None:
        for job in list(self._jobs):
            job.cancel()
        self._thread.shutdown()

    def _start(self, question: Question, job: Job, emit: Callable[[Event], None]) -> None:
        """Runs a job in turns at the engine. Between two, it waits for the fallback, and the engine serves others."""
        loop = asyncio.get_running_loop()
        responder = self.responder
        turn = responder.respond(question, emit)

        def work(handed: FallbackPlan | None) -> None:
            try:
                with responder.planner.session.interruptible(job.check):
                    ask = turn.send(handed)
                job.check()
                threading.Thread(target=wait_for, args=(ask,), daemon=True).start()
            except StopIteration as end:
                emit(end.value)
            except BaseException as error:  # a panic in a Rust library is no Exception
                emit(error)

        def wait_for(ask: Callable[[], FallbackPlan | None]) -> None:
            try:
                loop.call_soon_threadsafe(go_on, ask())
            except BaseException as error:
                emit(error)

        def go_on(handed: FallbackPlan | None) -> None:
            if job.cancelled.is_set():
                self._jobs.discard(job)
            elif self.responder is not responder:  # whose engine is closed by now
                self._start(question, job, emit)
            else:
                future = self._thread.submit(work, handed)
                future.add_done_callback(lambda done: self._jobs.discard(job) if done.cancelled() else None)
                job.withdraw = future.cancel

        go_on(None)
