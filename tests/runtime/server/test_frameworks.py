"""Agent frameworks' own loops against the server, each with a tool that fails."""

import asyncio
import sys
from functools import partial
from pathlib import Path

import pytest

import workloads
from agentx.runtime.planner.loading import open_planner
from scripts import dictate
from serving import serving

BOTH = "light up the attic and set the heat to 21"


@pytest.fixture(scope="module")
def url(spliced):
    with serving(open_planner(spliced, threads=1)) as client:
        yield str(client.base_url)


@pytest.fixture(autouse=True)
def untraced(monkeypatch, model):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")
    dictate(monkeypatch, model.tokenizer, "permanent")


def agents_sdk(url, request, tools=(), server=None):
    import agents
    import openai

    async def run():
        async with openai.AsyncOpenAI(base_url=url, api_key="none") as client:
            agent = agents.Agent(
                name="home",
                model=agents.OpenAIChatCompletionsModel("home", client),
                model_settings=agents.ModelSettings(parallel_tool_calls=False),
                tools=[agents.function_tool(tool) for tool in tools],
                mcp_servers=[server] if server else [],
            )
            return (await agents.Runner.run(agent, request)).final_output

    async def with_server():
        async with server:
            return await run()

    agents.set_tracing_disabled(True)
    return asyncio.run(with_server() if server else run())


def langgraph(url, request, tools):
    from langchain_openai import ChatOpenAI
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    chat = ChatOpenAI(model="home", base_url=url, api_key="none").bind_tools(tools, parallel_tool_calls=False)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [chat.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", tools_condition)
    return graph.compile().invoke({"messages": [("user", request)]})["messages"][-1].content


def langchain(url, request, tools):
    from langchain.agents import create_agent
    from langchain.agents.middleware import ToolRetryMiddleware
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(model="home", base_url=url, api_key="none", model_kwargs={"parallel_tool_calls": False})
    agent = create_agent(chat, tools, middleware=[ToolRetryMiddleware(max_retries=0)])
    return agent.invoke({"messages": [("user", request)]})["messages"][-1].content


def pydantic_ai(url, request, tools):
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def light_on(room: str):
        raise ModelRetry("no bulb")

    model = OpenAIChatModel("home", provider=OpenAIProvider(base_url=url, api_key="none"))
    agent = Agent(model, tools=[light_on, *tools[1:]], model_settings={"parallel_tool_calls": False})
    return agent.run_sync(request).output


@pytest.mark.parametrize("framework", [agents_sdk, langgraph, langchain, pydantic_ai])
def test_a_frameworks_failure_stops_the_plan_and_its_results_fill_references(url, framework):
    house = workloads.House()

    def light_on(room: str):
        """Switch on a light."""
        raise OSError("no bulb")

    def set_heat(degrees: int):
        """Set the heat."""
        house.set_heat(degrees)

    def find_person(name: str):
        """Look a person up."""
        return house.find_person(name)

    def dial(number: str):
        """Ring a number."""
        house.dial(number)

    tools = [light_on, set_heat, find_person, dial]
    answer = framework(url, BOTH, tools)
    assert answer.startswith("I could not finish. light_on failed: ") and answer.endswith("Not run: set_heat.")
    framework(url, "call Gus", tools)
    assert house.done == [("dial", "Gus's phone")]


def test_the_agents_sdk_passes_on_an_mcp_servers_results_and_errors(url, tmp_path):
    from agents.mcp import MCPServerStdio

    def run(request):
        script = str(Path(workloads.__file__).with_name("house_server.py"))
        params = {"command": sys.executable, "args": [script], "env": {"HOUSE_LOG": str(tmp_path / "log")}}
        return agents_sdk(url, request, server=MCPServerStdio(params, client_session_timeout_seconds=120))

    answer = run("call Bo")
    assert answer.startswith("I could not finish. find_person failed: ") and "nobody is called Bo" in answer
    run("call Gus")
    assert (tmp_path / "log").read_text() == "dial 555-0100\n"


def agents_sdk_by_default(tools, stream):
    import agents
    import openai

    async def run():
        async with openai.AsyncOpenAI() as client:  # since the SDK's shared one would outlive this event loop
            agents.set_default_openai_client(client, use_for_tracing=False)
            agent = agents.Agent(name="home", tools=[agents.function_tool(tool) for tool in tools])
            if not stream:
                return (await agents.Runner.run(agent, "call Gus")).final_output
            result = agents.Runner.run_streamed(agent, "call Gus")
            assert [event async for event in result.stream_events()]
            return result.final_output

    agents.set_tracing_disabled(True)
    return asyncio.run(run())


def langchain_by_default(model, tools, stream):
    from langchain.agents import create_agent

    agent, asked = create_agent(model, tools), {"messages": [("user", "call Gus")]}
    modes = ["values", "messages"] if stream else ["values"]
    *_, last = (state for mode, state in agent.stream(asked, stream_mode=modes) if mode == "values")
    return last["messages"][-1].text


def pydantic_ai_by_default(model, tools, stream):
    from pydantic_ai import Agent

    agent = Agent(model, tools=tools)
    return agent.run_stream_sync("call Gus").get_output() if stream else agent.run_sync("call Gus").output


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "framework",
    [
        partial(agents_sdk_by_default),
        *(partial(langchain_by_default, f"{name}:home") for name in ("openai", "anthropic", "ollama")),
        *(partial(pydantic_ai_by_default, f"{name}:home") for name in ("openai", "anthropic", "ollama")),
    ],
    ids=lambda each: "-".join([each.func.__name__, *each.args]),
)
def test_a_framework_at_its_defaults_needs_only_the_address(url, framework, stream, monkeypatch):
    root = url.removesuffix("/v1/")
    for name in ("OPENAI", "ANTHROPIC", "OLLAMA"):
        monkeypatch.setenv(f"{name}_BASE_URL", root if name == "ANTHROPIC" else url)
        monkeypatch.setenv(f"{name}_API_KEY", "none")
    monkeypatch.setenv("OLLAMA_HOST", root)
    dialled = []

    def find_person(name: str):
        """Look a person up."""
        return {"phone": f"{name}'s phone"}

    def dial(number: str):
        """Ring a number."""
        dialled.append(number)

    assert framework([find_person, dial], stream)
    assert dialled == ["Gus's phone"]
