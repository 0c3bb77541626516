"""A trained bundle writes only what was said, and resolves its marks."""

import pytest
from grounded import CLOCK, TOOLS, TRACES, said
from hypothesis import given
from hypothesis import strategies as st

import workloads
from agentx.artifacts.records import Call, Request, Trace
from agentx.compiler import build
from agentx.runtime import load
from agentx.runtime.grammar.tokens import END
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.requests import PlanParams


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
