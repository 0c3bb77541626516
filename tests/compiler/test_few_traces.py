"""Bundles of many tools, of no traces, and of schemas that the grammar cannot hold."""

from itertools import product

import pytest

import workloads
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import PlanError
from agentx.artifacts.records import Missing
from agentx.compiler import build
from agentx.compiler.data import corpus
from agentx.runtime import load
from workloads import HOME_TOOLS, HOME_TRACES, tool, trace

MANY = [
    tool(f"{verb}_{thing}", f"{verb.title()} the {thing}.\nOnly {thing} {verb} does so.", level={"enum": [1, 2]})
    for verb, thing in product(["open", "close", "paint", "clean", "measure"], workloads.ROOMS)
]


@pytest.fixture
def built(tmp_path, gguf):
    def make(tools, traces=(), **options):
        inputs = workloads.write(tmp_path / "inputs", tools, traces)
        return build(**inputs, model=gguf, out=tmp_path / "bundle", threads=1, **options)

    return make


def test_without_traces_the_requests_words_choose_the_tools_and_the_values(built):
    with load(built(HOME_TOOLS), threads=1) as agent:
        calls = agent.plan("feed the fish in the aquarium and then set the thermostat to 21").calls
    assert [(call.name, call.arguments) for call in calls] == [("feed_fish", {}), ("set_heat", {"degrees": 21})]


@pytest.mark.parametrize("options", [{}, {"budget": "150kB"}, {"exact": True}])
def test_a_list_too_long_for_the_context_becomes_an_index_and_tool_descriptions(built, warnings, options):
    folder = built(MANY, context_size=700, **options)
    manifest = Bundle(folder).manifest
    stored = sum(bool(card.kv) for card in manifest.layout.descriptions)
    assert manifest.style["tool_list"] == "index" and "Paint the" not in manifest.prompt_format.system
    assert stored == 0 if "exact" in options else 0 < stored < 30 if options else stored == 30
    with load(folder, threads=1) as agent:
        first, again, uncached = (agent.plan("measure the porch", cache=cache) for cache in (True, True, False))
    assert first.missing == again.missing == uncached.missing == Missing("measure_porch", ("level",))
    assert "Only porch measure does so" in again.loaded_prompt and "Only garage open" not in again.loaded_prompt
    assert ("Only porch measure" in first.prefilled_prompt) == bool(options) and warnings() == []


def test_tool_descriptions_work_beside_a_prior(built):
    with load(built(HOME_TOOLS, HOME_TRACES, tool_list="index"), threads=1) as agent:
        plan = agent.plan("make it 27 degrees")
    assert plan.calls[0].arguments == {"degrees": 27} and "Set the thermostat" in plan.loaded_prompt


def test_a_call_that_breaks_a_rule_beyond_the_grammar_is_decoded_again_or_reported(built):
    heat = tool("set_heating", "Set the heating.", required=["mode"], mode={"const": "heat"}, level={"enum": [17]})
    heat.parameters.update({"if": {"required": ["mode"]}, "then": {"required": ["level"]}})
    twice = tool("pair_socks", "Pair socks.", ids={"items": {"const": 1}, "minItems": 2, "uniqueItems": True})
    with load(built([heat, twice]), threads=1) as agent:
        plan = agent.plan("set the heating")
        assert plan.calls[0].arguments == {"mode": "heat", "level": 17} and "mistake" in plan.prefilled_prompt
        with pytest.raises(PlanError, match="non-unique"):
            agent.plan("pair socks")


def test_of_very_many_traces_each_tool_keeps_some(monkeypatch):
    monkeypatch.setattr(corpus, "MAX_EXAMPLES", 40)
    common = [trace(f"heat {n}", ("set_heat", {"degrees": 9})) for n in range(900)]
    kept = corpus.Corpus.of(HOME_TOOLS, [*common, trace("fish", ("feed_fish", {})), trace("hm")]).traces
    assert len(kept) == 40 and {"fish", "hm"} < {each.request for each in kept}


def test_the_estimate_is_near_the_size_of_the_kv(checked, built, tmp_path, gguf):
    manifest = Bundle(built(MANY, context_size=700)).manifest
    guess = checked("--tools", tmp_path / "inputs/tools.json", "--model", gguf, "--context-size", 700)["estimate"]
    assert manifest.kv_bytes <= guess["kv_bytes"] < 1.3 * manifest.kv_bytes
    assert guess["static_tokens"] == manifest.layout.prefixes[0].tokens and guess["memory_bytes"] > gguf.stat().st_size
