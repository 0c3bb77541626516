"""Times whole tasks on the demo's tools. Usage: python tests/benchmarks/task.py BUNDLE [TRACES] [--baseline MODEL]

Both rows run the same loop, interleaved, each on a fresh database. agentx's row is what `run` does. Warm is the usual
way: `bench`'s planner on the untrained MODEL, which also writes each answer. It has the arbiter's prompts, no drafts,
and the time that their prefixes take is not counted, as if each had a slot. MODEL is by default SmolLM2-360M for a
trained bundle, and else the bundle's own. It needs the chat template of the bundle's model.
"""

import argparse
import os
import sqlite3
import tempfile
from collections import defaultdict
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import mean, median
from time import perf_counter
from types import SimpleNamespace

from agentx.artifacts import references
from agentx.artifacts.errors import PlanError
from agentx.artifacts.progress import Progress
from agentx.artifacts.records import READS, Call, Request
from agentx.compiler.eval.bench.baseline import Baseline, BaselineModel
from agentx.compiler.models import locate
from agentx.datasets import demo
from agentx.datasets.workload import read_traces
from agentx.runtime import Toolbox
from agentx.runtime.agent.arbiter.arbiter import Arbiter
from agentx.runtime.agent.call_log import CallLog
from agentx.runtime.agent.loop import Policy
from agentx.runtime.agent.shared import SharedModel
from agentx.runtime.agent.task import Task
from agentx.runtime.agent.tools.executor import Executor, Permissions
from agentx.runtime.agent.tools.toolbox import bind
from agentx.runtime.engines import open_model
from agentx.runtime.kv_cache.cache import LoadedPrompt
from agentx.runtime.kv_cache.prefix_cache import prefill
from agentx.runtime.planner.loading import open_planner
from agentx.runtime.planner.requests import PlanParams
from agentx.runtime.prompt.segments import tokens_of
from agentx.runtime.replies.replies import Replies

USUAL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"


class Ours(SharedModel):
    unbilled = 0.0

    def prepare(self):
        """Nothing is prepared: if a task needs the arbiter, making it is counted."""


class Warm:
    replies = Replies()  # which word only the reports of failures

    def __init__(self, planner, other):
        self.baseline = baseline = Baseline(planner, other)
        self.unbilled = 0.0
        self.prepare = baseline.reset
        self.engine = baseline.model.engine(planner.session.settings.context, baseline.mode)
        session = SimpleNamespace(
            bundle=planner.session.bundle,
            model=baseline.model,
            vocabulary=baseline.vocabulary,
            engine=self.engine,
            cache=SimpleNamespace(load_in_place=self.load_prefix),
        )
        self.arbiter = Arbiter(SimpleNamespace(base=session), draft=False)
        self.reconsider = self.arbiter.reconsider

    def load_prefix(self, prompt):
        began = perf_counter()
        prefill(self.engine, tokens_of(prompt.segments[:-1]))
        self.unbilled += perf_counter() - began
        return LoadedPrompt(prompt.tokens, len(self.engine.held))

    def answer(self, request, tools, params, may_replan):
        return self.arbiter.answer(request, params, may_replan=may_replan)

    def plan(self, request, params):
        """A replan is a whole plan, of which the loop repeats no side effect."""
        plan, made = self.baseline.plan(replace(request, made=())), len(request.made)
        moved = [
            references.decode(call.arguments, at, lambda found: replace(found, call=found.call + made))
            for at, call in enumerate(plan.calls)
        ]
        calls = [Call(call.name, references.encode(moved[at], made + at)) for at, call in enumerate(plan.calls)]
        return replace(plan, calls=calls)


@contextmanager
def world(planner):
    """An executor on a fresh database, and a way to see all that is in that."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["AGENTX_DEMO_DB"] = file = f"{folder}/demo.db"
        tools = bind(Toolbox(demo.FUNCTIONS), planner.session.bundle.tools, ())

        def state():
            with closing(sqlite3.connect(file)) as connection:
                return list(connection.iterdump())

        yield Executor(tools, planner.facts.allowed_values, Permissions(["*"]), 30), state


def wanted_of(planner, trace):
    """The database that the right plan leaves, and the results that it looks up for the user."""
    with world(planner) as (executor, state):
        steps, used = executor.execute(trace.calls, CallLog({})), set().union(*references.dependencies(trace.calls))
        assert all(step.status == "done" for step in steps), steps
        reads = [at for at, step in enumerate(steps) if executor.tools[step.name].tool.effect == READS]
        return state(), [steps[at].result for at in reads if at not in used]


def attempt(planner, agent_model, trace, wanted):
    with world(planner) as (executor, state):
        agent_model.prepare()
        agent_model.unbilled, began = 0.0, perf_counter()
        try:
            run, _ = Task(agent_model, executor, Policy(), PlanParams()).run(Request(trace.request))
        except PlanError:
            return perf_counter() - began, 0.0, 0, False
        seconds, results = perf_counter() - began - agent_model.unbilled, [step.result for step in run.calls]
        found = all(result in results for result in wanted[1]) and bool(trace.calls) == bool(run.calls)
        right = run.outcome == "done" and state() == wanted[0] and found
        return seconds, run.stats.answer_seconds - agent_model.unbilled, run.stats.replans, right


def open_usual(name, planner):
    engine = planner.session.bundle.manifest.fingerprint.engine
    source = locate(name, None, Progress(), engine=engine)
    file = source.converted(Progress())
    return BaselineModel(source.name, file, open_model(engine, file, planner.session.model.threads))


def main(folder, traces, baseline, threads):
    planner = open_planner(folder, threads)
    bundle = planner.session.bundle
    for blob in bundle.manifest.blobs.values():
        bundle.path(blob)
    baseline = baseline or (USUAL_MODEL if bundle.manifest.training else None)
    agent_models = {"warm": Warm(planner, baseline and open_usual(baseline, planner)), "agentx": Ours(planner)}
    print(f"warm: {agent_models['warm'].baseline.source.name}; agentx: {bundle.manifest.model_name}")
    rows = defaultdict(list)
    for number, trace in enumerate(read_traces([Path(traces)], bundle.tools)):
        wanted = wanted_of(planner, trace)
        for name in sorted(agent_models, reverse=bool(number % 2)):
            rows[name].append(attempt(planner, agent_models[name], trace, wanted))
    warm = sum(each[0] for each in rows["warm"])
    for name, row in rows.items():
        seconds, answers, replans, right = zip(*row, strict=True)
        times = f"mean {mean(seconds):.3f} s, p50 {median(seconds):.3f}, answer {mean(answers):.3f}"
        print(f"{name}: {times}, {warm / sum(seconds):.2f}x, {sum(right)} of {len(row)} right, {sum(replans)} replans")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("traces", nargs="?", default=demo.TEST)
    parser.add_argument("--baseline")
    parser.add_argument("--threads", type=int)
    main(**vars(parser.parse_args()))
