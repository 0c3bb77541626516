from contextlib import suppress
from functools import partial
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Any

from agentx.artifacts.errors import BundleError
from agentx.cli.building.flags import Config, Target, build_flags, read_recipes
from agentx.cli.options import AsJson
from agentx.cli.output import Bars, complain, count, plan_text, print_json, say
from agentx.compiler.config.options import OPTIONS

if TYPE_CHECKING:
    from agentx.artifacts.bundle.reader import Bundle
    from agentx.compiler.config.recipe import Recipe
    from agentx.runtime.planner.planner import Planner

_SHOWN = 8  # contradictions


@build_flags(*OPTIONS)
def build(*, config: Config = None, target: Target = None, as_json: AsJson = False, **flags: Any) -> None:
    """Compile tools, traces and a model into a bundle. With no options, build each target of agentx.toml."""
    from agentx.compiler.config.project import only
    from agentx.compiler.pipeline.build import run_build

    previous = flags.pop("previous")
    scheduler = flags.pop("scheduler")
    recipes, project = read_recipes(flags, config, target, needs=["out"])
    if previous is not None:
        only(recipes, "--from")
        previous = Path(previous)
    for name, recipe in recipes.items():
        if len(recipes) > 1:
            complain("", f"Target {name}")
        before = _id_of(previous)
        folder = run_build(recipe, previous, scheduler, Bars(), whole=bool(project))
        _report(folder, recipe, before, as_json=as_json)


def _id_of(folder: Path | None) -> str | None:
    from agentx.artifacts.bundle.reader import Bundle

    with suppress(BundleError):  # which the build reports
        return Bundle(folder).id if folder else None
    return None


def _report(folder: Path, recipe: "Recipe", before: str | None, *, as_json: bool) -> None:
    """Ends a build with what the bundle holds, how good it is, and what to do next."""
    from agentx.artifacts.bundle.reader import Bundle
    from agentx.artifacts.bundle.summary import summarise
    from agentx.cli.measuring.evaluate import outcome_text
    from agentx.cli.measuring.inspect import inspect
    from agentx.compiler.eval.assessment import assess

    bundle = Bundle(folder)
    assessment = assess(bundle, None if bundle.id == before else partial(_planner, bundle, recipe), Bars())
    if as_json:
        print_json(vars(summarise(bundle)) | {"assessment": assessment.to_json()})
        return
    inspect(folder)
    if assessment.tried:
        say(f"wrong     {len(assessment.wrong)} of the {assessment.tried} of its own traces that it is least sure of")
    for outcome in assessment.wrong:
        say(indent(outcome_text(outcome), "  "))
    if pairs := assessment.contradictions:
        say(f"disagree  the traces of {count(len(pairs), 'request')}")
    for pair in pairs[:_SHOWN]:
        say("\n".join([f"  > {pair[0].request}", *(f"    {each.origin}: {plan_text(each)}" for each in pair)]))
    say(f"next      {assessment.advice}")


def _planner(bundle: "Bundle", recipe: "Recipe") -> "Planner":
    """Opens the bundle on the engine that built it. It has no signature yet, so no key is asked for."""
    from agentx.compiler.models import open_for_computing
    from agentx.runtime.planner.loading import open_weights
    from agentx.runtime.planner.planner import Planner
    from agentx.runtime.planner.session import Session

    opener = partial(open_for_computing, chosen=recipe.compute_engine, progress=Bars())
    return Planner(Session(bundle, open_weights(bundle, recipe.threads, opener)))
