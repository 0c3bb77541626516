"""Joins calls that differ only in the items of one list, since a small model may make a call for each item."""

from collections.abc import Sequence

from agentx.artifacts.records import Call
from agentx.artifacts.references import dependencies
from agentx.runtime.values.marks import ByTool


def split_list(first: Call, second: Call) -> str | None:
    """Returns the key of the list that alone tells two calls of a tool apart."""
    if first.name != second.name or first.arguments.keys() != second.arguments.keys():
        return None
    keys = [key for key, value in first.arguments.items() if value != second.arguments[key]]
    is_list = len(keys) == 1 and all(isinstance(each.arguments[keys[0]], list) for each in (first, second))
    return keys[0] if is_list else None


def joined_lists(calls: Sequence[Call], groundings: ByTool) -> Sequence[Call]:
    """Leaves alone a plan with references, which count its calls."""
    joined = list(calls[:1])
    for call in calls[1:]:
        key = split_list(last := joined[-1], call)
        if key and any(each.is_one_list for path, each in groundings.get(call.name, {}).items() if path[0] == key):
            more = [item for item in call.arguments[key] if item not in last.arguments[key]]
            joined[-1] = Call(call.name, last.arguments | {key: last.arguments[key] + more})
        else:
            joined.append(call)
    return calls if len(joined) == len(calls) or any(dependencies(calls)) else joined
