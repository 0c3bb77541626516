import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentx.runtime.replies.phrases import phrases_of
from agentx.runtime.voice.audio import RATE, TICK
from agentx.runtime.voice.dialogue.phrases import after_wake
from rehearsal import ANSWER, QUESTIONS, Rehearsal


def test_the_work_starts_before_the_turn_ends_and_the_tools_after():
    talk = Rehearsal().say("put the light on").wait(0.6)
    assert [job[0] for job in talk.jobs] == ["prepare", "recognise", "plan"] and talk.jobs[0][1] < 0.1
    assert [event["event"] for event in talk.events] == ["speech"]
    talk.wait(9)
    kinds = ["speech", "transcript", "plan", "call", "speaking", "answer", "speaking", "done"]
    assert sorted(event["event"] for event in talk.events) == sorted(kinds)
    assert talk.of("plan", "time")[0] - talk.of("transcript", "end")[0] == pytest.approx(0.7, abs=TICK)
    assert talk.history == ["put the light on", ANSWER] and talk.dialogue.is_idle
    assert talk.wait(30).history == []


def test_speaking_starts_with_the_first_sentence():
    talk = Rehearsal(lambda stage: 3 if stage == "answer" else 0.1).say("light").until("speaking")
    assert talk.of("speaking", "text") == ["It is done now."] and not talk.of("answer")


@pytest.mark.parametrize(
    ("start", "pause", "rest"),
    [("put the light on", 0.55, "and heat"), ("light up the", 1.7, "hall"), ("could you", 1.7, "light")],
    ids=["short", "dangling", "no plan yet"],
)
def test_speech_that_resumes_drops_the_work_and_loses_no_word(start, pause, rest):
    talk = Rehearsal().say(start).wait(pause).say(rest).wait(9)
    assert talk.of("transcript", "text") == [f"{start} {rest}"] and talk.ran.count("light") == 1
    assert [job[2].dropped for job in talk.jobs if job[0] == "recognise"] == [True, False]


def test_the_rest_of_a_request_that_passed_for_whole_is_joined_to_it():
    talk = Rehearsal().say("light up").wait(1.2).say("in the hall").wait(9).say("in the attic light").wait(9)
    acts = [job[2:] for job in talk.jobs if job[0] == "act"]
    assert acts == [("light up", False), ("light up in the hall", True), ("in the attic light", False)]
    assert talk.history[::2] == ["light up in the hall", "in the attic light"]


def test_after_a_barge_in_history_holds_only_what_was_spoken():
    talk = Rehearsal().say("light").until("speaking").until("speaking").wait(0.9)
    began = talk.dialogue.now
    talk.say("more heat").wait(9)
    assert talk.sounds[1][1] - began < 0.1
    assert talk.history[:2] == ["light", "It is done now. There is a good"] and talk.ran == ["light", "heat"]
    assert [job[3] for job in talk.jobs if job[0] == "plan"][-1] == talk.history[:2]


def test_a_noise_causes_no_call_and_the_sentence_that_it_broke_off_is_said_again():
    talk = Rehearsal().say("[door]").wait(3).say("light").until("speaking").wait(0.3).say("[cough]").wait(9)
    assert talk.of("speaking", "text")[:2] == ["It is done now."] * 2
    assert talk.history == ["light", ANSWER] and talk.ran == ["light"] and len(talk.of("ignored")) == 2


def test_a_short_stop_ends_the_speech_and_the_calls_and_is_otherwise_a_request():
    talk = Rehearsal(lambda stage: 0.5 if stage == "call" else 0.1).say("light and heat").until("call")
    talk.say("Stop!").wait(9)
    assert talk.ran == ["light"] and not talk.sounds and talk.history == ["light and heat", ""]
    assert len(talk.say("stop").wait(1).of("plan")) == 2


def test_a_stop_does_not_wait_behind_another_request():
    talk = Rehearsal(lambda stage: 5 if stage == "call" else 0.1).say("light").wait(1).say("more heat").wait(2.2)
    assert talk.say("no wait stop").wait(40).ran == [] and talk.dialogue.is_idle


def test_a_stop_after_a_pause_takes_the_request_back():
    talk = Rehearsal().say("light").wait(0.4).say("never mind").wait(3).say("heat the bus stop").wait(3)
    assert talk.ran == ["heat"]


def test_another_request_lets_the_calls_of_the_last_one_finish_first():
    talk = Rehearsal(lambda stage: 2 if stage == "call" else 0.1).say("light light").until("call").say("heat").wait(20)
    assert talk.ran == ["light", "light", "heat"] and talk.history == ["light light", "", "heat", ANSWER]


@pytest.mark.parametrize(
    ("answer", "ran"),
    [("Yes, please.", ["wipe"]), ("no", []), ("stop", []), ("", []), ("[cough]", []), ("yes but heat", ["heat"])],
)
def test_consent_is_asked_aloud_and_only_a_plain_yes_gives_it(answer, ran):
    talk = Rehearsal().say("wipe").until("speaking").wait(1.5)
    assert talk.of("speaking", "text") == ["Shall I run wipe?"] and not talk.ran
    assert talk.say(answer).wait(20).ran == ran and talk.dialogue.is_idle
    assert [job[3] for job in talk.jobs if job[0] == "recognise"] == ["hint", ""][: 1 + bool(answer)]


def test_a_yes_counts_only_for_a_question_that_was_heard_out():
    talk = Rehearsal().say("yes").wait(3).say("wipe").until("speaking").say("yes").wait(3)
    assert talk.of("speaking", "text") == ["Shall I run wipe?"] * 2 and not talk.ran and len(talk.of("plan")) == 1
    assert talk.say("yes").wait(3).ran == ["wipe"]


@pytest.mark.parametrize("answer", ["yes", "no", "never mind", "ten minutes"])
@pytest.mark.parametrize("seconds", [1, 15])
def test_the_answer_to_a_question_is_planned_behind_that_question(answer, seconds):
    talk = Rehearsal().say("guess").until("done").wait(seconds).say(answer).wait(4)
    assert [job[2:] for job in talk.jobs if job[0] == "plan"][-1] == (answer, ["guess", QUESTIONS["guess"]])


@pytest.mark.parametrize(("request_", "is_whole"), [("timer", True), ("guess", False)])
def test_a_value_may_interrupt_its_question_but_a_best_guess_must_be_heard_out(request_, is_whole):
    talk = Rehearsal().say(request_).until("speaking").wait(0.3).say("Yes").wait(4)
    assert (talk.history[1] == QUESTIONS[request_]) == is_whole


@pytest.mark.parametrize("settings", [{"barge_in": False}, {"residual_echo": True}], ids=["deaf", "cancelled"])
def test_the_agent_does_not_take_its_own_voice_for_a_request(settings):
    talk = Rehearsal(**settings).say("light").wait(0.8)
    for _ in range(900):
        echoing = talk.sounds and talk.dialogue.now < talk.sounds[-1][1]
        talk.say("it") if echoing else talk.wait(TICK)
    assert talk.history in ([], ["light", ANSWER]) and talk.of("done", "spoken") == [ANSWER]
    assert bool(talk.of("interrupted")) == ("residual_echo" in settings)


def test_with_a_wake_phrase_other_talk_is_neither_served_nor_written_down():
    talk = Rehearsal(wake="hey computer").say("private heat").wait(3).say("Hey, computer: light").wait(9)
    talk.say("hey computers").wait(3).say("more heat").wait(9).say("private light").wait(3)
    assert talk.of("transcript", "text") == ["light", "more heat"] and "private" not in str(talk.events)


def test_echo_says_it_back_and_transcribe_says_nothing():
    echo, silent = (Rehearsal(mode=mode).say("wipe it").wait(3) for mode in ("echo", "transcribe"))
    assert (
        echo.of("speaking", "text") == echo.of("transcript", "text") == silent.of("transcript", "text") == ["wipe it"]
    )
    assert not (silent.sounds or silent.ran or echo.ran or echo.of("plan"))


@pytest.mark.parametrize("mode", ["agent", "transcribe"])
def test_long_speech_is_recognised_in_parts_and_endless_speech_is_no_request(mode):
    talk = Rehearsal(mode=mode).say(text := " ".join(f"w{n}" for n in range(150)) + " light").wait(9)
    assert list(dict.fromkeys(" ".join(talk.of("transcript", "text")).split())) == text.split()
    assert max(job[4] for job in talk.jobs if job[0] == "recognise") < 30 * RATE
    talk.say("heat " * 400).wait(9)
    assert talk.ran == ["light"] * (mode == "agent") and len(talk.of("error")) == (mode == "agent")


SAID = st.sampled_from(
    ["light", "heat light", "wipe", "light wipe heat", "yes", "no", "stop", "[bang]", "at the", "hm"]
)


@given(
    st.lists(st.tuples(SAID, st.sampled_from([0.1, 0.4, 0.8, 1.2, 2, 3, 5, 12])), max_size=7),
    st.integers(0, 999),
)
def test_whatever_the_order_in_which_results_come(script, seed):
    draw = random.Random(seed)
    talk, speech = Rehearsal(lambda stage: draw.choice([0, 0.05, 0.3, 1.5])), []
    for text, pause in script:
        began = talk.dialogue.now
        speech.append((began, talk.say(text).dialogue.now))
        talk.wait(pause)
    for _ in range(200):
        talk.wait(1 - talk.dialogue.is_idle)
    assert talk.dialogue.is_idle and not talk.waiting and len(talk.of("plan")) == len(talk.of("done"))
    assert all(first[1] <= second[0] + 1e-6 for first, second in pairwise(talk.sounds))
    for began, ended in speech:
        assert all(min(ended, end) - max(began, start) < 0.1 for start, end in talk.sounds)
    assert all(each["time"] - each["end"] > 0.69 for each in talk.of("transcript"))
    assert {word for text, _ in script for word in text.split() if word[0] != "["} == {
        word for text in talk.of("transcript", "text") for word in text.split()
    }
    turn = consent = None
    for event in talk.events:
        if event["event"] == "transcript":
            turn, consent = event["text"], consent and set(event["text"].split()) == {"yes"}
        consent = consent or event["event"] == "consent"
        if event["event"] == "call":
            assert event["request"] in [each["text"] for each in talk.of("transcript") if each["time"] <= event["time"]]
            assert event["name"] != "wipe" or (consent and set(turn.split()) == {"yes"})
    heard = " ".join(talk.of("speaking", "text")).split()
    assert all(word in heard for text in talk.of("done", "spoken") for word in text.split())


def test_short_answers_and_wake_phrases():
    english, german = phrases_of("en"), phrases_of("de")
    assert all(map(english.is_yes, ["Yes.", "yeah, go ahead", "OK, thanks"])) and german.is_yes("Ja, bitte!")
    assert not any(map(english.is_yes, ["", "please", "yes no", "Yes?", "yesterday", "don't do it"]))
    assert all(map(english.is_stop, ["Stop!", "no, stop, stop", "okay, never mind"]))
    assert not english.is_stop("stop the music")
    texts = ["Hey Jarvis, lights on", "Oh, hey, Jervis. Hi", "hey jarvis", "hey there, lights on", "my jarvis"]
    assert [after_wake("hey jarvis", text) for text in texts] == ["lights on", "Hi", "", None, None]
