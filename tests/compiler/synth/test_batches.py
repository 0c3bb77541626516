"""`agentx synth` through batch files: what the prompts ask for, and what is kept of the answers."""

import json
import re
from itertools import product

import pytest

import workloads
from workloads import tool, trace

TOOLS = [
    tool("wake", "Set a wake-up call.", ["room"], room={"type": "integer"}, day={"type": "string", "format": "date"}),
    tool("note", "Write a note.", ["text"], text={"type": "string"}, urgent={"type": "boolean"}),
    tool("find", "Find a guest. Returns {room}.", name={"type": "string"}),
    tool("query", "Run SQL.", sql={"type": "string"}),
]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def answer(*written, number=1, of=1, finish="stop"):
    choice = {"message": {"content": "\n".join(written)}, "finish_reason": finish}
    body = {"model": "big", "choices": [choice], "usage": {"completion_tokens": 7}}
    return {"custom_id": f"agentx-{number}-of-{of}", "response": {"status_code": 200, "body": body}, "error": None}


@pytest.fixture
def tools(tmp_path):
    return workloads.write(tmp_path, TOOLS)["tools"]


@pytest.fixture
def prompts(agentx, tools, tmp_path):
    def write(*flags):
        ran = agentx("synth", "--tools", tools, "--batch-out", out := tmp_path / "prompts.jsonl", *flags)
        assert ran.status == 0, ran.err
        return [line["body"]["messages"][-1]["content"] for line in lines(out)]

    return write


@pytest.fixture
def taken(agentx, tools, save):
    def take(*answers, flags=("--per-tool", 1)):
        out = save("made.jsonl")
        ran = agentx(
            "synth", "--tools", tools, "--batch-in", save("answers.jsonl", *answers), "--out", out, "--json", *flags
        )
        assert ran.status == 0, ran.err
        return lines(out), json.loads(ran.out), ran.err

    return take


def test_a_batch_has_openais_shape_and_states_its_tokens(agentx, tools, tmp_path):
    out = tmp_path / "prompts.jsonl"
    stated = json.loads(agentx("synth", "--tools", tools, "--batch-out", out, "--model", "big", "--json").out)
    batch = lines(out)
    assert {(each["method"], each["url"], each["body"]["model"]) for each in batch} == {
        ("POST", "/v1/chat/completions", "big")
    }
    assert (
        len({each["custom_id"] for each in batch})
        == len({json.dumps(each["body"]) for each in batch})
        == stated["prompts"]
    )
    assert stated["requests"] == 2000 and 50_000 < stated["output_tokens"] < 100_000
    assert json.loads(agentx("synth", "--tools", tools, "--dry-run", "--json").out) == stated


def test_the_curriculum_has_each_kind_in_each_language_and_shows_redacted_seeds(prompts, save):
    seeds = save("seeds.jsonl", trace("note ada@corp.test", ("note", {"text": "ada@corp.test"})).to_json())
    texts = prompts("--total", 600, "--language", "German", "--language", "French", "--traces", seeds, "--redact")
    for language in ("German", "French"):
        own = "\n".join(text for text in texts if f"speak {language}." in text)
        kinds = dict(re.findall(r"## ([\w-]+): (\d+)", own)).keys()
        assert kinds >= {
            "indirect",
            "look-alike",
            "several",
            "reference",
            "follow-up",
            "missing",
            "negation",
            "unserved",
        }
        assert sum(map(int, re.findall(r"## [\w-]+: (\d+)", own))) == pytest.approx(300, abs=3)
    assert all("@example.com" in text and "corp.test" not in text for text in texts)


def test_tools_that_the_seeds_use_together_are_combined_first(agentx, tmp_path):
    many = [tool(f"tool_{letter}", f"Do {letter}.") for letter in "abcdefgh"]
    inputs = workloads.write(tmp_path, many, [trace(f"both {n}", ("tool_a", {}), ("tool_h", {})) for n in range(3)])
    agentx("synth", *workloads.flags(inputs), "--batch-out", out := tmp_path / "prompts.jsonl", "--total", 200)
    assert "first or last, with tool_h, " in lines(out)[0]["body"]["messages"][-1]["content"]


def test_a_trace_must_fit_its_schema_and_its_own_words(taken):
    kept, result, _ = taken(
        answer(
            '{day} = Friday -> "2026-03-14" | tomorrow -> "2026-03-12"',
            "## indirect",
            "four eleven has a flight {day} => wake(room=411, {day})",
            "wake room 12 => wake(room=21)",
            'jot down milk => note(text="buy milk")',
            'wake the guest => wake(room="5")',
            "wake 7 some day => wake(room=7, day=?)",
            'wake Ada => find(name="Ada"); wake(room="$1.room")',
            'get Bo up => find(name="Bo"); wake(room="$1.number")',
            "an urgent note => note(text=?, urgent=true)",
            *(f'count the {each} => query(sql="SELECT count(*) FROM {each}")' for each in ("rooms", "notes", "beds")),
        )
    )
    assert [(each["request"], each["kind"]) for each in kept[:3]] == [
        ("four eleven has a flight tomorrow", "indirect"),
        ("wake Ada", "reference"),
        ("an urgent note", "missing"),
    ]
    assert "2026-03-11" in kept[0]["context"] and "context" not in kept[1] and kept[2]["given"] == {"urgent": True}
    assert [each["calls"][0]["name"] for each in kept[3:]] == ["query"] * 3
    assert sorted(result["dropped"].values()) == [1, 2, 2] and {each["generated_by"] for each in kept} == {"big"}
    coverage = result["coverage"]
    assert coverage["arguments"]["wake"] == {"room": 2, "day": 1} and "note.text" in coverage["unseen"]


def test_a_bad_answer_costs_that_answer_only(taken):
    kept, result, warned = taken(
        answer("wake 1 => wake(room=1)", "wake 2 and 3 => wake(room=2)", of=7, finish="length"),
        '{"custom_id": "agentx-2-of-7", "response": {"bo\n',
        {"custom_id": "agentx-3-of-7", "response": None, "error": {"message": "overloaded"}},
        {"custom_id": "agentx-4-of-7", "response": {"status_code": 200, "body": {"choices": "none"}}},
        answer("I cannot help with that.", number=5, of=7),
        answer("rouse 4 now => wake(room=4)", number=6, of=7),
    )
    assert [each["request"] for each in kept] == ["wake 1", "rouse 4 now"] and result["failed"] == 5
    assert all(part in warned for part in ("answers.jsonl, line 2", "overloaded", "line 4", "no line for 1 of the 7"))


def test_the_test_split_shares_no_pattern_and_a_second_reading_adds_nothing(agentx, tools, save):
    words = product(
        ["please", "kindly", "now", "quick", "hey", "so"], ["wake", "rouse", "ring", "buzz"], ["up", "soon", "early"]
    )
    written = [f"{a} {b} {{room{end}}} {c} => wake(room={{room{end}}})" for a, b, c in words for end in ("", "2")]
    answers = save("answers.jsonl", answer("{room} = 1 | 2 | 3", *written))
    command = [
        "synth",
        "--tools",
        tools,
        "--batch-in",
        answers,
        "--out",
        out := answers.with_name("made.jsonl"),
        "--json",
    ]
    result = json.loads(agentx(*command).out)
    train, test = ({each["pattern"] for each in lines(path)} for path in (out, out.with_name("made.test.jsonl")))
    assert test and not train & test and (len(train | test), result["repeated"]) == (72, 72)
    assert json.loads(agentx(*command).out).items() >= {"kept": 0, "test": 0}.items()


def test_mixed_up_files_and_flags_are_named_and_nothing_is_overwritten(agentx, tools, prompts, save, tmp_path):
    prompts()
    own = save("own.jsonl", {"request": "mine", "calls": []})
    for flags, cause in [
        (["--batch-in", tmp_path / "prompts.jsonl", "--out", tmp_path / "x.jsonl"], "line 1: this is a prompt"),
        (["--batch-out", own], "has other lines than prompts"),
        (["--batch-in", own], "--out"),
        (["--out", own], "name one teacher"),
    ]:
        ran = agentx("synth", "--tools", tools, *flags)
        assert ran.status == 2 and cause in ran.err
    assert lines(own) == [{"request": "mine", "calls": []}]


def test_a_further_round_goes_to_the_tools_that_the_bundle_gets_wrong(agentx, home, bundle, save):
    real = save("real.jsonl", trace("make it 20 degrees", ("feed_fish", {})).to_json())
    out = real.with_name("prompts.jsonl")
    assert agentx("synth", "--tools", home["tools"], "--traces", real, "--from", bundle, "--batch-out", out).status == 0
    texts = [each["body"]["messages"][-1]["content"] for each in lines(out)]
    assert {re.search(r"write for:\n(\w+)", text)[1] for text in texts} == {"feed_fish", "set_heat"}
    assert all("make it 20 degrees => feed_fish()\n  (it planned set_heat(" in text for text in texts)


def test_a_further_round_refuses_a_bundle_for_other_tools(agentx, tools, bundle, save):
    real = save("real.jsonl", trace("wake room 7", ("wake", {"room": 7})).to_json())
    ran = agentx("synth", "--tools", tools, "--traces", real, "--from", bundle, "--dry-run")
    assert ran.status == 2 and "has none of these tools" in ran.err


def test_an_answer_that_is_cut_off_empty_or_absent_is_named(taken):
    cut = answer("wake room 7 => wake(room=7)", "wake room 8 => wa", of=3, finish="length")
    _, _, err = taken(cut, answer(number=3, of=3))
    assert "line 1: the answer was cut off" in err and "line 2: the answer is empty" in err
    assert "1 of the 3 prompts: agentx-2-of-3" in err
