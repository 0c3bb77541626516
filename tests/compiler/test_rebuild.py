import json
import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest

import workloads
from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import Call
from agentx.compiler import build
from agentx.compiler.config.recipe import Recipe
from agentx.compiler.pipeline.build import run_build
from agentx.runtime import load
from workloads import BREW, HOME_TOOLS, HOME_TRACES, flags, flip, tool


@pytest.fixture
def rebuild(tmp_path):
    def run(old, tools, traces=HOME_TRACES, **options):
        inputs, exact = workloads.write(tmp_path / "today", tools, traces), not Bundle(old).manifest.layout.pool
        return Bundle(build(**inputs, out=tmp_path / "new", previous=old, threads=1, **{"exact": exact} | options))

    return run


def stored_text(bundle):
    return b"".join(path.read_bytes() for path in bundle.root.rglob("*") if path.is_file())


def test_nothing_changed_gives_the_same_id(agentx, spliced, checkpoint, gguf, tmp_path):
    inputs = workloads.write(tmp_path / "today", HOME_TOOLS[::-1], HOME_TRACES[::-1])
    for old, model in ((spliced, gguf), (tmp_path / "new", None)):
        named = ["--model", model] if model else []
        ran = agentx("build", *flags(inputs), *named, "--splice", "--from", old, "--out", tmp_path / "new", "--json")
        assert json.loads(ran.out)["id"] == Bundle(spliced).id and "Computing" not in ran.err
    assert Bundle(tmp_path / "new").faults() == []


def test_an_added_tool_keeps_the_prefix_and_is_stated_behind_the_examples(spliced, rebuilt):
    old, new = Bundle(spliced).manifest, Bundle(rebuilt).manifest
    assert old.prompt_format == new.prompt_format and old.arbiter.blobs == new.arbiter.blobs
    assert len(set(old.layout.blobs.values()) - set(new.layout.blobs.values())) <= 2
    assert len(set(old.states) & set(new.states)) > len(old.states) / 2
    assert new.kv_bytes <= new.inputs.budget and new.revision.changed == ("brew_coffee",)
    with load(rebuilt, threads=1) as agent:
        plans = [agent.plan("brew 7 cups of coffee", **off) for off in ({}, {"cache": False}, {"exact": True})]
    assert [plan.calls for plan in plans] == [[Call("brew_coffee", {"cups": 7})]] * 3
    assert plans[0].loaded_prompt.endswith("New or changed tools:\ncoffee\n\n") and plans[1].stats.cached_tokens == 0
    assert plans[0].prefilled_prompt.startswith("brew 7")


def test_a_rebuild_is_reproducible_also_in_place_and_leaves_no_drift(agentx, today, spliced, rebuilt, tmp_path):
    place = shutil.copytree(spliced, tmp_path / "bundle")
    assert Bundle(build(**today, out=place, previous=place, exact=False, threads=2)).id == Bundle(rebuilt).id
    assert Bundle(place).faults() == [] and not any(path.is_symlink() for path in place.rglob("*"))
    assert agentx("diff", place, *flags(today)).status == 0


@pytest.mark.parametrize("kind", ["bundle", "spliced"])
def test_a_removed_tool_is_never_called_and_its_traces_are_gone(rebuild, request, kind):
    old = request.getfixturevalue(kind)
    new = rebuild(old, [each for each in HOME_TOOLS if each.name != "dial"])
    assert new.manifest.layout.prefixes[0] == Bundle(old).manifest.layout.prefixes[0]
    assert b"Cyrus" in stored_text(Bundle(old)) and b"Cyrus" not in stored_text(new)
    with load(new.root, threads=1) as agent:
        plans = [agent.plan(text) for text in ("call Ada", "dial 555", "make it 27 degrees")]
    assert not any(call.name == "dial" for plan in plans for call in plan.calls)
    assert "Removed tools: dial" in plans[2].loaded_prompt and plans[2].calls == [Call("set_heat", {"degrees": 27})]


def test_a_changed_tool_gets_its_new_arguments(rebuild, spliced):
    heat = tool("set_heat", degrees={"type": "integer"}, unit={"enum": ["c"]})

    def with_unit(call):
        return replace(call, arguments=call.arguments | {"unit": "c"}) if call.name == "set_heat" else call

    traces = [replace(each, calls=tuple(map(with_unit, each.calls))) for each in HOME_TRACES]
    new = rebuild(spliced, [heat if each.name == "set_heat" else each for each in HOME_TOOLS], traces)
    assert new.manifest.prompt_format == Bundle(spliced).manifest.prompt_format
    assert load(new.root, threads=1).plan("make it 45 degrees").calls == [
        Call("set_heat", {"degrees": 45, "unit": "c"})
    ]


def test_a_new_description_needs_no_new_prior(rebuild, spliced):
    new = rebuild(spliced, [replace(HOME_TOOLS[0], description="Let there be light."), *HOME_TOOLS[1:]])
    assert new.manifest.prior == Bundle(spliced).manifest.prior and new.tools[0].description == "Let there be light."


def test_without_traces_the_bundles_own_examples_stand_in(rebuild, spliced):
    new = rebuild(spliced, HOME_TOOLS[:4], [])
    assert new.manifest.prompt_format == Bundle(spliced).manifest.prompt_format and new.manifest.prior
    assert load(new.root, threads=1).plan("make it 27 degrees").calls == [Call("set_heat", {"degrees": 27})]


def test_what_a_rebuild_is_not_given_it_takes_from_the_bundle(agentx, checkpoint, save, tmp_path):
    traces = [workloads.trace("ring 867-5309", ("dial", {"number": "867-5309"}))]
    inputs, out = flags(workloads.write(tmp_path, HOME_TOOLS, traces)), tmp_path / "out"
    build = ["build", *inputs, "--model", checkpoint, "--out", out, "--threads", 1]
    options = ["--instructions", save("a.txt", "Be brief."), "--redact", "--exclude", "feed_*", "--quant", "f16"]
    assert agentx(*build, *options, "--bits", 8, "--budget", "1MB").status == 0
    assert "Nothing has changed" in agentx(*build, "--from", out).err and agentx("diff", out, *inputs).status == 0
    assert "a change of redaction" in agentx(*build, "--from", out, "--redact-pattern", "ring").err
    ran = agentx(*build, "--from", out)
    assert ran.status == 2 and "Pass each --redact-pattern again" in ran.err


def test_changes_that_pile_up_are_compacted_into_a_full_build(rebuild, rebuilt, today, gguf, tmp_path):
    tools = [
        *HOME_TOOLS,
        BREW,
        *(tool(f"open_{name}", f"Open the {name}.") for name in ("door", "gate", "hatch", "shed")),
    ]
    new = rebuild(rebuilt, tools).manifest
    assert new.layout.notice is None and new.revision.changed == () and "hatch" in new.prompt_format.task


def test_a_change_of_redaction_takes_nothing_over(rebuild, spliced):
    new = rebuild(spliced, HOME_TOOLS, redact_pattern="Cyrus|Dina")
    assert b"Cyrus" not in stored_text(new) and new.manifest.revision.changed == ()


def test_a_damaged_bundle_is_not_built_on(agentx, copy, bundle, home, gguf):
    flip(copy / Bundle(copy).manifest.layout.prefixes[1].kv.path)
    ran = agentx("build", *flags(home), "--model", gguf, "--exact", "--from", copy, "--out", copy, "--threads", 1)
    assert "KV of prefix 1" in ran.err and Bundle(copy).id == Bundle(bundle).id and Bundle(copy).faults() == []


class Interrupting(Progress):
    def __init__(self, stage=None):
        self.at, self.steps = stage, []

    @contextmanager
    def stage(self, name, total=None):
        def advance(done):
            self.steps.append(name)
            if name == self.at and self.steps.count(name) == 20:
                raise KeyboardInterrupt

        yield advance


def test_an_interrupted_build_resumes_to_the_same_id(home, gguf, spliced, tmp_path):
    files = {"tools": (str(home["tools"]),), "traces": (str(home["traces"][0]),)}
    recipe = Recipe(**files, model=str(gguf), out=str(tmp_path / "out"), exact=False, threads=1)
    with pytest.raises(KeyboardInterrupt):
        run_build(recipe, None, None, Interrupting("Computing KV"))
    staged = {path.name: path.stat().st_mtime_ns for path in tmp_path.glob(".out.building/bundle/blobs/sha256/*")}
    flip(cut := next(tmp_path.glob(f".out.building/bundle/{Bundle(spliced).manifest.layout.pool.stored[0].kv.path}")))
    run_build(recipe, None, None, second := Interrupting())
    assert Bundle(tmp_path / "out").id == Bundle(spliced).id and Bundle(tmp_path / "out").faults() == []
    assert set(second.steps) == {"Computing KV"}
    again = [
        p.name for p in tmp_path.glob("out/blobs/sha256/*") if staged.get(p.name) not in (None, p.stat().st_mtime_ns)
    ]
    assert len(staged) > 20 and again == [cut.name] and [path.name for path in tmp_path.iterdir()] == ["out"]


def test_other_tools_than_the_bundles_work_at_once_and_are_announced(agentx, spliced, tmp_path):
    inputs = workloads.write(tmp_path, [*HOME_TOOLS[:3], BREW])
    ran = agentx("plan", spliced, "brew 3 coffee cups", "--tools", inputs["tools"], "--json", "--threads", 1)
    assert json.loads(ran.out)["calls"][0] == {"name": "brew_coffee", "arguments": {"cups": 3}}
    assert "lacks these tools, or has them with other arguments: brew_coffee" in ran.err
    assert "never called: dial, feed_fish" in ran.err
    with load(spliced, threads=1, tools=[HOME_TOOLS[0].to_json()]) as agent:
        assert {call.name for call in agent.plan("call Ada").calls} <= {"light_on"}


def test_a_release_that_is_worse_than_the_last_fails_the_gate(agentx, rebuild, spliced, rebuilt, tmp_path):
    tests = workloads.write(
        tmp_path / "tests", [], [workloads.trace("brew 7 cups of coffee", ("brew_coffee", {"cups": 7}))]
    )
    gate = ["--traces", tests["traces"][0], "--threads", 1, "--json"]
    ran = agentx("eval", rebuilt, "--against", spliced, *gate)
    assert ran.status == 0 and json.loads(ran.out)["against"]["won"] == 1
    worse = rebuild(
        spliced, [*HOME_TOOLS, BREW], [*HOME_TRACES, *(workloads.trace(t.request) for t in workloads.BREW_TRACES)]
    )
    ran = agentx("eval", worse.root, "--against", rebuilt, *gate)
    assert ran.status == 1 and "more than 0.02 under the 1.000" in ran.err
