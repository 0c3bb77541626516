"""Joins calls that are meant as one, since a small model may repeat a call, or make one for each item of a list."""

import re
from collections.abc import Sequence
from itertools import groupby

from agentx.artifacts.records import Call
from agentx.artifacts.references import dependencies
from agentx.runtime.values.marks import ByTool
from agentx.runtime.values.sources import Sources

_AGAIN = re.compile(r"\b(again|twice|thrice|times|wieder|erneut)\b|\Bmal\b|[再次遍]", re.IGNORECASE)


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


def without_repeats(calls: Sequence[Call], groundings: ByTool, sources: Sources) -> Sequence[Call]:
    """Makes one call of a run of equal ones, unless the request counts them, as "twice" and "two timers" do."""
    said = [each.readings(sources.now).get("") for place, each in sources.mentions("number") if not place.text]
    if any(dependencies(calls)) or _AGAIN.search(sources.texts[0]):
        return calls
    kept = []
    for call, equal in groupby(calls):
        count = len(list(equal))
        is_counted = count in said and count not in call.arguments.values()
        is_once = any(each.is_once for each in groundings.get(call.name, {}).values())
        kept += [call] * (1 if is_once and not is_counted else count)
    return kept
