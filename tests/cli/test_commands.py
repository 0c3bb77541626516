import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from agentx.artifacts.bundle.reader import Bundle, blob_path
from workloads import HOME_TOOLS, HOME_TRACES

STATS = {"seconds", "prefill_seconds", "decode_seconds", "prompt_tokens", "cached_tokens", "output_tokens", "steps"}


def test_check_prints_the_native_format(agentx, home):
    files = ["--tools", home["tools"], "--traces", home["traces"][0]]
    wanted = {"tools": [each.to_json() for each in HOME_TOOLS], "traces": [each.to_json() for each in HOME_TRACES]}
    assert json.loads(agentx("check", *files, "--json").out) == wanted
    assert "less reliably: feed_fish" in agentx("check", *files).err


def test_build_reports_progress_and_a_summary(agentx, home, gguf, tmp_path):
    ran = agentx("build", "--tools", home["tools"], "--traces", home["traces"][0], "--model", gguf, "--out", tmp_path)
    assert ran.status == 0 and "Computing KV" in ran.err
    assert all(words in ran.out for words in ("light_on, set_heat", "next  ", "of KV", "with spliced ones"))


def test_inspect_gives_the_id_the_tools_and_the_models_file(agentx, bundle, gguf):
    facts = json.loads(agentx("inspect", bundle, "--json").out)
    assert facts["id"] == Bundle(bundle).id and facts["tools"] == [each.name for each in HOME_TOOLS]
    assert facts["kv_bytes"] > 0 and Path(facts["model_file"]).read_bytes() == gguf.read_bytes()


def test_plan_prints_calls_and_stats(agentx, bundle):
    line = json.loads(agentx("plan", bundle, "make it 27 degrees", "--json").out)
    assert line["calls"] == [{"name": "set_heat", "arguments": {"degrees": 27}}] and set(line["stats"]) == STATS
    assert agentx("plan", bundle, "call Gus").out == '1. find_person(name="Gus")\n2. dial(number="$1.phone")\n'
    assert agentx("plan", bundle, "who invented rain").out == "No tool applies.\n"


def test_the_prompt_is_shown_as_loaded_and_prefilled_and_control_codes_as_text(agentx, bundle):
    ran = agentx("plan", bundle, "make it 27 degrees \x1b[2J[bold]", "--show-prompt")
    loaded, prefilled = ran.out.split("--- prefilled")
    assert "Feed the fish" in loaded and "27 degrees \\u001b[2J[bold]" in prefilled and "\x1b" not in ran.out


def test_a_batch_goes_on_after_a_failure_and_reads_only_request_history_and_context(agentx, bundle, tmp_path):
    lines = [
        json.dumps({"request": "call Gus", "calls": "ignored", "history": [{"role": "user", "content": "EARLIER"}]}),
        "{broken",
        json.dumps({"request": "word " * 9000}),
        json.dumps({"request": "who invented rain", "context": "AT NOON", "answer": "IGNORED"}),
    ]
    (tmp_path / "batch.jsonl").write_text("\n".join(lines))
    ran = agentx("plan", bundle, "--batch", tmp_path / "batch.jsonl", "--json", "--show-prompt")
    first, broken, long, last = map(json.loads, ran.out.splitlines())
    assert ran.status == 0 and "EARLIER" in first["prompt"]["prefilled"] and "IGNORED" not in ran.out
    assert "AT NOON" in last["prompt"]["prefilled"]
    assert "line 2: not valid JSON" in broken["error"] and "context" in long["error"] and "calls" not in long
    assert last["calls"] == []


def test_a_plan_at_the_token_limit_is_an_error(agentx, bundle):
    ran = agentx("plan", bundle, "call Gus", "--max-tokens", 3, "--json")
    assert ran.status == 2 and "token limit of 3" in json.loads(ran.out)["error"]


def test_eval_scores_and_gates(agentx, bundle, tests_file):
    scores = json.loads(agentx("eval", bundle, "--traces", tests_file, "--json").out)
    assert (scores["accuracy"], scores["tool_accuracy"], scores["graph_accuracy"]) == (0.5, 1, 1)
    assert agentx("eval", bundle, "--traces", tests_file, "--min-accuracy", 0.5).status == 0
    ran = agentx("eval", bundle, "--traces", tests_file, "--min-accuracy", 0.6, "--show-wrong")
    assert ran.status == 1 and "wanted set_heat(degrees=8)" in ran.out


def test_an_unknown_drafter_is_refused_and_a_known_one_changes_no_plan(agentx, spliced):
    assert 'no drafter "psychic"' in agentx("plan", spliced, "call Gus", "--drafters", "psychic").err
    assert agentx("plan", spliced, "call Gus", "--drafters", "trigram").out == agentx("plan", spliced, "call Gus").out


def test_verify_lists_all_damage(agentx, copy):
    assert agentx("verify", copy).status == 0
    manifest = Bundle(copy).manifest
    os.truncate(blob_path(copy, manifest.drafts), 10)
    blob_path(copy, manifest.tools).write_bytes(b" " * manifest.tools.size)
    ran = agentx("verify", copy)
    assert ran.status == 1 and "drafts blob" in ran.err and "tools blob" in ran.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check"], "--tools"),
        (["check", "--tools", "absent.json"], "absent.json: No such file"),
        (["plan", "absent.bundle", "hello"], "absent.bundle: no such bundle"),
        (["plan", "absent.bundle"], "either a request"),
        (["verify", "absent.bundle"], "no such bundle"),
        (["bench", "absent.bundle", "--traces", "t", "--rows", "hot"], 'no row "hot"'),
    ],
)
def test_bad_usage_exits_with_2_and_prints_only_the_cause(agentx, arguments, cause):
    ran = agentx(*arguments)
    assert (ran.status, ran.out) == (2, "") and cause in ran.err


def test_help_imports_nothing_heavy():
    ran = subprocess.run([sys.executable, "-X", "importtime", "-m", "agentx.cli.main", "--help"], capture_output=True)
    assert b"bench" in ran.stdout
    assert [name for name in (b"numpy", b"llama_cpp", b"sklearn", b"jsonschema") if name in ran.stderr] == []
