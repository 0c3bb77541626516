"""Writes prompts, and reads their answers, as the files of OpenAI's Batch API."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from agentx.artifacts.atomic import replacing
from agentx.artifacts.completions import Completion
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json, dump
from agentx.compiler.synth.chat import Reply
from agentx.compiler.synth.prompts import Prompt
from agentx.datasets.files.documents import read_records
from agentx.datasets.tools.catalogue import listing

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
                name = _name(number, len(prompts))
                file.write(dump({"custom_id": name, "method": "POST", "url": "/v1/chat/completions", "body": body}))
                file.write(b"\n")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def read_batch(path: Path, model: str | None) -> tuple[list[Reply], int]:
    """Returns the replies in the order of their prompts, and how many prompts have none. Each loss is a warning."""
    replies: list[tuple[str, Reply]] = []
    faults = []
    expected = 0
    answered = set()
    for record in read_records(path):
        try:
            line = msgspec.convert(record.checked(), _Line)
            if found := _ID.fullmatch(line.custom_id):
                answered.add(int(found[1]))
                expected = max(expected, int(found[2]))
            replies.append((line.custom_id, reply := _reply(line, model)))
            if not reply.text.strip():
                _log.warning("%s: the answer is empty", record.place)
            elif reply.is_cut_off:
                _log.warning("%s: the answer was cut off, so its last line is lost. Allow more tokens", record.place)
        except (InputError, msgspec.ValidationError) as error:
            faults.append(f"{record.place}: {error}")
    if not replies:
        raise InputError(faults[0] if faults else f"{path}: has no answers")
    for fault in faults:
        _log.warning("%s. That answer is left out", fault)
    if absent := max(0, expected - len(replies) - len(faults)):
        names = [_name(number, expected) for number in range(1, expected + 1) if number not in answered]
        _log.warning("%s: has no line for %d of the %d prompts: %s", path, absent, expected, listing(names))
    return [reply for _, reply in sorted(replies, key=lambda each: each[0])], len(faults) + absent


def _name(number: int, count: int) -> str:
    return f"agentx-{number:0{len(str(count))}}-of-{count}"


def _reply(line: _Line, model: str | None) -> Reply:
    if line.body and not line.response:
        raise InputError("this is a prompt. --batch-in takes the file of answers")
    if line.error or (line.response and line.response.status_code >= 300):
        said = dump(line.error or (line.response and line.response.body)).decode()
        raise InputError(f"the request failed: {said[:200]}")
    if not line.response:
        raise InputError('an answer needs "response", with the chat completion as its "body"')
    completion = msgspec.convert(line.response.body, Completion)
    return Reply.of(completion, model or completion.model or UNNAMED)


def _is_prompt(value: Json) -> bool:
    return isinstance(value, dict) and "body" in value and bool(_ID.fullmatch(str(value.get("custom_id"))))
