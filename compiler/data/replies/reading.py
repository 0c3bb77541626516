"""This reads the user's replies file, and checks each template against the tools."""

import difflib
from collections.abc import Collection, Sequence
from pathlib import Path

from agentx.artifacts.bundle.replies import ANY_LANGUAGE, OwnTemplates, Texts, ToolTemplates
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Json, Tool, expect
from agentx.artifacts.schemas.structure import Signature
from agentx.datasets.files.documents import read_records
from agentx.datasets.findings import at
from agentx.runtime.replies.calls import RESERVED
from agentx.runtime.replies.language import LANGUAGES
from agentx.runtime.replies.questions import GAP_VARIABLES
from agentx.runtime.replies.wording import PHRASES, variables_of

_MAX_NAMED = 12  # of the names that an error offers


def read_replies(path: Path, tools: Sequence[Tool], left_out: Collection[str] = ()) -> OwnTemplates:
    """Returns the file's templates, without those of the tools that the build's filters have `left_out`."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder. --replies takes one JSON or YAML file")
    try:
        records = list(read_records(path))
    except InputError as error:
        is_unquoted = "a key must be text" in str(error)
        raise InputError(f"{error}" + '. Put a template that starts with "{{" in quotes' * is_unquoted) from None
    for record in records:
        with at(record.place):
            record.checked()
    if len(records) != 1 or not isinstance(document := records[0].value, dict):
        raise InputError(f'{path}: a replies file holds one object, with "tools", "phrases" or both')
    with at(str(path)):
        _check_names(document, ("tools", "phrases"), "key")
    by_name = {tool.name: tool for tool in tools}
    entries = _section(document.get("tools"), [*by_name, *left_out], "tool", f"{path}, tools")
    phrases = _section(document.get("phrases"), PHRASES, "phrase", f"{path}, phrases")
    return OwnTemplates(
        {name: _of_tool(by_name[name], entries[name], f"{path}, tools.{name}") for name in entries if name in by_name},
        {name: _texts(value, variables_of(name), f"{path}, phrases.{name}") for name, value in phrases.items()},
    )


def _of_tool(tool: Tool, entry: Json, place: str) -> ToolTemplates:
    """An entry that is only a template, or one for each language, is the reply."""
    keys = list(Signature.of(tool).properties)
    if not isinstance(entry, dict) or (entry and entry.keys() <= {*LANGUAGES, ANY_LANGUAGE}):
        return ToolTemplates(_texts(entry, {*keys, *RESERVED}, place, keys))
    entry = _section(entry, ToolTemplates.__struct_fields__, "key", place)
    questions = _section(entry.get("questions"), keys, "argument", f"{place}.questions")
    variables = {"reply": {*keys, *RESERVED}, "confirmation": {*keys, *RESERVED} - {"result"}}
    texts = {
        name: _texts(entry[name], known, f"{place}.{name}", keys) for name, known in variables.items() if name in entry
    }
    known = {*keys, *GAP_VARIABLES, "arguments"}
    asked = {key: _texts(value, known, f"{place}.questions.{key}", keys) for key, value in questions.items()}
    return ToolTemplates(questions=asked, **texts)


def _section(value: Json, known: Collection[str], what: str, place: str) -> dict[str, Json]:
    """Returns an object's entries in a fixed order, so that moving a line is no change."""
    with at(place):
        section = expect({} if value is None else value, dict, "this")
        _check_names(section, known, what)
    return dict(sorted(section.items()))


def _texts(value: Json, variables: Collection[str], place: str, keys: Collection[str] = ()) -> Texts:
    from agentx.runtime.replies.templates import Template

    is_translated = isinstance(value, dict) and bool(value)
    texts = _section(value, (*LANGUAGES, ANY_LANGUAGE), "language", place) if is_translated else {ANY_LANGUAGE: value}
    for language, source in texts.items():
        with at(f"{place}.{language}" if is_translated else place):
            if not expect(source, str, "a template").strip():
                raise InputError("the template is empty")
            template = Template(source)
            _check_names(sorted(template.variables), variables, "variable")
            read = sorted(key for name, key in template.members if name in template.variables & {"arguments", "names"})
            _check_names(read if keys else (), keys, "argument")
    return {language: source.strip() for language, source in texts.items()}


def _check_names(names: Collection[str], known: Collection[str], what: str) -> None:
    for name in names:
        if name not in known:
            listed = ", ".join(sorted(known)[:_MAX_NAMED]) + ", ..." * (len(known) > _MAX_NAMED)
            near = difflib.get_close_matches(name[:60], list(known), 1)
            advice = f'Is it "{near[0]}"?' if near else f"There are: {listed}" if known else "There are none here"
            raise InputError(f'there is no {what} "{name[:60]}". {advice}')
