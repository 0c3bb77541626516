import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from agentx.artifacts.errors import InputError
from agentx.artifacts.sizes import format_size
from agentx.cli.options import AsJson, BundleFolder, Encoding
from agentx.cli.output import Bars, call_text, complain, count, print_json, print_json_lists, print_table, say

if TYPE_CHECKING:
    from agentx.artifacts.bundle.reader import Bundle
    from agentx.artifacts.bundle.summary import Summary, TrainingSummary
    from agentx.artifacts.records import Turn

_SHOWN = 5  # confusions


def inspect(
    folder: BundleFolder,
    as_json: AsJson = False,
    text: Annotated[bool, Option("--text", help="List all the text that it has from traces and instructions.")] = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a page of charts.")] = None,
    traces: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Test traces, for the report's accuracy by tool. Repeats.")
    ] = None,
    encoding: Encoding = None,
) -> None:
    """Show what a bundle holds."""
    from agentx.artifacts.bundle.reader import Bundle

    if traces and not report:
        raise InputError("--traces is for --report. `agentx eval` scores a bundle")
    bundle = Bundle(folder)
    bundle.check_sizes()
    if report:
        _write_report(bundle, report, traces or [], encoding)
    if text:
        _list_text(bundle, as_json=as_json)
    else:
        _show(bundle, folder, as_json=as_json)


def _write_report(bundle: "Bundle", path: Path, traces: list[Path], encoding: str | None) -> None:
    from agentx.cli.loading import planner_of
    from agentx.compiler.data.corpus import right_by_tool
    from agentx.compiler.eval.evaluate import plan_all, read_test_traces
    from agentx.compiler.reports.page import bundle_page, check_page, save_page

    check_page(path)
    tests = read_test_traces(bundle.root, traces, None, encoding) if traces else []
    outcomes = plan_all(planner_of(bundle.root, None, None), tests, Bars()) if tests else []
    save_page(path, bundle_page(bundle, right_by_tool(tests, [each.right for each in outcomes]) if tests else None))


def _list_text(bundle: "Bundle", as_json: bool) -> None:
    from agentx.runtime.predictor.examples import Examples

    index = Examples(bundle.arrays(bundle.manifest.examples))
    examples = index.traces()
    examples += [each for each in bundle.pins if each not in examples]  # an example may lack a part of the history
    answers = [text for _, text, _ in bundle.manifest.arbiter.answers]
    instructions = bundle.manifest.prompt_format.instructions
    templates = [f"{each.tool}: {each.text}" for each in bundle.replies.replies]
    templates += [f"{each.tool}: {each.text}" for each in bundle.replies.questions]
    learnt = {"templates": templates} if templates else {}
    if bundle.manifest.training:
        complain("warning", "the trained weights can give away traces too, also those that a later build has removed")
    if as_json:
        print_json_lists({"examples": examples}, {"answers": answers, "instructions": instructions} | learnt)
        return
    if instructions:
        say(f"instructions: {instructions}\n")
    for example in examples:
        before = list(map(_turn_text, example.history))
        before += [example.context] if example.context else []
        say("\n".join([*before, f"> {example.request}", *(f"  {call_text(call)}" for call in example.calls)]))
    for answer in answers:
        say(f"answer: {answer}")
    for template in templates:
        say(f"template of {template}")


def _turn_text(turn: "Turn") -> str:
    results = [
        "" if call.result is None else f" = {json.dumps(call.result, ensure_ascii=False)}" for call in turn.calls
    ]
    calls = [f"  {call_text(call)}{result}" for call, result in zip(turn.calls, results, strict=True)]
    return "\n".join([f"{turn.role}: {turn.content}", *calls])


def _show(bundle: "Bundle", folder: Path, as_json: bool) -> None:
    from agentx.artifacts.bundle.summary import summarise

    facts = summarise(bundle)
    layout = bundle.manifest.layout
    if as_json:
        print_json(vars(facts))
        return
    if layout.clusters:
        rows = [(i + 1, len(c.examples), ", ".join(c.tools)) for i, c in enumerate(layout.clusters)]
        print_table(["cluster", "examples", "tools"], rows, left=[2])
        say()
    say(f"bundle    {folder} ({facts.id})")
    say(f"model     {facts.model}, {facts.quantisation}, on {facts.engine}, with a context of {facts.context_size:,}")
    say(
        f"inputs    {count(len(facts.tools), 'tool')}, {count(facts.traces, 'trace')}"
        + f", of which {facts.pins:,} pinned" * bool(facts.pins)
    )
    kind = "redacted" if facts.redacted else "as in the traces"
    say(f"text      {count(facts.examples, 'example')}, {kind}. --text lists them")
    if facts.changed_tools:
        say(f"changed   {', '.join(facts.changed_tools)}, since the last full build")
    say(f"style     {', '.join(f'{name} {value}'.replace('_', ' ') for name, value in facts.style.items())}")
    if facts.training:
        _show_training(facts.training)
    else:
        _show_stored(bundle, facts)
    say(f"size      {format_size(facts.bytes)}, with {format_size(facts.kv_bytes)} of KV")
    if facts.signed_by:
        say(f"signed    by the key {', '.join(facts.signed_by)}")
    if facts.previous:
        say(f"rollback  to {facts.previous}")
    _show_accuracy(bundle, facts)


def _show_training(training: "TrainingSummary") -> None:
    work = f"{training['epochs']:.1f} epochs, {training['tokens']:,} tokens"
    say(f"trained   {work}, into an adapter of {format_size(training['adapter_bytes'])}")
    if unlearnt := training["unlearnt_tools"]:
        say(f"unlearnt  {', '.join(unlearnt)}. A rebuild with --train and their traces teaches them")
    say(f"prior     {f'votes with a weight of {weight}' if (weight := training['prior_weight']) else 'only drafts'}")


def _show_stored(bundle: "Bundle", facts: "Summary") -> None:
    layout = bundle.manifest.layout
    if layout.pool:
        descriptions = f" and {count(facts.stored_cards, 'tool description')}" if layout.descriptions else ""
        kept = f"{count(facts.stored_examples, 'example')}{descriptions} at {layout.pool.bits} bits"
    else:
        kept = count(facts.prefixes, "exact prefix", "exact prefixes")
    say(f"stored    {kept}: {facts.stored_tokens:,} tokens, {facts.static_tokens:,} of them for instructions and tools")


def _show_accuracy(bundle: "Bundle", facts: "Summary") -> None:
    training = facts.training
    if training and training["accuracy"] is not None:
        held = count(training["held_back"], "held-back trace")
        real = (
            f", and {training['real_accuracy']:.3f} on the {training['real_held_back']} real ones"
            if training["real_held_back"]
            else ""
        )
        synthetic = ", all synthetic" * (
            bundle.manifest.training is not None and bundle.manifest.training.held_back_real == (0, 0)
        )
        say(f"accuracy  {training['accuracy']:.3f} on {held}{synthetic}{real}")
    elif not training and (scores := bundle.manifest.comparison):
        when = " of the last full build" * bool(facts.changed_tools)
        spliced = "" if scores.spliced is None else f", {scores.spliced:.3f} with spliced ones"
        held = count(scores.traces, "held-back trace") + when
        say(f"accuracy  {scores.exact:.3f} with exact prompts{spliced}, on {held}")
    elif counts := bundle.manifest.held_back:
        right, total = map(sum, zip(*counts.values(), strict=True))
        say(f"accuracy  {right / total:.3f} on held-back traces, of which each counts once for each of its tools")
    else:
        say("accuracy  unknown, since there were too few traces to hold any back")
    if training and (least := training["min_confidence"]) is not None:
        say(f"ask back  under a confidence of {least:g}, to keep wrong actions rare: pass --min-confidence {least:g}")
    if confusions := bundle.manifest.confusions[:_SHOWN]:
        pairs = (f"{each.wanted or 'no call'} got {each.got or 'no call'} ({each.count})" for each in confusions)
        say(f"confused  {', '.join(pairs)}")
