"""Replays traces as a stream that `serve --fallback --log` learns from. Usage: stream.py TOOLS TRACES FOLDER [FLAGS]

The first 100 traces make the first bundle, and the rest arrive in three equal parts. After the first and the second,
the bundle is built anew from those 100 and the log. The fallback is a stand-in that gives each trace's own plan.
FLAGS go to `agentx build`.
"""

import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import requests

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.records import Call
from agentx.compiler.data.comparison import is_right
from agentx.datasets.workload import read_traces

sys.path.append(str(Path(__file__).parents[1] / "support"))
from loopback import answering
from serving import offered, served

FIRST, PARTS = 100, 3


def completion(trace):
    """Returns the stand-in's reply, which has the trace's own plan."""
    calls = [{"function": {"name": call.name, "arguments": call.arguments}} for call in trace.calls]
    message = {"tool_calls": calls, "content": None if calls else "No tool does that."}
    return 200, {"model": "stand-in", "choices": [{"message": message}]}


def ask(url, trace, tools):
    """Returns whether the request was handed over, and whether the calls that came back are right."""
    turns = [("system", trace.context), *((turn.role, turn.content) for turn in trace.history), ("user", trace.request)]
    body = {
        "messages": [{"role": role, "content": text} for role, text in turns if text],
        "tools": offered(*tools),
    }
    reply = requests.post(f"{url}/chat/completions", json=body)
    reply.raise_for_status()
    made = [each["function"] for each in reply.json()["choices"][0]["message"].get("tool_calls") or ()]
    plan = replace(trace, calls=tuple(Call(each["name"], json.loads(each["arguments"])) for each in made), missing=None)
    return bool(reply.json().get("generated_by")), is_right(plan, trace)


def main(tools, traces, folder, *flags):
    folder, lines = Path(folder), Path(traces).read_text().splitlines(keepends=True)
    folder.mkdir(parents=True)
    first, log, current = folder / "first.jsonl", folder / "log.jsonl", []
    first.write_text("".join(lines[:FIRST]))
    size = (len(lines) - FIRST) // PARTS
    for part in range(PARTS):
        bundle, began = folder / f"{part}.bundle", perf_counter()
        inputs = ["--tools", tools, "--traces", first, *(["--traces", log] if part else [])]
        build = [sys.executable, "-m", "agentx.cli.main", "build", *inputs, "--train", "--out", bundle, *flags]
        with (folder / f"{part}.txt").open("w") as report:
            subprocess.run(build, stdout=report, stderr=report, check=True)
        minutes, built = (perf_counter() - began) / 60, Bundle(bundle)
        stream = read_traces([Path(traces)], built.tools)[FIRST + part * size :][:size]
        stand_in = answering(lambda *_: completion(current[-1]))
        with stand_in as (fallback, _), served(bundle, "--fallback", fallback, "--log", log) as url:
            outcomes = [current.append(trace) or ask(url, trace, built.tools) for trace in stream]
            metrics = requests.get(f"{url.removesuffix('/v1')}/metrics").text
        counted = dict(re.findall(r'^agentx_plans_total{by="(\w+)"} (\d+)', metrics, re.MULTILINE))
        kept = [right for handed, right in outcomes if not handed]
        print(
            f"build {part} ({minutes:.1f} min): "
            f"{1 - len(kept) / len(stream):.1%} of {len(stream)} handed over, "
            f"{sum(kept)} of {len(kept)} kept are right ({sum(kept) / max(1, len(kept)):.1%}), counted {counted}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
