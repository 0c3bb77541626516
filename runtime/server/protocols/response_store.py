"""The store keeps the conversations of recent responses, for `previous_response_id`."""

from collections import OrderedDict

import msgspec

from agentx.runtime.server.errors import ApiError
from agentx.runtime.server.protocols.conversation import Message

MAX_RESPONSES = 1000
MAX_BYTES = 16_000_000


class ResponseStore:
    """Conversations stay in memory as JSON, and the least recently used make room."""

    def __init__(self) -> None:
        self._kept = OrderedDict[str, bytes]()
        self._bytes = 0

    def keep(self, identity: str, messages: list[Message]) -> None:
        self._kept[identity] = data = msgspec.json.encode(messages)
        self._bytes += len(data)
        while len(self._kept) > MAX_RESPONSES or self._bytes > MAX_BYTES:
            self._bytes -= len(self._kept.popitem(last=False)[1])

    def messages(self, identity: str) -> list[Message]:
        if identity not in self._kept:
            cause = f'the server no longer has the response "{identity[:80]}". Send the whole conversation as input'
            raise ApiError(400, cause, "previous_response_not_found", "previous_response_id")
        self._kept.move_to_end(identity)
        return msgspec.json.decode(self._kept[identity], type=list[Message])
