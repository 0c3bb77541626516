"""What runs in CI. The names below are the public ones."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from agentx.compiler.progress import Progress

__all__ = ["build"]

_File = str | os.PathLike[str]


def build(
    *,
    tools: _File | Sequence[_File] = (),
    traces: _File | Sequence[_File] = (),
    mcp: str | Sequence[str] = (),
    module: _File | Sequence[_File] = (),
    format: str | None = None,
    include: str | Sequence[str] = (),
    exclude: str | Sequence[str] = (),
    strict: bool = False,
    model: _File,
    out: _File,
    instructions: _File | None = None,
    engine: str = "llama.cpp",
    quant: str | None = None,
    budget: int | str | None = None,
    context_size: int | None = None,
    threads: int | None = None,
    exact: bool | None = None,
    bits: int = 4,
    tune: bool = False,
    notation: str | None = None,
    tool_list: str | None = None,
    frame: str | None = None,
    quotations: str | None = None,
    examples: int | None = None,
    _progress: Progress | None = None,
) -> Path:
    """Build a bundle, as `agentx build` does with the options of the same names, and give its folder.

    `exact=False` is `--splice`.
    """
    from agentx.artifacts.errors import InputError
    from agentx.compiler.budget import parse_size
    from agentx.compiler.inputs import Sources
    from agentx.compiler.job import Job
    from agentx.compiler.style import PLAIN
    from agentx.datasets.files.text import read_text
    from agentx.runtime.engines import check_engine

    check_engine(engine)
    if bits not in (4, 8):
        raise InputError(f"--bits must be 4 or 8, not {bits}")
    parts = {
        "notation": notation,
        "tool_list": tool_list,
        "frame": frame,
        "quotations": quotations,
        "examples": examples,
    }
    style = {name: value for name, value in parts.items() if value is not None}
    PLAIN.changed(style)  # refuses a bad part
    size = None if budget is None else parse_size(budget)
    workload = Sources(
        tools=_paths(tools),
        traces=_paths(traces),
        mcp=_texts(mcp),
        modules=_paths(module),
        format=format,
        include=_texts(include),
        exclude=_texts(exclude),
        strict=strict,
    ).read()
    found, given = workload.tools, workload.traces
    system = "" if instructions is None else read_text(Path(instructions)).strip()

    from agentx.compiler.pipeline import compile_bundle  # scikit-learn is slow to import, so bad input comes first

    job = Job(
        found, given, system, os.fspath(model), engine, quant, size, context_size, threads, exact, bits, tune, style
    )
    compile_bundle(replace(job, left_out=workload.left_out), Path(out), _progress or Progress())
    return Path(out)


def _paths(files: _File | Sequence[_File]) -> list[Path]:
    return [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]


def _texts(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
