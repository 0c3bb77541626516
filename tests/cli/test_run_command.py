import io
import json
import os
import pty
import subprocess
import sys

import pytest

import workloads
from agentx.artifacts.records import Trace
from agentx.datasets import demo
from agentx.datasets.workload import read_traces
from agentx.runtime import Toolbox
from scripts import carry_out

TOOLS = """
import os
from pathlib import Path
from agentx.runtime import destructive

def find_person(name: str):
    print("looking")
    os.system("echo child")
    return {"phone": "555\\x1b[2J"}

@destructive
def dial(number: str):
    Path(__file__).with_name("dialled").touch()

def light_on(room: str):
    pass
"""


@pytest.fixture
def run(agentx, bundle, save):
    return lambda *more: agentx("run", bundle, "--module", save("tools.py", TOOLS), "--threads", 1, *more)


def test_without_a_terminal_a_destructive_call_needs_consent_beforehand(run, tmp_path):
    refused = run("call Gus", "--json")
    assert refused.status == 1 and json.loads(refused.out)["outcome"] == "refused" and "looking" in refused.err
    dry = run("call Gus", "--dry-run", "--yes")
    assert (dry.status, dry.out) == (0, '1. find_person(name="Gus")\n2. dial(number="$1.phone")\n')
    assert {path.name for path in tmp_path.iterdir()} == {"tools.py"}
    allowed = run("call Gus", "--allow", "light_on,di*")
    assert allowed.status == 0 and (tmp_path / "dialled").exists() and "\x1b" not in allowed.out + allowed.err


@pytest.mark.parametrize("reply", ["y", "n"])
def test_at_a_terminal_it_asks(bundle, save, tmp_path, reply):
    ours, theirs = pty.openpty()
    os.write(ours, f"{reply}\n".encode())
    command = [sys.executable, "-m", "agentx.cli.main", "run", bundle, "call Gus", "--module", save("tools.py", TOOLS)]
    ran = subprocess.run([*command, "--threads", "1"], stdin=theirs, capture_output=True, text=True)
    os.close(ours)
    os.close(theirs)
    assert 'Run dial(number="555\\u001b[2J")? [y/N]' in ran.stderr
    assert "child" in ran.stderr and "child" not in ran.stdout and "looking" not in ran.stdout and ran.stdout.strip()
    assert (ran.returncode, (tmp_path / "dialled").exists()) == ((0, True) if reply == "y" else (1, False))


def test_without_a_request_it_chats_and_goes_on_after_an_error(run, monkeypatch, tmp_path):
    lines = ["\ufeffswitch on the attic light\r", "", "word " * 9000, "call Gus"]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(lines)))
    ran = run("--json", "--log", tmp_path / "log.jsonl")
    first, long, last = map(json.loads, ran.out.splitlines())
    assert (ran.status, first["outcome"], last["outcome"]) == (0, "done", "refused") and "too many" in long["error"]
    logged = Trace.from_json(json.loads((tmp_path / "log.jsonl").read_text().splitlines()[1]))
    assert logged.history[0].content == "switch on the attic light"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("home.json", '{"text": "A small flat.", "values": {"room": ["ATTIC"]}}'.encode("utf-16")),
        ("home.yaml", "text: A small flat.\r\nvalues:\r\n  room: [ATTIC]\r\n"),
    ],
)
def test_context_files_give_text_and_lists(agentx, bundle, save, name, content):
    files = ["--context", save(name, content), "--context", save("more.txt", "Note: it has a porch.\n")]
    ran = agentx("plan", bundle, "switch on the attic light", *files, "--json", "--show-prompt")
    plan = json.loads(ran.out)
    assert plan["calls"][0]["arguments"] == {"room": "ATTIC"}
    assert "A small flat.\nNote: it has a porch." in plan["prompt"]["loaded"]


@pytest.mark.parametrize(
    ("content", "error"),
    [
        ('{"rooms": []}', 'home.json, line 1: a context has "text" and "values"'),
        ('{"values": {"rom": ["den"]}}', 'home.json: "values": "rom" names no argument'),
        ("", "home.json: is empty"),
        ('{"text": ', "home.json, line 1"),
    ],
)
def test_a_bad_context_file_is_named(run, save, content, error):
    ran = run("call Gus", "--context", save("home.json", content))
    assert ran.status == 2 and error in ran.err


def test_it_needs_tools(agentx, bundle):
    assert "--module" in agentx("run", bundle, "call Gus").err
    assert "none.json: no such file" in agentx("run", bundle, "call Gus", "--mcp", "none.json").err.lower()


def test_eval_shows_accuracy_against_the_share_answered(agentx, bundle, tests_file):
    ran = agentx("eval", bundle, "--traces", tests_file, "--json", "--min-confidence", 1)
    scores = json.loads(ran.out)
    first, *_, last = scores["by_confidence"]
    assert first.items() >= {"min_confidence": 0, "answered": 1, "accuracy": scores["accuracy"]}.items()
    assert last == {"min_confidence": 1, "answered": 0, "accuracy": None, "wrong_actions": 0, "right_calls": 0}


def test_the_demos_tools_carry_out_its_plans():
    for trace in read_traces([demo.TEST], workloads.read_tools([demo.TOOLS])):
        run, *_ = carry_out(Toolbox(demo.FUNCTIONS), list(trace.calls))
        assert run.outcome == "done", run.answer
