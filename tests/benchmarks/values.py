"""Scores a bundle by kind of request, and times the resolving of values.

Usage: python tests/benchmarks/values.py BUNDLE TRACES [--time] [--show-wrong] [--threads N]

TRACES are native, and may have a `kind`.
"""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import mean, quantiles
from time import perf_counter

from agentx.artifacts.records import Trace
from agentx.compiler.eval.evaluate import attempt
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.requests import PlanParams
from agentx.runtime.values.arguments import values_of
from agentx.runtime.values.mentions import find_mentions
from agentx.runtime.values.readings import MARKED

START = """
import agentx.runtime.grammar.matcher, time
began = time.perf_counter()
from agentx.runtime.values import answers, clock, mentions
for text in ("next Tuesday at half past three for 2 hours", "morgen um halb vier", "下周二三点半"):
    mentions.find_mentions(text)
print(time.perf_counter() - began)
"""


def resolved_values(calls, groundings):
    """The dates, times, durations and numbers of some calls."""
    found = [(call.name, path, value) for call in calls for path, value in values_of(call.arguments)]
    kinds = {(each.tool, each.path): each.kind for each in groundings}
    return [each for each in found if kinds.get(each[:2]) in MARKED or type(each[2]) in (int, float)]


def resolving_seconds(planner, trace):
    """Reads the context and all texts anew, and resolves the plan that the model writes."""
    prepared = planner.input_processor.prepare(request := trace.to_request(), PlanParams())
    text = planner._decode(prepared, planner._load(prepared), prepared.toolset.grammar).text
    calls = prepared.toolset.renderer.parse(text, request)
    find_mentions.cache_clear()
    began = perf_counter()
    planner.input_processor.resolver(prepared.toolset, request).resolve(calls)
    return perf_counter() - began


def share(flags):
    return f"{sum(flags)} of {len(flags)} ({mean(flags):.3f})" if flags else "none"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("bundle")
    parser.add_argument("traces", type=Path)
    parser.add_argument("--show-wrong", action="store_true")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    planner = open_planner(options.bundle, options.threads)
    groundings = planner.session.bundle.groundings
    by_kind = defaultdict(list)
    for record in map(json.loads, options.traces.read_bytes().splitlines()):
        by_kind[record.get("kind", "")].append(attempt(planner.plan, Trace.from_json(record)))
    outcomes = [each for some in by_kind.values() for each in some]
    for kind, some in by_kind.items() if options.show_wrong else ():
        for each in (each for each in some if not each.right):
            turns = [turn.content for turn in each.trace.history]
            print(kind, turns or "", json.dumps(each.to_json(), ensure_ascii=False), each.plan and each.plan.confidence)
    print("accuracy:", share([each.right for each in outcomes]))
    print("right tools:", share([each.right_tools for each in outcomes]))
    for kind, some in sorted(by_kind.items()):
        print(f"  {kind}:", share([each.right for each in some]))
    valued = [each for each in by_kind["date"] + by_kind["number"] if each.right_tools]
    same = [resolved_values(e.plan.calls, groundings) == resolved_values(e.trace.calls, groundings) for e in valued]
    print("date and number requests with the right tool, whose dates and numbers are right:", share(same))
    print("  whose every value is right:", share([each.right for each in valued]))
    print("missing requests asked rightly:", share([each.right for each in by_kind["missing"]]))
    print("  acted on:", share([bool(each.plan and each.plan.calls) for each in by_kind["missing"]]))
    if options.time:
        times = [1000 * resolving_seconds(planner, each.trace) for each in outcomes if each.plan]
        print(f"resolving: mean {mean(times):.2f} ms, p95 {quantiles(times, n=20)[-1]:.2f}, most {max(times):.2f}")
        start = subprocess.run([sys.executable, "-c", START], capture_output=True, text=True, check=True).stdout
        print(f"  at start: {float(start):.2f} s")


if __name__ == "__main__":
    main()
