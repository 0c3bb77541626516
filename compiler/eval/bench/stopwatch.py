"""The stopwatch measures the time that is spent inside engines."""

from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import TypeVar, cast

from agentx.runtime.engines import open_model
from agentx.runtime.engines.base import Model

_Result = TypeVar("_Result")
_WORK = ("feed", "verify", "keep", "states", "truncate", "save", "load")


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0

    def open_model(self, engine: str, path: Path, threads: int | None, *, trained: bool = False) -> Model:
        """Opens a model whose engines are all timed."""
        return self._timed_model(open_model(engine, path, threads, trained=trained))

    def _timed_model(self, model: Model) -> Model:
        def timed_adapter(path: Path) -> Model:
            return self._timed_model(model.with_adapter(path))

        def timed_engine(context: int, mode: str) -> object:
            made = model.engine(context, mode)
            return _Proxy(made, **{name: self.timed(getattr(made, name)) for name in _WORK})

        return cast(Model, _Proxy(model, engine=timed_engine, with_adapter=timed_adapter))

    def timed(self, call: Callable[..., _Result]) -> Callable[..., _Result]:
        def run(*arguments: object) -> _Result:
            began = perf_counter()
            try:
                return call(*arguments)
            finally:
                self.seconds += perf_counter() - began

        return run


class _Proxy:
    def __init__(self, inner: object, **replaced: object) -> None:
        self._inner = inner
        vars(self).update(replaced)

    def __getattr__(self, name: str) -> object:
        return getattr(self._inner, name)
