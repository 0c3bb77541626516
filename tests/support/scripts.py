"""Ways to have a plan or a reply say exactly what a test needs."""

from dataclasses import replace

from agentx.artifacts.records import Call, Request
from agentx.runtime import Plan, Stats, Toolbox
from agentx.runtime.agent.arbiter import arbiter
from agentx.runtime.agent.arbiter.arbiter import Verdict
from agentx.runtime.agent.loop import Policy
from agentx.runtime.agent.task import Task
from agentx.runtime.agent.tools.executor import Executor, Permissions
from agentx.runtime.agent.tools.toolbox import bind
from agentx.runtime.decoding.sampler import Sampler
from agentx.runtime.grammar.allowed_values import AllowedValues
from agentx.runtime.grammar.tokens import END
from agentx.runtime.planner.requests import PlanParams
from agentx.runtime.predictor.token_prior import TokenPrior
from agentx.runtime.replies.replies import Replies

_STATS = Stats(**dict.fromkeys(Stats.__dataclass_fields__, 0))


def call(name, /, **arguments):
    return Call(name, arguments)


class ScriptedModel:
    """Gives these plans in turn, and asks for a new one while it has any left."""

    replies = Replies()

    def __init__(self, *plans):
        self.plans, self.asked = list(plans), []

    def plan(self, request, params):
        self.asked.append(request)
        calls = self.plans.pop(0) if self.plans else []
        return Plan(request="", calls=calls, confidence=1.0, stats=_STATS, loaded_prompt="", prefilled_prompt="")

    def answer(self, request, tools, params, may_replan):
        return Verdict("All done.", may_replan and bool(self.plans), False, _STATS)

    def reconsider(self, request, failed):
        return self.answer(request, (), None, may_replan=True)


def carry_out(tools, *plans, timeout=30, allow=(), consent=None, stepwise=False):
    """The real loop and executor on scripted plans. Gives the run, the trace to log, and the mind."""
    toolbox, agent_model = tools if isinstance(tools, Toolbox) else Toolbox(tools), ScriptedModel(*plans)
    executor = Executor(bind(toolbox, (), ()), AllowedValues({}, ()), Permissions(allow, consent), timeout)
    return *Task(agent_model, executor, Policy(stepwise=stepwise), PlanParams()).run(Request("do it")), agent_model


def lacking(monkeypatch, planner, request, missing, question):
    """The planner's plan for this request lacks values. Returns a list that gets every request that is planned."""
    real, asked = planner.plan, []

    def plan(given, params):
        asked.append(given)
        found = real(given, params)
        return replace(found, calls=[], missing=missing, question=question) if given.text == request else found

    monkeypatch.setattr(planner, "plan", plan)
    return asked


def statuses(run):
    return [step.status for step in run.calls]


def dictate(monkeypatch, tokenizer, *texts):
    """The arbiter's next replies are these, as far as its grammar lets them be. The last one stays."""
    left = list(texts)

    def sampler(sampling):
        wanted = [*tokenizer.text(left.pop(0) if len(left) > 1 else left[0]), END]

        def prior(output):
            return TokenPrior({wanted[len(output)] if list(output) == wanted[: len(output)] else END: 1.0})

        return Sampler(prior, weight=0.0, smoothing=1e-6, sampling=sampling)

    monkeypatch.setattr(arbiter, "Sampler", sampler)
