"""These functions tell what kind of news a tool's result is: none, nothing found, or trouble."""

import re

from agentx.artifacts.records import Json

NOT_FOUND = re.compile(
    r"\W*((error|sorry|nobody|nothing|0 results|0 matches)\b|(no|unknown) \w)"
    r"|.{0,80}?(\bnot[ _]?found|\bno (such|match|results?)|(not|n't|unable to) (find|exist|be found))",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"\W{0,20}(\w*(error|exception)\b|fail(ed|ure)\b|(could not|couldn't|cannot|can't|unable to) |fehler\b|错误|失败)",
    re.IGNORECASE,
)
_TROUBLE = re.compile(
    r"fail|denied|refused|reject|invalid|unavailable|forbidden|unauthori|timed? ?out|offline"
    r"|\bfehl|nicht|失败|无法|错误",
    re.IGNORECASE,
)
_FINE = re.compile(r"(ok|okay|done|success|successful|succeeded|true|null|none|)[.!]?", re.IGNORECASE)
_FLAGS = ("ok", "success", "succeeded", "done")
_STATUSES = ("status", "result", "message")
_COUNTS = ("count", "total", "totalcount", "totalresults")


def bare_key(key: str) -> str:
    """Returns one spelling for `isError`, `is_error` and `IsError`."""
    return key.replace("_", "").replace("-", "").lower()


def is_acknowledgement(result: Json) -> bool:
    """Says whether a result tells no more than that the call succeeded."""
    if isinstance(result, dict):
        has_flag = any(bare_key(key) in _FLAGS and value is True for key, value in result.items())
        return all(_is_remark(key, value) or (has_flag and value == []) for key, value in result.items())
    return result is None or result is True or (isinstance(result, str) and bool(_FINE.fullmatch(result.strip())))


def is_empty(result: Json) -> bool:
    """Says whether a result has no data, as `[]` and `{"items": [], "count": 0}` have none."""
    if isinstance(result, dict):
        rest = [value for key, value in result.items() if not _is_remark(key, value) or value in ([], "done")]
        counts = [value for key, value in result.items() if bare_key(key) in _COUNTS and value == 0]
        return sum(map(is_empty, rest)) == len(rest) - len(counts) and (len(rest) > len(counts) or not result)
    return result is None or result in ("", [])


def is_error(result: Json) -> bool:
    """Says whether a call that returned has failed all the same, by its result's own words or keys."""
    if not isinstance(result, dict):
        return isinstance(result, str) and bool(_ERROR.match(result[:200]))
    fields = {bare_key(key): value for key, value in result.items()}
    has_failed = any(fields.get(flag) is False for flag in _FLAGS) or any(is_error(fields.get(k)) for k in _STATUSES)
    return has_failed or any(fields.get(key) for key in ("error", "errors", "iserror"))


def says_not_found(result: Json) -> bool:
    return isinstance(result, str) and bool(NOT_FOUND.match(result[:200]))


def may_deny(result: Json) -> bool:
    """Says whether a result may tell that an action was not carried out. In doubt, it does."""
    if isinstance(result, dict):
        remarks = [value for key, value in result.items() if bare_key(key) in _STATUSES or len(result) == 1]
        return is_error(result) or any(map(may_deny, remarks))
    is_trouble = isinstance(result, str) and bool(_TROUBLE.search(result[:200]))
    return result is False or is_trouble or is_error(result) or says_not_found(result)


def _is_remark(key: str, value: Json) -> bool:
    name = bare_key(key)
    if name in ("error", "errors", "iserror"):
        return not value
    return value is None or (
        name in (*_FLAGS, *_STATUSES) and not isinstance(value, dict) and is_acknowledgement(value)
    )
