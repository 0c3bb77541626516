"""Requests of the shape that Home Assistant's Ollama integration sends, through the client that it uses."""

import json
from dataclasses import replace

import pytest

from agentx.artifacts.records import Turn
from agentx.compiler import build
from agentx.runtime.planner.loading import open_planner
from clients import Chat, Ollama
from scripts import call, dictate
from serving import ask, root_of, serving
from workloads import HOME_TOOLS, HOME_TRACES, ROOMS, write

SETTINGS = {"stream": True, "keep_alive": "-1s", "options": {"num_ctx": 8192}, "think": False}


def prompt(time, lamps=1):
    devices = (
        f"- names: {room} lamp {n}\n  domain: light\n  state: 'off'\n  areas: {room}\n"
        for room in ROOMS
        for n in range(lamps)
    )
    clock = f"Current time is {time}. Today's date is 2031-05-06.\n"
    return f"You look after this home.\nThese are its devices:\n{''.join(devices)}{clock}"


def envelope(success=(), failed=()):
    data = {"targets": [], "success": list(success), "failed": list(failed)}
    return json.dumps({"speech": {}, "response_type": "action_done", "data": data})


@pytest.fixture(scope="module")
def client(planner):
    with serving(planner) as client:
        yield client


LAMP = {"name": "attic lamp 0", "type": "entity", "id": "light.attic_0"}


@pytest.mark.parametrize(
    ("result", "has_failed", "told"),
    [
        (envelope(success=[LAMP]), False, "attic"),
        (envelope(failed=[LAMP]), True, "attic lamp 0"),
        (
            json.dumps({"speech": {"plain": {"speech": "Bright"}}, "response_type": "query_answer"}),
            False,
            "Bright",
        ),
        (json.dumps({"error": "MatchFailedError", "error_text": "No device has this name"}), True, "No device"),
        (json.dumps({"error": "MatchFailedError", "error_text": "<MatchFailedError type=1>"}), True, "MatchFailed"),
    ],
)
def test_the_envelope_says_how_a_call_ended(client, model, monkeypatch, result, has_failed, told):
    dictate(monkeypatch, model.tokenizer, "permanent")
    assist = Ollama(root_of(client), HOME_TOOLS, system=prompt("10:15:02"), **SETTINGS)
    assert assist.send("light up the attic please")[1] == [call("light_on", room="attic")]
    text, calls = assist.answer(result)
    assert text and not calls and text.startswith("I could not finish") == has_failed
    assert told in text and "type" not in text and "speech" not in text


@pytest.mark.parametrize(("system", "is_long"), [("Be brief.", False), (prompt("10:15:02"), True)])
def test_the_time_and_a_line_in_the_traces_do_not_count_as_a_long_prompt(tmp_path, gguf, system, is_long):
    logged = replace(HOME_TRACES[0], history=(Turn("system", system),), context="Current time is 10:15:02.")
    folder = build(**write(tmp_path, HOME_TOOLS, [logged]), model=gguf, out=tmp_path / "out", threads=1)
    assert open_planner(folder, threads=1).predictors.examples.have_long_context == is_long


def test_the_devices_stay_in_kv_when_the_time_changes(client):
    usages = [ask(client, {"role": "system", "content": prompt(t)}, "call Gus").usage for t in ("10:15:02", "10:16:40")]
    assert usages[1].prompt_tokens - usages[1].prompt_tokens_details.cached_tokens < 80


def test_a_trained_bundle_plans_alike_with_any_number_of_devices_and_at_any_temperature(trained):
    with serving(open_planner(trained, threads=1)) as client:
        plans = [
            Chat(root_of(client), HOME_TOOLS, system=prompt("10:15:02", lamps), temperature=0.7).send("call Ada")
            for lamps in (2, 200)
        ]
    assert plans[0] == plans[1] and plans[0][1]
