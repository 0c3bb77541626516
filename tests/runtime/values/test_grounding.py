"""From traces to groundings, and from a plan's text through the grammar and the copy filter to its values."""

from dataclasses import replace
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

import workloads
from agentx.artifacts.records import Call, Missing, Request, Trace, Turn
from agentx.compiler import build
from agentx.compiler.data.grounding.learning import learn_groundings
from agentx.compiler.data.grounding.marking import Marker, needs_clock
from agentx.runtime import load
from agentx.runtime.grammar.tokens import END
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.requests import PlanParams
from agentx.runtime.values.clock import now_in, without_clock
from agentx.runtime.values.gaps import Gap
from agentx.runtime.values.marks import by_tool
from agentx.runtime.values.resolution import Resolver
from agentx.runtime.values.sources import Sources
from workloads import tool

CLOCK = "Today is Wednesday, 2026-03-11. The time is 10:15."
TEXT = {"type": "string"}
LINE = {"type": "object", "properties": {"what": TEXT, "price": {"type": "number"}}, "required": ["what", "price"]}
TOOLS = [
    tool("visit", day={"type": "string", "format": "date"}, at=TEXT, required=["day"]),
    tool("meet", start={"type": "string", "format": "date-time"}),
    tool("timer", minutes={"type": "integer", "maximum": 600}),
    tool("spend", lines={"type": "array", "items": LINE}),
    tool("open", path=TEXT),
    tool("zone", name=TEXT),
    tool("worked", day=TEXT),
]


def said(request, name, /, **arguments):
    return Trace(request, (Call(name, arguments),), context=CLOCK)


TRACES = [
    *(said(f"visit on the {day}th", "visit", day=f"2026-03-{day}") for day in range(12, 18)),
    said("visit tomorrow at 2 pm", "visit", day="2026-03-12", at="14:00"),
    said("visit on Friday at 16:30", "visit", day="2026-03-13", at="16:30"),
    said("meet tomorrow at noon", "meet", start="2026-03-12T12:00:00"),
    said("meet on Monday at 9 am", "meet", start="2026-03-16T09:00:00"),
    *(said(f"timer for {count} minutes", "timer", minutes=count) for count in range(5, 45, 5)),
    said("timer for two hours", "timer", minutes=120),
    *(said(f"spent {n}.5 on tea", "spend", lines=[{"what": "tea", "price": n + 0.5}]) for n in range(4)),
    *(said(f"open {path} now", "open", path=path) for path in ("a.txt", "notes/b.md", "plan", "C:\\c.doc", "d e")),
    *(said(f"time in {city}", "zone", name=f"Europe/{city}") for city in ("Oslo", "Rome", "Riga")),
    said("I worked on Monday", "worked", day="09.03.2026"),
    said("I worked on Friday", "worked", day="06.03.2026"),
]
GROUNDINGS = learn_groundings(TOOLS, TRACES)


DAY = {"type": "string", "format": "date"}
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


@pytest.fixture(scope="module")
def marking(tmp_path_factory, pupil, at_length):
    folder = tmp_path_factory.mktemp("marking")
    inputs = workloads.write(folder, TOOLS, TRACES)
    return at_length(**inputs, model=pupil, out=folder / "bundle", threads=1)


@pytest.fixture(scope="module")
def marking_planner(marking):
    return open_planner(marking, threads=1)


def written(planner, request, call):
    """Returns the calls that a plan stands for, or None if the grammar or a filter refuses one of its tokens."""
    prepared = planner.input_processor.prepare(Request(request, context=CLOCK), PlanParams())
    matcher = prepared.toolset.grammar.start(0, prepared.filters)
    for token in prepared.toolset.renderer.plan(Trace(request, (call,))):
        if not matcher.allows(token):
            return None
        matcher.take(token)
    return list(prepared.parse(matcher.text.decode()).calls) if matcher._is_admitted(END) else None


def test_the_traces_show_each_arguments_kind_and_a_composed_one_stays_free():
    assert {(each.tool, *each.path): each.kind for each in GROUNDINGS} == {
        ("visit", "day"): "date",
        ("visit", "at"): "time",
        ("meet", "start"): "date-time",
        ("timer", "minutes"): "duration",
        ("spend", "lines", "what"): "text",
        ("spend", "lines", "price"): "number",
        ("spend", "lines"): "any",
        ("open", "path"): "text",
        ("zone", "name"): "any",
        ("worked", "day"): "date",
    }
    assert not needs_clock(TRACES, GROUNDINGS)


@pytest.mark.parametrize(
    ("key", "schema", "kind", "form", "unit"),
    [
        ("due", {"type": "string", "format": "date"}, "date", "%Y-%m-%d", 1),
        ("start", {"type": "string", "format": "date-time"}, "date-time", "%Y-%m-%dT%H:%M:%S", 1),
        ("at", {"type": "string", "pattern": "^([01][0-9]|2[0-3]):[0-5][0-9]$"}, "time", "%H:%M", 1),
        ("day", {"type": "string", "description": "The day, as DD.MM.YYYY"}, "date", "%d.%m.%Y", 1),
        ("when", {"type": "string", "description": "YYYY-MM-DD HH:MM"}, "date-time", "%Y-%m-%d %H:%M", 1),
        ("waitSeconds", {"type": "integer"}, "duration", "", 1),
        ("length", {"type": "number", "description": "How long, in hours."}, "duration", "", 3600),
        ("minute", {"type": "integer"}, "number", "", 1),
        ("title", {"type": "string"}, "text", "", 1),
        ("code", {"type": "string", "pattern": "^[A-Z]{3}$"}, "any", "", 1),
        ("colour", {"enum": ["red", "blue"]}, "any", "", 1),
    ],
)
def test_an_argument_without_traces_goes_by_its_schema(key, schema, kind, form, unit):
    [found] = learn_groundings([tool("new", **{key: schema})], [])
    assert (found.kind, found.form, found.unit) == (kind, form, unit)


def test_an_argument_without_traces_is_like_another_tools_of_its_name():
    kinds = by_tool(learn_groundings([*TOOLS, tool("rest", day=TEXT), tool("clock", name=TEXT)], TRACES))
    assert (kinds["rest"]["day",].form, kinds["clock"]["name",].kind) == ("%d.%m.%Y", "any")


def test_a_trace_is_marked_with_its_words_whether_or_not_it_says_what_day_it_is():
    marker = Marker(TOOLS, GROUNDINGS)
    for trace in (TRACES[6], replace(TRACES[6], context="")):
        assert marker.mark(trace).marked == (Call("visit", {"day": "tomorrow", "at": "2 pm"}),)


def test_hours_and_minutes_that_are_arguments_of_their_own_are_plain_numbers():
    split = tool("wait", hours={"type": "integer"}, minutes={"type": "integer"}, required=[])
    traces = [said("wait 2 hours", "wait", hours=2), said("wait 5 minutes", "wait", minutes=5)]
    assert [each.kind for each in learn_groundings([split], traces)] == ["number", "number"]


def test_an_argument_whose_type_has_changed_loses_its_marks():
    tools = [tool("meet", start={"type": "integer"}), tool("timer", minutes={"type": "number"})]
    kept = by_tool(learn_groundings(tools, [], GROUNDINGS, fixed={"meet", "timer"}))
    assert kept["meet"]["start",].kind == "number" and kept["timer"]["minutes",].kind == "duration"


def test_a_value_that_the_model_works_out_from_the_clock_keeps_the_clock_in_the_prompt():
    traces = [said(f"go to quarter {number}", "zone", name=f"2026-Q{number}") for number in (1, 2, 3)]
    assert needs_clock(traces, learn_groundings(TOOLS, traces))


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


def test_an_argument_whose_dates_had_all_passed_reads_a_weekday_as_the_last_one():
    traces = [said("I worked yesterday", "worked", day="2026-03-10"), said("today", "worked", day="2026-03-11")]
    assert by_tool(learn_groundings(TOOLS, traces))["worked"]["day",].prefers == ("back",)


def test_a_time_takes_a_date_from_the_history_only_in_an_answer():
    for reply, day in (("At what time?", "13"), ("It will rain.", "11")):
        history = (Turn("user", "how about Friday"), Turn("assistant", reply))
        assert resolved("meet at 5pm", "meet", history, start="5pm") == {"start": f"2026-03-{day}T17:00:00"}


def test_the_builds_zone_does_not_change_what_traces_with_an_offset_teach():
    traces = [said(f"tomorrow at {hour} am", "meet", start=f"2026-03-12T0{hour}:00:00+05:45") for hour in (7, 8, 9)]
    assert by_tool(learn_groundings(TOOLS, traces))["meet"]["start",].form == "%Y-%m-%dT%H:%M:%S%z"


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
    ("asked", "price", "is_allowed"),
    [
        ("twelve fifty for lunch", 12.5, True),
        ("twelve fifty for lunch", 125, False),
        ("twelve fifty for lunch", 12, False),
        ("-7 for lunch", -7, True),
        ("-7 for lunch", 7, False),
        ("$.99 for lunch", 0.99, True),
        ("$.99 for lunch", 99, False),
        ("lunch", 10, False),
    ],
)
def test_the_model_can_write_only_a_number_that_was_said(marking_planner, asked, price, is_allowed):
    call = Call("spend", {"lines": [{"what": "lunch", "price": price}]})
    assert written(marking_planner, asked, call) == ([call] if is_allowed else None)


@pytest.mark.parametrize("path", ["meadow", "repor", "port", "report now!", ""])
def test_the_model_cannot_write_text_that_was_not_said(marking_planner, path):
    assert written(marking_planner, "open report now", Call("open", {"path": path})) is None


@given(st.text(st.sampled_from('bc Zé中😀1.-_/\\\n\t"$'), min_size=1, max_size=12).map(str.strip).filter(bool))
def test_any_copied_text_arrives_as_typed(marking_planner, text):
    call = Call("open", {"path": f"${text}" if text.startswith("$$") and text.lstrip("$")[:1].isdigit() else text})
    assert written(marking_planner, f"show {text} now", call) == [call]


def test_a_trained_bundle_plans_dates_that_no_trace_has_and_reads_no_clock(marking):
    with load(marking, threads=1) as agent:
        plan = agent.plan("visit on the 14th", context="Today is Monday, 2031-08-04. The time is 09:00. It rains.")
        assert plan.calls == [Call("visit", {"day": "2031-08-14"})]
        assert plan.prefilled_prompt.startswith("It rains.\nvisit")
        assert agent.plan("timer for two hours").calls == [Call("timer", {"minutes": 120})]


def test_a_rebuild_that_keeps_the_weights_keeps_the_marks_whatever_the_new_traces_show(marking, tmp_path):
    odd = [said(f"timer {name}", "timer", minutes=at) for at, name in enumerate("abcdefghijklmnopqrstuvwxyz", 100)]
    inputs = workloads.write(tmp_path, TOOLS, [*TRACES, *odd])
    with load(build(**inputs, previous=marking, out=tmp_path / "out", threads=1), threads=1) as agent:
        assert agent.plan("timer for two hours").calls == [Call("timer", {"minutes": 120})]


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
