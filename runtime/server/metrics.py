"""These are the metrics for Prometheus. No label holds a client's text."""

from collections.abc import Callable, Sized
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from agentx.runtime.server.core.exchange import Reply, Route

_BUCKETS = (0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 1, 2, 5, 10, 30, 60)


class Metrics:
    def __init__(self, queue: Sized, grammars: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter("agentx_requests", "Requests. 499 is a dropped one.", ["status"], registry=registry)
        self._tokens = Counter("agentx_tokens", "Tokens. Cached ones count as prompt too.", ["kind"], registry=registry)
        self._routes = Counter("agentx_plans", "First plans, by where they were made.", ["by"], registry=registry)
        for route in get_args(Route):
            self._routes.labels(route)
        self._seconds = Histogram("agentx_request_seconds", "Time, with the wait.", buckets=_BUCKETS, registry=registry)
        Gauge("agentx_queue_length", "Requests running or waiting.", registry=registry).set_function(queue.__len__)
        Gauge("agentx_cached_grammars", "Sets of tools compiled.", registry=registry).set_function(grammars)

    def failed(self, status: int) -> None:
        self._requests.labels(status).inc()

    def replied(self, reply: Reply, seconds: float) -> None:
        self._requests.labels(200).inc()
        if reply.route:
            self._routes.labels(reply.route).inc()
        self._seconds.observe(seconds)
        counts = {"prompt": reply.prompt_tokens, "cached": reply.cached_tokens, "completion": reply.output_tokens}
        for kind, count in counts.items():
            self._tokens.labels(kind).inc(count)
