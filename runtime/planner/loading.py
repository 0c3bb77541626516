"""The loader opens a bundle's folder for planning."""

import os
from collections.abc import Sequence

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Tool, expect
from agentx.artifacts.shipping.signature import Trust
from agentx.runtime.decoding.drafts.drafting import DEFAULT_DRAFTERS, check_drafters
from agentx.runtime.engines import Opener, open_model
from agentx.runtime.engines.base import Model
from agentx.runtime.grammar.allowed_values import AllowedValues, Values
from agentx.runtime.planner.planner import Planner
from agentx.runtime.planner.requests import Facts, check_text
from agentx.runtime.planner.session import Session


def open_planner(
    path: str | os.PathLike[str],
    threads: int | None = None,
    context_size: int | None = None,
    max_tokens: int | None = None,
    drafters: Sequence[str] | None = None,
    context: str = "",
    values: Values | None = None,
    tools: Sequence[Tool] | None = None,
    before: Session | None = None,
    opener: Opener = open_model,
) -> Planner:
    """Checks a bundle and loads it. If the session from `before` has the same model, the two share it."""
    check_text([expect(context, str, "the device's text")], "the device's text")
    check_drafters(drafters := DEFAULT_DRAFTERS if drafters is None else drafters)
    if max_tokens is not None and max_tokens < 1:
        raise InputError(f"the token limit must be 1 or more, not {max_tokens}")
    bundle = Bundle(path)
    Trust().check(bundle)
    bundle.check_sizes()
    facts = Facts(context.strip(), AllowedValues({} if values is None else values, tools or bundle.tools))
    manifest = bundle.manifest
    old = before.bundle.manifest if before else None
    if before and old and (old.model, old.fingerprint.engine) == (manifest.model, manifest.fingerprint.engine):
        session = Session(bundle, before.model, context_size)
    else:
        with bundle.reading(manifest.model):  # which MLX reads only when the session makes an engine
            session = Session(bundle, open_weights(bundle, threads, opener), context_size)
    planner = Planner(session, facts, tools=tools, max_tokens=max_tokens, drafters=drafters)
    session.engine.release_thread()
    return planner


def open_weights(bundle: Bundle, threads: int | None, opener: Opener = open_model) -> Model:
    """Opens a bundle's model, without its adapter."""
    manifest = bundle.manifest
    return opener(manifest.fingerprint.engine, bundle.path(manifest.model), threads, trained=bool(manifest.training))
