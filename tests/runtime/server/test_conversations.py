import json

import msgspec
import pytest

from agentx.artifacts.records import Call, Turn
from agentx.datasets.workload import read_traces
from agentx.runtime import load
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.prompt.renderer import Renderer
from agentx.runtime.server.protocols.adapter import read_body
from agentx.runtime.server.protocols.conversation import Message, read_conversation
from serving import answered, ask, calls_of, serving
from workloads import HOME_TOOLS, House

REQUESTS = ["call Gus", "light up the attic and set the heat to 21", "switch on the porch light"]


@pytest.fixture(scope="module")
def served(spliced):
    return open_planner(spliced, threads=1)


def history_of(messages):
    return read_conversation(read_body(json.dumps(messages).encode(), list[Message]), "", "call_").request.history


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def dialled(identity, arguments='{"number": "5"}'):
    return said("assistant", None, tool_calls=[{"id": identity, "function": {"name": "dial", "arguments": arguments}}])


def test_a_conversation_has_the_same_tokens_in_a_chat_a_server_and_their_logs(spliced, served, save):
    tokenizer = served.session.model.tokenizer
    house = House()
    with load(spliced, threads=1) as agent:
        chat = agent.chat(house.tools, log=(log := save("log.jsonl")))
        for request in REQUESTS:
            chat.send(request)
    messages = []
    with serving(served) as client:
        for request in REQUESTS:
            messages.append(said("user", request))
            while calls := calls_of(reply := ask(client, *messages)):
                message, *results = answered(reply, *(json.dumps(getattr(house, n)(**given)) for n, given in calls))
                messages += [message.to_dict(), *results]
            messages.append(reply.choices[0].message.to_dict())
    logs = (log, save("served.jsonl", {"messages": messages}))
    histories = [
        chat.history[:-2],
        history_of(messages[:-1]),
        *(read_traces([f], HOME_TOOLS)[-1].history for f in logs),
    ]
    prompt_format = msgspec.structs.replace(served.session.bundle.manifest.prompt_format, history_tokens=512)
    renderer = Renderer(tokenizer, prompt_format, served.session.renderer.notation)
    [tokens] = {tuple(renderer.history(history)) for history in histories}
    assert """$1.phone\n$1 = {"phone":"Gus's phone"}\nDone: dial""" in served.session.vocabulary.text(tokens)


def test_an_untrained_bundle_reads_earlier_results_as_text_and_no_calls(served):
    result = said("tool", "x" * 700, tool_call_id="a")
    history = history_of([said("user", "ring"), dialled("a"), result, said("assistant", "Done."), said("user", "so?")])
    spoken = [Turn("user", "ring"), Turn("tool", "x" * 600 + " [cut]"), Turn("assistant", "Done.")]
    assert len(history) == 2 and served.session.renderer.history(history) == served.session.renderer.history(spoken)


def test_earlier_calls_that_failed_are_left_out_and_those_that_lack_a_result_are_no_error():
    replies = [dialled("a"), said("tool", "Error: busy", tool_call_id="a"), dialled("b", "{")]
    replies.append(said("tool", "stray", tool_call_id="c"))
    assert history_of([said("user", "ring"), *replies, said("user", "so?")])[1].calls == (Call("dial"),)


def test_a_conversation_that_outgrows_the_context_is_cut(served):
    earlier = [said("user", "light up the porch please"), said("assistant", "It is on.")] * 1000
    with serving(served) as client:
        assert calls_of(ask(client, *earlier, "make it 21 degrees")) == [("set_heat", {"degrees": 21})]
