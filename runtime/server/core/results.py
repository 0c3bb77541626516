"""This reads the result that a client sends for a call: whether it is a failure, and what its envelopes hold.

Chat protocols have no mark for a failure, so each framework has its own words or keys for one.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from agentx.artifacts.json_text import read_result
from agentx.artifacts.records import Json
from agentx.runtime.agent.arbiter.reports import plain
from agentx.runtime.agent.lookups import WRAPPERS, holds_record, is_miss, parts_at
from agentx.runtime.agent.steps import Step
from agentx.runtime.replies.results import bare_key

_MAX_ERROR = 300  # characters
_MAX_LAYERS = 8
_STARTS = (
    # An exception as Python, Java or JavaScript prints it, and the usual labels.
    r"(?-i:[\w.]{0,100}(Error|Exception))(:|\(|\Z)|traceback \(|errno \d|(?-i:E[A-Z]{3,12}): ",
    r"((mcp|http|api|tool|validation|execution|connection|unexpected|internal|server) )?"
    r"(error|exception|failed|failure|fatal)"
    r"( code)?(:? \(?-?\d+\)?)?(:|\]| - |[.!]?\Z)(?!\s*(0|none)\W*\Z)",
    # LangGraph, smolagents, Semantic Kernel and the MCP SDK.
    r"(error|exception) (executing|calling|invoking|running|occurred|in|while|when|during|from) ",
    r"error (?!handling|reporting|logging)\w+ing\b.{0,200}:",
    # The Agents SDK, LlamaIndex and CrewAI.
    r"an? (\w+ )?(error|exception) (has )?occurred|(I )?encountered (an )?error",
    # A call that the framework did not make or finish, such as one that the user did not approve.
    r"(the )?(tool|function)( call| execution| input| validation| arguments| with name| [`'\"]\S+){0,4}( \w+)?? "
    r"(was |is |are )?(failed|error|timed out|denied|rejected|cancell?ed|interrupted|malformed|limit exceeded"
    r"|not (found|approved|executed|part of))\b",
    r"user (rejected|denied) |invalid (json )?input for tool |model tried to call unavailable tool ",
    r"(missing required|received unexpected) argument|there is no tool called |\d+ validation errors?\b",
)
_FAILURE = re.compile(rf"\W{{0,20}}({'|'.join(f'(?:{each})' for each in _STARTS)})", re.IGNORECASE)
_RETRY = ("Fix the errors and try again.", "Please fix your mistakes.", "Please fix the error and try again.")
# Some clients send only an exception's message. From a tool that reads, the same words may be what it has read.
_BARE_FAILURE = re.compile(
    r"\W{0,20}((failed|unable) to |could( not|n't) |can(not|'t) |(permission|access) denied|no such |no space left"
    r"|unauthori[sz]ed|forbidden|internal server error|(http )?[45]\d\d (client|server) error"
    r"|([a-z_]+ ){0,3}(failed( with .*)?|timed out|not found|connection refused|service unavailable)(:|\.?\Z))",
    re.IGNORECASE,
)
_NO_FAILURE = re.compile(r"\W*(no|0|zero|none|nothing|without) (errors?|exceptions?|fail\w+)\b", re.IGNORECASE)
_NO_ERROR = ("", "none", "null", "false", "0", "ok", "success", "no error")
_FAILED = ("error", "failed", "failure", "fail", "timeout", "notfound")
_FAILED_TYPES = ("errortext", "errorjson", "executiondenied", "toolerror")  # the Vercel AI SDK's
_MESSAGES = ("error", "errortext", "errormessage", "errors", "message", "msg", "detail", "reason", "speech", "plain")
# Beside these keys, a wrapper's value is the whole result.
_ENVELOPE = {"type", "iserror", "meta", "resulttype", "jsonrpc", "toolname", "toolcallid", "tooluseid", "annotations"}
_PRINTED_OBJECT = re.compile(r"<\w+ \w+=.*>", re.DOTALL)
_PRINTED_MCP = re.compile(r"(CallToolResult\()?(meta=.{0,500}?)?(content=\[(\]|\w+\(type=)|\[TextContent\(type=)")
_PRINTED_TEXT = re.compile(r"""TextContent\(type='text', text=('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""")


def judged(step: Step, *, reads: bool) -> Step:
    """Returns a client's call as failed if its result says so. `reads` says that the tool changes nothing."""
    layers = _layers(step.result)
    checked = list(layers)
    while isinstance(last := checked[-1], dict) and len(last) == 1 and last.keys() <= {"data", "output", "response"}:
        checked += _layers(*last.values())
    if step.status == "failed" or any(_is_failure(layer, step, reads=reads) for layer in checked):
        # Without a framework's words, the text may be a lookup's own answer, which the agent loop must see.
        is_own = isinstance(last, str) and is_miss(last) and not _FAILURE.match(last[:1000])
        return replace(as_failure(step, _message(last)), result=last if is_own else None)
    return replace(step, result=layers[0])


def unwrapped(step: Step, paths: Sequence[str] = ()) -> Step:
    """Takes a result out of its envelopes, or else goes to the layer that has most of the `paths` that a plan wants."""
    layers = _layers(step.result)
    choices = layers[::-1]
    if len(layers) > 1 and isinstance(layers[-1], dict):  # an MCP server sends a list of one as it sends the item
        choices.append([layers[-1]])
    inner = layers[-1:]
    for _ in range(_MAX_LAYERS if paths else 0):
        wrapped = [item for each in inner if isinstance(each, dict) for item in each.items()]
        inner = [_layers(value)[-1] for key, value in wrapped if bare_key(key) in (*WRAPPERS, "speechslots")]
        choices += inner
    return replace(step, result=max(choices, key=lambda each: sum(bool(parts_at(each, path)) for path in paths)))


def as_failure(step: Step, message: Json) -> Step:
    return replace(step, status="failed", error=plain(message or "it gave no reason")[:_MAX_ERROR])


def _layers(result: Json) -> list[Json]:
    """Returns the result, and then what each of its envelopes holds."""
    layers = [_parsed(result)]
    while len(layers) < _MAX_LAYERS and (inner := _opened(layers[-1])):
        layers.append(_parsed(inner[0]))
    return layers


def _parsed(value: Json) -> Json:
    if not isinstance(value, str):
        return value
    if _PRINTED_MCP.match(value):  # LlamaIndex prints the MCP SDK's object
        texts = read_result(f"[{','.join(_PRINTED_TEXT.findall(value))}]")
        parts = [{"type": "text", "text": text} for text in (texts if isinstance(texts, list) else [value])]
        return {"content": parts, "isError": bool(re.search(r"\bis_?[eE]rror=True\b[^]]*\Z", value[-200:]))}
    return None if value == "null" else read_result(value)


def _opened(value: Json) -> list[Json]:
    """Returns what an envelope holds as a list of one, or an empty list if the value may be the tool's own."""
    if isinstance(value, list):
        if not _is_parts(value):
            return []
        texts = [part["text"] for part in value if "text" in part]
        items = [_parsed(text) for text in texts]
        is_list = len(items) > 1 and all(isinstance(item, dict | list) for item in items)
        return [items if is_list else "\n".join(texts)]
    if not isinstance(value, dict):
        return []
    fields = {bare_key(key): item for key, item in value.items()}
    speech = next(iter(parts_at(value, ".speech.plain.speech")), None)  # in Home Assistant's envelope
    is_told = fields.get("responsetype") == "action_done" or (fields.get("responsetype") == "query_answer" and speech)
    if is_told and not any(parts_at(value, ".data.failed")):
        return [speech or fields.get("speechslots")]
    own = {key for key in fields.keys() - _ENVELOPE if not (key == "id" and "jsonrpc" in fields)}
    is_marked = bool(fields.keys() & (_ENVELOPE - {"type", "meta", "annotations"}))
    if "structuredcontent" in own and fields["structuredcontent"] is not None and not fields.get("iserror"):
        return [fields["structuredcontent"]]
    if own - {"structuredcontent", "status"} == {"content"} and (is_marked or _is_parts(fields["content"])):
        return [fields["content"] or None]
    if len(own) != 1:
        return []
    [key] = own
    is_part = key in ("text", "value") and bare_key(str(fields.get("type"))) in ("text", "json", *_FAILED_TYPES)
    is_result = key in ("result", "toolresult") and "type" not in fields
    return [fields[key]] if is_part or is_result or (is_marked and key in WRAPPERS) else []


def _is_parts(value: Json) -> bool:
    """Says whether a value is a list of content parts, some of them text."""
    if not (isinstance(value, list) and all(isinstance(part, dict) for part in value)):
        return False
    texts = [part for part in value if part.get("type") not in ("image", "audio", "resource", "resource_link")]
    keys = {"type", "text", "annotations", "meta", "_meta", "id", "cache_control"}
    return (
        bool(texts)
        and all(part.get("type") == "text" and part.keys() <= keys for part in texts)
        and all(isinstance(part.get("text"), str) for part in value if "text" in part or part["type"] == "text")
    )


def _is_failure(value: Json, step: Step, *, reads: bool) -> bool:
    if isinstance(value, str):
        text = value.strip()
        is_worded = _FAILURE.match(text[:1000]) or (not reads and _BARE_FAILURE.match(text[:1000]))
        return text.endswith(_RETRY) or bool(is_worded and not _NO_FAILURE.match(text))
    if not isinstance(value, dict):
        return False
    fields = {bare_key(key): item for key, item in value.items()}
    words = {key: bare_key(str(item)) for key, item in fields.items() if isinstance(item, str | int)}
    errors = [fields.get(key) for key in ("error", "errormessage", "errortext", "exception")]
    if (
        words.get("iserror") == "true"
        or any(words.get(key) == "false" for key in ("success", "successful", "succeeded", "issuccess", "ok"))
        or words.get("type") in _FAILED_TYPES
        or words.get("responsetype") == "error"
        or any(each and not isinstance(each, float) and str(each).lower() not in _NO_ERROR for each in errors)
        or fields == {"error": {}}  # JavaScript writes an exception so
        or ("responsetype" in fields and any(parts_at(value, ".data.failed")))  # Home Assistant's failed targets
    ):
        return True
    # These can also describe something that the tool has read, such as a job that failed.
    codes = ["status", "statuscode", "httpstatus", *(["code"] if "message" in fields else [])]
    is_marked = (
        any(words.get(key) in _FAILED for key in ("status", "type", "result", "outcome"))
        or any(re.fullmatch(r"[45]\d\d", words.get(key, "")) for key in codes)
        or any(words.get(key, "0") != "0" for key in ("exitcode", "returncode"))
        or (isinstance(fields.get("errors"), list | dict) and bool(fields["errors"]))
    )
    return is_marked and not (reads and holds_record(value, step.arguments))


def _message(value: Json) -> Json:
    """Returns the parts of a failure that tell its cause."""
    fields = {bare_key(key): item for key, item in value.items()} if isinstance(value, dict) else {}
    targets = parts_at(value, ".data.failed") if "responsetype" in fields else []
    if names := [name for part in targets for name in _names(part)]:
        return names
    told = [fields[key] for key in _MESSAGES if fields.get(key) and fields[key] is not True]
    worded = [each for each in told if not (isinstance(each, str) and _PRINTED_OBJECT.fullmatch(each))]
    return list(map(_message, worded or told)) or value


def _names(targets: Json) -> list[Json]:
    return [each.get("name") for each in targets if isinstance(each, dict)] if isinstance(targets, list) else []
