"""From a process's start to its first plan. Usage: python tests/benchmarks/start.py BUNDLE TRACES SERVER BASELINE

agentx is `agentx plan`, up to its first line of output. The other is the program SERVER, a llama-server, with the model
BASELINE and the prompt of the row warm, which is made beforehand. They take turns, each time with the next request, and
with their files in the page cache. The first start of agentx on a machine, which measures its speed, is given apart.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

from agentx.artifacts.progress import Progress
from agentx.compiler.eval.bench.baseline import Baseline, BaselineModel
from agentx.compiler.eval.bench.peer import Peer, serve, server_command
from agentx.compiler.eval.bench.stopwatch import Stopwatch
from agentx.compiler.eval.evaluate import attempt, read_test_traces
from agentx.compiler.models import locate
from agentx.runtime.engines import LLAMA, open_model
from agentx.runtime.planner.loading import open_planner

ROUNDS = 7
# A child's peak would count the memory of this process, from which it is forked.
PEAK = """
import atexit, pathlib, agentx.cli.main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
agentx.cli.main.main()
"""


def agentx_start(bundle, request, cache=None):
    """Returns the seconds and the peak memory in MB."""
    environment = os.environ | {"PYTHONUNBUFFERED": "1"} | ({"AGENTX_CACHE": cache} if cache else {})
    began = perf_counter()
    command = [sys.executable, "-c", PEAK, "plan", bundle, request]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment, text=True
    ) as run:
        run.stdout.readline()
        seconds = perf_counter() - began
        return seconds, int(run.stdout.read().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def server_start(program, baseline, trace):
    began = perf_counter()
    with serve([*server_command(program, baseline), "--flash-attn", "on"]) as url:
        attempt(Peer(url, "", baseline, Stopwatch()).plan, trace)
        return perf_counter() - began


def main():
    bundle, traces, program, name = sys.argv[1:]
    tests = read_test_traces(Path(bundle), [Path(traces)], ROUNDS, None)
    file = locate(name, None, Progress(), engine=LLAMA).converted(Progress())
    baseline = Baseline(open_planner(bundle), BaselineModel(name, file, open_model(LLAMA, file)))
    ours, theirs = zip(
        *((agentx_start(bundle, t.request), server_start(program, baseline, t)) for t in tests), strict=True
    )
    seconds = median(each for each, _ in ours)
    print(f"agentx {seconds:.2f} s, llama-server {median(theirs):.2f} s: {median(theirs) / seconds:.1f} times as fast")
    print(f"agentx's peak memory: {max(peak for _, peak in ours):.0f} MB")
    with tempfile.TemporaryDirectory() as cache:
        print(f"agentx's first start: {agentx_start(bundle, tests[0].request, cache)[0]:.2f} s")


if __name__ == "__main__":
    main()
