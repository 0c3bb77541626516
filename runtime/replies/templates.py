"""Templates are Jinja in a sandbox. Jinja is slow to import, so only a bundle that has templates imports this file.

Jinja's sandbox keeps a template from Python's internals, and sets no limit on time or memory. So a template has only
the syntax that is listed here: no calls, assignments, macros or includes, and no operator that makes text. All that
can repeat is a loop or a filter, and each of those checks the clock.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from operator import itemgetter
from time import thread_time

import jinja2
from jinja2 import meta, nodes
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json

MAX_SOURCE = 2000  # characters
MAX_OUTPUT = 2000  # characters
_MAX_SECONDS = 0.1  # of the thread's own time
_MAX_NUMBER = 10**18
_MAX_DIGITS = 12
_DEADLINE = "\0deadline"  # no template can spell these two names
_EACH = "\0each"
_SYNTAX = (
    *(nodes.Output, nodes.TemplateData, nodes.If, nodes.For, nodes.CondExpr, nodes.Filter, nodes.Test, nodes.Keyword),
    *(nodes.Name, nodes.Getattr, nodes.Getitem, nodes.Slice, nodes.Const, nodes.List, nodes.Tuple, nodes.Dict),
    *(nodes.Pair, nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not, nodes.Neg),
    *(nodes.Add, nodes.Sub, nodes.Mul, nodes.Div, nodes.FloorDiv, nodes.Mod),
)
_ADVICE: dict[type, str] = {
    nodes.Call: "cannot call a function or a method. Use a filter",
    nodes.Concat: "cannot join text with ~. Write the parts one after the other",
}
_TESTS = ("defined", "undefined", "none", "boolean", "true", "false", "number", "string", "mapping")


class TemplateError(InputError):
    """A template is not valid, or does not fit the values that it was given."""


class Template:
    def __init__(self, source: str) -> None:
        if len(source) > MAX_SOURCE:
            raise TemplateError(f"a template may have {MAX_SOURCE:,} characters, and this one has {len(source):,}")
        try:
            tree = _SANDBOX.parse(source)
            for node in list(tree.find_all(nodes.Node)):
                _check(node)
                if isinstance(node, nodes.For):
                    node.iter = nodes.Filter(node.iter, _EACH, [], [], None, None, lineno=node.lineno)
            tree.set_environment(_SANDBOX)
            self.variables = frozenset(meta.find_undeclared_variables(tree))
            self.members = frozenset(_members(tree))
            self._compiled = _SANDBOX.from_string(tree)
        except jinja2.TemplateSyntaxError as error:
            raise TemplateError(f"not a valid template: {error.message}") from None
        except (RecursionError, SyntaxError, MemoryError):  # which are the limits of Python's own parser
            raise TemplateError("the template is nested too deeply") from None

    def render(self, values: Mapping[str, Json]) -> str:
        """Returns the text. The values are only ever data, whatever they spell."""
        try:
            return _bounded(self._compiled.generate({**values, _DEADLINE: thread_time() + _MAX_SECONDS})).strip()
        except TemplateError:
            raise
        except Exception as error:  # an operator or a filter raises whatever Python does for values of the wrong type
            raise TemplateError(str(error)[:200]) from None


@lru_cache(maxsize=512)
def compiled(source: str) -> Template:
    return Template(source)


def _check(node: nodes.Node) -> None:
    if not isinstance(node, _SYNTAX) or getattr(node, "recursive", False):
        advice = _ADVICE.get(type(node), "may have only values, arithmetic, filters, if and for")
        raise TemplateError(f"a template {advice}")
    if isinstance(node, nodes.Filter | nodes.Test):
        known = _SANDBOX.filters.keys() - {_EACH} if isinstance(node, nodes.Filter) else _SANDBOX.tests.keys()
        if node.name not in known:
            kind = type(node).__name__.lower()
            raise TemplateError(f'there is no {kind} "{node.name[:60]}". There are: {", ".join(sorted(known))}')
    if isinstance(node, nodes.Filter) and node.name == "date" and not (node.args or node.kwargs):
        raise TemplateError('the filter "date" needs a format, as in date("%d.%m.")')


def _members(tree: nodes.Template) -> Iterator[tuple[str, str]]:
    """Returns each variable with a key that is read of it, as in `names.to`."""
    read = [(node.node, node.attr) for node in tree.find_all(nodes.Getattr)]
    read += [(node.node, node.arg.value) for node in tree.find_all(nodes.Getitem) if isinstance(node.arg, nodes.Const)]
    return ((of.name, key) for of, key in read if isinstance(of, nodes.Name) and isinstance(key, str))


def _bounded(parts: Iterable[str]) -> str:
    text = ""
    for part in parts:
        if len(text) + len(part) > MAX_OUTPUT:
            raise TemplateError(f"its text has over {MAX_OUTPUT:,} characters")
        text += part
    return text


def _check_time(context: Context) -> None:
    if thread_time() > context[_DEADLINE]:
        raise TemplateError(f"it takes over {_MAX_SECONDS} s")


@jinja2.pass_context
def _each(context: Context, items: Iterable[Json]) -> Iterator[Json]:
    for item in items:
        _check_time(context)
        yield item


def _timed(function: Callable[..., Json]) -> Callable[..., Json]:
    """A filter that takes the context is also never run while its template compiles."""

    @jinja2.pass_context
    def timed(context: Context, /, *arguments: Json, **keywords: Json) -> Json:
        _check_time(context)
        return function(*arguments, **keywords)

    return timed


def _text(value: Json) -> str:
    """Writes a value. One that is absent raises an error, so that no reply has a hole in it."""
    if isinstance(value, str | jinja2.Undefined):
        return str(value)
    if isinstance(value, list | tuple):
        return _join(value)
    if not isinstance(value, int | float):
        raise TemplateError("it writes a value that is null" if value is None else "it writes a whole object")
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).lower()


def _join(items: Iterable[Json], separator: str = ", ", attribute: str | None = None) -> str:
    texts = (_text(item if attribute is None else item[attribute]) for item in items)
    return _bounded(f"{_text(separator)}{text}" if at else text for at, text in enumerate(texts))


def _round(value: float, digits: int = 0) -> float:
    return round(value, max(-_MAX_DIGITS, min(digits, _MAX_DIGITS)))


def _capitalize(value: Json) -> str:
    text = _text(value)
    return text[:1].upper() + text[1:]


def _date(value: str, form: str) -> str:
    """Writes an ISO date, time or both by the rules of `strftime`."""
    moment = datetime.fromisoformat(f"2000-01-01T{value}" if value[2:3] == ":" else value)
    return moment.strftime(form[:100])


def _default(value: Json, other: Json = "") -> Json:
    return other if value is None or isinstance(value, jinja2.Undefined) else value


# Jinja's own filters take arguments that can make any amount of work, and turn what is no number into 0.
_FILTERS: dict[str, Callable[..., Json]] = {
    "abs": abs,
    "capitalize": _capitalize,
    "date": _date,
    "default": _default,
    "first": itemgetter(0),
    "float": float,
    "int": int,
    "join": _join,
    "last": itemgetter(-1),
    "length": len,
    "lower": lambda value: _text(value).lower(),
    "round": _round,
    "upper": lambda value: _text(value).upper(),
}


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset(ImmutableSandboxedEnvironment.default_binop_table)

    def __init__(self) -> None:
        super().__init__(undefined=jinja2.StrictUndefined, optimized=False, finalize=_timed(_text))
        self.filters = {name: _timed(function) for name, function in _FILTERS.items()} | {_EACH: _each}
        self.tests = {name: self.tests[name] for name in _TESTS}
        self.globals = {}

    def getattr(self, obj: Json, attribute: str) -> Json:
        """Reads keys and never methods, so that `result.items` is the result's own."""
        return super().getattr(obj, attribute) if isinstance(obj, LoopContext) else self.getitem(obj, attribute)

    def getitem(self, obj: Json, argument: Json) -> Json:
        try:
            return obj[argument]
        except (TypeError, LookupError):
            return self.undefined(obj=obj, name=argument)

    def call_binop(self, context: Context, operator: str, left: Json, right: Json) -> Json:
        if not all(isinstance(each, int | float) and abs(each) < _MAX_NUMBER for each in (left, right)):
            raise TemplateError(f"{operator} takes only numbers of up to 18 digits")
        return round(super().call_binop(context, operator, left, right), _MAX_DIGITS)  # so that 0.1 * 3 is 0.3


_SANDBOX = _Sandbox()
