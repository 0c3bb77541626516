"""From the words that a plan marks to its values and gaps."""

from datetime import datetime

import pytest
from grounded import CLOCK, DAY, GROUNDINGS, TEXT, TOOLS, TRACES, said

from agentx.artifacts.records import Call, Missing, Request, Trace, Turn
from agentx.compiler.data.grounding.learning import learn_groundings
from agentx.runtime.values.clock import now_in, without_clock
from agentx.runtime.values.gaps import Gap
from agentx.runtime.values.marks import by_tool
from agentx.runtime.values.resolution import Resolver
from agentx.runtime.values.sources import Sources
from workloads import tool

UNTRACED = [
    tool("remind", text=TEXT, when={"type": "string", "format": "date-time"}),
    tool("stay", start=DAY, nights={"type": "integer"}),
    tool("block", start={"type": "string", "format": "time"}, minutes={"type": "integer"}),
    tool("away", start=DAY, end_date=DAY),
    tool("move", old=DAY, new=DAY),
    tool("shift", start={"type": "string", "format": "time"}, end={"type": "string", "format": "time"}),
    tool("call", start={"type": "string", "format": "time"}, timeZone=TEXT),
]


def resolution(request, name, /, history=(), **arguments):
    sources = Sources.of(Request(request, history, CLOCK), now_in(CLOCK, datetime.now()))
    groundings = by_tool([*GROUNDINGS, *learn_groundings(UNTRACED, [])])
    tools = {each.name: each for each in (*TOOLS, *UNTRACED)}
    return Resolver(tools, groundings, sources).resolve([Call(name, arguments)])


def resolved(request, name, /, history=(), **arguments):
    found = resolution(request, name, history, **arguments)
    assert not found.missing
    return found.calls[0].arguments


@pytest.mark.parametrize(
    ("asked", "name", "marks", "values"),
    [
        ("next Tuesday at half past three", "visit", ["Tuesday", "three"], ["2026-03-17", "15:30"]),
        ("next Tuesday at half past three", "meet", ["next Tuesday"], ["2026-03-17T15:30:00"]),
        ("on 2026-04-02 at 08:15", "meet", ["2026-04-02 at 08:15"], ["2026-04-02T08:15:00"]),
        ("meet at 9 am", "meet", ["9 am"], ["2026-03-12T09:00:00"]),
        ("tonight at midnight", "meet", ["midnight"], ["2026-03-12T00:00:00"]),
        ("not 3pm Monday, 4pm on Tuesday", "meet", ["4pm on Tuesday"], ["2026-03-17T16:00:00"]),
        ("on the 20th with the whole team at 3pm", "meet", ["3pm"], ["2026-03-20T15:00:00"]),
        ("December 3rd to 5th", "visit", ["5th"], ["2026-12-05"]),
        ("am Freitagabend, nicht morgen", "visit", ["Freitag"], ["2026-03-13"]),
        ("come by on Friday at 5", "visit", ["on Friday at 5"], ["2026-03-13"]),
        ('a 27" monitor and a 32" tv', "open", ["monitor"], ["monitor"]),
        ("meet in two hours", "meet", ["two hours"], ["2026-03-11T12:15:00"]),
        ("übermorgen um halb vier", "visit", ["übermorgen", "halb vier"], ["2026-03-13", "15:30"]),
        ("明天晚上十点", "visit", ["明天", "晚上十点"], ["2026-03-12", "22:00"]),
        ("tonight at 1am", "meet", ["1am"], ["2026-03-12T01:00:00"]),
        ("from tonight until 4am tomorrow", "meet", ["4am tomorrow"], ["2026-03-12T04:00:00"]),
        ("下周二下午三点半", "visit", ["下周二", "三点半"], ["2026-03-17", "15:30"]),
        ("a timer for an hour and a half", "timer", ["an hour"], [90]),
        ("15", "timer", ["15"], [15]),
        ("I worked on Thursday", "worked", ["Thursday"], ["05.03.2026"]),
        ("Open .gitignore", "open", ["gitignore"], [".gitignore"]),
        (r"Open \\server\docs\a.txt, please", "open", [r"\server\docs"], [r"\\server\docs\a.txt"]),
        ('open "My Plans 2" now', "open", ["my plans"], ["My Plans 2"]),
        ("open the quarterly figures", "open", ["quartely figures"], ["quarterly figures"]),
    ],
)
def test_words_become_the_value_in_the_arguments_format_and_unit(asked, name, marks, values):
    keys = next(each for each in TOOLS if each.name == name).parameters["properties"]
    assert list(resolved(asked, name, **dict(zip(keys, marks, strict=False))).values()) == values


def test_a_date_inside_a_calls_text_is_not_the_day_of_its_time():
    asked = "remind me at 5pm to buy Christmas presents"
    assert resolved(asked, "remind", text="buy Christmas presents", when="5pm")["when"] == "2026-03-11T17:00:00"
    assert resolved("tomorrow's gym, 5pm", "remind", text="tomorrow's gym", when="5pm")["when"] == "2026-03-12T17:00:00"


def test_a_text_that_only_repeats_the_calls_time_is_a_gap():
    assert resolution("a reminder for 5pm", "remind", text="5pm", when="5pm").missing == Missing("remind", ("text",))


@pytest.mark.parametrize(
    ("asked", "name", "marks", "length"),
    [
        ("from October 29 to November 2", "stay", {"start": "October 29", "nights": None}, 4),
        ("in next Friday and out on Monday", "stay", {"start": "next Friday", "nights": "Monday"}, 3),
        ("from Friday for two weeks", "stay", {"start": "Friday", "nights": "two"}, 14),
        ("from 2 to 4:30pm", "block", {"start": "2", "minutes": None}, 150),
    ],
)
def test_a_required_duration_may_be_said_by_its_ends_or_in_another_unit(asked, name, marks, length):
    assert list(resolved(asked, name, **marks).values())[1] == length


@pytest.mark.parametrize("asked", ["block 2pm in room 5", "block 2pm or 4pm"])
def test_two_times_without_a_link_are_no_range(asked):
    assert resolution(asked, "block", start="2pm", minutes=None).missing == Missing("block", ("minutes",))


def test_a_time_takes_a_date_from_the_history_only_in_an_answer():
    for reply, day in (("At what time?", "13"), ("It will rain.", "11")):
        history = (Turn("user", "how about Friday"), Turn("assistant", reply))
        assert resolved("meet at 5pm", "meet", history, start="5pm") == {"start": f"2026-03-{day}T17:00:00"}


def test_a_mark_may_point_into_the_history():
    history = (Turn("user", "is Friday free?"), Turn("assistant", "Yes, at 4 pm."))
    assert resolved("take it", "visit", history, day="Friday", at="4 pm") == {"day": "2026-03-13", "at": "16:00"}


@pytest.mark.parametrize(
    ("asked", "name", "arguments", "unclear"),
    [
        ("visit the Tuesday after Easter", "visit", {"day": "Tuesday"}, "the Tuesday after"),
        ("visit at Michaelmas", "visit", {"day": "Michaelmas"}, "Michaelmas"),
        ("meet at 3pm London time", "meet", {"start": "3pm London time"}, "3pm London time"),
        ("meet at 3pm New York time", "meet", {"start": "3pm"}, "3pm New York time"),
        ("Treffen um 15 Uhr Londoner Zeit", "meet", {"start": "15 Uhr"}, "15 Uhr Londoner Zeit"),
        ("meet Mondays at 3pm", "meet", {"start": "3pm"}, "Mondays at 3pm"),
        ("meet tomorrow", "meet", {"start": "tomorrow"}, "tomorrow"),
        ("meet 2026-04-02T08:15:00+09:00", "meet", {"start": "08:15:00"}, "2026-04-02T08:15:00+09:00"),
        ("timer for 2 songs", "timer", {"minutes": "2 songs"}, "2 songs"),
        ("visit on 3/4", "visit", {"day": "3/4"}, "3/4"),
        ("set a timer", "timer", {"minutes": "30 minutes"}, ""),
        ("set a timer", "timer", {"minutes": None}, ""),
        ("open it", "open", {"path": "meadow"}, ""),
        ("open something", "open", {"path": "something"}, ""),
        ("open a path now", "open", {"path": "path"}, ""),
        ("what time is it", "zone", {"name": "meadow"}, ""),
        ("spent it on tea", "spend", {"lines": [{"what": "tea", "price": 10}]}, ""),
    ],
)
def test_a_value_that_was_not_said_or_is_not_understood_is_a_gap(asked, name, arguments, unclear):
    found = resolution(asked, name, **arguments)
    [[gap]] = found.gaps
    assert found.missing == Missing(name, tuple(arguments))
    assert gap.said.startswith(unclear) and gap.is_unclear == bool(unclear)


@pytest.mark.parametrize(
    ("asked", "name", "marks", "values"),
    [
        ("away from Monday to Friday", "away", {"start": "Monday", "end_date": "Friday"}, ["03-16", "03-20"]),
        ("away from Friday to Monday", "away", {"end_date": "Monday", "start": "Friday"}, ["03-16", "03-13"]),
        ("away from May 4 until Thursday", "away", {"start": "May 4", "end_date": "Thursday"}, ["05-04", "05-07"]),
        ("away from Monday until tomorrow", "away", {"start": "Monday", "end_date": "tomorrow"}, ["03-16", "03-12"]),
        ("move it from Friday to Thursday", "move", {"old": "Friday", "new": "Thursday"}, ["03-13", "03-12"]),
        ("a shift from 6 to 8", "shift", {"start": "6", "end": "8"}, ["18:00:00", "20:00:00"]),
        ("a shift from 9 to 5", "shift", {"start": "9", "end": "5"}, ["09:00:00", "17:00:00"]),
        ("a shift from 22:00 until 2", "shift", {"start": "22:00", "end": "2"}, ["22:00:00", "02:00:00"]),
    ],
)
def test_the_end_of_a_range_is_the_first_such_day_or_time_from_its_start(asked, name, marks, values):
    assert [each.removeprefix("2026-") for each in resolved(asked, name, **marks).values()] == values


def test_the_traces_say_which_end_of_a_period_an_argument_takes():
    day = {"type": "string", "format": "date"}
    tools = {"sales": tool("sales", first=day, last=day, paid=day)}
    traces = [said("sales of last week", "sales", first="2026-03-02", last="2026-03-08")]
    sources = Sources.of(Request("sales of last month"), datetime(2026, 7, 9))
    resolver = Resolver(tools, by_tool(learn_groundings([*tools.values()], traces)), sources)
    found = resolver.resolve([Call("sales", dict.fromkeys(["first", "last", "paid"], "last month"))])
    assert found.calls[0].arguments == {"first": "2026-06-01", "last": "2026-06-30"}
    assert found.missing == Missing("sales", ("paid",))


@pytest.mark.parametrize(
    ("said", "words", "day"),
    [
        (["visit on Friday", "Done.", "and the day after?"], "the day after", "2026-03-14"),
        (
            ["visit on May 4", "Done.", "the night before", "Done.", "the week after that too"],
            "the week after",
            "2026-05-10",
        ),
        (["visit tomorrow or the day after"], "the day after", "2026-03-13"),
        (["visit the day after"], "the day after", None),
    ],
)
def test_the_day_after_counts_from_the_last_date_that_was_said(said, words, day):
    history = tuple(Turn(("user", "assistant")[at % 2], text) for at, text in enumerate(said[:-1]))
    sources = Sources.of(Request(said[-1], history), datetime(2026, 3, 11))
    resolver = Resolver({each.name: each for each in TOOLS}, by_tool(GROUNDINGS), sources)
    assert resolver.resolve([Call("visit", {"day": words})]).calls[0].arguments.get("day") == day


def test_a_places_time_is_taken_as_said_where_the_call_has_another_use_for_the_place():
    assert resolved("call at 3pm London time", "call", start="3pm") == {"start": "15:00:00"}
    assert resolved("remind me at 3pm Tea time", "remind", text="Tea time", when="3pm")["when"].endswith("15:00:00")


@pytest.mark.parametrize(
    ("asked", "usual", "path"), [("open plan", ["plan"], "plan"), ("open plan", [], None), ("open it", ["plan"], None)]
)
def test_an_unlikely_value_is_kept_only_if_it_is_a_usual_one_and_was_said(asked, usual, path):
    sources = Sources.of(Request(asked), datetime.now())
    resolver = Resolver({each.name: each for each in TOOLS}, by_tool(GROUNDINGS), sources)
    kept = resolver.without_guesses([Call("open", {"path": "plan"})], [(0, "path")], {("open", "path"): usual})
    assert kept == [Call("open", {"path": path})]


def test_a_placeholder_is_a_value_where_it_is_quoted_or_a_trace_has_it():
    assert resolved('open "something" now', "open", path="something") == {"path": "something"}
    learnt = learn_groundings(TOOLS, [*TRACES, said("open a path", "open", path="path")])
    assert by_tool(learnt)["open"]["path",].unsaid == ("path",)


def test_a_duration_beyond_the_range_is_a_gap_that_has_the_range():
    assert resolution("timer for 11 hours", "timer", minutes="11 hours").gaps == [
        (Gap("minutes", "11 hours", maximum=600),)
    ]


def test_an_optional_time_that_the_request_says_is_taken_though_the_model_overlooks_it():
    assert resolved("visit tomorrow at 4 pm", "visit", day="tomorrow") == {"day": "2026-03-12", "at": "16:00"}
    overlooking = [*TRACES, said("at 9 am I thought: visit tomorrow", "visit", day="2026-03-12")]
    assert not by_tool(learn_groundings(TOOLS, overlooking))["visit"]["at",].when_said


@pytest.mark.parametrize(("asked", "repeats", "count"), [("open it", 1, 1), ("open it twice", 1, 2), ("open it", 2, 2)])
def test_a_call_is_repeated_only_if_the_request_counts_it_or_a_trace_repeats_one(asked, repeats, count):
    call = Call("open", {"path": "open it"})
    groundings = by_tool(learn_groundings(TOOLS, [*TRACES, Trace("open it", (call,) * repeats)]))
    resolver = Resolver({each.name: each for each in TOOLS}, groundings, Sources.of(Request(asked), datetime.now()))
    assert len(resolver.resolve([call, call]).calls) == count


def test_a_rare_optional_value_that_was_not_said_is_left_out():
    assert resolved("visit tomorrow", "visit", day="tomorrow", at="10:15") == {"day": "2026-03-12"}


@pytest.mark.parametrize(
    ("context", "now", "rest"),
    [
        (CLOCK, "2026-03-11 10:15:00", ""),
        ("It is 3:05 PM on Wednesday, 11 March 2026. The door is open.", "2026-03-11 15:05:00", "The door is open."),
        ("Current time: 2026-03-11T22:40:10Z\nRoom: den", "2026-03-11 22:40:10", "Room: den"),
        ("今天是2026年3月11日 下午3:15", "2026-03-11 15:15:00", ""),
        ("Heute ist der 11.03.2026.", "2026-03-11 01:02:00", ""),
        ("The bus leaves at 12:30.", "2000-01-01 12:30:00", "The bus leaves at 12:30."),
        ("", "2000-01-01 01:02:00", ""),
    ],
)
def test_now_is_the_contexts_first_date_and_time_and_else_the_clocks(context, now, rest):
    assert (str(now_in(context, datetime(2000, 1, 1, 1, 2))), without_clock(context)) == (now, rest)
