import json
import random

import pytest

import tiny
import workloads
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.records import Tool
from workloads import BREW, HOME_TOOLS, HOME_TRACES, flags, tool


@pytest.fixture
def diff(agentx, spliced, tmp_path):
    def run(tools, traces=(), *options):
        ran = agentx("diff", spliced, *flags(workloads.write(tmp_path / "today", tools, traces)), *options)
        return (ran.status, json.loads(ran.out)) if "--json" in options else ran

    return run


def shuffled(value, draw):
    if isinstance(value, dict):
        return {key: shuffled(value[key], draw) for key in draw.sample(list(value), len(value))}
    return draw.sample(value, len(value)) if isinstance(value, list) else value


@pytest.mark.parametrize("seed", range(3))
def test_another_order_of_tools_keys_and_traces_is_no_drift(diff, seed):
    draw = random.Random(seed)
    tools = [Tool.from_json(shuffled(each.to_json(), draw)) for each in shuffled(HOME_TOOLS, draw)]
    status, found = diff(tools, shuffled(HOME_TRACES * 2, draw), "--json")
    assert (status, found["rebuild"], found["cost"]["kind"]) == (0, False, "none")


def test_added_removed_and_changed_tools_are_listed_with_their_misfits_and_cost(diff):
    colder = tool("set_heat", "Set the heating.", degrees={"type": "integer", "minimum": 5, "maximum": 22})
    status, found = diff([HOME_TOOLS[0], colder, *HOME_TOOLS[2:4], BREW], (), "--json")
    changed = {"set_heat": ["description", "argument degrees changed"]}
    assert status == 1 and found["tools"] == {"added": ["brew_coffee"], "removed": ["feed_fish"], "changed": changed}
    assert sorted(each["request"] for each in found["misfits"]) == ["make it 23 degrees", "set the heat to 23"]
    assert found["traces"] is None and found["coverage"]["now"] < found["coverage"]["then"]
    cost = found["cost"]
    assert cost["kind"] == "incremental" and 0 < cost["tokens"] < cost["stored_tokens"] / 2


def test_new_traces_make_a_rebuild_due(diff):
    status, found = diff(HOME_TOOLS, [*HOME_TRACES[2:], workloads.trace("hi there")], "--json")
    assert status == 1 and found["traces"] == {"differ": True, "added": 1, "removed": 2}


def test_instructions_model_and_redaction_call_for_a_full_build(diff, gguf, checkpoint, save, tmp_path):
    assert diff(HOME_TOOLS, (), "--model", gguf).status == 0
    other = tiny.checkpoint(tmp_path / "other", seed=1)
    for options in (
        ["--instructions", save("a.txt", "Be brief.")],
        ["--model", other],
        ["--redact"],
        ["--budget", "1GB"],
    ):
        status, found = diff(HOME_TOOLS, (), "--json", *options)
        assert status == 1 and found["cost"]["kind"] == "full" and len(found["others"]) == 1


def test_the_model_is_not_read_and_another_engine_release_is_drift(agentx, copy, today, home):
    (copy / Bundle(copy).manifest.model.path).unlink()
    ran = agentx("diff", copy, *flags(today))
    assert ran.status == 1 and "tool added    brew_coffee" in ran.out and "coverage" in ran.out
    manifest = copy / "manifest.json"
    manifest.write_text(manifest.read_text().replace(Bundle(copy).manifest.inputs.engine, "llama.cpp 0.0.1"))
    found = json.loads(agentx("diff", copy, *flags(home), "--json").out)
    assert found["others"]["engine"]["then"] == "llama.cpp 0.0.1" and found["cost"]["kind"] == "incremental"


def test_markdown_shows_names_as_text(diff):
    ran = diff([*HOME_TOOLS, tool("<b>`x`</b> @all")], (), "--markdown")
    assert ran.out.startswith("### agentx: A rebuild of `") and "- **Tool added** `` <b>`x`</b> @all ``" in ran.out
