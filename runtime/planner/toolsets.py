"""A toolset has the tools that a request may call: some of the bundle's, changed ones, or new ones.

A trained model reads no list of tools, so it calls those that it has learnt whether they are offered or not. A grammar
without them would force it to the next best. So they stay in the grammar, and a plan that calls one is declined.
"""

import json
import logging
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec

from agentx.artifacts.bundle.manifest import Fragment, Grounding, ToolAlias
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Call, Json, Tool
from agentx.artifacts.schemas.structure import Signature
from agentx.artifacts.schemas.validation import CallChecker, Fault, check_tool
from agentx.runtime.grammar.aliases import CALLS, exact_aliases, native_aliases, openings, word_aliases
from agentx.runtime.grammar.fragments import compile_fragment
from agentx.runtime.grammar.matcher import Grammar, Vocabulary, plan_rules, sequence_rules
from agentx.runtime.grammar.notation import Notation
from agentx.runtime.planner.memo import Memo
from agentx.runtime.predictor.offered_tools import OfferedTools
from agentx.runtime.prompt.descriptions import describe_in_full
from agentx.runtime.prompt.renderer import Renderer
from agentx.runtime.prompt.synthetic_examples import synthetic_examples
from agentx.runtime.values.arguments import Path
from agentx.runtime.values.evidence import ToolSchemas
from agentx.runtime.values.marks import ByTool, by_tool, marked_tool

_log = logging.getLogger("agentx")
_MAX_TOOLSETS = 32
_MAX_FRAGMENTS = 512
_MAX_ANNOUNCED = 1000  # since a server's clients can name tools without end
_SHOWN = 5  # names in a warning


@dataclass(frozen=True, kw_only=True)
class Toolset(OfferedTools):
    renderer: Renderer  # whose notation has these tools
    checker: CallChecker
    compiled: "Future[Grammar]"
    nulls: Mapping[str, Sequence[str]] = field(default_factory=dict)  # arguments that are null if a plan omits them
    withheld: frozenset[str] = frozenset()  # the learnt tools that are in the grammar, but not offered
    groundings: ByTool = field(default_factory=dict)

    @cached_property
    def schemas(self) -> ToolSchemas:
        return ToolSchemas(self.tools)

    @property
    def grammar(self) -> Grammar:
        """Waits until the grammar has compiled."""
        return self.compiled.result()

    def complete(self, call: Call) -> Call:
        lacking = [key for key in self.nulls.get(call.name, ()) if key not in call.arguments]
        return Call(call.name, call.arguments | dict.fromkeys(lacking)) if lacking else call

    def without_nulls(self, call: Call) -> Call:
        """Undoes `complete`."""
        nulls = self.nulls.get(call.name, ())
        return replace(call, arguments={k: v for k, v in call.arguments.items() if v is not None or k not in nulls})


class Toolsets:
    """Grammars compile in a thread of their own, while the caller loads KV and prefills."""

    def __init__(
        self,
        tools: Sequence[Tool],
        fragments: Sequence[Fragment],
        renderer: Renderer,
        vocabulary: Vocabulary,
        learnt: Sequence[tuple[Tool, Fragment]] = (),
        groundings: Sequence[Grounding] = (),
    ) -> None:
        self._groundings = by_tool(groundings)
        self._renderer = renderer
        self._syntax = renderer.notation.syntax
        self._vocabulary = vocabulary.for_plans(renderer.plan_tokenizer, self._syntax)
        self._stored = {tool.name: (tool, fragment) for tool, fragment in zip(tools, fragments, strict=True)}
        self._learnt = {tool.name: (tool, fragment) for tool, fragment in learnt}
        self._compiler = ThreadPoolExecutor(1, "agentx-grammar")
        self._fragments = Memo[Fragment](_MAX_FRAGMENTS)
        self._announced: set[str] = set()
        self.cached = Memo[Toolset](_MAX_TOOLSETS)
        named = {tool.name: tool for tool in tools}
        if withheld := self._withheld(named):
            renderer = self._renderer_for(tools, [fragment.alias for fragment in fragments], withheld)
        compiled: Future[Grammar] = Future()
        compiled.set_result(self._compile([*tools, *withheld.values()], renderer.notation, required=False))
        self.own = Toolset(
            tools=named,
            renderer=renderer,
            checker=CallChecker(tools),
            compiled=compiled,
            withheld=frozenset(withheld),
            groundings={name: found for name, found in self._groundings.items() if name in named},
        )

    def of(self, tools: Sequence[Tool], required: bool = False) -> Toolset:
        """Raises `InputError` for a schema that is not valid. The tools' order makes no difference."""
        tools = sorted(tools, key=lambda tool: tool.name)
        if not required and len(tools) == len(self._stored) and all(map(self._is_stored, tools)):
            return self.own
        toolset = self.cached.get([required, tools], lambda: self._make(tools, required))
        names = [name for name in toolset.descriptions if name not in self._announced]
        if names and len(self._announced) < _MAX_ANNOUNCED:
            self._announced.update(names)
            cause = f"The bundle lacks these tools, or has them with other arguments: {_listed(names)}"
            _log.warning("%s", f"{cause}. They work, but slower and less accurately until you build it again")
        return toolset

    def in_place(self, tools: Sequence[Tool], left_out: Sequence[str]) -> Toolset:
        """Returns today's tools, less those that the build left out, and warns of all that differs from the bundle."""
        named = {tool.name: tool for tool in tools if tool.name not in left_out}
        if not named or len({tool.name for tool in tools}) < len(tools):
            raise InputError("each tool needs a name of its own, and there must be one that no filter left out")
        toolset = self.of(list(named.values()))
        if gone := [name for name in self._stored if name not in named]:
            _log.warning("The bundle has tools that are not given, and so are never called: %s", _listed(gone))
        kept = [name for name in named if name in self._stored and name not in toolset.descriptions]
        if other := [name for name in kept if named[name] != self._stored[name][0]]:
            _log.warning("The bundle has other definitions of: %s. Plans fit the given schemas", _listed(other))
        return toolset

    def retry_grammar(self, toolset: Toolset, calls: Sequence[Call], fault: Fault) -> Grammar:
        """Allows only the same tools in the same order, so that a second try cannot drop the faulty call."""
        tools = [marked_tool(toolset.tools[call.name], toolset.groundings) for call in calls]
        aliases = [toolset.renderer.notation.aliases[call.name] for call in calls]
        if fault.missing is not None:
            schema = tools[fault.call].parameters
            stricter = [*(schema.get("allOf") or []), {"required": [fault.missing, *calls[fault.call].arguments]}]
            tools[fault.call] = replace(tools[fault.call], parameters=schema | {"allOf": stricter})
        # Only the compiler's thread may use the memo of fragments.
        fragments = self._compiler.map(self._fragment, tools, aliases)
        return Grammar(self._vocabulary, sequence_rules(list(fragments)))

    def end_thread(self) -> None:
        """Waits for the grammars that are compiling, and ends their thread. The next grammar starts a new one."""
        self._compiler.shutdown()
        self._compiler = ThreadPoolExecutor(1, "agentx-grammar")

    def _is_stored(self, tool: Tool) -> bool:
        return tool.name in self._stored and self._stored[tool.name][0].parameters == tool.parameters

    def _make(self, offered: Sequence[Tool], required: bool) -> Toolset:
        aliases: dict[str, ToolAlias] = {}
        nulls: dict[str, list[str]] = {}
        tools: list[Tool] = []
        described: list[Tool] = []
        known = [*self._stored.values(), *self._learnt.values()]
        taken = {self._syntax.nothing, *(text for _, each in known for text in openings(each.alias))}
        for tool in offered:
            stored = self._stored.get(tool.name)
            if stored and self._is_stored(tool):
                tool = stored[0]
            else:
                check_tool(tool)
                tool, nulls[tool.name] = _relaxed(tool)
            if alias := self._known_alias(tool):
                aliases[tool.name] = alias
            else:
                aliases[tool.name] = self._alias(tool, taken)
                taken.update(openings(aliases[tool.name]))
                described.append(tool)
            tools.append(tool)
        withheld = {} if required else self._withheld(aliases)
        renderer = self._renderer_for(tools, list(aliases.values()), withheld)
        return Toolset(
            compiled=self._compiler.submit(self._compile, [*tools, *withheld.values()], renderer.notation, required),
            tools={tool.name: tool for tool in tools},
            required=required,
            new=[tool for tool in tools if tool.name not in self._stored],
            descriptions={tool.name: _description(tool, renderer) for tool in described},
            renderer=renderer,
            checker=CallChecker(tools),
            nulls=nulls,
            groundings={tool.name: found for tool in tools if (found := self._groundings_of(tool))},
            withheld=frozenset(withheld),
        )

    def _known_alias(self, tool: Tool) -> ToolAlias | None:
        """Returns the alias that the bundle has for a tool with these arguments, or else the one that was learnt."""
        for known, fragment in filter(None, [self._stored.get(tool.name), self._learnt.get(tool.name)]):
            if tool is known:
                return fragment.alias
            if (signature := Signature.of(tool)).is_within(Signature.of(known)):
                keys = {key: word for key, word in fragment.alias.keys.items() if key in signature.properties}
                return msgspec.structs.replace(fragment.alias, keys=keys)
        return None

    def _groundings_of(self, tool: Tool) -> Mapping[Path, Grounding]:
        """A tool keeps the bundle's groundings for as long as it has no other arguments."""
        found = self._groundings.get(tool.name, {})
        known = self._stored.get(tool.name) or self._learnt.get(tool.name)
        if not (found and known and (signature := Signature.of(tool)).is_within(whole := Signature.of(known[0]))):
            return {}
        dropped = whole.properties.keys() - signature.properties.keys()
        return {path: each for path, each in found.items() if path[0] not in dropped}

    def _withheld(self, offered: Collection[str]) -> dict[str, Tool]:
        return {name: tool for name, (tool, _) in self._learnt.items() if name not in offered}

    def _renderer_for(
        self, tools: Sequence[Tool], aliases: Sequence[ToolAlias], withheld: Mapping[str, Tool]
    ) -> Renderer:
        renderer = copy(self._renderer)
        learnt = [self._learnt[name][1].alias for name in withheld]
        renderer.notation = Notation(self._syntax, [*aliases, *learnt], [*tools, *withheld.values()])
        return renderer

    def _alias(self, tool: Tool, taken: set[str]) -> ToolAlias:
        """A changed tool keeps its name. A new one gets the plainest that cannot be mistaken for another's line."""
        if self._syntax.before:
            return native_aliases([tool])[0]
        exact = exact_aliases([tool])[0]
        alias = exact if self._syntax == CALLS else word_aliases([tool])[0]
        if known := self._stored.get(tool.name) or self._learnt.get(tool.name):
            return msgspec.structs.replace(alias, name=known[1].alias.name, keys=exact.keys)
        names = (alias.name, exact.name, json.dumps(tool.name, ensure_ascii=False))
        choices = [msgspec.structs.replace(alias, name=name) for name in names]
        return next((each for each in choices if taken.isdisjoint(openings(each))), choices[-1])

    def _compile(self, tools: Sequence[Tool], notation: Notation, required: bool) -> Grammar:
        fragments = [self._fragment(tool, notation.aliases[tool.name]) for tool in tools]
        return Grammar(self._vocabulary, plan_rules(fragments, None if required else self._syntax.nothing))

    def _fragment(self, tool: Tool, alias: ToolAlias) -> Fragment:
        for known, fragment in filter(None, [self._stored.get(tool.name), self._learnt.get(tool.name)]):
            if (known.parameters, fragment.alias) == (tool.parameters, alias):
                return fragment
        marked = marked_tool(tool, {tool.name: self._groundings_of(tool)})
        return self._fragments.get([marked, alias], lambda: compile_fragment(marked, alias, self._syntax))


def _description(tool: Tool, renderer: Renderer) -> list[int]:
    text = describe_in_full(tool, renderer.notation.aliases[tool.name])
    return renderer.paragraph(text) + renderer.examples(synthetic_examples([tool], ()))


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_SHOWN]) + ", ..." * (len(names) > _SHOWN)


def _relaxed(tool: Tool) -> tuple[Tool, list[str]]:
    """OpenAI's strict mode writes an optional argument as a required one that may be null. Plans leave those out."""
    required = tool.parameters.get("required")
    properties = tool.parameters.get("properties")
    if not (isinstance(required, list) and isinstance(properties, dict)):
        return tool, []
    nulls = [key for key in required if _is_nullable(properties.get(key))]
    return replace(tool, parameters=tool.parameters | {"required": [k for k in required if k not in nulls]}), nulls


def _is_nullable(schema: Json) -> bool:
    if not isinstance(schema, dict) or None not in (schema.get("enum") or [None]):
        return False
    kinds = schema.get("type")
    return "null" in kinds if isinstance(kinds, list) else not kinds and {"type": "null"} in (schema.get("anyOf") or ())
