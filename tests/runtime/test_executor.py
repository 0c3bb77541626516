import asyncio
import datetime
import sys
import threading

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Call, Request
from agentx.runtime import Step, Toolbox, destructive, read_only
from agentx.runtime.agent.call_log import CallLog
from agentx.runtime.agent.loop import AgentLoop, Answer, Policy
from agentx.runtime.replies.replies import Replies
from scripts import call, carry_out, statuses


class Office:
    def __init__(self, failing=()):
        self.sent, self.failing = [], list(failing)
        self.tools = [self.find, self.send, self.erase]

    @read_only
    def find(self, name: str):
        if name == "nobody":
            raise LookupError("no such person")
        return {"cards": [{"phone": f"{name}'s phone", "age": 7}], "note": "$1"}

    def send(self, to: str, text: str = "hi"):
        if to in self.failing:
            self.failing.remove(to)
            raise ConnectionError("the line is down")
        self.sent.append((to, text))

    @destructive
    def erase(self, name: str):
        self.sent.append(("erased", name))


def test_references_are_resolved_and_results_and_escaped_text_stay_text():
    office = Office()
    plan = [call("find", name="Al"), call("send", to="$1.cards[0].phone", text="$1.note"), call("send", to="$$1")]
    run, trace, _ = carry_out(office.tools, plan)
    assert (run.outcome, run.answer) == ("done", "All done.")
    assert office.sent == [("Al's phone", "$1"), ("$1", "hi")]
    assert [Call(each.name, each.arguments) for each in trace.calls] == plan


@pytest.mark.parametrize(
    ("reference", "error"),
    [
        ("$1.cards[0].age", 'to: 7 is not of type "string"'),
        ("$1.phone", "$1.phone is not in the result, which has cards, note"),
        ("$1.cards[3]", "is not in the result"),
        ("$1.note[0]", "is not in the result"),
    ],
)
def test_a_resolved_argument_is_validated_again(reference, error):
    office = Office()
    run, *_ = carry_out(office.tools, [call("find", name="Al"), call("send", to=reference)])
    assert statuses(run) == ["done", "failed"] and error in run.calls[1].error and not office.sent


def test_read_only_calls_overlap_whether_sync_or_async():
    meeting = threading.Barrier(3, timeout=20)

    @read_only
    def wait():
        meeting.wait()

    @read_only
    async def wait_too():
        await asyncio.to_thread(meeting.wait)

    run, *_ = carry_out([wait, wait_too], [call("wait"), call("wait_too"), call("wait")])
    assert statuses(run) == ["done"] * 3


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 5)), min_size=2, max_size=6))
def test_calls_overlap_only_if_both_read_and_neither_needs_the_other(kinds):
    events = []

    def work(number: int, given=None):
        events.append(("start", number))
        threading.Event().wait(0.001)
        events.append(("end", number))

    tools = {"read": read_only(lambda number, given=None: work(number)), "write": work}
    plan = [
        call("read" if reads else "write", number=number, **({"given": f"${needs}"} if 0 < needs <= number else {}))
        for number, (reads, needs) in enumerate(kinds)
    ]
    assert carry_out(tools, plan)[0].outcome == "done"
    for later, (reads, needs) in enumerate(kinds):
        for earlier in range(later):
            if not (reads and kinds[earlier][0]) or needs == earlier + 1:
                assert events.index(("end", earlier)) < events.index(("start", later))


def test_a_failed_lookup_stops_only_what_depends_on_it():
    office = Office()
    plan = [call("find", name="nobody"), call("send", to="Bo"), call("send", to="$1.phone"), call("find", name="Al")]
    run, *_ = carry_out(office.tools, plan)
    assert statuses(run) == ["failed", "done", "skipped", "done"] and run.outcome == "failed"
    assert all(part in run.answer for part in ("find failed: no such person", 'Done: send(to="Bo")', "Not run: send"))


MISSES = [
    "No such contact",
    "Zed is a stranger to me",
    None,
    [],
    {},
    ["No such contact"],
    {"message": "Zed is a stranger to me"},
    {"result": "Zed is a stranger to me"},
    {"name": "Zed", "found": False, "book": "work"},
    {"query": "Zed", "count": 0, "cards": []},
    {"name": "Zed", "phone": None},
    '{"error": "No such contact"}',
]


@pytest.mark.parametrize("stepwise", [False, True])
@pytest.mark.parametrize("result", MISSES, ids=str)
def test_a_lookup_without_the_wanted_part_ends_the_request_with_what_it_said(result, stepwise):
    office, first = Office(), [call("find", name="Zed"), call("send", to="$1.phone")]
    tools = [{"find": lambda name: result}, office.send]
    run, *_ = carry_out(tools, first, *[first[1:]] * stepwise, [call("send", to="$1")], stepwise=stepwise)
    assert run.outcome == "failed" and not office.sent and "find gave no phone" in run.answer
    assert all((words in run.answer) == (words in str(result)) for words in ("No such contact", "a stranger"))


def test_a_failed_lookup_reaches_no_call_of_its_own_plan_either():
    office = Office()
    plan = [call("find"), call("send", to="Bo", text="$1"), call("send", to="$1.phone")]
    run, *_ = carry_out([{"find": lambda: "No such contact"}, office.send], plan)
    assert not office.sent
    assert run.answer == "I could not finish. find gave no phone: No such contact. Done: find(). Not run: send."


@pytest.mark.parametrize(
    ("result", "wrong", "right"),
    [
        ({"cards": [{"phone": "555"}]}, "$1.phone", "$1.cards[0].phone"),
        ({"mobile": "555", "message": "Found"}, "$1.phone", "$1.mobile"),
        (["555"], "$1.phone", "$1[0]"),
        ({"result": "555"}, "$1", "$1.result"),
        ({"mail": {"message": "555"}}, "$1.message", "$1.mail.message"),
    ],
)
def test_a_replan_mends_a_wrong_path_into_a_record(result, wrong, right):
    office = Office()
    tools = [{"find": lambda: result}, office.send]
    run, *_ = carry_out(tools, [call("find"), call("send", to=wrong)], [call("send", to=right)])
    assert run.outcome == "done" and office.sent == [("555", "hi")]


@pytest.mark.parametrize("to", ["No such person", "such person", "sorry, no such person!"])
def test_a_replan_copies_no_error_into_a_call(to):
    office = Office()
    run, *_ = carry_out(office.tools, [call("find", name="nobody"), call("send", to="$1.phone")], [call("send", to=to)])
    assert run.outcome == "failed" and not office.sent and "no such person" in run.answer


@pytest.mark.parametrize("to", ["$1", "No such contact"])
def test_a_plan_that_the_arbiter_asks_for_passes_no_miss_on(to):
    office = Office()
    run, *_ = carry_out([{"find": lambda: "No such contact"}, office.send], [call("find")], [call("send", to=to)])
    assert run.outcome == "failed" and not office.sent and "find said: No such contact" in run.answer


@pytest.mark.parametrize("stepwise", [False, True])
def test_a_replan_makes_a_failed_change_before_the_one_that_waited_for_it(stepwise):
    plan = [call("send", to="Al"), call("erase", name="Al")]
    office = Office(failing=["Al"])
    assert carry_out(office.tools, plan, plan[1:], allow=["erase"], stepwise=stepwise)[0].outcome == "failed"
    assert not office.sent
    office = Office(failing=["Al"])
    run, *_ = carry_out(office.tools, plan, plan, *[plan[1:]] * stepwise, allow=["erase"], stepwise=stepwise)
    assert run.outcome == "done" and office.sent == [("Al", "hi"), ("erased", "Al")]


def test_a_failed_change_stops_the_changes_behind_it():
    office = Office(failing=["Al"])
    run, *_ = carry_out(office.tools, [call("send", to="Al"), call("send", to="Bo"), call("find", name="Cy")])
    assert statuses(run) == ["failed", "skipped", "done"] and not office.sent


@pytest.mark.parametrize("name", ["hang", "hang_async"])
def test_a_call_that_times_out_is_unknown_and_never_tried_again(name):
    release, calls, office = threading.Event(), [], Office()

    def hang():
        calls.append(name)
        release.wait()

    async def hang_async():
        calls.append(name)
        await asyncio.Event().wait()

    plan = [call(name), call("find", name="Al")]
    run, trace, _ = carry_out([hang, hang_async, *office.tools], plan, plan, timeout=0.5)
    release.set()
    assert (run.outcome, trace.outcome, statuses(run), calls) == ("unknown", "unknown", ["unknown", "skipped"], [name])
    assert "may or may not have happened" in run.answer


def test_a_destructive_call_needs_consent_to_its_resolved_arguments():
    plan, asked = [call("find", name="Al"), call("erase", name="$1.cards[0].phone")], []
    for options, erased in [
        ({}, False),
        ({"allow": ["find", "send*"]}, False),
        ({"consent": lambda each: asked.append(each) or "no"}, False),
        ({"consent": lambda _: True}, True),
        ({"allow": ["er*"]}, True),
    ]:
        office = Office()
        run, _, agent_model = carry_out(office.tools, plan, *[plan] * (not erased), **options)
        assert (run.outcome, bool(office.sent), len(agent_model.asked)) == ("done" if erased else "refused", erased, 1)
    assert asked == [call("erase", name="Al's phone")]


def test_a_replan_goes_on_from_what_succeeded_and_repeats_no_side_effect():
    office = Office(failing=["Bo's phone"])
    first = [call("find", name="nobody"), call("find", name="Al"), call("send", to="$2.cards[0].phone")]
    first += [call("find", name="Bo"), call("send", to="$4.cards[0].phone")]
    second = [call("find", name="Cy"), call("send", to="Al's phone"), call("send", to="$1.cards[0].phone")]
    second += [call("send", to="$3.cards[0].phone")]
    run, trace, agent_model = carry_out(office.tools, first, second)
    assert statuses(run)[5:] == ["done", "repeated", "repeated", "done"] and run.outcome == "done"
    assert [to for to, _ in office.sent] == ["Al's phone", "Bo's phone"]
    assert [each.name for each in agent_model.asked[1].made] == ["find", "send", "find"]
    assert "no such person" in agent_model.asked[1].context
    assert [each.arguments["to"][:2] for each in trace.calls if each.name == "send"] == ["$1", "$3"]


def test_one_plan_may_hold_a_call_twice_and_a_replan_makes_only_the_one_that_is_owed():
    rung = []

    def ring():
        rung.append(len(rung))
        if len(rung) == 2:
            raise OSError("stuck")

    run, *_ = carry_out([ring], [call("ring")] * 2, [call("ring")] * 2)
    assert statuses(run) == ["done", "failed", "done", "repeated"] and run.outcome == "done"


@given(
    st.lists(st.lists(st.sampled_from(["A", "B", "A hi", "down", None]), max_size=4), min_size=1, max_size=6),
    st.booleans(),
)
def test_no_side_effect_happens_more_often_than_one_plan_held_it(plans, stepwise):
    def made(word):
        return (
            call("send", **dict(zip(("to", "text"), word.split(), strict=False)))
            if word
            else call("find", name="nobody")
        )

    office = Office(failing=["down"] * 9)
    carry_out(office.tools, *([*map(made, plan)] for plan in plans), stepwise=stepwise)
    for name in "AB":
        counts = [sum(bool(word) and word[0] == name for word in plan) for plan in plans]
        # Until a call has succeeded, any plan may hold it as often as it likes.
        assert office.sent.count((name, "hi")) <= max(counts)
        if counts[0] == 1 and plans[0][0] == name:
            assert office.sent.count((name, "hi")) == 1


def test_text_is_read_as_a_number_where_only_that_fits():
    def wait(seconds: int, label: str):
        return [seconds, label]

    plan = [call("count"), call("wait", seconds="$1", label="soon")]
    assert carry_out([wait, {"count": lambda: "180"}], plan)[0].calls[1].result == [180, "soon"]


def test_there_are_two_replans_at_most_and_none_after_the_same_failure_twice():
    office = Office()
    run, _, agent_model = carry_out(office.tools, *([call("send", to=to)] for to in "ABCD"))
    assert (len(office.sent), run.stats.replans, len(agent_model.plans)) == (3, 2, 1)
    run, *_ = carry_out(office.tools, *[[call("find", name="nobody")]] * 3)
    assert statuses(run) == ["failed", "failed"]


def test_a_replan_that_does_something_else_has_not_done_the_task():
    run, *_ = carry_out(Office(failing=["Al"]).tools, [call("send", to="Al")], [call("find", name="Al")])
    assert run.outcome == "failed" and "the line is down" in run.answer
    first = [call("find", name="nobody"), call("find", name="Al")]
    assert carry_out(Office().tools, first, first[1:])[0].outcome == "failed"
    first = [call("find", name="nobody"), call("send", to="$1.phone")]
    assert carry_out(Office().tools, first, [call("send", to="555")])[0].outcome == "done"


def test_stepwise_each_call_is_planned_with_the_results_so_far_and_a_loop_ends():
    office, find, send = Office(), call("find", name="Al"), call("send", to="$1.cards[0].phone")
    run, _, agent_model = carry_out(office.tools, [find, send, send], [send], [send], [send], stepwise=True)
    assert statuses(run) == ["done", "done", "done", "repeated"] and len(office.sent) == 2
    assert agent_model.asked[1].made[0].result["note"] == "$1"
    run, *_ = carry_out(office.tools, [find, send], *[[find]] * 9, stepwise=True)
    assert len(run.calls) == 3 and run.outcome == "failed" and "never got to send" in run.answer
    run, *_ = carry_out(office.tools, *([call("find", name=str(number))] for number in range(99)), stepwise=True)
    assert run.outcome == "failed" and "limit of 40 steps" in run.answer


def test_arguments_arrive_as_annotated_and_any_result_becomes_json():
    class Place(pydantic.BaseModel):
        city: str

    def book(day: datetime.date, /, place: Place, seats: int = pydantic.Field(2), notes=None):
        return {"day": day, "place": place, "seats": {seats}, "odd": [float("nan"), object], 1: notes}

    run, *_ = carry_out([book], [call("book", day="2030-01-02", place={"city": "Oslo"})])
    odd = ["NaN", "<class 'object'>"]
    assert run.calls[0].result == {"day": "2030-01-02", "place": {"city": "Oslo"}, "seats": [2], "odd": odd, "1": None}


def test_a_tool_that_exits_only_fails():
    async def leave_async():
        sys.exit(3)

    for tool in (lambda: sys.exit(3), leave_async):
        assert carry_out({"leave": tool}, [call("leave")])[0].calls[0].error == "SystemExit: 3"


def test_a_module_may_open_sqlite_as_it_is_imported(save):
    source = "import sqlite3\n_db = sqlite3.connect(':memory:')\ndef ask(): return _db.execute('select 7').fetchone()"
    assert carry_out(save("tools.py", source), [call("ask")])[0].calls[0].result == [7]


@pytest.mark.parametrize(
    ("tools", "error"),
    [([], "no tools"), ([7], "must be a function"), ([lambda: 1], "needs a name"), ([call, call], "two tools")],
)
def test_bad_tools_are_refused(tools, error):
    with pytest.raises(InputError, match=error):
        Toolbox(tools)


def test_a_loop_that_resumes_repeats_no_call_and_owes_no_lookup_that_was_done_without():
    loop = AgentLoop(Request("do it"), Policy(), CallLog({}), read_only=["find"], replies=Replies())
    sent = Step(name="send", arguments={"to": "Al"}, status="done")
    loop.resume([Step(name="find", arguments={}, status="failed", error="down"), sent])
    loop.planned(plan := [call("send", to="Al")] * 2)
    steps = [loop.call_log.repeated(plan, index, sent, ()) for index in range(2)]
    assert [step.status for step in steps] == ["repeated"] * 2
    loop.executed(steps)
    assert loop.action == Answer(may_replan=False)
