from agentx.cli.options import AsJson, BundleFolder


def inspect(folder: BundleFolder, as_json: AsJson = False) -> None:
    """Show what a bundle holds."""
    from agentx.artifacts.bundle import Bundle
    from agentx.artifacts.summary import summarise
    from agentx.cli.output import count, print_json, print_table, say
    from agentx.compiler.budget import format_size

    bundle = Bundle(folder)
    bundle.check_sizes()
    facts, clusters = summarise(bundle), bundle.manifest.clusters
    if as_json:
        print_json(vars(facts))
        return
    stored = [prefix.cluster for prefix in bundle.manifest.prefixes]
    rows = [(i + 1, len(c.examples), stored.count(i), ", ".join(c.tools)) for i, c in enumerate(clusters)]
    print_table(["cluster", "examples", "prefixes", "tools"], rows, left=[3])
    prefixes = f"{count(facts.prefixes, 'prefix', 'prefixes')} of {facts.stored_tokens:,} tokens in all"
    say(f"\nbundle    {folder} ({facts.id})")
    say(f"model     {facts.model}, {facts.quantisation}, on {facts.engine}, with a context of {facts.context_size:,}")
    tools = f"{count(len(facts.tools), 'tool')} in {count(len(clusters), 'cluster')}"
    say(f"inputs    {tools}, {count(facts.traces, 'trace')}")
    say(f"stored    {prefixes}, {facts.static_tokens:,} of them for the instructions and tools")
    say(f"coverage  {facts.coverage:.0%} of the cluster examples that the traces want")
    say(f"size      {format_size(facts.bytes)}, with {format_size(facts.kv_bytes)} of KV")
