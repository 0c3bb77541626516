"""`agentx review`, with keys from a pipe and from a terminal."""

import io
import json
import os
import pty
import subprocess
import sys
import termios
import time
from dataclasses import replace

import pytest

import workloads
from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Call, Missing, Trace
from agentx.cli.building.correction import Corrector
from agentx.compiler.data.grounding.learning import learn_groundings
from agentx.runtime import load
from workloads import tool, trace


def logged(request, confidence, *calls, outcome="done"):
    labels = {"confidence": confidence, "time": "2026-03-13T10:15:00", "outcome": outcome}
    return trace(request, *calls).to_json() | labels


def read(path):
    return [Trace.from_json(json.loads(line)) for line in path.read_text().splitlines()] if path.exists() else []


@pytest.fixture
def log(save):
    return save(
        "log.jsonl",
        logged("light the study", 0.9, ("light_on", {"room": "study"})),
        logged("a bit \x1b[2Jwarmer", 0.2, ("light_on", {"room": "bit"}), outcome="unsure"),
        logged("hello", 0.5, ("feed_fish", {})),
        logged("Hello!", 0.6, ("feed_fish", {})),
    )


@pytest.fixture
def review(agentx, bundle, log, monkeypatch):
    def run(*keys):
        monkeypatch.chdir(log.parent)
        monkeypatch.setattr(sys, "stdin", io.StringIO("".join(f"{key}\n" for key in keys)))
        ran = agentx("review", bundle, log)
        assert ran.status == 0, ran.err
        return ran.out, read(log.with_name("reviewed.jsonl")), read(log.with_name("pins.jsonl"))

    return run


def test_plans_come_least_sure_first_and_are_corrected_under_the_schema(review):
    out, traces, pins = review("c", "oven", "heat", "99", "", "22", "", "p", "n", "a", "x", "a")
    assert [(each.request, each.calls) for each in traces] == [
        ("hello", ()),
        ("light the study", (Call("light_on", {"room": "study"}),)),
    ]
    assert [(each.calls, each.outcome) for each in pins] == [((Call("set_heat", {"degrees": 22}),), "")]
    assert pins[0].context == "Today is Friday, 2026-03-13. The time is 10:15."
    assert all(part in out for part in ("Choose one of light_on", "maximum of 30", "is required", "2 times"))
    assert "\x1b" not in out


def test_an_ended_review_loses_nothing_and_the_next_goes_on(review):
    out, traces, _ = review("s", "a", "c", "dial")
    assert [each.request for each in traces] == ["hello"] and "2 requests left" in out
    out, traces, pins = review("p", "b", "s", "a")
    assert "hello" not in out and not pins and [each.request for each in traces] == ["hello", "light the study"]


def test_one_key_in_a_terminal_accepts(bundle, log):
    own, theirs = pty.openpty()
    command = [sys.executable, "-m", "agentx.cli.main", "review", bundle, log]
    with subprocess.Popen(command, cwd=log.parent, stdin=theirs, stdout=subprocess.PIPE, text=True) as process:
        for key in (b"a", b"q"):
            next(line for line in process.stdout if "[q]uit" in line)
            while termios.tcgetattr(own)[3] & termios.ICANON and process.poll() is None:
                time.sleep(0.01)  # the change to raw mode discards what was typed before it
            os.write(own, key)
        assert "Added 1 trace" in process.stdout.read()
    os.close(own)
    os.close(theirs)


def test_a_runs_own_log_and_one_without_confidences_can_be_reviewed(review, bundle, log):
    log.write_text(json.dumps(trace("make it 19 degrees", ("feed_fish", {})).to_json()) + "\n")
    with load(bundle, threads=1) as agent:
        run = agent.run("make it 20 degrees", workloads.House().tools, log=log)
    out, traces, _ = review("s", "a")
    assert "1 of 2: confidence 0.00" in out and f"2 of 2: confidence {run.confidence:.2f}" in out
    assert traces[0].context.startswith("Today is")


def test_the_log_and_files_of_other_kinds_are_not_added_to(agentx, bundle, log, save):
    wide = save("wide.jsonl", '{"request": "hi", "calls": []}\n'.encode("utf-16"))
    chat = save("chat.jsonl", {"messages": []})
    for file, cause in [(log, "neither can be the log"), (chat, "chat.jsonl, line 1"), (wide, "plain UTF-8")]:
        ran = agentx("review", bundle, log, "--traces", file)
        assert ran.status == 2 and cause in ran.err


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (
            ["book", "tomorrow", "Al, Bo", "007", ""],
            trace("x", ("book", {"day": "2026-03-14", "who": ["Al", "Bo"], "code": "007"})),
        ),
        (["book", "?", '["Al, Jr"]', "?"], Trace("x", missing=Missing("book", ("day",)), given={"who": ["Al, Jr"]})),
        (["-"], Trace("x")),
    ],
)
def test_a_correction_takes_dates_in_words_lists_and_values_that_were_not_said(monkeypatch, typed, expected):
    names = {"type": "array", "items": {"type": "string"}}
    tools = [tool("book", "", ["day"], day={"type": "string", "format": "date"}, who=names, code={"type": "string"})]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(typed) + "\n"))
    corrected = Corrector(tools, learn_groundings(tools, [])).correct(Trace("x", context="Today is 2026-03-13."))
    assert replace(corrected, context="") == expected


def test_a_request_that_got_no_plan_is_logged_for_review(review, bundle, log):
    log.write_text("")
    with load(bundle, threads=1, max_tokens=1) as agent, pytest.raises(PlanError):
        agent.run("call Gus", workloads.House().tools, log=log)
    assert "1 of 1: confidence 0.00, failed" in review("q")[0]
