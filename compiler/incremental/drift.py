"""Drift is how today's inputs differ from a bundle's. It decides, without a model, if the static prefix can stay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from agentx.artifacts.cache import digest_of
from agentx.artifacts.records import Json, Tool, Trace, dump
from agentx.artifacts.schemas.structure import Signature
from agentx.artifacts.schemas.validation import CallChecker
from agentx.compiler.config.job import Job
from agentx.compiler.data.corpus import MIN_TRACES, Corpus, identity, traces_digest
from agentx.compiler.data.small_talk import is_small_talk
from agentx.compiler.incremental.learning import Unlearnt, find_unlearnt
from agentx.compiler.incremental.previous import Previous
from agentx.compiler.models import ModelSource
from agentx.compiler.prompt.style import CHOICES
from agentx.runtime.engines import engine_release

_MIN_CHANGED, _MAX_CHANGED = 4, 12  # tools since the last full build, each of which adds a line to every prompt
_CHANGED_SHARE = 0.2
_MAX_LOST = 0.5  # of the stored examples, be it at once or over several rebuilds
_MAX_GROWTH = 2  # of the traces, past which validation's choices are stale
_UNORDERED = ("required", "enum", "type")  # keywords whose lists are sets
_VALUES = ("const", "default", "examples")  # keywords that hold data, not schemas


@dataclass(frozen=True)
class Change:
    then: str
    now: str


@dataclass(frozen=True)
class Misfit:
    request: str
    tool: str
    fault: str


@dataclass(frozen=True)
class Drift:
    added: list[str]
    removed: list[str]
    changed: dict[str, list[str]]  # each tool's changes, in words
    traces_added: int
    traces_removed: int
    traces_differ: bool  # also outside the sample that a bundle keeps of very many
    misfits: list[Misfit]  # the bundle's examples that no longer fit their schemas
    others: dict[str, Change]  # of the instructions, the model, the engine and the options
    kept: list[int]  # the stored examples whose KV is still good, by their places in `corpus`
    full: list[str]  # why the stored prefix cannot stay, or should not
    job: Job  # with the bundle's own form of each tool that is unchanged
    corpus: Corpus
    unlearnt: Unlearnt | None = None  # if the bundle has an adapter that can stay

    @property
    def due(self) -> bool:
        return bool(self.tools or self.traces_differ or self.others)

    @property
    def training_due(self) -> bool:
        return bool(self.unlearnt.traces) if self.unlearnt else self.job.trained

    @property
    def tools(self) -> list[str]:
        return [*self.added, *self.changed, *self.removed]


def is_current(previous: Previous, job: Job, source: ModelSource, *, traced: bool) -> bool:
    """Returns whether `compare` would find no input changed."""
    old = previous.tools
    if old.keys() != {tool.name for tool in job.tools} or any(_changes(old[tool.name], tool) for tool in job.tools):
        return False
    if _others(previous, job, source):
        return False
    return not traced or traces_digest(job.traces, trained=job.trained) == previous.manifest.inputs.traces


def compare(previous: Previous, job: Job, source: ModelSource, traced: bool = True) -> Drift:
    """Without `traced`, the job has no traces, and those of the bundle that still fit stand in."""
    manifest = previous.manifest
    old = previous.tools
    now = {tool.name: tool for tool in job.tools}
    changed = {name: found for name in now if name in old and (found := _changes(old[name], now[name]))}
    tools = [tool if tool.name in changed else old.get(tool.name, tool) for tool in job.tools]
    made = previous.examples[: manifest.inputs.synthetic_examples]
    checker = CallChecker(tools)
    had = [trace for trace in previous.examples[len(made) :] if not is_small_talk(trace)] + previous.asking
    faults = [checker.diagnose_trace(trace) for trace in had]
    fitting = [trace for trace, fault in zip(had, faults, strict=True) if not fault]
    job = replace(job, tools=tools, traces=job.traces if traced else [*_without_pins(fitting, previous), *job.pins])
    earlier = [trace for trace in made if trace.calls[0].name not in changed]
    corpus = Corpus.of(tools, job.traces, earlier, trained=job.trained)
    before = set(map(identity, had))
    after = {identity(trace) for trace in (*corpus.traces, *corpus.asking) if not is_small_talk(trace)}
    if not (differ := traced and corpus.digest != manifest.inputs.traces) and traced:
        before = after  # a large build leaves its held-back traces out of the bundle
    places = {identity(example): place for place, example in enumerate(corpus.examples)}
    reshaped = {name for name in changed if Signature.of(old[name]).shape != Signature.of(now[name]).shape}
    stored = [previous.examples[index] for index in manifest.layout.examples]
    usable = [identity(example) for example in stored if reshaped.isdisjoint(call.name for call in example.calls)]
    unfit = [(trace, fault) for trace, fault in zip(had, faults, strict=True) if fault]
    drift = Drift(
        added=[name for name in now if name not in old],
        removed=[name for name in old if name not in now],
        changed=changed,
        traces_added=len(after - before),
        traces_removed=len(before - after),
        traces_differ=differ,
        misfits=[
            Misfit(trace.request, (trace.missing or trace.calls[fault.call]).name, fault.message)
            for trace, fault in unfit
        ],
        others=_others(previous, job, source),
        kept=[places[each] for each in usable if each in places],
        full=[],
        job=job,
        corpus=corpus,
    )
    if manifest.training:
        if reasons := _against_adapter(previous, drift):
            return replace(drift, full=reasons)
        unlearnt, corpus = find_unlearnt(previous, tools, corpus)
        return replace(drift, corpus=corpus, unlearnt=unlearnt)
    return replace(drift, full=_reasons(previous, drift, source) if drift.due else [])


def _without_pins(traces: Sequence[Trace], previous: Previous) -> list[Trace]:
    """The earlier pins are among the examples, and only those that the job still has may stay."""
    pinned = {(each.origin, each.request) for each in previous.bundle.pins}
    return [each for each in traces if (each.origin, each.request) not in pinned]


def _changes(old: Tool, new: Tool) -> list[str]:
    found = ["description"] * (old.description.split() != new.description.split())
    found += ["annotations"] * (old.effect != new.effect)
    if _settled(old.parameters) == _settled(new.parameters):
        return found
    then, now = Signature.of(old), Signature.of(new)
    arguments = [f"argument {key} removed" for key in then.properties if key not in now.properties]
    for key, schema in now.properties.items():
        need = "required" if key in now.required else "optional"
        if key not in then.properties:
            arguments.append(f"{need} argument {key} added")
        elif (key in then.required) != (key in now.required):
            arguments.append(f"argument {key} now {need}")
        elif _settled(then.properties[key]) != _settled(schema):
            arguments.append(f"argument {key} changed")
    return found + (arguments or ["schema"])


def _settled(schema: Json) -> bytes:
    """Returns the same bytes for schemas that differ only in their order."""

    def walk(value: Json, key: str = "") -> Json:
        if isinstance(value, dict):
            return {name: item if name in _VALUES else walk(item, name) for name, item in value.items()}
        if isinstance(value, list) and key in _UNORDERED:
            return sorted(value, key=lambda item: dump(item, sort=True))
        return list(map(walk, value)) if isinstance(value, list) else value

    return dump(walk(schema), sort=True)


def _others(previous: Previous, job: Job, source: ModelSource) -> dict[str, Change]:
    manifest = previous.manifest
    inputs = manifest.inputs
    options = job.options
    pairs = {
        "instructions": (manifest.prompt_format.instructions, job.instructions),
        "engine": (inputs.engine, engine_release(source.engine)),
        "training": ("on" if manifest.training else "off", "on" if job.trained else "off"),
        "replies": (_state(manifest.replies.digest if manifest.replies else None), _state(job.replies.digest)),
        "pins": (_pinned(previous.bundle.pins), _pinned(job.pins)),
        "left out": (", ".join(inputs.left_out), ", ".join(job.left_out)),
        **{name: (_shown(inputs.options, name), _shown(options, name)) for name in sorted({*inputs.options, *options})},
    }
    found = {name: Change(*pair) for name, pair in pairs.items() if pair[0] != pair[1]}
    if not source.gives(manifest):
        names = (manifest.model_name, inputs.quant, inputs.model), (source.name, source.quant, source.digest)
        models = [" ".join(filter(None, [name, quant, f"({own[7:19]})"])) for name, quant, own in names]
        found["model"] = Change(*models)
    if inputs.redaction != job.redaction:
        found["redaction"] = Change(_state(inputs.redaction), _state(job.redaction))
    return found


def _pinned(pins: Sequence[Trace]) -> str:
    return f"{len(pins):,} ({digest_of(b''.join(sorted(map(identity, pins))))[7:19]})" if pins else "none"


def _state(digest: str | None) -> str:
    return f"on ({digest[7:19]})" if digest else "off"


def _shown(options: Mapping[str, Json], name: str) -> str:
    return str(options[name]).lower() if name in options else "default"


def _against_adapter(previous: Previous, drift: Drift) -> list[str]:
    """An adapter fits one model and one prompt. It may also give away text that a new redaction hides."""
    restyled = [name for name in CHOICES if drift.job.style.get(name) != previous.manifest.style[name]]
    names = ("model", "instructions", "redaction", *restyled)
    return [f"a change of {name.replace('_', ' ')}" for name in drift.others if name in names]


def _reasons(previous: Previous, drift: Drift, source: ModelSource) -> list[str]:
    manifest = previous.manifest
    traces = len(drift.corpus.traces)
    stored = max(len(manifest.layout.examples), manifest.revision.stored)
    others = set(drift.others) - {"left out", "replies", "pins"}
    if source.engine == manifest.fingerprint.engine:  # stored KV does not depend on an engine's release
        others.discard("engine")
    found = [f"a change of {name}" for name in drift.others if name in others]
    changed = len({*manifest.revision.changed, *drift.tools})
    if changed > min(_MAX_CHANGED, max(_MIN_CHANGED, _CHANGED_SHARE * len(previous.tools))):
        found.append(f"{changed} tools have changed since the last full build")
    if stored - len(drift.kept) > _MAX_LOST * stored:
        found.append(f"only {len(drift.kept)} of {stored} stored examples are left")
    has_grown = traces > _MAX_GROWTH * max(MIN_TRACES, manifest.revision.traces)
    if has_grown or drift.corpus.has_prior != bool(manifest.prior):
        found.append(f"there are {traces:,} examples, and the last full build had {manifest.revision.traces:,}")
    return found
