"""Times the server. Usage: python tests/benchmarks/server.py MODE BUNDLE TRACES [TOOLS], or load FOLDER [N]

overhead  `agentx serve` in each protocol, against `plan` in this process, interleaved. With `kept` in place of
          TOOLS, connections stay open, as the official clients' do
grammar   the share of a request's time that goes to waiting for its grammar, and to using it
names     plans whose names no trace has, with and without a list of 150 such names (for the demo's tools)
strange   plans with TOOLS, which the bundle was not built for
load      N or 2,000 requests from 8 clients in all protocols, to a bundle with a tiny model that it builds in FOLDER
"""

import json
import random
import re
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from copy import copy
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from statistics import mean, median
from time import perf_counter, sleep
from urllib.parse import urlsplit

import httpx2

from agentx.artifacts.records import Call
from agentx.compiler import build
from agentx.compiler.eval.evaluate import Evaluation, attempt
from agentx.datasets.workload import read_traces
from agentx.runtime.grammar import matcher as grammars
from agentx.runtime.grammar.allowed_values import AllowedValues
from agentx.runtime.planner import toolsets
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.planner import Planner
from agentx.runtime.planner.requests import Facts, PlanParams

sys.path.append(str(Path(__file__).parents[1] / "support"))
import tiny
import workloads
from clients import CLIENTS
from serving import offered, served


def opened(folder, traces):
    planner = open_planner(folder)
    for blob in planner.session.bundle.manifest.blobs.values():
        planner.session.bundle.path(blob)
    return planner, [trace for trace in read_traces([Path(traces)], planner.session.bundle.tools) if trace.calls]


def planning(planner, **params):
    return lambda request: planner.plan(request, PlanParams(**params))


def bodies(request, tools):
    """The same request in each protocol, by its route."""
    messages, flat = [{"role": "user", "content": request}], [tool.to_json() for tool in tools]
    return {
        "/v1/chat/completions": {"messages": messages, "tools": offered(*tools)},
        "/v1/responses": {"input": messages, "tools": [{"type": "function", **each} for each in flat]},
        "/v1/messages": {
            "messages": messages,
            "tools": [{"name": t.name, "description": t.description, "input_schema": t.parameters} for t in tools],
        },
        "/api/chat": {"messages": messages, "tools": offered(*tools), "stream": False},
    }


def overhead(folder, traces, connections="new"):
    """Bodies are sent as they are, since a client's own checks of the tools' types take milliseconds.

    Each protocol has its own server, which would otherwise draft from the plan that it has just made.
    """
    (planner, tests), rows = opened(folder, traces), defaultdict(list)
    tools = planner.session.bundle.tools
    with ExitStack() as stack:
        ports = {route: urlsplit(stack.enter_context(served(folder))).port for route in bodies("", tools)}
        opened_to = {route: stack.enter_context(closing(HTTPConnection("127.0.0.1", ports[route]))) for route in ports}
        for number, trace in enumerate([tests[-1], *tests[:100]]):
            sent = {route: json.dumps(body).encode() for route, body in bodies(trace.request, tools).items()}
            sides, seconds = ["plan", *sent], {}
            for side in sides[number % len(sides) :] + sides[: number % len(sides)]:
                began = perf_counter()
                if side == "plan":
                    outcome = attempt(planning(planner), trace)
                else:
                    opened_to[side].request("POST", side, sent[side])
                    json.load(opened_to[side].getresponse())
                    if connections != "kept":
                        opened_to[side].close()
                seconds[side] = perf_counter() - began
                sleep(0.03)  # the engine's threads spin on for a moment, which would slow the next process
            if number and outcome.plan and outcome.plan.calls:  # or else the server goes on to answer in words
                for side, each in seconds.items():
                    rows[side].append(1000 * (each - seconds["plan"] * (side != "plan")))
    print(f"{len(rows['plan'])} requests: a plan takes {mean(rows.pop('plan')):.1f} ms")
    for route, more in rows.items():
        print(f"{route} adds: median {median(more):.1f} ms, mean {mean(more):.1f} ms")


def grammar(folder, traces):
    (planner, tests), spent, draw = opened(folder, traces), Counter(), random.Random(0)

    def timed(name, call):
        def run(*arguments):
            began = perf_counter()
            try:
                return call(*arguments)
            finally:
                spent[name] += perf_counter() - began

        return run

    for name in ("after", "forced", "allows", "options"):
        setattr(grammars.GrammarMatcher, name, timed("using", getattr(grammars.GrammarMatcher, name)))
    grammars.Grammar.start = timed("using", grammars.Grammar.start)
    toolsets.Toolset.grammar = property(timed("getting", toolsets.Toolset.grammar.fget))
    toolset_of, stored = timed("getting", planner.toolsets.of), planner.session.bundle.tools

    def some(trace, changed):
        names = {call.name for call in trace.calls} | {tool.name for tool in draw.sample(stored, 8)}
        tools = [tool for tool in stored if tool.name in names]
        mark = {"title": f"never seen {draw.random()}"}
        return [replace(tool, parameters=tool.parameters | mark) for tool in tools] if changed else tools

    cases = {
        "all the bundle's tools": lambda _: stored,
        "a new subset each time": lambda trace: some(trace, False),
        "new schemas each time": lambda trace: some(trace, True),
    }
    for name, tools_for in cases.items():
        spent.clear()
        began = perf_counter()
        for trace in tests:
            attempt(planning(planner, toolset=toolset_of(tools_for(trace))), trace)
        total = perf_counter() - began
        parts = (
            f"{part} {1000 * spent[part] / len(tests):.2f} ms ({spent[part] / total:.1%})" for part in sorted(spent)
        )
        print(f"{name}: {total / len(tests):.3f} s a request, {', '.join(parts)}")


def names(folder, traces):
    (plain, tests), draw = opened(folder, traces), random.Random(0)
    parts = ("Bar Cel Dov Ez Fen Gal Hes Il Jor Kal Lum Mor Nev Orl Pem", "ian ara ith ony elle uko ard ina oud esh")
    people = [start + end for start in parts[0].split() for end in parts[1].split()]
    allowed = AllowedValues({"find_contact.name": people}, plain.session.bundle.tools)
    listed, rows = Planner(plain.session, Facts("", allowed)), defaultdict(list)
    for number, trace in enumerate(tests):
        old = [call.arguments["name"] for call in trace.calls if call.name == "find_contact"]
        new = dict(zip(old, draw.sample(people, len(old)), strict=True))
        request = re.sub(r"\w+", lambda word, new=new: new.get(word[0], word[0]), trace.request)
        calls = [
            Call(c.name, {"name": new[c.arguments["name"]]}) if c.name == "find_contact" else c for c in trace.calls
        ]
        for side in sorted(["without", "with"], reverse=bool(number % 2)) if old else ():
            planner = listed if side == "with" else plain
            plain.session.cache.hold(plain.session.static)
            rows[side].append(attempt(planning(planner), replace(trace, request=request, calls=tuple(calls))))
    for side, row in rows.items():
        seconds, ratio = (
            mean(o.seconds for o in row),
            sum(o.seconds for o in row) / sum(o.seconds for o in rows["without"]),
        )
        right, errors = sum(o.right for o in row), sum(o.plan is None for o in row)
        print(f"{side} the list: {seconds:.3f} s, {ratio:.2f}x, {right} of {len(row)} right, {errors} errors")


def strange(folder, traces, tools):
    planner, others = open_planner(folder), workloads.read_tools([Path(tools)])
    plan = planning(planner, toolset=planner.toolsets.of(others))
    print(Evaluation.of([attempt(plan, trace) for trace in read_traces([Path(traces)], others)]))


def question(number):
    """A request, its tools and its right call. Every other one has a schema that no other has."""
    room, degrees = workloads.ROOMS[number % 6], 16 + number // 2 % 8
    if number % 2:
        tools = workloads.HOME_TOOLS[1 : 2 + number // 2 % 4]
        return f"set the heat to {degrees}", tools, Call("set_heat", {"degrees": degrees})
    tools = [workloads.tool("light_on", room={"enum": [room]}, ticket={"enum": [f"t{number}"]})]
    return f"switch on the {room} light", tools, Call("light_on", {"room": room, "ticket": f"t{number}"})


def load(folder, requests=2000):
    """The queue has room for seven of the eight clients, and one that is turned away asks again.

    Before every tenth request, its client sends another and hangs up.
    """
    folder = Path(folder)
    model = tiny.checkpoint(folder / "tiny", scale=0.3)
    files = workloads.write(folder / "home", workloads.HOME_TOOLS, workloads.HOME_TRACES)
    bundle = build(**files, model=model, quant="f16", out=folder / "home.bundle", threads=1)
    with served(bundle, "--threads", "1", "--queue", "6") as url, ThreadPoolExecutor(8) as pool:
        root, counts = url.removesuffix("/v1"), Counter()
        connected = [kind(root, []) for kind in CLIENTS]

        def hang_up(number):
            route, body = list(bodies(*question(number + 1)[:2]).items())[number // 10 % 4]
            with closing(HTTPConnection("127.0.0.1", urlsplit(url).port)) as http:
                http.request("POST", route, json.dumps(body | {"stream": True}))
                sleep(number % 7 / 100)
            return ["hung up"]

        def one(number):
            request, tools, wanted = question(number)
            client = copy(connected[number // 2 % 4])
            vars(client).update(tools=tools, messages=[], stream=not number % 3, system=f"You serve client {number}.")
            try:
                return ["right" if client.send(request)[1] == [wanted] else "wrong"]
            except Exception as error:
                if getattr(error, "status_code", None) != 429:
                    raise
                sleep(0.1)
                return ["429", *one(number)]

        for start in range(0, int(requests), 250):
            found = pool.map(lambda n: ([] if n % 10 else hang_up(n)) + one(n), range(start, start + 250))
            counts.update(each for outcomes in found for each in outcomes)
            metrics = httpx2.get(f"{root}/metrics", trust_env=False).text
            memory = float(re.search(r"^process_resident_memory_bytes (.+)$", metrics, re.MULTILINE)[1])
            print(f"{start + 250} requests: {dict(counts)}, {memory / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    {each.__name__: each for each in (overhead, grammar, names, strange, load)}[sys.argv[1]](*sys.argv[2:])
