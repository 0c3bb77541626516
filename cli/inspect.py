from agentx.cli.options import AsJson, BundleFolder


def inspect(folder: BundleFolder, as_json: AsJson = False) -> None:
    """Show what a bundle holds."""
    from agentx.artifacts.bundle import Bundle
    from agentx.artifacts.summary import summarise
    from agentx.cli.output import count, print_json, print_table, say
    from agentx.compiler.budget import format_size

    bundle = Bundle(folder)
    bundle.check_sizes()
    facts, layout = summarise(bundle), bundle.manifest.layout
    if as_json:
        print_json(vars(facts))
        return
    if layout.clusters:
        rows = [(i + 1, len(c.examples), ", ".join(c.tools)) for i, c in enumerate(layout.clusters)]
        print_table(["cluster", "examples", "tools"], rows, left=[2])
        say()
    say(f"bundle    {folder} ({facts.id})")
    say(f"model     {facts.model}, {facts.quantisation}, on {facts.engine}, with a context of {facts.context_size:,}")
    say(f"inputs    {count(len(facts.tools), 'tool')}, {count(facts.traces, 'trace')}")
    say(f"style     {', '.join(f'{name} {value}'.replace('_', ' ') for name, value in facts.style.items())}")
    if layout.pool:
        cards = f" and {count(facts.stored_cards, 'tool description')}" if layout.cards else ""
        kept = f"{count(facts.stored_examples, 'example')}{cards} at {layout.pool.bits} bits"
        covered = "the traces' nearness"
    else:
        kept, covered = count(facts.prefixes, "exact prefix", "exact prefixes"), "the clusters' examples"
    say(f"stored    {kept}: {facts.stored_tokens:,} tokens, {facts.static_tokens:,} of them for instructions and tools")
    say(f"coverage  {facts.coverage:.0%} of {covered}")
    if tried := bundle.manifest.comparison:
        spliced = "" if tried.spliced is None else f", {tried.spliced:.3f} with spliced ones"
        say(f"accuracy  {tried.exact:.3f} with exact prompts{spliced}, on {count(tried.traces, 'held-back trace')}")
    say(f"size      {format_size(facts.bytes)}, with {format_size(facts.kv_bytes)} of KV")
