"""A lookup is a call whose result another call refers to. It has failed if it returns, but with nothing to refer to.

A wrong path into a real record is the plan's fault instead, and a new plan may mend it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from agentx.artifacts import references
from agentx.artifacts.json_text import structured_result
from agentx.artifacts.records import Call, Json
from agentx.artifacts.references import Reference
from agentx.runtime.agent.arbiter.reports import plain
from agentx.runtime.agent.steps import Step
from agentx.runtime.replies.results import NOT_FOUND, bare_key

# Keys are compared as `bare_key` writes them.
WRAPPERS = ("data", "result", "toolresult", "output", "response", "value", "content", "text", "body", "payload")
_REMARK = re.compile(
    r"(status|result|response)?(message|msg|code|type)|status(text)?|details?|reason|info|note|hint|warning|query"
    r"|(total)?(count|results)|total|page|limit|offset|requestid|timestamp|language"
)
_ADVICE = re.compile(r"error\w*|suggestions?|didyoumean")
_PATH_STEP = re.compile(r"(?=[.\[])")
_MAX_SAID = 300  # characters


def wanted_paths(plan: Sequence[Call], start: int) -> list[list[str]]:
    """Returns for each call of a plan the paths that the plan wants of its result. `start` calls precede the plan."""
    found = [each for at, call in enumerate(plan, start) for each in _references(call, at) if each.path]
    return [[each.path for each in found if each.call == number] for number in range(start + 1, start + len(plan) + 1)]


def failed_lookups(made: Sequence[Call], plan: Sequence[Call], steps: Mapping[int, Step]) -> dict[int, str]:
    """Says what each failed lookup gave, by its index in the plan. The calls in `made` have negative indices."""
    lookups: dict[int, Call | Step] = dict(enumerate(made, -len(made)))
    lookups |= {at: step for at, step in steps.items() if step.status in ("done", "repeated") or step.result}
    failed = {}
    for index, call in enumerate(plan):
        was_rejected = index in steps and steps[index].error_type == "arguments"
        for reference in _references(call, len(made) + index):
            if (lookup := lookups.get(at := reference.call - 1 - len(made))) is None:
                continue
            parts = parts_at(lookup.result, reference.path)
            if _lacks(lookup, reference.path) or (was_rejected and parts and _is_empty(parts[0])):
                failed[at] = _account(lookup, reference.path)
    return failed


def failed_like(step: Step, plan: Sequence[Call], start: int) -> str:
    """Says what a step gave if it is a failed lookup, going by what a plan wants of other calls to the same tool."""
    pairs = zip(plan, wanted_paths(plan, start), strict=True)
    paths = [path for call, wanted in pairs if call.name == step.name for path in wanted]
    return next((_account(step, path) for path in paths if step.status == "done" and _lacks(step, path)), "")


def parts_at(result: Json, path: str) -> list[Json]:
    """Returns the part at a path as a list of one, or an empty list if there is none."""
    try:
        return [Reference(1, path).within(structured_result(result))]
    except LookupError:
        return []


def is_miss(result: Json) -> bool:
    """Says whether a result has nothing but words to the effect that nothing was found."""
    leaves: list[Json] = []
    references.map_leaves(structured_result(result), leaves.append)
    return _is_empty(result) and any(isinstance(leaf, str) and NOT_FOUND.match(leaf) for leaf in leaves)


def holds_record(result: Json, arguments: Mapping[str, Json]) -> bool:
    """Says whether a result has data besides plain text, remarks and the call's own arguments."""
    return any(
        value not in arguments.values() and not (isinstance(value, str) and key in ("", *WRAPPERS))
        for key, value in _data(structured_result(result))
    )


def _lacks(lookup: Call | Step, path: str) -> bool:
    if parts_at(lookup.result, path):
        return False
    result = structured_result(lookup.result)
    steps = _PATH_STEP.split(path)
    if any(parts_at(result, "".join(steps[:end])) in ([None], [[]], [{}]) for end in range(1, len(steps))):
        return True
    if elsewhere := list(_values_of(steps[-1].removeprefix("."), result)):
        return all(value in (None, "", [], {}) for value in elsewhere)
    return not holds_record(result, lookup.arguments)


def _is_empty(result: Json) -> bool:
    return not any(_data(structured_result(result)))


def _data(value: Json, key: str = "") -> Iterator[tuple[str, Json]]:
    """Yields each text and number that is no remark, with its key."""
    if isinstance(value, dict):
        fields = {bare_key(name): item for name, item in value.items()}
        if all(fields.get(flag) is not False for flag in ("found", "exists", "success", "ok")):
            for name, item in fields.items():
                if not (_ADVICE.fullmatch(name) or (_REMARK.fullmatch(name) and not isinstance(item, dict | list))):
                    yield from _data(item, name)
    elif isinstance(value, list):
        for item in value:
            yield from _data(item, f"{key}[]")
    elif value not in (None, "") and not isinstance(value, bool) and not NOT_FOUND.match(str(value)):
        yield key, value


def _values_of(key: str, value: Json) -> Iterator[Json]:
    if isinstance(value, dict) and key in value:
        yield value[key]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values_of(key, item)


def _account(lookup: Call | Step, path: str) -> str:
    wanted = re.findall(references.KEY, re.sub(r"\[\d+\]", "", path)) or ["result"]
    said = "" if lookup.result in (None, "", [], {}) else plain(lookup.result)[:_MAX_SAID]
    return f"{lookup.name} gave no {wanted[-1]}" + (f": {said}" if said else "")


def _references(call: Call, earlier: int) -> Iterator[Reference]:
    return references.references(references.decode(call.arguments, earlier))
