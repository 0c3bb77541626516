"""Tools that are given to `load` or offered to the server are read as a tools file is."""

import workloads
from agentx.artifacts.schemas.definitions import read_definition
from agentx.compiler import build
from agentx.runtime import destructive, load, read_only
from agentx.runtime.planner.loading import open_planner
from scripts import call, carry_out
from serving import ask, calls_of, offered, serving


def test_a_destructive_mark_given_to_load_holds_in_a_run(bundle):
    marks = {"dial": {"annotations": {"destructive_hint": True}}}
    tools = [{"function": tool.to_json()} | marks.get(tool.name, {}) for tool in workloads.HOME_TOOLS]
    house = workloads.House()
    with load(bundle, threads=1, tools=tools) as agent:
        run = agent.run("call Gus", house.tools)
    assert not house.done and "marked destructive" in run.calls[1].error


def test_the_server_takes_the_schemas_that_check_reads(bundle):
    schemas = {
        "find_person": {"type": "OBJECT", "properties": {"name": {"type": "STRING"}}, "required": ["name"]},
        "read_clock": {"type": "", "properties": [], "required": None},
        "ring_bell": [],
    }
    tools = [{"type": "function", "function": {"name": name, "parameters": each}} for name, each in schemas.items()]
    with serving(open_planner(bundle, threads=1)) as client:
        assert calls_of(ask(client, "call Gus", tools=tools))[0] == ("find_person", {"name": "Gus"})


def test_a_tool_that_lacks_an_optional_argument_is_planned_as_the_bundles_own(tmp_path, gguf, warnings):
    room, level = {"type": "string", "maxLength": 20}, {"type": "integer"}
    whole = workloads.tool("light_on", required=["room"], level=level, room=room)
    files = workloads.write(tmp_path, [whole, *workloads.HOME_TOOLS[1:]], workloads.HOME_TRACES)
    planner = open_planner(build(**files, model=gguf, out=tmp_path / "out", threads=1), threads=1)
    with serving(planner) as client:
        reply = ask(client, "light up the attic please", tools=offered(workloads.tool("light_on", room=room)))
    assert calls_of(reply) == [("light_on", {"room": "attic"})]
    assert not any("other arguments" in each for each in warnings())


def test_a_read_only_mark_does_not_undo_a_destructive_one():
    run, *_ = carry_out({"erase": read_only(destructive(lambda: None))}, [call("erase")])
    assert run.outcome == "refused"


def test_keywords_in_snake_case_count_and_arguments_of_such_names_stay():
    items = {"type": "ARRAY", "max_items": 2, "items": {"any_of": [{"type": "STRING"}]}, "min_items": None}
    tool = read_definition({"name": "list", "parameters": {"type": "OBJECT", "properties": {"max_items": items}}})
    wanted = {"type": "array", "maxItems": 2, "items": {"anyOf": [{"type": "string"}]}}
    assert tool.parameters["properties"] == {"max_items": wanted}
