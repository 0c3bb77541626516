"""Reads and checks a workload: the tools and traces in the files that people have.

`files` turns a file into records. `tools` and `traces` turn records into tools and traces, and each of those packages
says how to add a format.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from agentx.artifacts.errors import InputError
from agentx.artifacts.json_text import structured
from agentx.artifacts.records import Json, Tool, Trace
from agentx.artifacts.schemas.definitions import find_definitions, lacks_schema, read_definition, read_definitions
from agentx.artifacts.schemas.marks import Warn
from agentx.datasets.files.documents import files_of, read_records
from agentx.datasets.files.record import Record
from agentx.datasets.findings import Findings, PlacedError, at
from agentx.datasets.tools.catalogue import Catalogue, Filter, Listed
from agentx.datasets.tools.openapi import is_openapi, read_openapi
from agentx.datasets.tools.pointers import Resolver, self_contained
from agentx.datasets.traces.bfcl import question_file
from agentx.datasets.traces.collection import Collection, Origin
from agentx.datasets.traces.entries import TooLargeError, entries_of, unwrapped
from agentx.datasets.traces.formats import READERS

FORMATS = (*READERS, "mcp", "openapi")
_MAX_CACHED_BYTES = 30_000_000  # of lists of tools
_TOOL_KEYS = {"name", "parameters", "inputSchema", "input_schema"}
_MAX_UNKNOWN = 1_000  # records of no known format at a file's start, after which it is given up

Servers = Callable[[Json], Iterable[Listed] | None]  # the tools of the servers that a document names, if it does


@dataclass(frozen=True)
class Workload:
    tools: list[Tool]
    traces: list[Trace]
    skipped: dict[str, int]  # traces, by cause
    left_out: tuple[str, ...]  # the names of the tools that were filtered out


class WorkloadReader:
    def __init__(
        self,
        format: str | None = None,
        wanted: Filter | None = None,
        strict: bool = False,
        encoding: str | None = None,
        *,
        keeps_undone: bool = False,
        refusal: str = "With --strict, that is an error",
    ) -> None:
        """With `keeps_undone`, a logged trace counts whatever the outcome of its run. `refusal` explains `strict`."""
        if format not in (None, *FORMATS):
            raise InputError(f'--format must be one of {", ".join(FORMATS)}, not "{format}"')
        self._format = format
        self._encoding = encoding
        self._findings = Findings(refusal if strict else "")
        self._catalogue = Catalogue(wanted or Filter(), self._findings)
        self._collection = Collection(self._findings, keeps_undone=keeps_undone)
        self._lists: dict[bytes, list[Listed]] = {}
        self._cached_bytes = 0
        self._sources: list[Path] = []

    def add(self, tools: Iterable[Listed]) -> int:
        count = 0
        for listed in tools:
            with at(listed.place):
                self._catalogue.add(listed)
            count += 1
        return count

    def read_tools(self, source: Path, servers: Servers = lambda _: None) -> None:
        resolver = Resolver(source if source.is_dir() else source.parent if source.is_file() else None)
        found = 0
        for file in files_of(source):
            before = found
            for record, name in unwrapped(read_records(file, self._encoding), None):
                with at(record.place):
                    if file == source and (live := servers(record.value)) is not None:
                        found += self.add(live)
                    else:
                        found += self._read_tools(record, name, file, resolver, alone=file == source)
            if found == before and file != source:
                self._findings.note(f"{file}: has no tools, and is passed over")
        if not found:
            raise InputError(f"{source}: has no tools. It should list each one's name, description and parameters")

    def read_traces(self, sources: Sequence[Path], carried: bool = True) -> None:
        """Reads traces and, if `carried` is set, also the tools that they carry."""
        self._sources += sources
        files = [(source, file) for source in sources for file in files_of(source)]
        named = {file.resolve() for _, file in files}
        asking = [(source, question_file(file)) for source, file in files]
        files += [(source, file) for source, file in asking if file and file not in named]
        for source, file in files:
            unknown: list[Record] = []
            formats: set[str] = set()
            for record, name in unwrapped(
                read_records(file, self._encoding), self._format if self._format in READERS else None
            ):
                if name:
                    formats.add(name)
                    self._read_traces(record, name, Origin(source, file, record.place), carried)
                elif not (carried and file != source and self._took_tools(record, file)):
                    unknown.append(record)
                    if len(unknown) > _MAX_UNKNOWN and not formats:
                        break
            self._report(unknown, formats, source, file)

    def finish(self, known: Sequence[Tool] = (), fallback: Sequence[Tool] = ()) -> Workload:
        """Checks the traces. `known` tools replace all that were read, and `fallback` ones serve if none was."""
        tools = list(known) or self._collection.with_arguments(self._catalogue.settle(), self._catalogue.schemaless)
        if not tools and self._catalogue.left_out:
            raise InputError("--include and --exclude leave no tool")
        if not (tools := tools or list(fallback)):
            for source in self._sources:
                self._collection.check_readable(source)
            self._findings.report()
            if carried := next(filter(None, self._lists.values()), None):
                raise InputError(f"{carried[0].place}: none of the tools that the traces carry has a valid schema")
            carrying = f"{', '.join(map(str, self._sources))}: the traces do not carry their tools"
            raise InputError(f"{carrying if self._sources else 'no tools were given'}. Name their file with --tools")
        traces = self._collection.settle(tools, self._catalogue.aliases, self._catalogue.left_out)
        for source in self._sources:
            self._collection.check_usable(source)
        self._findings.report()
        return Workload(tools, traces, self._findings.skipped_traces, tuple(sorted(self._catalogue.left_out)))

    def _read_tools(self, record: Record, name: str | None, file: Path, resolver: Resolver, alone: bool) -> int:
        """Adds a record's tools to the catalogue, and returns their number. Each format of tools starts here."""
        if record.cut and self._lists:  # a log, whose earlier lines have carried its tools
            self._findings.skip(record.place, "a log that is cut off", record.fault, "record")
            return 0
        value = record.checked()
        server = _server_name(file)
        if self._format == "openapi" or (is_openapi(value) and self._format != "mcp"):
            tools = read_openapi(
                value, file, resolver, lambda name: self._catalogue.wants(name, server), self._warner(record.place)
            )
            return self.add(Listed(tool, record.place, server) for tool in tools) or bool(self._catalogue.left_out)
        if name and self._format != "mcp" and (lists := self._tools_of(record, name)) is not None:
            return sum(self._carry(tools, record.place) for tools in lists)
        definitions = find_definitions(value)
        if not definitions and alone and (record.array or _TOOL_KEYS.intersection(_keys(value))):
            definitions = [value]
        found = 0
        for number, definition in enumerate(definitions, 1):
            with at(place := record.place if definition is value else f"{record.place}, tool {number}"):
                if (tool := read_definition(definition, self._warner(place))) is None:
                    self._findings.note(f"{place}: a tool that its provider runs, with no schema, is left out")
                    continue
                tool = replace(tool, parameters=self_contained(tool.parameters, resolver, file.resolve()))
                self._catalogue.add(Listed(tool, place, server if "inputSchema" in definition else ""))
                found += 1
        return found

    def _tools_of(self, record: Record, name: str) -> list[Json] | None:
        """Returns the lists of tools that a record's traces carry, or None if it only looks like a trace."""
        try:
            return [entry.tools for entry in entries_of(record, name)]
        except InputError:
            return None

    def _took_tools(self, record: Record, file: Path) -> bool:
        """Reads the record as tools if it has any, since a folder of traces may hold its tools too."""
        with at(record.place):
            return not record.fault and bool(self._read_tools(record, None, file, Resolver(file.parent), alone=False))

    def _read_traces(self, record: Record, name: str, origin: Origin, carried: bool) -> None:
        try:
            for entry in entries_of(record, name):
                if carried and entry.tools:
                    self._carry(entry.tools, record.place)
                self._collection.add(entry, origin)
        except PlacedError:
            raise
        except InputError as error:
            # Native traces are written for agentx, so a broken one is a mistake to mend. Logs just have some.
            if name == "native" or isinstance(error, TooLargeError):
                raise PlacedError(f"{record.place}: {error}") from None
            self._collection.skip(origin, "a record that cannot be read", str(error))

    def _carry(self, tools: Json, place: str) -> int:
        """Counts one use of each tool that a trace carries, and returns their number."""
        carried = self._read_list(tools, place)
        for listed in carried:
            listed.uses += 1
        return len(carried)

    def _read_list(self, tools: Json, place: str) -> list[Listed]:
        """Most logs repeat their tools on every line, so each list and each definition is read once."""
        if (key := msgspec.json.encode(tools)) not in self._lists:
            if self._cached_bytes > _MAX_CACHED_BYTES:
                self._lists = {}
                self._cached_bytes = 0
            items = structured(tools, "tools")
            if isinstance(items, list) and len(items) > 1:
                self._lists[key] = [listed for item in items for listed in self._read_list([item], place)]
            else:
                read = read_definitions(items, self._warner(place))
                with at(place):
                    self._lists[key] = [self._catalogue.carry(tool, place, lacks_schema(items)) for tool in read]
            self._cached_bytes += len(key)
        return self._lists[key]

    def _warner(self, place: str) -> Warn:
        return lambda message: self._findings.warn(f"{place}: {message}")

    def _report(self, unknown: Sequence[Record], formats: set[str], source: Path, file: Path) -> None:
        """Reports the records in which no format was recognised."""
        for record in unknown:
            message = record.fault or _unrecognised(record.value)
            if not formats and file != source:
                self._findings.skip(record.place, "a format that is not known", message, "file")
                return
            if formats <= {"native"} and not (record.cut and formats):
                raise PlacedError(f"{record.place}: {message}")
            cause = "a log that is cut off" if record.cut else "a record that cannot be read"
            self._collection.skip(Origin(source, file, record.place), cause, message)


def read_traces(sources: Sequence[Path], tools: Sequence[Tool], encoding: str | None = None) -> list[Trace]:
    """Returns the traces that fit these tools, whichever others they carry."""
    reader = WorkloadReader(encoding=encoding)
    reader.read_traces(sources, carried=False)
    return reader.finish(tools).traces


def read_pins(sources: Sequence[Path], tools: Sequence[Tool], encoding: str | None = None) -> list[Trace]:
    """Raises `InputError` for any pin that does not fit these tools. A file may be empty."""
    reader = WorkloadReader(strict=True, encoding=encoding, keeps_undone=True, refusal="A pin cannot be skipped")
    filled = [each for each in sources if not each.is_file() or any(read_records(each, encoding))]
    reader.read_traces(filled, carried=False)
    return [replace(each, is_pinned=True) for each in reader.finish(tools).traces]


def _server_name(file: Path) -> str:
    stem = file.name.partition(".")[0]
    return file.resolve().parent.name if stem.lower() in ("tools", "openapi") else stem


def _keys(value: Json) -> list[str]:
    return list(value) if isinstance(value, dict) else []


def _unrecognised(value: Json) -> str:
    if isinstance(value, dict) and value.get("method") == "tools/call":
        return "an MCP call does not hold the user's request, so it makes no trace"
    if is_openapi(value) or find_definitions(value):
        return "this defines tools, and is no trace. Name its file with --tools"
    found = ", ".join(f'"{key[:40]}"' for key in _keys(value)[:6]) or "no keys"
    return f'a trace needs "request" and "calls", or the keys of another known format; this one has {found}'
