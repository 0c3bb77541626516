from agentx.cli.options import AsJson, Tools, Traces


def check(tools: Tools = None, traces: Traces = None, as_json: AsJson = False) -> None:
    """Read tools and traces as a build would, without a model."""
    from agentx.cli.output import count, print_json, say
    from agentx.datasets.native import read_tools, read_traces

    found = read_tools(tools or [])
    examples = read_traces(traces or [], found)
    if as_json:
        print_json({"tools": [tool.to_json() for tool in found], "traces": [trace.to_json() for trace in examples]})
        return
    traced = {call.name for trace in examples for call in trace.calls}
    say(f"{count(len(found), 'tool')} and {count(len(examples), 'trace')} are ready to build.")
    if examples and (untraced := [tool.name for tool in found if tool.name not in traced]):
        say(f"No trace uses {', '.join(untraced)}. Such a tool can be chosen, but less reliably.")
