"""A run adds to the files of earlier runs, and never leaves half a line."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from agentx.artifacts.atomic import append_lines
from agentx.artifacts.errors import InputError
from agentx.artifacts.records import Trace, dump
from agentx.datasets.files.documents import read_records
from agentx.datasets.files.text import check_appendable


def test_file_of(out: Path) -> Path:
    return out.with_name(f"{out.stem}.test{out.suffix}")


def earlier_traces(path: Path) -> Iterator[Trace]:
    """Yields the traces of earlier runs, and refuses a file that something else wrote."""
    if path.suffix in (".gz", ".zst", ".csv", ".parquet", ".yaml", ".yml") or str(path) == "-" or path.is_dir():
        raise InputError(f"{path}: --out takes a file for plain JSON Lines, such as traces.jsonl")
    check_appendable(path)
    for record in read_records(path) if path.exists() else ():
        try:
            trace = Trace.from_json(record.checked())
            if record.array or not trace.generated_by:
                raise InputError("not a line that `agentx synth` wrote")
        except InputError as error:
            raise InputError(f"{record.place}: {error}. Name another file with --out, or mend this one") from None
        yield trace


def append_traces(path: Path, traces: Sequence[Trace]) -> None:
    try:
        append_lines(path, b"".join(dump(trace.to_json() | dict(trace.labels)) + b"\n" for trace in traces))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. The traces so far are kept for the next run") from None
