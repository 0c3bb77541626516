"""The probe finds out whether a bundle works on this machine."""

import logging
from contextlib import closing

from agentx.artifacts.bundle.reader import Bundle
from agentx.artifacts.errors import AgentxError, PlanError, RefusedError
from agentx.artifacts.records import Request
from agentx.runtime.engines.kv import KV
from agentx.runtime.planner.loading import open_weights
from agentx.runtime.planner.planner import Planner
from agentx.runtime.planner.session import Session
from agentx.runtime.prompt.segments import KVSource, Segment

_log = logging.getLogger("agentx")
_TOKENS = 32
_TOLERANCE = 0.25  # of the KV's length. Other CPUs round otherwise, which gives a few hundredths


def probe(bundle: Bundle, require_kv: bool, threads: int | None) -> None:
    """Raises `RefusedError` unless the bundle loads here, its KV is right for this engine, and it plans."""
    try:
        with closing(open_weights(bundle, threads)) as model:
            session = Session(bundle, model)
            if (gap := kv_gap(session)) is None and require_kv:
                cause = session.chunks.why_unused
                raise RefusedError(f"this engine cannot load its KV ({cause}), and --require-kv is given")
            check_kv(gap or 0.0)
            try_request(Planner(session))
    except AgentxError as error:
        raise RefusedError(str(error)) from None


def kv_gap(session: Session) -> float | None:
    """Returns how far the stored KV starts from what the engine computes, as a share, or None if it is not used."""
    gap = _gap(session, session.static)
    if gap is None or session.base is session or not (blob := session.bundle.manifest.arbiter.kv):
        return gap
    system = Segment(session.bundle.arrays(blob)["tokens"].tolist(), KVSource.PREFIX, blob)
    return max(gap, _gap(session.base, system) or 0.0)


def _gap(session: Session, prefix: Segment) -> float | None:
    if not (stored := session.chunks.in_bundle(prefix)):
        return None
    session.cache.hold()
    session.engine.feed(tokens := prefix.tokens[:_TOKENS])
    computed = session.engine.save(0, len(tokens))
    session.engine.truncate(0)
    return KV.of(stored).span(0, len(tokens)).gap(computed)


def check_kv(gap: float) -> None:
    if not gap < _TOLERANCE:
        raise RefusedError(f"this engine computes other KV than the bundle has, by {gap:.0%}")


def try_request(planner: Planner) -> None:
    """Plans one of the bundle's examples. A model may fail at that though all else works, so that only warns."""
    examples = planner.predictors.examples
    request = examples[len(examples) - 1].to_request() if len(examples) else Request(planner.predictors.tools[0].name)
    try:
        planner.plan(request)
    except PlanError as error:
        _log.warning("the bundle works, but the model gave no plan for the trial request: %s", error)
