"""Defines the records of `manifest.json` and of the grammar blob. docs/bundle-format.md specifies them."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from agentx.artifacts.cache import digest_of
from agentx.artifacts.errors import BundleError, DamagedManifestError

FORMAT = "agentx-bundle"
VERSION = 2  # the latest that this release reads
BLOBS = "blobs/sha256"

Digest = Annotated[str, Meta(pattern=r"\Asha256:[0-9a-f]{64}\Z")]
Count = Annotated[int, Meta(ge=0)]


class Blob(Struct, frozen=True):
    digest: Digest
    size: Count

    @property
    def path(self) -> str:
        """Returns the blob's path within a bundle."""
        return f"{BLOBS}/{hex_of(self.digest)}"


def hex_of(digest: str) -> str:
    return digest.removeprefix("sha256:")


def kv_owner(model: Blob, adapter: Blob | None = None) -> str:
    """Returns the digest that marks KV as computed by these weights, with this adapter if there is one."""
    return digest_of(f"{model.digest} {adapter.digest}".encode()) if adapter else model.digest


class Fingerprint(Struct, frozen=True):
    """The fingerprint names all that gives the stored KV its meaning."""

    engine: str
    weights: Digest  # the planner's, as `kv_owner` gives it
    quantisation: str
    tokenizer: Digest
    chat_template: Digest
    kv_layout: str | None


class Template(Struct, frozen=True):
    """The template holds the text that stands around the messages."""

    start: str  # before the system message
    first_user: str  # from there to the first user message
    assistant: str  # from a user message to an earlier reply
    user: str  # from a reply to the next user message
    reply: str  # from the last user message to the reply that the model writes


class Syntax(Struct, frozen=True):
    """A call is written as `before`, its name, `open`, its arguments joined by `comma`, and `close`."""

    open: str
    comma: str
    close: str
    empty: str  # what follows the name of a call without arguments
    nothing: str  # the whole of a plan without calls
    before: str = ""  # only a native notation has any

    @property
    def lines(self) -> int:
        """Returns the number of lines that each call takes."""
        return 1 + (self.before + self.open + self.close).count("\n")


class ToolAlias(Struct, frozen=True):
    """An alias says how plans write one tool."""

    tool: str
    name: str
    # named: key=value for each argument. bare: each argument's value alone. object: all arguments as one JSON object.
    form: Literal["named", "bare", "object"]
    keys: dict[str, str]  # each argument's key as plans write it, in their order


class Fragment(Struct, frozen=True, rename={"alias": "spelling"}):
    """A fragment is one tool's part of the grammar, in llguidance's Lark dialect."""

    alias: ToolAlias
    start: str
    rules: str


class Grounding(Struct, frozen=True, omit_defaults=True):
    """A grounding says where one argument's values come from. A tool with one can also ask for values."""

    tool: str
    path: tuple[str, ...]  # the keys down to the value. Arrays have none
    # For the last four, plans have the words that were said, in place of the value.
    kind: Literal["any", "text", "choice", "number", "duration", "date", "time", "date-time"]
    form: str = ""  # of text, how it is respelt. Of a date or a time, its format for strftime
    unit: float = 1  # of a duration, in seconds
    unsaid: tuple[Any, ...] = ()  # the values, as plans have them, that need not be said
    prefers: tuple[str, ...] = ()  # the readings to take where words have several
    hours: tuple[int, ...] = ()  # that the traces have, which tell the morning from the evening
    synonyms: tuple[tuple[Any, tuple[str, ...]], ...] = ()  # for some values, other words that say them
    shape: Literal["", "name", "code"] = ""  # of text, if all its values have capitals, or are one word with digits
    in_context: bool = False  # whether a value may come from the context too
    in_parts: bool = False  # whether text may be a part of a path, an address or a quotation
    in_words: bool = False  # whether text may be a part of a word
    is_usual: bool = False  # whether most calls have the argument, so that a bad value is not just left out
    is_one_list: bool = False  # whether the traces have several of its items in one call, and never in two
    is_once: bool = False  # whether the traces call its tool, and none has the very same call of it twice
    follows: Literal["", "text", "hour", "minute"] = ""  # of a free value: what in the request puts a miscopy right
    when_said: bool = False  # whether a call has this optional argument whenever its request says a value for it


class Slot(Struct, frozen=True, omit_defaults=True):
    """A slot holds what the prior knows of one argument."""

    tool: str
    key: str
    kind: str  # "string" or "number" where spans of the request can be its value, a mark's kind, or else "other"
    required: bool
    usual: tuple[Any, ...]
    form: Annotated[str, Meta(pattern=r"\A(same|snake|capital|lower)\Z")]  # that it gives to the request's text
    grounding: Grounding | None = None
    schema: dict[str, Any] = {}  # the type, the bounds and the choices of its values, if it has a grounding
    inner: "tuple[Slot, ...]" = ()  # of the values inside an array or an object


class PromptFormat(Struct, frozen=True, omit_defaults=True):
    template: Template
    instructions: str  # the user's, with which the system message starts
    task: str  # the rest of it: what to do, and the tools
    syntax: Syntax
    abridged: bool  # whether long quotations are cut to their first words
    history_tokens: Count | None = None  # the room of a history. With None, it is not cut and its calls are not shown
    hides_clock: bool = False  # whether the sentences of a context that only tell the time are left out

    @property
    def system(self) -> str:
        """Returns the system message, which is empty for a native notation: the template's start has it."""
        return "" if self.syntax.before else "\n\n".join(filter(None, [self.instructions, self.task]))


class Cluster(Struct, frozen=True):
    tools: tuple[str, ...]
    examples: tuple[Count, ...]


class Prefix(Struct, frozen=True):
    """A prefix is an edge of the trie. The first is static, and each other adds a cluster's examples to its parent."""

    parent: Count | None
    cluster: Count | None
    tokens: Count
    kv: Blob | None


class Rotation(Struct, frozen=True):
    """To move some layers' keys by one position, each pair of channels `stride` apart turns by its angle."""

    rows: tuple[Count, Count]  # the first, and the one after the last
    channel: Count  # the first
    stride: Annotated[int, Meta(ge=1)]
    angles: tuple[float, ...]


class StoredExample(Struct, frozen=True):
    """A stored example has its KV as it is right behind the static prefix."""

    example: Count
    tokens: Count
    kv: Blob | None


class ToolDescription(Struct, frozen=True):
    """A tool's full description goes into prompts where the tool is likely. Its KV is stored as an example's is."""

    text: str
    tokens: Count
    kv: Blob | None  # None past the budget, and without a pool


class Notice(Struct, frozen=True):
    """The notice says how the tools changed since the static prefix. Its KV is exact, right behind that prefix."""

    text: str
    tokens: Count
    kv: Blob | None


class Pool(Struct, frozen=True):
    """The pool holds the examples that are stored for splicing."""

    bits: Literal[4, 8]
    gap: float  # by how much the nearest example must be nearer than any stored one, to be prefilled
    stored: tuple[StoredExample, ...]


class Layout(Struct, frozen=True, rename={"descriptions": "cards"}):
    """The layout lists the stored KV: the static prefix, and behind it a trie of clusters' examples or a pool."""

    clusters: tuple[Cluster, ...]
    prefixes: Annotated[tuple[Prefix, ...], Meta(min_length=1)]
    pool: Pool | None
    coverage: float
    descriptions: tuple[ToolDescription, ...] = ()  # one for each tool, or none. A learnt tool's is empty
    rotations: tuple[Rotation, ...] = ()  # none where KV cannot be moved
    notice: Notice | None = None

    def __post_init__(self) -> None:
        if self.pool and not self.rotations:
            raise ValueError("a pool needs rotations")
        for index, prefix in enumerate(self.prefixes[1:], 1):
            if prefix.parent is None or prefix.parent >= index or prefix.cluster not in range(len(self.clusters)):
                raise ValueError(f"prefix {index} needs an earlier parent and a cluster")

    @property
    def examples(self) -> list[int]:
        """Returns the indices of the examples whose KV is stored."""
        if self.pool:
            return [each.example for each in self.pool.stored]
        used = {prefix.cluster for prefix in self.prefixes}
        return sorted({e for at, cluster in enumerate(self.clusters) if at in used for e in cluster.examples})

    @property
    def tokens(self) -> int:
        pooled = self.pool.stored if self.pool else ()
        others = sum(each.tokens for each in (*self.descriptions, self.notice) if each and each.kv)
        return sum(prefix.tokens for prefix in self.prefixes) + sum(stored.tokens for stored in pooled) + others

    @property
    def blobs(self) -> dict[str, Blob]:
        pooled = self.pool.stored if self.pool else ()
        named = {f"KV of prefix {index}": prefix.kv for index, prefix in enumerate(self.prefixes)}
        named |= {f"KV of example {stored.example}": stored.kv for stored in pooled}
        named |= {f"KV of description {index}": each.kv for index, each in enumerate(self.descriptions)}
        named["KV of the notice"] = self.notice.kv if self.notice else None
        return {name: blob for name, blob in named.items() if blob}


class ArbiterCase(Struct, frozen=True):
    """A case is one of the arbiter's prefixes. It follows the arbiter's system message."""

    task: str
    examples: tuple[tuple[str, str], ...]  # each a question and its reply
    template: Template
    kv: Blob | None


class ArbiterPrompts(Struct, frozen=True, rename={"cases": "occasions"}):
    system: str
    template: Template  # the model's own, whatever the planner's frame
    tag: str  # with which a reply asks for calls
    verdicts: tuple[str, str]  # on a failure: the one that asks for a new plan, and the one that gives up
    kv: Blob | None  # of the system message
    cases: dict[Literal["acted", "found", "failed", "unserved"], ArbiterCase]
    answers: tuple[tuple[str, str, Count], ...]  # only earlier releases write these, and draft from them

    @property
    def blobs(self) -> dict[str, Blob]:
        named = {"system": self.kv} | {name: case.kv for name, case in self.cases.items()}
        return {f"KV of the arbiter's {name} prefix": blob for name, blob in named.items() if blob}


class Comparison(Struct, frozen=True):
    """A comparison has the accuracy of each kind of prompt on the held-back traces, or None if it was not tried."""

    traces: Count
    exact: float
    spliced: float | None


class Settings(Struct, frozen=True, omit_defaults=True, rename={"smoothing": "doubt"}):
    context: Annotated[int, Meta(ge=1, le=2**20)]
    max_tokens: Count  # of a plan
    threshold: float  # the probability from which a tool counts as selected
    retrieves: bool  # whether a prompt without spliced examples gets the nearest one prefilled
    spliced: Count  # examples loaded from the pool for each request
    model_weight: float  # of the model's log-probabilities, where the prior's have 1
    smoothing: float  # the share of the prior's token distribution that follows the model
    prior_weight: float | None = None  # where a trained model's log-probabilities have 1. It replaces `model_weight`
    reads_answers: bool = False  # whether a trained model has learnt from many of the user's answers to questions


class Inputs(Struct, frozen=True, rename={"synthetic_examples": "stand_ins"}):
    """The inputs record what the build was given, as far as the rest of the manifest does not say."""

    traces: Digest  # of the distinct ones, in any order
    model: Digest  # of its files and their conversion
    quant: str | None  # to which it was converted
    engine: str  # the library and its release
    options: dict[str, Any]
    redaction: Digest | None
    trace_count: Count
    synthetic_examples: Count  # the first examples, which are made from schemas
    budget: Count
    left_out: tuple[str, ...]  # the tools that the build's filters took out, which a run must not offer either


class Revision(Struct, frozen=True):
    """A revision records what has changed since the last full build."""

    traces: Count  # distinct ones, at that build
    stored: Count = 0  # examples, at that build
    changed: tuple[str, ...] = ()  # the tools that were added, changed or removed
    retired: tuple[ToolAlias, ...] = ()  # the removed ones, which the static prefix may still name


class Calibration(Struct, frozen=True):
    """The log-odds that a plan is right are a line in the log-odds of its tokens' joint probability."""

    slope: Annotated[float, Meta(ge=0, le=10)]
    intercept: Annotated[float, Meta(ge=-100, le=100)]


class Cascade(Struct, frozen=True):
    """From a `threshold` of probability, the prior's plan is taken without a pass through the trained model."""

    threshold: Annotated[float, Meta(gt=0, le=1)]
    confidence: Annotated[float, Meta(ge=0, le=1)]  # of such a plan
    share: float  # of the held-back traces that reach it


class Confusion(Struct, frozen=True):
    """A confusion counts the requests for one tool that got another. The empty name stands for no call."""

    wanted: str
    got: str
    count: Count


class Training(Struct, frozen=True):
    """A trained bundle plans with a LoRA adapter. Its arbiter runs on the base model."""

    adapter: Blob
    tools: Blob  # that the adapter has learnt, which a later rebuild may lack or have in another form
    grammars: Blob  # of those tools
    traces: Digest  # that it has learnt from, as in `Inputs`
    epochs: float  # of the last training
    tokens: Count  # of the last training
    held_back: tuple[Count, Count]  # the traces that came out right, and all
    calibration: Calibration
    identities: Blob | None = None  # a hash of each trace that any training was given
    held_back_real: tuple[Count, Count] | None = None  # those of `held_back` that are real, if others are synthetic
    min_confidence: Annotated[float, Meta(ge=0, le=1)] | None = None  # the threshold that the build recommends
    cascade: Cascade | None = None

    @property
    def blobs(self) -> dict[str, Blob]:
        return {f"trained {name}": blob for name, blob in _blob_fields(self).items()}


def version_for(training: Training | None, groundings: Blob | None = None, pins: Blob | None = None) -> int:
    """Returns the version that a manifest needs. A reader of version 1 would ignore each of these."""
    return 2 if training or groundings or pins else 1


class Manifest(Struct, frozen=True, omit_defaults=True, rename={"prompt_format": "wording"}):
    format: str
    version: int
    inputs: Inputs
    fingerprint: Fingerprint
    model_name: str
    model: Blob
    tools: Blob
    grammars: Blob
    selector: Blob
    examples: Blob
    drafts: Blob
    states: tuple[Blob, ...]  # shards
    prior: Blob | None
    style: dict[str, str | int]  # the options of the build that gave the prompt format
    prompt_format: PromptFormat
    settings: Settings
    layout: Layout
    arbiter: ArbiterPrompts
    comparison: Comparison | None
    held_back: dict[str, tuple[Count, Count]]  # for each tool, its held-back traces that came out right, and all
    revision: Revision
    training: Training | None = None
    groundings: Blob | None = None
    replies: Blob | None = None
    pins: Blob | None = None
    confusions: tuple[Confusion, ...] = ()  # among the held-back traces, the commonest first

    def __post_init__(self) -> None:
        if 1 <= self.version < (needed := version_for(self.training, self.groundings, self.pins)):
            raise ValueError(f"a bundle with training, groundings or pins needs version {needed}")

    @property
    def adapter(self) -> Blob | None:
        return self.training.adapter if self.training else None

    @property
    def blobs(self) -> dict[str, Blob]:
        """Returns every blob, under a name that says what it holds."""
        named = _blob_fields(self)
        named |= self.training.blobs if self.training else {}
        named |= {f"hidden states {index}": blob for index, blob in enumerate(self.states)}
        return named | self.layout.blobs | self.arbiter.blobs

    @property
    def kv_bytes(self) -> int:
        """Returns the size of all that the budget caps: KV and hidden states."""
        return sum(blob.size for blob in [*self.layout.blobs.values(), *self.arbiter.blobs.values(), *self.states])

    @property
    def size(self) -> int:
        return sum(blob.size for blob in set(self.blobs.values()))

    def name_of(self, blob: Blob) -> str:
        role = next(role for role, other in self.blobs.items() if other == blob)
        return f"the {role} blob ({blob.path})"

    def encode(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def _blob_fields(record: Struct) -> dict[str, Blob]:
    return {name: blob for name in record.__struct_fields__ if isinstance(blob := getattr(record, name), Blob)}


class _Marker(Struct):
    format: str
    version: int


def is_manifest(data: bytes) -> bool:
    try:
        return msgspec.json.decode(data, type=_Marker).format == FORMAT
    except (ValueError, RecursionError):
        return False


def decode_manifest(data: bytes, place: object) -> Manifest:
    try:
        marker = msgspec.json.decode(data, type=_Marker)
        if marker.format != FORMAT:
            raise BundleError(f"{place}: not the manifest of an agentx bundle")
        if marker.version > VERSION:
            newer = f"the bundle has format version {marker.version}, and this release reads up to {VERSION}"
            raise BundleError(f"{place}: {newer}. Upgrade agentx, or build the bundle again with this release")
        return msgspec.json.decode(data, type=Manifest)
    except (ValueError, RecursionError) as error:
        reason = f"damaged, or not an agentx manifest ({error})"
        raise DamagedManifestError(f"{place}: {reason}. Copy or build the bundle again") from None
