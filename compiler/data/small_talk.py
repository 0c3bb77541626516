"""These model-written requests, which tools seldom serve, teach the empty plan where no trace shows one."""

from collections.abc import Sequence

from agentx.artifacts.records import Request, Tool, Trace
from agentx.runtime.predictor.features import count_features

_REQUESTS = (
    "Hello there",
    "good morning",
    "Thanks, that will be all.",
    "never mind",
    "goodbye",
    "How are you feeling?",
    "Who made you?",
    "are you a robot",
    "I had a strange dream about owls",
    "my neighbour's cat is enormous",
    "Tell me a joke",
    "say something funny about penguins",
    "What is the meaning of life?",
    "What is the capital of Peru?",
    "who won the world cup in 1998",
    "Why is the sky blue?",
    "how tall is mount everest",
    "Who wrote War and Peace?",
    "How many legs does a spider have?",
    "when did the roman empire fall",
    "Explain photosynthesis to me.",
    "what does serendipity mean",
    "Can you recite a poem about autumn?",
    "how do i bake sourdough bread",
    "Please water my tomatoes.",
    "walk the dog for me",
    "Fly me to Jupiter.",
    "i need a haircut",
    "Do you believe in ghosts?",
    "qwerty asdf",
)
_MAX_OVERLAP = 0.5
_MAX_COMPARED = 4000  # traces; of more, an even sample


def is_small_talk(trace: Trace) -> bool:
    return not trace.calls and trace.request in _REQUESTS


def small_talk(tools: Sequence[Tool], traces: Sequence[Trace]) -> list[Trace]:
    return [] if any(not trace.calls for trace in traces) else unserved_requests(tools, traces)


def unserved_requests(tools: Sequence[Tool], traces: Sequence[Trace]) -> list[Trace]:
    """Returns the requests as traces, except those that resemble a trace or a tool, since a tool may serve them."""
    texts = [
        *map(Trace.to_request, traces[:: len(traces) // _MAX_COMPARED + 1]),
        *(Request(f"{tool.name.replace('_', ' ')} {tool.description}") for tool in tools),
    ]
    served = [count_features(text).keys() for text in texts]
    candidates = {Trace(request): set(count_features(Request(request))) for request in _REQUESTS}
    return [
        trace
        for trace, features in candidates.items()
        if all(len(features & other) < _MAX_OVERLAP * len(features) for other in served)
    ]
