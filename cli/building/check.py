from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from agentx.artifacts.sizes import format_size
from agentx.cli.building.flags import INPUT_FLAGS, Config, Target, build_flags, read_recipes
from agentx.cli.options import AsJson
from agentx.cli.output import Bars, complain, count, print_json_lists, say
from agentx.compiler.config.options import TRAINED_MODEL

if TYPE_CHECKING:
    from agentx.compiler.config.recipe import Recipe
    from agentx.compiler.pipeline.inputs import BuildInputs
    from agentx.compiler.reports.estimate import Estimate


@build_flags(
    *INPUT_FLAGS,
    *("strict", "context_size", "train_tokens", "threads"),
    model="Estimate disk, memory and build time with this model.",
    train="Check that the model can be trained on the traces, and estimate that build.",
)
def check(*, config: Config = None, target: Target = None, as_json: AsJson = False, **flags: Any) -> None:
    """Read tools and traces as a build would, and warn of what will lower accuracy or speed."""
    recipes, _ = read_recipes(flags, config, target)
    recipe = next(iter(recipes.values()))
    to_train = _training_inputs(recipe) if recipe.train else None
    job = to_train.job if to_train else recipe.job()

    from agentx.compiler.reports.advice import advise  # slow to import, so bad input comes first

    if job.pins and not to_train:
        from agentx.compiler.data.grounding.learning import learn_groundings
        from agentx.compiler.data.pins import check_pins

        check_pins(job.pins, job.tools, learn_groundings(job.tools, job.traces))
    for advice in advise(job.tools, job.traces, recipe.context_size, trained=job.trained):
        complain("warning", advice)
    needs: Estimate | None = None
    if to_train:
        from agentx.compiler.reports.estimate import estimate_trained

        needs = estimate_trained(to_train, Bars())
    elif model := flags["model"]:
        from agentx.compiler.models import locate
        from agentx.compiler.reports.estimate import estimate

        needs = estimate(job, locate(model, recipe.quant, Bars(), engine=recipe.engine), Bars())
    if as_json:
        print_json_lists({"tools": job.tools, "traces": job.traces}, {"estimate": asdict(needs)} if needs else {})
        return
    say(f"{count(len(job.tools), 'tool')} and {count(len(job.traces), 'trace')} are ready to build.")
    for cause, number in job.skipped.items():
        say(f"Skipped for {cause}: {count(number, 'trace')}.")
    if needs:
        _show(needs)


def _training_inputs(recipe: "Recipe") -> "BuildInputs":
    """Runs the first passes of the build, so that what it would refuse is refused here."""
    from agentx.compiler.pipeline.inputs import hold_back, read_inputs

    raw = read_inputs(replace(recipe, model=recipe.model or TRAINED_MODEL), None, Bars(), whole=True)
    return hold_back(raw, Bars())


def _show(needs: "Estimate") -> None:
    training = needs.training
    adapter = f" and an adapter of {format_size(training.adapter_bytes)}" if training else ""
    say(f"disk    up to {format_size(needs.bundle_bytes)}, with {format_size(needs.kv_bytes)} of KV{adapter}")
    say(f"memory  about {format_size(needs.memory_bytes)} on a device, for a context of {needs.context_size:,}")
    if not training:
        say(f"build   about {_minutes(needs.build_seconds)} on this machine")
        return
    memory = format_size(training.build_memory_bytes)
    say(f"build   up to about {_minutes(needs.build_seconds)} on this machine, with about {memory} of memory")
    work = f"{training.tokens:,} tokens from {count(training.traces, 'trace')}"
    say(
        f"train   up to about {_minutes(training.seconds)} of that, for {work}, on {training.device}. It may stop early"
    )


def _minutes(seconds: int) -> str:
    return count(max(1, round(seconds / 60)), "minute")
