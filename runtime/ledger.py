"""What one request has done so far, over all its plans."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import blake2b

from agentx.artifacts import references
from agentx.artifacts.errors import InputError
from agentx.artifacts.json_text import parse_loosely
from agentx.artifacts.records import Call, Json
from agentx.artifacts.references import Reference

_SHOWN_KEYS = 8


class UnresolvedError(Exception):
    """A reference points at a part that its result lacks."""


def resolve(call: Call, results: Sequence[Json]) -> dict[str, Json]:
    """The arguments as a tool gets them, given a result for each earlier call."""

    def part(reference: Reference) -> Json:
        result = results[reference.call - 1]
        try:
            result = parse_loosely(result) if reference.path and isinstance(result, str) else result
            return reference.within(result)
        except (LookupError, InputError):
            keys = f", which has {', '.join([*result][:_SHOWN_KEYS])}" if result and isinstance(result, dict) else ""
            raise UnresolvedError(f"{reference!r} is not in the result{keys[:200]}") from None

    arguments: dict[str, Json] = references.decode(call.arguments, len(results), part)
    return arguments


class Ledger:
    """A later plan goes on from `made`, so it need not repeat a call. If it does, `repeats` tells."""

    def __init__(self) -> None:
        self.made: list[Call] = []  # the calls that succeeded, with their results. References count these alone
        self._effects: dict[bytes, int] = {}  # each one's index, by its name and resolved arguments
        self._owed = Counter[bytes]()  # the calls that were planned and have not succeeded, by their shapes

    def repeats(self, plan: Sequence[Call], index: int, arguments: Mapping[str, Json]) -> int | None:
        """Which of `made` a call would do again, unless an earlier plan held it more often than it has been done."""
        earlier = self._effects.get(fingerprint_of(plan[index].name, arguments))
        if earlier is not None and self._owed[shape := self._shapes(plan)[index]] > 0:
            self._owed[shape] -= 1
            return None
        return earlier

    def expect(self, plan: Sequence[Call]) -> None:
        """Note a plan of which only a part is about to run."""
        self._owed |= Counter(self._shapes(plan))

    def record(self, plan: Sequence[Call], done: Mapping[int, tuple[Json, Json]], same: Mapping[int, int]) -> None:
        """`done` has the arguments and the result of each call that succeeded, and `same` what `repeats` said."""
        shapes, start, paid = self._shapes(plan), len(self.made), Counter[bytes]()
        places = {index: index for index in range(start)} | {start + index: at for index, at in same.items()}
        for index, (arguments, result) in sorted(done.items()):
            call, places[start + index] = plan[index], len(self.made)
            moved = references.decode(
                call.arguments, start + index, lambda r: Reference(places[r.call - 1] + 1, r.path)
            )
            if self._effects.setdefault(fingerprint_of(call.name, arguments), len(self.made)) >= start:
                paid[shapes[index]] += 1
            self.made.append(Call(call.name, references.encode(moved, len(self.made)), result))
        left = Counter(shape for index, shape in enumerate(shapes) if index not in done and index not in same)
        self._owed = (self._owed - paid) | left

    def _shapes(self, plan: Sequence[Call]) -> list[bytes]:
        """Of each call, with the shapes of those that it refers to: it is known before any result is."""
        shapes: list[bytes] = []
        for call in [*self.made, *plan]:
            arguments = references.decode(call.arguments, len(shapes), lambda r: [shapes[r.call - 1].hex(), r.path])
            shapes.append(fingerprint_of(call.name, arguments))
        return shapes[len(self.made) :]


def fingerprint_of(name: str, arguments: Json) -> bytes:
    """An argument that is null counts as absent, and 3.0 as 3."""
    given = {key: value for key, value in arguments.items() if value is not None}
    whole = references.map_leaves(given, lambda v: int(v) if isinstance(v, float) and v.is_integer() else v)
    return blake2b(json.dumps([name, whole], sort_keys=True).encode(), digest_size=16).digest()
