"""`agentx synth`, against a server with scripted answers."""

import json
import resource
import socket
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from itertools import count
from types import SimpleNamespace

from dialects import FIND

MODELS = {"data": [{"id": "teacher"}]}


def reply(*lines, finish="stop"):
    return 200, {"choices": [{"message": {"content": "\n".join(["Here you are:", *lines])}, "finish_reason": finish}]}


def vet_in(town):
    return f'A vet in {town} => find_vet(town="{town}")'


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_valid_and_distinct_traces_are_kept_marked_and_added_to(agentx, checked, save, web, monkeypatch):
    towns = (f"Town{number}" for number in count())

    def answer(path, body):
        if path == "/v1/models":
            return 200, MODELS
        town = next(towns)
        again = f'a VET in {town}! => find_vet(town="{town}")'
        return reply(vet_in(town), again, "Any vet => find_vet(town=3)")

    (url, asked), tools = web(answer), save("tools.json", [FIND])
    monkeypatch.setenv("MY_KEY", "abc")
    command = ["synth", "--tools", tools, "--url", url, "--key-variable", "MY_KEY", "--json", "--out"]
    ran = agentx(*command, out := tools.with_name("made.jsonl"), "--per-tool", 3)
    assert json.loads(ran.out).items() >= {"kept": 3, "invalid": 3, "repeated": 3, "lacking": []}.items()
    assert "1 prompt for 3 requests: about" in ran.err
    assert {headers["Authorization"] for _, headers, _ in asked} == {"Bearer abc"}
    first = lines(out)
    assert json.loads(agentx(*command, out, "--per-tool", 4).out)["kept"] == 1
    assert lines(out)[:3] == first and {trace["generated_by"] for trace in lines(out)} == {"teacher"}
    assert checked("--tools", tools, "--traces", out, "--strict")["traces"] == [
        {key: value for key, value in trace.items() if key not in ("kind", "pattern")} for trace in lines(out)
    ]


def test_a_prompt_that_the_server_refuses_costs_that_answer_only(agentx, save, web):
    def answer(_, body):
        is_refused = "requests for find_vet" not in body["messages"][-1]["content"]
        return (
            (400, {"error": "filtered"}) if is_refused else reply(vet_in("Oslo"), "#2 vet\u00a0? => find_vet(town=?)")
        )

    tools = save("tools.json", [FIND])
    flags = ["--url", web(answer)[0], "--model", "m", "--total", 100, "--per-tool", 1, "--json"]
    ran = agentx("synth", "--tools", tools, *flags, "--out", tools.with_name("made.jsonl"))
    result = json.loads(ran.out)
    assert (result["kept"] + result["test"], result["failed"]) == (2, 1) and "filtered" in ran.err


def test_a_full_disk_leaves_whole_lines_that_the_next_run_adds_to(agentx, save, web):
    towns = (f"Town{number}" for number in count())
    url, _ = web(lambda *_: reply(vet_in(next(towns))))
    out = save("made.jsonl")
    command = ["synth", "--tools", save("tools.json", [FIND]), "--url", url, "--model", "m", "--out", out]
    ran = subprocess.run(
        [sys.executable, "-B", "-m", "agentx.cli.main", *command],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (250, 250)),
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 2 and "made.jsonl: File too large" in ran.stderr and len(lines(out)) == 1
    assert agentx(*command, "--per-tool", 2).status == 0 and len(lines(out)) == 2


def test_a_server_that_refuses_a_temperature_is_asked_without(agentx, save, web):
    good = reply(vet_in("Moss"))
    (url, _), tools = web(lambda _, body: (400, {}) if "temperature" in body else good), save("tools.json", [FIND])
    ran = agentx("synth", "--tools", tools, "--url", url, "--model", "m", "--per-tool", 1, "--out", save("made.jsonl"))
    assert ran.status == 0 and "1 new trace" in ran.out


def test_failures_name_their_cause_and_leave_other_files_alone(agentx, save, web):
    tools, own = save("tools.json", [FIND]), save("own.jsonl", {"request": "mine", "calls": []})
    before, new = own.read_text(), own.with_name("new.jsonl")
    for answer, out, cause in [
        (reply(), own, "own.jsonl, line 1: not a line that `agentx synth` wrote"),
        (reply(), new, "was valid"),
        ((401, {"error": "who?"}), new, "--key-variable"),
        ((200, "a web page"), new, "not that of an OpenAI-compatible server"),
    ]:
        url, _ = web(lambda *_, answer=answer: answer)
        ran = agentx("synth", "--tools", tools, "--url", url, "--model", "m", "--out", out)
        assert ran.status == 2 and cause in ran.err
    assert own.read_text() == before


def test_a_busy_server_is_asked_again_for_about_a_minute(agentx, save, web, monkeypatch):
    pauses = []
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=pauses.append))
    answers = [(429, {}), (503, {}), reply(vet_in("Moss"))]
    url, _ = web(lambda *_: answers.pop(0) if answers else (503, "still loading"))
    command = ["synth", "--tools", save("tools.json", [FIND]), "--url", url, "--model", "m", "--parallel", 1]
    assert "1 new trace" in agentx(*command, "--per-tool", 1, "--out", save("first.jsonl")).out
    pauses.clear()
    ran = agentx(*command, "--per-tool", 1, "--out", save("second.jsonl"))
    assert ran.status == 2 and 'status 503: "still loading"' in ran.err and 50 < sum(pauses) < 70


def test_the_key_goes_to_the_named_address_alone_and_into_no_message(agentx, save, web, monkeypatch):
    elsewhere, followed = web(lambda *_: (200, MODELS))
    end_headers = BaseHTTPRequestHandler.end_headers
    monkeypatch.setattr(
        BaseHTTPRequestHandler, "end_headers", lambda own: (own.send_header("Location", elsewhere), end_headers(own))
    )
    url, asked = web(lambda *_: (307, "moved, s3cret"))
    monkeypatch.setenv("MY_KEY", "s3cret")
    monkeypatch.setenv("NETRC", str(save("netrc", "machine 127.0.0.1 login me password other")))
    options = ["--key-variable", "MY_KEY", "--out", save("made.jsonl")]
    ran = agentx("synth", "--tools", save("tools.json", [FIND]), "--url", f"{url}/v1?version=2", *options)
    assert [(path, headers["Authorization"]) for path, headers, _ in asked] == [
        ("/v1/models?version=2", "Bearer s3cret")
    ]
    assert not followed and "status 307" in ran.err and "s3cret" not in ran.err


def test_a_closed_port_and_an_oversized_reply_are_errors(agentx, save, web):
    command = ["synth", "--tools", save("tools.json", [FIND]), "--out", save("made.jsonl"), "--url"]
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        ran = agentx(*command, f"http://127.0.0.1:{unheard.getsockname()[1]}/v1?key=s3cret")
    assert ran.status == 2 and "no server answers there" in ran.err and "s3cret" not in ran.err
    url, _ = web(lambda *_: (200, MODELS | {"padding": " " * 16_000_000}))
    assert "not that of an OpenAI-compatible server" in agentx(*command, url).err
