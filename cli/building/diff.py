import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from agentx.artifacts.errors import InputError
from agentx.artifacts.sizes import format_size
from agentx.cli.building.flags import INPUT_FLAGS, Config, Target, build_flags, read_recipes
from agentx.cli.options import AsJson
from agentx.cli.output import Bars, count, print_json, say

if TYPE_CHECKING:
    from agentx.compiler.reports.difference import Difference

_MAX_ROWS = 30
_MAX_MISFITS = 5
_MAX_TEXT = 120  # characters


@build_flags(*INPUT_FLAGS, model="The model, which is compared by digest and not loaded.")
def diff(
    folder: Annotated[Path | None, Argument(metavar="[DIR]", help="The bundle. By default the target's.")] = None,
    *,
    config: Config = None,
    target: Target = None,
    as_json: AsJson = False,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown, for a pull request.")] = False,
    **flags: Any,
) -> None:
    """Compare a bundle with today's inputs. Exit status 1 means that a rebuild is due."""
    from agentx.compiler.config.project import only

    if as_json and markdown:
        raise InputError("give --json or --markdown, not both")
    recipes, project = read_recipes(flags, config, target)
    recipe = only(recipes, "diff")
    inputs = ("tools", "traces", "pin", "mcp", "module", "instructions", "replies", "model")
    has_inputs = project or any(flags[name] for name in inputs)
    if not (place := folder or recipe.out) or not has_inputs:
        raise InputError("name a bundle and today's inputs, as in: agentx diff DIR --tools FILE. Or write agentx.toml")

    from agentx.compiler.reports.difference import difference  # slow to import, so bad usage comes first

    result = difference(Path(place), recipe, Bars(), whole=bool(project))
    if as_json:
        print_json(asdict(result))
    else:
        say((_as_markdown if markdown else _as_text)(result, str(place)))
    if result.rebuild:
        raise Exit(1)


def _as_text(found: "Difference", place: str) -> str:
    rows = [f"{label:<14}{text}" for label, text in _rows(found, _short, _MAX_MISFITS)]
    return "\n".join([*rows, *[""] * bool(rows), _verdict(found, place)])


def _as_markdown(found: "Difference", place: str) -> str:
    """Quotes all text from files as code, and shows none from traces: a pull request has more readers than they do."""
    rows = [f"- **{label.capitalize()}** {text}" if label else f"  - {text}" for label, text in _rows(found, _code, 0)]
    return "\n".join([f"### agentx: {_verdict(found, _code(place))}", "", *rows])


def _verdict(found: "Difference", place: str) -> str:
    if found.due == "training":
        return f"A rebuild of {place} with --train is due."
    if found.due == "rebuild":
        return f"A rebuild of {place} is due." + " It keeps the weights." * bool(found.unlearnt)
    return f"{place} is up to date."


def _rows(found: "Difference", quoted: Callable[[str], str], shown: int) -> Iterator[tuple[str, str]]:
    tools = found.tools
    rows = [("tool added", quoted(name)) for name in tools.added] + [("tool removed", quoted(n)) for n in tools.removed]
    rows += [("tool changed", f"{quoted(name)}: {quoted(', '.join(how))}") for name, how in tools.changed.items()]
    yield from rows[:_MAX_ROWS]
    if len(rows) > _MAX_ROWS:
        yield "", f"and {count(len(rows) - _MAX_ROWS, 'more tool')}"
    if (traces := found.traces) and traces.differ:
        yield "traces", f"{traces.added:,} added, {traces.removed:,} removed or no longer usable"
    for name, change in found.others.items():
        then, now = (quoted(text) if text else "none" for text in (change.then, change.now))
        yield name.replace("_", " "), "changed" if then == now else f"from {then} to {now}"
    if found.misfits:
        tools_of = Counter(each.tool for each in found.misfits).most_common(_MAX_MISFITS)
        which = ", ".join(f"{number:,} for {quoted(name)}" for name, number in tools_of)
        yield "misfits", f"examples of the bundle that no longer fit: {which}"
        yield from (("", f"{quoted(each.request)}: {quoted(each.fault)}") for each in found.misfits[:shown])
    cost = found.cost
    if (unlearnt := found.unlearnt) and (unlearnt.tools or unlearnt.traces):
        names = [*map(quoted, unlearnt.tools[:_MAX_ROWS]), *["more tools"] * (len(unlearnt.tools) > _MAX_ROWS)]
        yield "not learnt", ", ".join(names + [count(unlearnt.traces, "trace")] * bool(unlearnt.traces))
    if not (unlearnt or cost.training_tokens):  # a trained bundle stores no examples
        yield "coverage", f"{found.coverage.then:.1%} then, {found.coverage.now:.1%} now"
    share = cost.update_bytes / cost.bundle_bytes
    update = f"an update of about {format_size(cost.update_bytes)}, {share:.1%} of the bundle"
    if cost.training_tokens and cost.kind == "full":
        yield "cost", f"training anew ({'; '.join(cost.reasons)}): up to {cost.training_tokens:,} tokens, and {update}"
    elif cost.training_tokens:
        yield "cost", f"with --from and --train: training on about {cost.training_tokens:,} tokens, and {update}"
    elif unlearnt and cost.kind == "incremental":
        yield "cost", f"with --from: the tables, KV of about {cost.tokens:,} tokens, and {update}"
    elif cost.kind == "full":
        yield "cost", f"a full build ({'; '.join(cost.reasons)}): KV of about {cost.tokens:,} tokens, and {update}"
    elif cost.kind == "incremental":
        tokens = f"{cost.tokens:,} of {cost.stored_tokens:,} tokens"
        yield "cost", f"with --from: the tables, KV of about {tokens}, and {update}"


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _MAX_TEXT else f"{text[: _MAX_TEXT - 3]}..."


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text := _short(text))), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
