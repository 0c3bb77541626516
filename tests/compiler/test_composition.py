"""The traces that a build composes from the user's."""

from datetime import datetime
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentx.artifacts.records import Call, Trace
from agentx.compiler.data.grounding.learning import learn_groundings
from agentx.compiler.data.grounding.marking import Marker
from agentx.compiler.train.augmentation.spoken_numbers import spoken
from agentx.compiler.train.composition.composer import Composer
from agentx.compiler.train.composition.conjunction import joined, negated
from agentx.compiler.train.composition.omission import omission_of
from agentx.runtime.values.marks import by_tool
from agentx.runtime.values.mentions import find_mentions
from agentx.runtime.values.resolution import Resolver
from agentx.runtime.values.sources import Sources
from workloads import tool, trace

CLOCK = "Today is Wednesday, 2026-03-11. The time is 10:15."
TEXT = {"type": "string"}
ROOM = {"type": "integer", "minimum": 100, "maximum": 599}
TOOLS = [
    tool(
        "wake", "Wake a guest.", room=ROOM, at=TEXT, day={"type": "string", "format": "date"}, required=["room", "at"]
    ),
    tool("pay", "Take a payment.", room=ROOM, amount={"type": "number"}, method={"enum": ["card", "cash"]}),
    tool(
        "bring", "Bring things.", room=ROOM, things={"type": "array", "items": {"enum": ["soap", "tea_towel", "cot"]}}
    ),
    tool("find", "Look a guest up.", name=TEXT, urgent={"type": "boolean"}, required=["name"]),
    tool("wait", "Wait a while.", minutes={"type": "integer", "maximum": 600}),  # has no traces
]
TRACES = [
    Trace("wake room 218 at 6:30 am", (Call("wake", {"room": 218, "at": "06:30"}),), context=CLOCK),
    trace("take 92.50 from room four eleven by card", ("pay", {"room": 411, "amount": 92.5, "method": "card"})),
    trace("charge 305 twenty euros in cash", ("pay", {"room": 305, "amount": 20, "method": "cash"})),
    trace("bring soap and tea towels to 104", ("bring", {"room": 104, "things": ["soap", "tea_towel"]})),
    trace("look up Ines {Moreau}", ("find", {"name": "Ines {Moreau}"})),
    trace("is Okafor staying with us?", ("find", {"name": "Okafor"})),
]
GROUNDINGS = learn_groundings(TOOLS, TRACES)
MARKED = [Marker(TOOLS, GROUNDINGS).mark(each).as_marked() for each in TRACES]
COMPOSER = Composer(TOOLS, by_tool(GROUNDINGS), MARKED)


def composed(seed):
    random = Random(seed)
    return [*COMPOSER.compose(random), *COMPOSER.describe(random), *COMPOSER.vary(random, 1)]


def is_readable(composed_trace):
    sources = Sources.of(composed_trace.to_request(), datetime(2026, 3, 11))
    found = Resolver({tool.name: tool for tool in TOOLS}, by_tool(GROUNDINGS), sources).resolve(composed_trace.calls)
    pairs = zip(composed_trace.calls, found.gaps, strict=True)
    return all(call.arguments[gap.key] is None for call, gaps in pairs for gap in gaps)


def test_a_device_finds_the_values_of_nearly_every_composed_trace_in_its_words():
    """Two phrases can run into each other, as "at nine thirty" and "day Friday" do."""
    traces = [each for seed in range(25) for each in composed(seed)]
    assert len(traces) > 500 and sum(map(is_readable, traces)) > 0.99 * len(traces)


def test_there_are_traces_of_every_kind_and_for_arguments_that_no_trace_has():
    traces = [each for seed in range(10) for each in composed(seed)]
    calls = [call for each in traces for call in each.calls]
    assert any(None in call.arguments.values() for call in calls)
    assert any(len(each.calls) > 1 for each in traces)
    assert any(each.history and each.history[-1].content.endswith("?") and each.calls for each in traces)
    assert any("don't" in each.request and not each.calls for each in traces)
    assert {"day", "urgent", "minutes"} <= {key for call in calls for key in call.arguments}
    assert composed(3) == composed(3)


@pytest.mark.parametrize(
    ("number", "key", "left"),
    [
        (0, "room", "wake at 6:30 am"),
        (0, "at", "wake room 218"),
        (1, "room", "take 92.50 by card"),
        (2, "amount", "charge 305 in cash"),
        (3, "things", "bring to 104"),
    ],
)
def test_a_value_is_taken_out_with_the_words_that_go_with_it(number, key, left):
    asking = omission_of(MARKED[number], 0, key).asking()
    assert asking.request == left
    assert asking.calls[0].arguments == MARKED[number].calls[0].arguments | {key: None}


def test_a_value_that_is_said_twice_or_not_at_all_is_not_taken_out():
    assert not omission_of(trace("find Bo, yes Bo", ("find", {"name": "Bo"})), 0, "name")
    assert not omission_of(trace("find my brother", ("find", {"name": "Bo"})), 0, "name")


def test_joined_plans_keep_their_references():
    ring = trace("ring Bo", ("find", {"name": "Bo"}), ("dial", {"number": "$1.phone"}))
    both = joined(trace("say $1", ("say", {"text": "$1"})), ring, Random(0))
    assert [call.arguments for call in both.calls] == [{"text": "$1"}, {"name": "Bo"}, {"number": "$2.phone"}]


@pytest.mark.parametrize(
    ("asked", "said_not_to"),
    [
        ("Please cancel the dentist", "don't cancel the dentist"),
        ("schalte bitte das Licht an", "schalte bitte das Licht nicht an"),
        ("请打开灯", "不要打开灯"),
    ],
)
def test_a_request_is_negated_in_its_own_language(asked, said_not_to):
    made = [negated(trace(asked, ("act", {})), Random(seed)) for seed in range(60)]
    assert Trace(said_not_to) in made


@given(st.integers(0, 99_999_99), st.integers())
def test_a_device_can_read_a_spoken_number(cents, seed):
    number = cents // 100 if cents % 2 else cents / 100 % 100
    words = spoken(number, Random(seed))
    readings = [
        each
        for found in find_mentions(words)
        if found.kind == "number"
        for each in found.readings(datetime.min).values()
    ]
    assert any(float(each) == pytest.approx(number) for each in readings), words
