"""Joins calls that are meant as one, since a small model may repeat a call, or make one for each item of a list."""

from collections.abc import Collection, Sequence

from agentx.artifacts.records import Call, Json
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


def without_repeats(calls: Sequence[Call], groundings: ByTool, said: Collection[Json]) -> Sequence[Call]:
    """Keeps a call's repeats if their count is among the numbers that were `said`, as in "ring the bell twice"."""

    def is_slip(call: Call) -> bool:
        is_once = any(each.is_once for each in groundings.get(call.name, {}).values())
        return is_once and (calls.count(call) not in said or calls.count(call) in call.arguments.values())

    kept = [call for at, call in enumerate(calls) if call not in calls[:at] or not is_slip(call)]
    return calls if any(dependencies(calls)) else kept
