"""What a build finds out about each argument from the traces and the schemas."""

from dataclasses import replace

import pytest
from grounded import GROUNDINGS, TEXT, TOOLS, TRACES, said

from agentx.artifacts.records import Call
from agentx.compiler.data.grounding.learning import learn_groundings
from agentx.compiler.data.grounding.marking import Marker, needs_clock
from agentx.runtime.values.marks import by_tool
from workloads import tool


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


def test_an_argument_whose_dates_had_all_passed_reads_a_weekday_as_the_last_one():
    traces = [said("I worked yesterday", "worked", day="2026-03-10"), said("today", "worked", day="2026-03-11")]
    assert by_tool(learn_groundings(TOOLS, traces))["worked"]["day",].prefers == ("back",)


def test_the_builds_zone_does_not_change_what_traces_with_an_offset_teach():
    traces = [said(f"tomorrow at {hour} am", "meet", start=f"2026-03-12T0{hour}:00:00+05:45") for hour in (7, 8, 9)]
    assert by_tool(learn_groundings(TOOLS, traces))["meet"]["start",].form == "%Y-%m-%dT%H:%M:%S%z"
