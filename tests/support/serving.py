"""The real server on a free port."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from threading import Thread

import openai
import uvicorn

import workloads
from agentx.runtime.server.app import make_app
from agentx.runtime.server.core.policy import ServerPolicy
from agentx.runtime.server.guard import Guard
from agentx.runtime.server.listening import listen, url_of


def offered(*tools):
    return [{"type": "function", "function": tool.to_json()} for tool in tools]


HOME = offered(*workloads.HOME_TOOLS)


@contextmanager
def serving(planner, api_key=None, waiting=16, reopen=None, origins=(), **policy):
    """Gives a client."""
    with listen("127.0.0.1", 0, api_key) as listener:
        server = uvicorn.Server(
            uvicorn.Config(
                make_app(planner, "home", Guard(api_key, origins), waiting, ServerPolicy(**policy), reopen),
                log_level="error",
            )
        )
        url, thread = url_of(listener), Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with openai.OpenAI(base_url=f"{url}/v1", api_key=api_key or "none", max_retries=0) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def served(folder, *options):
    """Runs the command in a process of its own, and gives its URL."""
    command = [sys.executable, "-m", "agentx.cli.main", "serve", folder, "--port", "0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(line for line in process.stderr if line.startswith("Serving")).split()[-1]
        finally:
            process.send_signal(signal.SIGINT)


def root_of(client):
    return str(client.base_url).removesuffix("/v1/")


def ask(client, *messages, **options):
    """A string is a message of the user."""
    messages = [{"role": "user", "content": each} if isinstance(each, str) else each for each in messages]
    return client.chat.completions.create(**{"model": "any", "messages": messages, "tools": HOME} | options)


def calls_of(reply):
    calls = reply.choices[0].message.tool_calls or []
    return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


def answered(reply, *results):
    """The messages that send a reply's results back."""
    message = reply.choices[0].message
    pairs = zip(message.tool_calls, results, strict=True)
    return [message, *({"role": "tool", "tool_call_id": call.id, "content": text} for call, text in pairs)]
