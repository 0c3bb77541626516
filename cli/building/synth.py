import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from agentx.artifacts.errors import InputError
from agentx.cli.building.flags import TOOL_FLAGS, build_flags
from agentx.cli.options import AsJson
from agentx.cli.output import Bars, complain, count, print_json, print_table, say
from agentx.compiler.config.options import BuildOptions

if TYPE_CHECKING:
    from agentx.compiler.synth.prompts import Prompt
    from agentx.compiler.synth.run import Result

_TOTAL = 2000
_FURTHER_TOTAL = 600


@build_flags(*TOOL_FLAGS, "format", "redact", "redact_pattern", traces="Your own traces, as seeds for the teacher.")
def synth(
    invocation: Context,
    *,
    url: Annotated[
        str | None, Option("--url", metavar="URL", help="An OpenAI-compatible server, such as its /v1 address.")
    ] = None,
    batch_out: Annotated[Path | None, Option(metavar="FILE", help="Write the prompts as an OpenAI batch.")] = None,
    batch_in: Annotated[Path | None, Option(metavar="FILE", help="Read the answers to such a batch.")] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="The teacher. Needed where a server has several.")] = None,
    key_variable: Annotated[str | None, Option(metavar="NAME", help="The environment variable with the key.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="JSON Lines. An earlier run's file is added to.")] = None,
    previous: Annotated[
        Path | None, Option("--from", metavar="BUNDLE", help="Ask for more of what this bundle is weak at.")
    ] = None,
    total: Annotated[
        int | None, Option(min=1, max=100_000, metavar="N", help="The requests to ask for. By default 2,000.")
    ] = None,
    per_tool: Annotated[
        int, Option(min=1, max=1000, metavar="N", help="The fewest traces for each tool. Without --total, no more.")
    ] = 10,
    paired: Annotated[float, Option(min=0, max=1, metavar="X", help="The share of them with several calls.")] = 0.1,
    language: Annotated[
        list[str] | None, Option(metavar="NAME", help="Such as German. By default that of the seeds or tools. Repeats.")
    ] = None,
    parallel: Annotated[int, Option(min=1, max=64, metavar="N", help="The prompts to send at once.")] = 4,
    dry_run: Annotated[bool, Option("--dry-run", help="Only state the tokens that it would take.")] = False,
    as_json: AsJson = False,
    **flags: Any,
) -> None:
    """Have a large model write traces for your tools."""
    if sum(map(bool, (url, batch_out, batch_in))) != 1 and not (dry_run and not (url or batch_out or batch_in)):
        raise InputError("name one teacher: --url URL, or --batch-out PROMPTS and later --batch-in ANSWERS")
    if not (out or batch_out or dry_run):
        raise InputError("name the file for the traces with --out")
    if batch_in and dry_run:
        raise InputError("--dry-run is for --url and --batch-out. --batch-in costs no tokens")
    if key_variable and not os.environ.get(key_variable):
        raise InputError("--key-variable takes the name of an environment variable that is set, and not the key")
    from agentx.compiler.config.inputs import read_inputs
    from agentx.compiler.data.redaction import Redactor
    from agentx.compiler.synth.batch import read_batch, write_batch
    from agentx.compiler.synth.chat import Chat
    from agentx.compiler.synth.run import Goal, Synthesis

    options = BuildOptions(**{name: values for name, values in flags.items() if values})
    workload = read_inputs(options)
    seeds = workload.traces
    if options.redact or options.redact_pattern:
        seeds = list(Redactor(options.redact_pattern).redact_all(workload.tools, seeds, trained=True))
    source = invocation.get_parameter_source("per_tool")
    is_by_tool = bool(source and source.name == "COMMANDLINE") and not previous
    usual = _FURTHER_TOTAL if previous else 0 if is_by_tool else _TOTAL
    synthesis = Synthesis(workload.tools, seeds, Goal(total or usual, per_tool, paired, language or ()), out)
    if batch_in:
        synthesis.take(*read_batch(batch_in, model))
    else:
        if previous:
            if not (seeds or synthesis.traces):
                raise InputError("--from needs requests to try: your own as --traces, or an earlier run's as --out")
            from agentx.cli.loading import planner_of
            from agentx.compiler.synth.weaknesses import find_weaknesses

            planner = planner_of(previous, None, None)
            if {tool.name for tool in workload.tools}.isdisjoint(planner.toolset.tools):
                raise InputError(f"{previous}: has none of these tools. Name the bundle that was built for them")
            weaknesses = find_weaknesses(planner, [*seeds, *synthesis.traces], Bars())
            wrong = sum(each.got is not None for each in weaknesses)
            complain("", f"The bundle gets {count(wrong, 'request')} wrong, and is unsure of {len(weaknesses) - wrong}")
            prompts = synthesis.prompts_for(weaknesses)
        else:
            prompts = synthesis.prompts()
        if batch_out and prompts and not dry_run:
            write_batch(batch_out, prompts, model)
        _state_tokens(prompts, as_json=as_json and (dry_run or not url))
        if batch_out and not prompts:
            complain("warning", f"there is nothing to ask for, so {batch_out} is not written")
        elif batch_out and not (model or dry_run):
            complain("warning", 'the prompts name the model "teacher". For a batch service, pass its own with --model')
        if dry_run or not url:
            return
        synthesis.ask(Chat(url, model, os.environ[key_variable] if key_variable else None), prompts, parallel, Bars())
    assert out
    _show(synthesis.result(), out, per_tool, is_batch=bool(batch_in), as_json=as_json)


def _state_tokens(prompts: list["Prompt"], *, as_json: bool) -> None:
    figures = {
        "prompts": len(prompts),
        "requests": sum(each.assignment.lines for each in prompts),
        "input_tokens": sum(each.input_tokens for each in prompts),
        "output_tokens": sum(each.output_tokens for each in prompts),
    }
    if as_json:
        print_json(figures)
    else:
        asked = f"{count(len(prompts), 'prompt')} for {count(figures['requests'], 'request')}"
        tokens = [f"{round(figures[key], -2):,}" for key in ("input_tokens", "output_tokens")]
        complain("", f"{asked}: about {tokens[0]} tokens in, and {tokens[1]} out, without any for reasoning")


def _show(result: "Result", out: Path, per_tool: int, *, is_batch: bool, as_json: bool) -> None:
    from agentx.compiler.synth.files import test_file_of
    from agentx.datasets.tools.catalogue import listing

    if result.lacking:
        advice = "write new prompts with --batch-out and this --out" if is_batch else "run it again"
        complain("warning", f"these have fewer than {per_tool} traces, so {advice}: {listing(result.lacking)}")
    if as_json:
        print_json(asdict(result))
        return
    coverage = result.coverage
    rows = [
        (name, traces, ", ".join(f"{key} {calls}" for key, calls in coverage.arguments[name].items()))
        for name, traces in coverage.tools.items()
    ]
    print_table(["tool", "traces", "calls with each argument"], rows, left=[0, 2])
    say(f"\nkinds     {', '.join(f'{kind} {traces:,}' for kind, traces in coverage.kinds.items())}")
    if coverage.unseen:
        say(f"no trace  {listing(coverage.unseen)}")
    if result.dropped:
        say(f"dropped   {', '.join(f'{lines:,} that {cause}' for cause, lines in result.dropped.items())}")
    if result.failed:
        say(f"failed    {count(result.failed, 'prompt')} without a usable answer")
    if result.output_tokens:
        say(f"tokens    {result.output_tokens:,} in the answers")
    say(f"{out}: {count(result.kept, 'new trace')}, marked as model-generated")
    if result.test:
        say(f"{test_file_of(out)}: {count(result.test, 'new trace')} of other patterns, for `agentx eval`")
