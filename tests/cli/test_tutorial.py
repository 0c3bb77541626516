"""The tutorial's commands run as they stand, apart from a tiny model, fewer traces and a free port."""

import io
import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import openai

ROOT = Path(__file__).parents[2]
PINNED = "switch the tower light off"
KEYS = "c\nset_lights\nbedroom\nfalse\n-\n-\np\n"


def commands():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    return [shlex.split(line) for block in blocks for line in block.splitlines()]


def served(arguments):
    command = [sys.executable, "-m", "agentx.cli.main", *arguments, "--port", "0", "--threads", "1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(line for line in process.stderr if line.startswith("Serving")).split()[-1]
            tools = [{"type": "function", "function": each} for each in json.loads(Path("tools.json").read_text())]
            client = openai.OpenAI(base_url=url, api_key="none")
            messages = [{"role": "user", "content": PINNED}]
            return client.chat.completions.create(model="hub", messages=messages, tools=tools).choices[0].message
        finally:
            process.send_signal(signal.SIGINT)


def test_the_tutorial_ends_with_its_pin_on_a_device(agentx, checked, pupil, tmp_path, monkeypatch):
    (_, _, source, folder), _, *lines = commands()
    monkeypatch.chdir(shutil.copytree(ROOT / source, tmp_path / folder))
    monkeypatch.setattr(sys, "stdin", io.StringIO(KEYS))
    Path("tools.json").write_text(json.dumps(checked("--module", "hub.py")["tools"]))
    printed = {}
    for _, *arguments in lines:
        if arguments[0] == "serve":
            [call] = served(arguments).tool_calls
            assert json.loads(call.function.arguments) == {"room": "bedroom", "on": False}
            continue
        small = ["--model", pupil, "--train-tokens", 2000] * (arguments[0] == "build")
        ran = agentx(*arguments, *small, *["--threads", 1] * (arguments[0] in ("build", "plan", "eval", "run")))
        # A tiny model may fail at a request, or lose to another.
        assert ran.status == 0 or arguments[0] in ("plan", "run", "eval"), ran.err
        assert "Usage" not in ran.err and "No such file" not in ran.err
        printed[arguments[0]] = ran
        if "--batch-in" in arguments:
            made = Path("made.jsonl").read_text().splitlines(keepends=True)
            assert len(made) > 400
            Path("made.jsonl").write_text("".join(made[::12]))
            Path("test.jsonl").write_text("".join(Path("test.jsonl").read_text().splitlines(keepends=True)[::8]))
    assert "1 pin to pins.jsonl" in printed["review"].out and " lost\n" in printed["eval"].out
    assert printed["run"].status == 0 and "bedroom" in printed["run"].out
