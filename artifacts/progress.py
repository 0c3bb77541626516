"""How long work tells its caller where it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Progress:
    """Reports nothing. The command line's subclass draws bars."""

    @contextmanager
    def stage(self, name: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
        """Gives a function that takes the number of units just done."""
        yield lambda done: None
