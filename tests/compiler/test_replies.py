"""The user's reply templates and those that are learnt, from the files to what the agent says."""

import json
import random
from dataclasses import replace

import pytest

import workloads
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.records import Call, Missing, Request, Trace
from agentx.compiler import build
from agentx.compiler.config.recipe import Recipe
from agentx.runtime import load
from agentx.runtime.replies.replies import Replies
from agentx.runtime.values.gaps import Gap
from workloads import HOME_TOOLS, HOME_TRACES, House, tool

TEXT = {"type": "string"}
TIMER = tool("set_timer", "Start a timer.", required=["minutes"], minutes={"type": "integer"}, label=TEXT)
LAMP = tool("set_lamp", "Switch a lamp.", room=TEXT, on={"type": "boolean"})
TOOLS = [TIMER, LAMP, tool("list_events", day=TEXT), tool("find_person", name=TEXT), tool("dial", number=TEXT)]
OWN = """
tools:
  set_timer:
    reply: "Temporizador de {{ minutes }} minutos{% if label %} para {{ label }}{% endif %}."
    confirmation: poner {{ minutes }} minutos
    questions:
      minutes: ¿Cuántos minutos{% if label %} para {{ label }}{% endif %}?
  list_events: "Primero: {{ result[0].title }}"
  dial: {de: "Ich rufe {{ names.number }} an."}
phrases:
  thanks: De nada.
  best_guess: ¿Quieres {{ calls }}?
  impossible: No puedo usar {{ said }}.
"""


@pytest.fixture
def replies_of(tmp_path):
    def read(traces=(), **options):
        job = Recipe(**workloads.write(tmp_path, TOOLS, traces), **options).job()
        return Replies(job.replies, job.tools), job.replies

    return read


def said(replies, *calls, request="do it"):
    return " ".join(part.text for part in replies.parts(Request(request, made=calls)))


def timer(minutes, answer="", request="a timer of {}", **more):
    return Trace(
        request.format(minutes), (Call("set_timer", {"minutes": minutes}, **more),), answer=answer.format(minutes)
    )


def person(name):
    return Call("find_person", {"name": name}, {"phone": f"555-01{len(name)}{ord(name[0]) % 10}"})


DIAL = Call("dial", {"number": "$1.phone"})


def test_the_users_templates_come_first_in_any_language(replies_of, save):
    replies, _ = replies_of([timer(n, "Timer set for {} minutes.") for n in (5, 8)], replies=save("r.yaml", OWN))
    assert said(replies, Call("set_timer", {"minutes": 9})) == "Temporizador de 9 minutos."
    assert said(replies, Call("set_timer", {"minutes": 9, "label": "{{ 1 }}"})).endswith("para {{ 1 }}.")
    assert said(replies, person("Gus"), DIAL, request="Ruf bitte Gus an") == "Ich rufe Gus an."
    assert said(replies, person("Gus"), DIAL) == "Done: dial (number Gus)."
    assert replies.courtesy(Request("¡Gracias!")) == "De nada."
    assert replies.confirmation([Call("set_timer", {"minutes": 9})], "x") == "¿Quieres poner 9 minutos?"
    question = replies.question(TIMER, {"label": "té"}, [Gap("minutes", "mil")], "x")
    assert question == "No puedo usar mil. ¿Cuántos minutos para té?"


def test_a_template_that_does_not_fit_the_result_gives_way(replies_of, save, warnings):
    replies, _ = replies_of(replies=save("r.yaml", OWN))
    assert said(replies, Call("list_events", {"day": "May"}, [{"title": "tea"}])) == "Primero: tea."
    assert said(replies, Call("list_events", {"day": "May"}, [])) == "Events for May: nothing was found."
    assert "gives way to the default" in warnings()[-1]
    assert "no battery" in said(replies, Call("set_timer", {"minutes": 9}, {"error": "no battery"}))


@pytest.mark.parametrize(
    "result", [{"sent": False}, {"status": "not_found"}, {"result": "No such timer"}, "Permission denied", "启动失败"]
)
def test_the_users_template_claims_no_success_that_the_result_may_deny(replies_of, save, result):
    replies, _ = replies_of(replies=save("r.yaml", OWN))
    assert "Temporizador" not in said(replies, Call("set_timer", {"minutes": 5}, result))


def test_a_template_does_not_take_the_empty_list_beside_an_error_for_news(replies_of, save):
    own = {"tools": {"list_events": "{% for each in result.items %}{{ each }}{% else %}You are free{% endfor %}"}}
    replies, _ = replies_of(replies=save("r.json", own))
    assert said(replies, Call("list_events", {"day": "May"}, {"items": []})) == "You are free."
    assert "offline" in said(replies, Call("list_events", {"day": "May"}, {"items": [], "error": "offline"}))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("tools: {set_timr: x}", 'r.yaml, tools: there is no tool "set_timr". Is it "set_timer"?'),
        ("set_timer: x", 'r.yaml: there is no key "set_timer". There are: phrases, tools'),
        ('tools: {set_timer: "{{ minute }}"}', 'tools.set_timer: there is no variable "minute". Is it "minutes"?'),
        ("tools: {set_timer: {questions: {hours: x}}}", 'tools.set_timer.questions: there is no argument "hours"'),
        ('tools: {set_timer: {reply: {en: "{% if %}"}}}', "tools.set_timer.reply.en: not a valid template"),
        ("tools: {set_timer: {reply: {fr: x}}}", 'there is no language "fr"'),
        ('tools: {set_timer: {confirmation: "{{ result }}"}}', 'there is no variable "result"'),
        ('tools: {set_timer: "{{ names.minuts }}"}', 'there is no argument "minuts". Is it "minutes"?'),
        ('tools: {list_events: "{{ day|date }}"}', 'the filter "date" needs a format'),
        ("tools: {set_timer: 5}", "a template must be a string, not a number"),
        ("tools:\n  set_timer: {{ minutes }}", 'line 2: a key must be text. Put a template that starts with "{{" in'),
        ("phrases: {thank: x}", 'there is no phrase "thank". Is it "thanks"?'),
        ("phrases: []", "r.yaml, phrases: this must be an object"),
        ("- 1\n- 2", "holds one object"),
        ("", "holds one object"),
    ],
)
def test_a_bad_file_is_refused_with_the_place(refused, save, tmp_path, text, error):
    found = refused("--tools", workloads.write(tmp_path, TOOLS)["tools"], "--replies", save("r.yaml", text))
    assert error in " ".join(found.split())


def test_a_wording_is_learnt_for_calls_of_its_shape_and_language(replies_of):
    traces = [timer(n, "Timer set for {} minutes.") for n in (5, 8)]
    traces += [timer(n, "Der Timer läuft {} Minuten.", "Stell einen Timer auf {}") for n in (5, 8)]
    traces += [timer(n, "计时{}分钟。", "定时{}分钟") for n in (5, 8, 9)]
    traces += [Trace(f"call {name}", (person(name), DIAL), answer=f"Calling {name}.") for name in ("Ada", "Emil")]
    replies, learnt = replies_of(traces)
    call = Call("set_timer", {"minutes": 30})
    assert said(replies, call) == "Timer set for 30 minutes."
    assert said(replies, call, request="Stell bitte einen Timer") == "Der Timer läuft 30 Minuten."
    assert said(replies, call, request="定时") == "计时30分钟。"
    assert said(replies, person("Gus"), DIAL) == "Calling Gus."
    assert said(replies, Call("set_timer", {"minutes": 1})) == "I set the timer: 1 minute."
    assert "busy" in said(replies, replace(call, result="busy"))
    assert replies_of(random.Random(0).sample(traces, len(traces)) + traces[:1])[1] == learnt


def test_a_wording_holds_only_for_the_flags_and_results_that_it_was_seen_with(replies_of):
    lamps = [Call("set_lamp", {"room": room, "on": True}) for room in ("hall", "study")]
    lists = [Call("list_events", {"day": day}, [{"title": day[::-1]}]) for day in ("abc", "xyz")]
    traces = [Trace(f"do {c.arguments}", (c,), answer=f"The {c.arguments['room']} is lit.") for c in lamps]
    traces += [Trace(f"do {c.arguments}", (c,), answer=f"You have {c.result[0]['title']}.") for c in lists]
    replies, _ = replies_of(traces)
    assert said(replies, Call("set_lamp", {"room": "attic", "on": True})) == "The attic is lit."
    assert said(replies, Call("set_lamp", {"room": "attic", "on": False})) == "I set the lamp: room attic, off."
    assert said(replies, Call("list_events", {"day": "May"}, [{"title": "tea"}])) == "You have tea."
    assert said(replies, Call("list_events", {"day": "May"}, [])) == "Events for May: nothing was found."
    assert "golf" in said(replies, Call("list_events", {"day": "May"}, [{"title": "tea"}, {"title": "golf"}]))


@pytest.mark.parametrize(
    "traces",
    [
        [timer(5, "Timer set for {} minutes.")],
        [timer(n, "It rings at 4 pm.") for n in (5, 8, 9)],
        [timer(n, "It rings tomorrow, after {} minutes.") for n in (5, 8, 9)],
        [timer(n, "It runs {} minutes, Noor.") for n in (5, 8, 9)],
        [timer(n, "{} minutes for the eggs.", "time the eggs for {}") for n in (5, 8)],
        [timer(n, "{{{{ label }}}} runs {} minutes.") for n in (5, 8)],
        [timer(n, "It is a long one.", result={"left": n * 60}) for n in (5, 8, 9)],
        [timer(n, "A short timer." if n < 9 else "A long timer.") for n in (5, 8, 50, 80)],
    ],
    ids=["one trace", "a number", "a date", "a name", "the request's words", "code", "a hidden result", "rivals"],
)
def test_a_wording_that_could_be_false_is_not_learnt(replies_of, traces):
    assert not replies_of(traces)[1].replies


def test_no_private_text_gets_into_a_template(replies_of):
    secret = [timer(n, "It runs {} minutes, says help@corp.example.") for n in (5, 8, 9)]
    calls = [
        Trace(f"call {number}", (Call("dial", {"number": number}),), answer=f"Ringing {number}.")
        for number in ("555-0123", "555-0124")
    ]
    assert len(replies_of(secret + calls)[1].replies) == 2
    assert [each.text for each in replies_of(secret + calls, redact=True)[1].replies] == ["Ringing {{ number }}."]
    assert not replies_of(calls, redact_pattern="Ringing")[1].replies


def test_a_question_is_learnt_unless_it_has_words_of_its_own_request(replies_of):
    minutes = Missing("set_timer", ("minutes",))
    traces = [Trace("time the eggs", answer="How long for the eggs?", missing=minutes)]
    assert not replies_of(traces)[1].questions
    replies, _ = replies_of([*traces, Trace("set a timer", answer="For how long?", missing=minutes)])
    assert replies.question(TIMER, {}, [Gap("minutes")], "a timer please") == "For how long?"
    assert replies.question(TIMER, {}, [Gap("minutes", "900", maximum=60)], "a timer of 900") == (
        'I cannot use "900". It can be at most 60. For how long?'
    )


@pytest.mark.parametrize("name", ["bundle", "trained"])
def test_new_templates_are_drift_and_change_nothing_else(request, agentx, home, save, tmp_path, name):
    old = request.getfixturevalue(name)
    file = save("r.json", {"tools": {"light_on": "Luz: {{ room }}."}})
    ran = agentx("diff", old, "--replies", file, "--json")
    found = json.loads(ran.out)
    assert (ran.status, list(found["others"]), found["due"]) == (1, ["replies"], "rebuild")
    assert (found["cost"]["kind"], found["cost"]["tokens"], found["cost"]["training_tokens"]) == ("incremental", 0, 0)
    new = build(**home, replies=file, previous=old, out=tmp_path / "new", threads=1)
    assert Bundle(new).manifest.blobs.keys() - Bundle(old).manifest.blobs.keys() == {"replies"}
    assert Bundle(new).manifest.blobs.items() >= Bundle(old).manifest.blobs.items()
    assert agentx("diff", new, *workloads.flags(home)).status == agentx("verify", new).status == 0
    with load(new, threads=1) as agent:
        assert agent.run("switch on the attic light", House().tools).answer == "Luz: attic."


def test_a_rebuild_inherits_templates_and_new_answers_are_drift(agentx, bundle, save, tmp_path):
    def answered(trace):
        is_heat = [call.name for call in trace.calls] == ["set_heat"]
        return replace(trace, answer=f"It will be {trace.calls[0].arguments['degrees']} degrees.") if is_heat else trace

    files = workloads.write(tmp_path / "answered", HOME_TOOLS, map(answered, HOME_TRACES))
    assert list(json.loads(agentx("diff", bundle, *workloads.flags(files), "--json").out)["others"]) == ["replies"]
    own = save("r.json", {"tools": {"light_on": "Luz.", "feed_fish": "Blub."}})
    first = build(**files, replies=own, previous=bundle, out=tmp_path / "first", threads=1)
    fewer = workloads.write(tmp_path / "fewer", HOME_TOOLS[:-1])
    second = build(**fewer, previous=first, out=tmp_path / "second", threads=1)
    assert list(Bundle(second).replies.own.tools) == ["light_on"]
    assert "template of set_heat: It will be {{ degrees }} degrees." in agentx("inspect", second, "--text").out
