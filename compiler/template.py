"""What a model's chat template writes around messages. It is run once here, so the runtime needs no Jinja."""

import json
import logging
import re
from typing import NoReturn

from jinja2.sandbox import ImmutableSandboxedEnvironment

from agentx.artifacts.errors import InputError
from agentx.artifacts.manifest import Template
from agentx.runtime.engines.base import ModelFacts

_log = logging.getLogger("agentx")
_MARKS = [f"AgentxMark{letter}" for letter in "ABCDEF"]
_ROLES = ("user", "assistant", "user", "assistant", "user")
_SHAPE = re.compile("(.*)" + "(.*)".join(_MARKS) + "(.*)", re.DOTALL)


def read_template(facts: ModelFacts, model: str) -> Template:
    bos = facts.bos if facts.adds_bos else ""
    if not facts.chat_template:
        _log.warning("%s has no chat template, so plain labels stand in. An instruction-tuned model does better", model)
        return Template(bos, "\n\nRequest: ", "\nPlan:\n", f"{facts.eos}\nRequest: ", "\nPlan:\n")
    turns = [{"role": role, "content": mark} for role, mark in zip(_ROLES, _MARKS[1:], strict=True)]
    with_system = [{"role": "system", "content": _MARKS[0]}, *turns]
    without = [{"role": "user", "content": f"{_MARKS[0]}\n\n{_MARKS[1]}"}, *turns[1:]]
    reason = "it drops or reorders messages"
    for messages in (with_system, without):
        try:
            text = _render(facts, messages)
        except Exception as error:  # a template is a program, and can raise anything
            reason = str(error)
            continue
        if found := _SHAPE.fullmatch(text):
            start = found[1] if found[1].startswith(bos) else bos + found[1]
            return Template(start, found[2], found[3], found[4], found[7])
    raise InputError(f"{model}: its chat template cannot be used: {reason[:200]}")


def _render(facts: ModelFacts, messages: list[dict[str, str]]) -> str:
    """As transformers does, but with no `strftime_now`: today's date would change the bundle from day to day."""
    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    sandbox.filters["tojson"] = lambda value, **_: json.dumps(value, ensure_ascii=False)
    source = re.sub(r"{%-?\s*(end)?generation\s*-?%}", "", facts.chat_template or "")
    return sandbox.from_string(source).render(
        messages=messages,
        add_generation_prompt=True,
        enable_thinking=False,
        bos_token=facts.bos,
        eos_token=facts.eos,
        raise_exception=_refuse,
    )


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)
