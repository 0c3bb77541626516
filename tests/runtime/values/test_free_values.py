"""A value that the traces show to be composed stays the model's own, unless it is a miscopy."""

from datetime import datetime

import pytest

from agentx.artifacts.records import Call, Request, Trace
from agentx.compiler.data.grounding.learning import learn_groundings
from agentx.runtime.values.marks import by_tool
from agentx.runtime.values.resolution import Resolver
from agentx.runtime.values.sources import Sources
from workloads import tool

TEXT = {"type": "string"}
TOOLS = [
    tool("mail", subject=TEXT, body=TEXT, required=["body"]),
    tool("card", fields={"type": "object"}),
    tool("wake", hour={"type": "integer"}, minute={"type": "integer"}),
]
TRACES = [
    Trace("thank Ada", (Call("mail", {"subject": "Many thanks", "body": "It was kind of you."}),)),
    Trace("invite Bo", (Call("mail", {"subject": "Come along", "body": "We would love to see you."}),)),
    Trace("wake me at 6:30 pm", (Call("wake", {"hour": 18, "minute": 30}),)),
    Trace("wake me at ten to 8 am", (Call("wake", {"hour": 7, "minute": 50}),)),
    Trace("wake me at noon", (Call("wake", {"hour": 12, "minute": 0}),)),
]


def resolved(request, name, /, more=(), **arguments):
    groundings = by_tool(learn_groundings(TOOLS, [*TRACES, *more]))
    resolver = Resolver({each.name: each for each in TOOLS}, groundings, Sources.of(Request(request), datetime.now()))
    return resolver.resolve([Call(name, arguments)]).calls[0].arguments


@pytest.mark.parametrize(
    ("asked", "written", "body"),
    [
        ("mail 'See you in May!'", "See you in may", "See you in May!"),
        ('mail "The key is here. Ring twice."', "The key is here.", "The key is here. Ring twice."),
        ("mail 'you'll get the bill soon' now", "you will get the bill soon", "you'll get the bill soon"),
        ("mail 'all the boys' coats are in'", "all the boys' coats are in", "all the boys' coats are in"),
        ("mail Ada about 'the old green door'", "Is it painted yet?", "Is it painted yet?"),
        ("mail 'Dark Red'", "dark red", "dark red"),
        ("it's Ada's day, isn't it", "s Ada's day, is", "s Ada's day, is"),
    ],
)
def test_free_text_that_is_nearly_a_quotation_is_that_quotation(asked, written, body):
    assert resolved(asked, "mail", body=written) == {"body": body}


def test_a_quotation_that_another_argument_has_is_not_taken_twice():
    arguments = {"subject": "The key is here", "body": "The key is here. Ring twice."}
    assert resolved("mail 'The key is here. Ring twice.'", "mail", **arguments) == arguments


def test_an_address_is_not_cut_inside_a_word_even_where_the_schema_names_no_keys():
    found = resolved("a card for noor.k@example.org.", "card", fields={"email": "or.k@example.org"})
    assert found == {"fields": {"email": "noor.k@example.org"}}


@pytest.mark.parametrize(
    ("asked", "written", "clock"),
    [
        ("wake me at 5:15 am", (17, 0), (5, 15)),
        ("wake me at half past nine", (19, 30), (21, 30)),
        ("wake me at 6:30 and 7", (7, 0), (7, 0)),
        ("wake me 20 minutes ahead of my 8 am train", (7, 40), (7, 40)),
        ("wake me at dawn", (5, 0), (5, 0)),
    ],
)
def test_an_hour_and_a_minute_in_two_arguments_are_those_of_the_time_that_was_said(asked, written, clock):
    assert tuple(resolved(asked, "wake", hour=written[0], minute=written[1]).values()) == clock


def test_nothing_is_mended_that_a_trace_shows_to_be_right():
    more = [
        Trace("mail 'Hello To All Of You'", (Call("mail", {"body": "hello to all of you"}),)),
        Trace("my train is at 8 am", (Call("wake", {"hour": 7, "minute": 15}),)),
    ]
    assert resolved("mail 'See you in May'", "mail", more, body="see you in may") == {"body": "see you in may"}
    assert resolved("my bus is at 9 am", "wake", more, hour=8, minute=15) == {"hour": 8, "minute": 15}
