import json
from dataclasses import replace

import openai
import pydantic
import pydantic_ai
import pytest
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import workloads
from agentx.artifacts.records import DESTROYS
from agentx.compiler import build
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.server.core.system_prompt import split_clock
from scripts import dictate
from serving import HOME, answered, ask, calls_of, offered, serving

BOTH = "light up the attic and set the heat to 21"
LIT_AND_WARM = [("light_on", {"room": "attic"}), ("set_heat", {"degrees": 21})]
PHONE = '{"phone": "555"}'
FOREIGN = "Grüße, 世界 🙂\u2028!"


@pytest.fixture(scope="module")
def served(spliced):
    return open_planner(spliced, threads=1)


@pytest.fixture(scope="module")
def client(served):
    with serving(served) as client:
        yield client


@pytest.fixture
def say(monkeypatch, model):
    return lambda *texts: dictate(monkeypatch, model.tokenizer, *texts)


def prefilled(reply):
    return reply.usage.prompt_tokens - reply.usage.prompt_tokens_details.cached_tokens


def test_a_client_gets_the_calls_that_are_ready_then_the_rest_then_an_answer(client):
    first = ask(client, "call Gus")
    assert calls_of(first) == [("find_person", {"name": "Gus"})] and first.choices[0].finish_reason == "tool_calls"
    assert first.choices[0].message.content is None and prefilled(first) < 12
    second = ask(client, *(messages := ["call Gus", *answered(first, PHONE)]))
    assert calls_of(second) == [("dial", {"number": "555"})] and second.usage.total_tokens == 0
    [last] = ask(client, *messages, *answered(second, "ok")).choices
    assert (last.message.content, last.message.tool_calls, last.finish_reason) == (
        "Done: dial (number Gus).",
        None,
        "stop",
    )


def test_a_plan_goes_on_from_calls_that_this_server_never_made(client):
    call = {"id": "1", "type": "function", "function": {"name": "find_person", "arguments": '{"name": "Gus"}'}}
    result = {"role": "tool", "tool_call_id": "1", "content": "{'phone': '$1'}"}
    assert calls_of(ask(client, "call Gus", {"role": "assistant", "tool_calls": [call]}, result)) == [
        ("dial", {"number": "$1"})
    ]


def test_a_long_result_does_not_overflow_its_own_turn_or_a_later_one(client, say):
    say("It is a word.")
    messages = [request := "switch on the attic light", *answered(ask(client, request), "word " * 9000)]
    assert ask(client, *messages).choices[0].message.content == "It is a word."
    assert calls_of(ask(client, *messages, {"role": "assistant", "content": "Lit."}, BOTH)) == LIT_AND_WARM


def test_a_failure_among_the_last_calls_is_told_and_under_a_format_it_is_a_refusal(client, say):
    say("permanent")
    messages = [BOTH, *answered(ask(client, BOTH), "Error: no bulb", "ok")]
    assert "light_on failed: Error: no bulb. Done: set_heat" in ask(client, *messages).choices[0].message.content
    message = ask(client, *messages, response_format={"type": "json_object"}).choices[0].message
    assert message.content is None and "no bulb" in message.refusal


def test_parallel_calls_come_together_or_one_at_a_time(client):
    assert calls_of(ask(client, BOTH)) == LIT_AND_WARM
    first = ask(client, BOTH, parallel_tool_calls=False)
    second = ask(client, BOTH, *answered(first, "ok"), parallel_tool_calls=False)
    assert [calls_of(first), calls_of(second)] == [LIT_AND_WARM[:1], LIT_AND_WARM[1:]]


@pytest.mark.parametrize(
    "result", ["Error: nobody is called Gus", '{"error": "nobody is called Gus"}', "nobody is called Gus"]
)
def test_an_error_stops_the_plan_or_has_the_call_made_again(client, say, result):
    messages = ["call Gus", *answered(ask(client, "call Gus"), result)]
    say("permanent")
    assert "nobody is called Gus" in ask(client, *messages).choices[0].message.content
    say("temporary")
    again = ask(client, *messages)
    assert calls_of(again) == [("find_person", {"name": "Gus"})]
    assert calls_of(ask(client, *messages, *answered(again, PHONE))) == [("dial", {"number": "555"})]
    assert not calls_of(ask(client, *messages, *answered(again, result)))


@pytest.mark.parametrize("stream", [False, True])
def test_a_tag_turns_free_text_into_calls_in_one_reply(client, say, stream):
    messages = [BOTH, *answered(ask(client, BOTH, tools=HOME[:1]), "it is lit now " * 99)]
    say("It is lit < so next: <call> never said")
    if stream:
        deltas = [chunk.choices[0].delta for chunk in ask(client, *messages, stream=True)]
        text, calls = "".join(each.content or "" for each in deltas), deltas[-2].tool_calls
    else:
        message = ask(client, *messages).choices[0].message
        text, calls = message.content, message.tool_calls
    assert text == "It is lit < so next:" and calls[0].function.arguments == '{"degrees":21}'


def test_a_lone_call_that_fails_is_never_told_as_a_success(client, say):
    say("permanent", "The light is on.")
    messages = [request := "switch on the attic light", *answered(ask(client, request), "Error: no bulb")]
    assert ask(client, *messages).choices[0].message.content == "I could not finish. light_on failed: Error: no bulb."


def test_a_failed_call_that_a_replan_never_makes_again_fails_the_request(client, say):
    say("temporary", "All is done.")
    messages = [BOTH, *answered(ask(client, BOTH), "ok", "Error: busy")]
    # Only the light's tool is still offered, so the new plan cannot make up for the heat.
    reply = ask(client, *messages, tools=[HOME[0], HOME[2]])
    while calls_of(reply):
        messages += answered(reply, *["ok"] * len(calls_of(reply)))
        reply = ask(client, *messages, tools=[HOME[0], HOME[2]])
    assert reply.choices[0].message.content.startswith("I could not finish. set_heat failed: Error: busy.")


def test_a_client_that_clears_an_old_result_gets_a_reply_and_no_unresolved_reference(client, say):
    say("temporary")
    messages = ["call Gus", *answered(ask(client, "call Gus"), "Error: busy")]
    messages += answered(ask(client, *messages), PHONE)
    messages += answered(dial := ask(client, *messages), "ok")
    assert calls_of(dial) == [("dial", {"number": "555"})]
    for cleared in (2, 4):
        trimmed = [each | {"content": "[cleared]"} if at == cleared else each for at, each in enumerate(messages)]
        calls = str(calls_of(ask(client, *trimmed[:5])) + calls_of(ask(client, *trimmed)))
        assert "$" not in calls and "cleared" not in calls


def lone(name, /, **arguments):
    return {"type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}


def text_of(reply):
    assert not calls_of(reply)
    return reply.choices[0].message.content


def test_a_destructive_call_waits_for_the_change_before_it_and_never_follows_a_failure(client, say):
    say("permanent")
    marked = [HOME[0], *offered(replace(workloads.HOME_TOOLS[1], effect=DESTROYS))]
    first = ask(client, BOTH, tools=marked)
    assert calls_of(first) == LIT_AND_WARM[:1]
    assert calls_of(ask(client, BOTH, *answered(first, "ok"), tools=marked)) == LIT_AND_WARM[1:]
    failed = [BOTH, *answered(first, '{"content": [{"type": "text", "text": "no bulb"}], "isError": true}')]
    report = "I could not finish. light_on failed: no bulb."
    for choice in ("auto", "required", "none"):
        assert text_of(ask(client, *failed, tools=marked, tool_choice=choice)).startswith(report)
    final = offered(workloads.tool("final_answer", answer={"type": "string"}))
    reply = ask(client, *failed, tools=marked + final, tool_choice="required")
    assert calls_of(reply) == [("final_answer", {"answer": f"{report} Not run: set_heat."})]


def test_the_bundles_mark_holds_a_call_back_too(tmp_path, gguf):
    tools = [replace(tool, effect=DESTROYS * (tool.name == "set_heat")) for tool in workloads.HOME_TOOLS]
    files = workloads.write(tmp_path / "home", tools, workloads.HOME_TRACES)
    with serving(open_planner(build(**files, model=gguf, out=tmp_path / "out", threads=1), threads=1)) as client:
        assert calls_of(ask(client, BOTH)) == LIT_AND_WARM[:1]


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("result", ["No such contact", '{"message": "No such contact"}', "null", "[]", "{}"])
def test_a_failed_lookup_reaches_no_call_whether_or_not_the_server_knows_the_plan(client, say, result, known):
    say("permanent")
    foreign = [
        {"role": "assistant", "tool_calls": [lone("find_person", name="G")]},
        {"role": "tool", "content": result},
    ]
    text = text_of(ask(client, "call Gus", *(answered(ask(client, "call Gus"), result) if known else foreign)))
    assert text.startswith("I could not finish. find_person") and (text.endswith("Not run: dial.") or not known)
    assert ("No such contact" in text) == ("No such contact" in result)


@pytest.mark.parametrize(
    "result", [{"phone": "555"}, [{"type": "text", "text": PHONE}], {"success": True, "data": {"phone": "555"}}]
)
def test_a_result_may_be_an_object_or_in_an_envelope_and_needs_no_id_while_one_call_is_open(client, result):
    message = ask(client, "call Gus").choices[0].message
    assert calls_of(ask(client, "call Gus", message, {"role": "tool", "content": result})) == [
        ("dial", {"number": "555"})
    ]


def test_results_without_ids_go_by_name_or_by_order_and_are_never_guessed(client, say):
    say("permanent")
    results = [{"role": "tool", "content": "ok"}, {"role": "tool", "content": "Error: too hot"}]
    named = [results[1] | {"name": "set_heat"}, results[0]]
    with_ids = ask(client, BOTH).choices[0].message
    without = {"role": "assistant", "tool_calls": [lone(name, **arguments) for name, arguments in LIT_AND_WARM]}
    for messages in ([with_ids, *named], [without, *results]):
        assert "set_heat failed: Error: too hot. Done: light_on" in text_of(ask(client, BOTH, *messages))
    with pytest.raises(openai.BadRequestError, match="needs tool_call_id, since 2 calls are open"):
        ask(client, BOTH, with_ids, *results)


@pytest.mark.parametrize("limit", [-1, -2, 0, None, "inf", 500.0])
def test_no_limit_has_many_spellings(client, limit):
    assert calls_of(ask(client, BOTH, max_tokens=limit, max_completion_tokens=limit)) == LIT_AND_WARM


def test_a_last_message_of_the_assistant_is_refused_unless_it_is_empty(client):
    assert calls_of(ask(client, BOTH, {"role": "assistant", "content": ""})) == LIT_AND_WARM
    with pytest.raises(openai.BadRequestError, match="cannot continue a reply") as refusal:
        ask(client, BOTH, {"role": "assistant", "content": "Of course, I"})
    assert refusal.value.param == "messages[1]"


DEVICES = [
    "Devices:\n- names: Alarm\n  state: '06:45'\n- names: Oven\n  state: 2031-02-03",
    "Devices:\ntimer.tea 'Tea' = 0:05:00\nlight.hall 'Hall' = on\nsensor.dusk 'Dusk' = 17:20",
    "Devices:\nThe oven is on until 10:30.\nThe alarm is on. It is set for 6:45.",
    "Name: Alarm\nTime: 06:45\nName: Radio\nTime: 07:00",
    "alarm 06:45\nlamp on\nradio 07:00",
]


@pytest.mark.parametrize("devices", DEVICES)
def test_only_the_current_time_leaves_a_system_prompt(devices):
    assert split_clock(devices) == (devices, [])
    for clock in ("It is 10:05", "It is 10:05.", "Current time: 10:05", "Today's date is 2031-02-03."):
        for prompt in (f"{clock}\n{devices}", f"{devices}\n{clock}"):
            assert split_clock(prompt) == (devices, [clock])
        assert split_clock(f"Be brief.\n{clock}\n{devices}") == (f"Be brief.\n{devices}", [clock])
    for prompt in (f"Es ist 10:05.\n\n{devices}", f"{devices}\n\nEs ist 10:05."):
        assert split_clock(prompt) == (devices, ["Es ist 10:05."])


def test_a_replan_repeats_no_call_that_succeeded(client, say):
    request = "switch on the attic light"
    say("Again: <call>")
    first = ask(client, request, tools=HOME[:1])
    assert ("light_on", {"room": "attic"}) not in calls_of(
        ask(client, request, *answered(first, "lit"), tools=HOME[:1])
    )


def test_streamed_calls_have_indices_and_usage_comes_last(client):
    messages, options = [{"role": "user", "content": BOTH}], {"include_usage": True}
    chunks = list(ask(client, BOTH, stream=True, stream_options=options))
    assert [call.index for chunk in chunks[:-1] for call in chunk.choices[0].delta.tool_calls or ()] == [0, 1]
    assert chunks[-1].usage.prompt_tokens_details.cached_tokens > 0 and not chunks[-1].choices
    with client.chat.completions.stream(model="any", messages=messages, tools=HOME) as stream:
        assert calls_of(stream.get_final_completion()) == LIT_AND_WARM


def test_text_that_is_split_across_tokens_streams_in_whole_characters(client, say, model):
    assert not all(model.tokenizer.pieces[token].decode(errors="ignore") for token in model.tokenizer.text(FOREIGN))
    say(FOREIGN)
    parts = [chunk.choices[0].delta.content or "" for chunk in ask(client, "hello", tools=[], stream=True)]
    assert "".join(parts) == FOREIGN and len(parts) > 8


def test_a_stop_and_a_token_limit_end_the_text(client, say):
    say("one two three four")
    [stopped] = ask(client, "count", tools=[], stop=["o th"]).choices
    assert (stopped.message.content, stopped.finish_reason) == ("one tw", "stop")
    cut = ask(client, "count", tools=[], max_completion_tokens=2)
    assert (cut.choices[0].finish_reason, cut.usage.completion_tokens) == ("length", 2)
    plan = ask(client, BOTH, max_tokens=2)
    assert plan.choices[0].finish_reason == "length" and not calls_of(plan) and plan.usage.prompt_tokens


def test_tool_choice(client):
    joke, heat = "tell me a joke about tea", {"type": "function", "function": {"name": "set_heat"}}
    some = {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [heat]}}
    assert not calls_of(ask(client, joke, max_tokens=9)) and calls_of(ask(client, joke, tool_choice="required"))
    assert not calls_of(ask(client, BOTH, tool_choice="none", max_tokens=9))
    assert calls_of(ask(client, BOTH, tool_choice=heat)) == LIT_AND_WARM[1:]
    assert {name for name, _ in calls_of(ask(client, BOTH, tool_choice=some))} <= {"set_heat"}


def test_a_response_format_is_enforced(client):
    class Verdict(pydantic.BaseModel):
        warm: bool
        level: int = pydantic.Field(ge=1, le=3)

    messages = [{"role": "user", "content": "is it warm?"}]
    assert (
        client.chat.completions.parse(model="any", messages=messages, response_format=Verdict).choices[0].message.parsed
    )
    unique = {"type": "array", "items": {"const": FOREIGN}, "minItems": 2, "maxItems": 2}
    form = {"type": "json_schema", "json_schema": {"name": "pair", "schema": unique}}
    assert json.loads(ask(client, "two", tools=[], response_format=form).choices[0].message.content) == [FOREIGN] * 2
    unique["uniqueItems"] = True
    with pytest.raises(openai.UnprocessableEntityError, match="does not fit response_format"):
        ask(client, "two", tools=[], response_format=form)


def test_sampling_follows_its_seed_and_settings(client, model):
    def text(**options):
        return ask(client, "say something", tools=[], max_tokens=12, **options).choices[0].message.content

    assert text(temperature=1, seed=1) == text(temperature=1, seed=1) != text(temperature=1, seed=2)
    assert text(temperature=1, top_p=0) == text() == text(temperature=0)
    assert text(logit_bias={model.tokenizer.text("z")[0]: 100}) == "z" * 12


def test_any_order_or_subset_of_tools_uses_the_stored_kv(client, served):
    whole = ask(client, BOTH, tools=HOME[::-1])
    assert calls_of(whole) == LIT_AND_WARM
    for tools in (HOME[1::-1], HOME[:2]):
        part = ask(client, BOTH, tools=tools)
        assert calls_of(part) == LIT_AND_WARM and prefilled(part) == prefilled(whole)
    assert served.toolsets.of(workloads.HOME_TOOLS[:2]) is served.toolsets.of(workloads.HOME_TOOLS[1::-1])
    assert {name for name, _ in calls_of(ask(client, "call Gus", tools=HOME[:2], tool_choice="required"))} <= {
        "light_on",
        "set_heat",
    }


def test_new_and_changed_tools_compile_into_a_bounded_cache(client, served):
    heat = workloads.tool("heat", "Heat the oven.", oven={"enum": ["top", "low"]})  # the bundle's word for set_heat
    first, second = (ask(client, "heat the top oven", tools=offered(heat), tool_choice="required") for _ in range(2))
    assert calls_of(first)[0] == ("heat", {"oven": "top"}) and prefilled(second) < prefilled(first) - 20
    assert first.usage.prompt_tokens_details.cached_tokens >= len(served.session.renderer.static)
    for least in range(40, 80):
        changed = workloads.tool("set_heat", degrees={"const": least}, why={"type": ["string", "null"]})
        reply = ask(client, "set the heat to 21", tools=offered(changed), tool_choice="required")
        assert calls_of(reply)[0][1].keys() == {"degrees", "why"} and calls_of(reply)[0][1]["degrees"] == least
    assert len(served.toolsets.cached) == 32


def test_a_system_prompt_that_starts_with_the_time_costs_only_that_line(client, served):
    rules = "You look after a small house by the canal, and you are always polite. " * 8
    first, second = (
        ask(client, {"role": "system", "content": f"It is 10:0{minute}. {rules}"}, BOTH) for minute in (1, 2)
    )
    assert calls_of(first) == calls_of(second) == LIT_AND_WARM
    assert first.usage.prompt_tokens_details.cached_tokens >= len(served.session.renderer.static)
    assert prefilled(second) < prefilled(ask(client, BOTH)) + 12 < prefilled(first)


def test_an_agent_frameworks_own_loop_carries_out_a_plan(client):
    house, provider = workloads.House(), OpenAIProvider(base_url=str(client.base_url), api_key="none")
    agent = pydantic_ai.Agent(OpenAIChatModel("home", provider=provider), tools=house.tools, instructions="Be brief.")
    assert agent.run_sync("call Gus").output == "Done: dial (number Gus)." and house.done == [("dial", "Gus's phone")]

    class Report(pydantic.BaseModel):
        fine: bool

    assert isinstance(agent.run_sync("call Ada", output_type=Report).output, Report) and len(house.done) == 2
