"""What the agent says of calls, and what it asks, where nobody has written a template."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentx.artifacts.records import Call, Request, Turn
from agentx.datasets import demo
from agentx.runtime.replies.checks import claims_action, unfounded
from agentx.runtime.replies.phrases import is_no, is_yes
from agentx.runtime.replies.replies import Replies
from agentx.runtime.values.gaps import Gap
from workloads import read_tools, tool

TOOLS = {each.name: each for each in read_tools(demo.TOOLS)}
REPLIES = Replies(tools=list(TOOLS.values()))
NOOR = Call("find_contact", {"name": "noor"}, {"name": "Noor", "phone": "555-0162"})
TEXT_HER = Call("send_message", {"to": "$1.phone", "text": "I am late"})
TIMER = Call("set_timer", {"minutes": 12})
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=300),
    lambda inner: st.lists(inner, max_size=12) | st.dictionaries(st.text(max_size=8), inner, max_size=6),
)


def reply(*calls, request="do it", history=()):
    return " ".join(part.text for part in REPLIES.parts(Request(request, history, made=calls)))


def test_a_lookup_that_fed_a_call_is_not_recited_and_lends_it_a_name():
    assert reply(NOOR, TEXT_HER) == 'I sent the message to Noor: "I am late".'
    assert reply(NOOR) == "Contact: Noor, phone 555-0162."
    note = Call("find_note", {"query": "shop"}, '{"id": "n1", "title": "shopping", "text": "bread"}')
    assert reply(note, Call("send_message", {"to": "555", "text": "$1.text"})) == 'I sent the message to 555: "bread".'


def test_a_message_is_told_with_the_name_that_was_found_and_not_the_one_that_was_sought():
    found = Call("find_contact", {"name": "Jon"}, {"full_name": "Joan Miller", "phone": "555-0101"})
    assert "to Joan Miller" in reply(found, TEXT_HER)


def test_an_empty_list_beside_a_success_is_no_failed_search():
    assert reply(Call("set_timer", {"minutes": 12}, {"ok": True, "warnings": []})) == "I set the timer: 12 minutes."


def test_a_change_whose_result_fed_another_call_is_still_told():
    made = Call("create_note", {"title": "Plants", "text": "fern"}, {"id": "n9"})
    text = reply(made, Call("append_to_note", {"id": "$1.id", "text": "ivy"}))
    assert "Plants" in text and "ivy" in text


@pytest.mark.parametrize("result", [[], {"items": []}, {"items": [], "count": 0}, "[]", None, ""])
def test_an_empty_result_says_that_nothing_was_found(result):
    assert reply(Call("list_events", {"when": "Sunday"}, result)) == "Events for Sunday: nothing was found."


@pytest.mark.parametrize("result", ["Error: no bulb", {"success": False}, {"status": "queued"}, False, "It is broken"])
def test_no_success_is_claimed_where_the_result_has_something_to_say(result):
    assert reply(Call("set_lights", {"room": "attic", "on": False}, result)).startswith(
        "Set lights (room attic, off): "
    )


def test_a_long_result_is_cut_between_values_and_says_so():
    events = [{"id": f"e{n}", "title": f"meeting {n}", "fee": 1234567} for n in range(5000)]
    [part] = REPLIES.parts(Request("what is on", made=(Call("list_events", {"when": "May"}, events),)))
    assert not part.is_whole and part.text.endswith("There is more, which I left out.") and len(part.text) < 500
    assert set(re.findall(r"fee (\d+)", part.text)) == {"1234567"}


def test_a_reply_has_the_language_of_the_request_or_of_the_one_before_a_bare_answer():
    assert reply(TIMER, request="Stell einen Timer") == "Erledigt: set timer (12 minutes)."
    assert reply(TIMER, request="设个定时器") == "已完成：set timer (12 minutes)。"
    assert reply(TIMER, request="12", history=(Turn("user", "Stell einen Timer"),)).startswith("Erledigt")
    assert reply(TIMER, request="set a timer for 李") == "I set the timer: 12 minutes."


@given(st.text(min_size=1, max_size=20), st.dictionaries(st.text(max_size=8), VALUES, max_size=4), VALUES)
def test_any_call_of_a_tool_that_the_bundle_lacks_gets_a_short_reply_and_a_question(name, arguments, result):
    assert 0 < len(reply(Call(name, arguments, result))) < 2000
    assert REPLIES.confirmation([Call(name, arguments)], "do it").endswith("?")


@given(st.lists(st.dictionaries(st.sampled_from(["title", "fee", "id"]), st.integers(0, 10**9) | st.just("a b"))))
def test_a_default_has_no_number_but_those_of_the_result(records):
    text = reply(Call("list_events", {"when": "May"}, records))
    assert set(re.findall(r"\d+", text)) <= set(re.findall(r"\d+", str(records)))


def test_a_question_names_every_gap_with_its_choices_or_range_and_the_words_that_did_not_serve():
    minutes = Gap("minutes", "900", minimum=1, maximum=60.0)
    assert REPLIES.question(TOOLS["set_timer"], {}, [Gap("minutes")], "set a timer") == "How many minutes?"
    assert REPLIES.question(TOOLS["set_timer"], {}, [minutes], "a timer") == (
        'I cannot use "900". How many minutes (from 1 to 60)?'
    )
    room = Gap("room", "the garage", choices=("attic", "hall", "study"))
    assert REPLIES.question(TOOLS["set_lights"], {"on": True}, [room], "light the garage") == (
        'I cannot use "the garage". Which room: attic, hall or study?'
    )
    book = tool("book", day={"type": "string", "description": "Arrival date, such as 2026-01-01"}, guest_name={})
    gaps = [Gap("day", "after Easter", is_unclear=True), Gap("guest_name")]
    assert REPLIES.question(book, {}, gaps, "book a room") == (
        'I did not understand "after Easter". What are the arrival date and the guest name?'
    )
    assert REPLIES.question(book, {}, gaps, "Buche bitte ein Zimmer").startswith("Ich habe „after Easter“ nicht")
    assert REPLIES.question(book, {}, gaps, "订个房间").endswith("？")


def test_a_best_guess_is_a_question_with_every_value():
    plan = [Call("find_contact", {"name": "Noor"}), TEXT_HER, TIMER]
    assert REPLIES.confirmation(plan, "tell her") == (
        'Shall I send the message to Noor: "I am late", then set the timer: 12 minutes?'
    )
    assert REPLIES.confirmation([], "hm").endswith("another way?")


@pytest.mark.parametrize(
    ("request_", "answer"),
    [
        ("Thanks!", "You are welcome."),
        ("ok, thank you very much", "You are welcome."),
        ("Vielen Dank!", "Gern geschehen."),
        ("谢谢你", "不客气。"),
        ("Hello", "Hello! What can I do for you?"),
        ("no thanks", "All right."),
        ("Never mind.", "All right."),
        ("算了", "好的。"),
        ("thanks, and set a timer", ""),
        ("forget it, who wrote Emma?", ""),
    ],
)
def test_courtesy(request_, answer):
    assert REPLIES.courtesy(Request(request_)) == answer


def test_a_yes_and_a_no_in_any_language():
    assert all(map(is_yes, ["Yes, please.", "ja", "好的，谢谢", "是的", "oui"]))
    assert not any(map(is_yes, ["", "yes, but not today", "好吗？", "不是", "thanks"]))
    assert all(map(is_no, ["No.", "nein danke", "不用了", "cancel", "Actually, forget it, I will do it later"]))
    assert not any(map(is_no, ["", "No, the kitchen", "cancel the dentist", "nobody"]))


@pytest.mark.parametrize(
    ("text", "is_founded"),
    [
        ("It is at 10:00 with Noor, and costs 12 euros.", True),
        ("Noor comes on 2026-04-02.", True),
        ("It moved to 4 pm.", False),
        ("It is at 10:30.", False),
        ("It costs -12 euros.", False),
        ("It costs twenty euros.", False),
        ("It is tomorrow.", False),
        ("Ravi comes.", False),
        ("It is with Noo.", False),
        ("和李明一起", False),
    ],
)
def test_a_number_or_a_name_must_stand_in_the_sources(text, is_founded):
    assert (not unfounded(text, {"time": "10:00", "day": "2026-04-02", "who": ["noor"], "fee": 12.0})) == is_founded


def test_claims_of_action():
    claims = [
        "I watered the roses.",
        "I've sent it.",
        "Done!",
        "Your taxi is booked.",
        "Sure, I'll do it",
        "已经打开了",
    ]
    assert all(map(claims_action, claims))
    assert not any(map(claims_action, ["Lima.", "Sorry, I have no tool for that.", "Austen wrote it in 1815."]))


def test_the_runtime_starts_and_replies_without_jinja():
    code = (
        "import sys, agentx.runtime; from agentx.runtime.replies.replies import *;"
        "Replies().parts(Request('hi', made=(Call('a'),))); sys.exit('jinja2' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == 0
