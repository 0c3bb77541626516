"""Writes prompts, and reads their answers, as the files of OpenAI's Batch API."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from agentx.artifacts.atomic import replacing
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json, dump
from agentx.compiler.synth.chat import Completion, Reply
from agentx.compiler.synth.prompts import Prompt
from agentx.datasets.files.documents import read_records

_log = logging.getLogger("agentx")
UNNAMED = "teacher"  # in place of a model's name
_ID = re.compile(r"agentx-([0-9]{1,6})-of-([0-9]{1,6})")


class _Response(msgspec.Struct):
    body: Json = None
    status_code: int = 200


class _Line(msgspec.Struct):
    custom_id: str = ""
    response: _Response | None = None
    error: Json = None
    body: Json = None  # which only a prompt has


def write_batch(path: Path, prompts: Sequence[Prompt], model: str | None) -> None:
    """Sets no temperature and no limit on the tokens, since reasoning models refuse the one and rename the other."""
    if path.is_file() and not all(_is_prompt(record.value) for record in read_records(path)):
        raise InputError(f"{path}: has other lines than prompts, so it is left as it is. Name another with --batch-out")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            for number, prompt in enumerate(prompts, 1):
                body = {"model": model or UNNAMED, "messages": [message.to_json() for message in prompt.messages]}
                name = f"agentx-{number:0{len(str(len(prompts)))}}-of-{len(prompts)}"
                file.write(dump({"custom_id": name, "method": "POST", "url": "/v1/chat/completions", "body": body}))
                file.write(b"\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_batch(path: Path, model: str | None) -> tuple[list[Reply], int]:
    """Returns the replies in the order of their prompts, and how many prompts have none. Each loss is a warning."""
    replies: list[tuple[str, Reply]] = []
    faults = []
    expected = 0
    for record in read_records(path):
        try:
            line = msgspec.convert(record.checked(), _Line)
            expected = max(expected, int(found[2]) if (found := _ID.fullmatch(line.custom_id)) else 0)
            replies.append((line.custom_id, _reply(line, model)))
        except (InputError, msgspec.ValidationError) as error:
            faults.append(f"{record.place}: {error}")
    if not replies:
        raise InputError(faults[0] if faults else f"{path}: has no answers")
    for fault in faults:
        _log.warning("%s. That answer is left out", fault)
    if absent := max(0, expected - len(replies) - len(faults)):
        _log.warning("%s: has no line for %d of the %d prompts", path, absent, expected)
    return [reply for _, reply in sorted(replies, key=lambda each: each[0])], len(faults) + absent


def _reply(line: _Line, model: str | None) -> Reply:
    if line.body and not line.response:
        raise InputError("this is a prompt. --batch-in takes the file of answers")
    if line.error or (line.response and line.response.status_code >= 300):
        said = dump(line.error or (line.response and line.response.body)).decode()
        raise InputError(f"the request failed: {said[:200]}")
    if not line.response:
        raise InputError('an answer needs "response", with the chat completion as its "body"')
    completion = msgspec.convert(line.response.body, Completion)
    return completion.reply(model or completion.model or UNNAMED)


def _is_prompt(value: Json) -> bool:
    return isinstance(value, dict) and "body" in value and bool(_ID.fullmatch(str(value.get("custom_id"))))
