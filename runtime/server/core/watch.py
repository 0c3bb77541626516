"""The server watches its folder, and changes over to a new bundle while it runs."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache

from agentx.artifacts.bundle.reader import MANIFEST, Bundle, read_manifest
from agentx.artifacts.errors import AgentxError, BundleError
from agentx.runtime.planner.planner import Planner
from agentx.runtime.planner.session import Session
from agentx.runtime.server.core.queue import Queue
from agentx.runtime.server.core.responder import Responder

_log = logging.getLogger("agentx")
_PAUSE = 0.5  # seconds between looks at the manifest
_MAX_DELAY = 30.0  # seconds before a bundle that did not load is tried again
_GRACE = 0.5  # seconds that moving a folder into place may take

Reopen = Callable[[Session], Planner]  # gives the folder's bundle of now, perhaps on the model of the one before

_pending_bundle = lru_cache(maxsize=1)(Bundle)  # is kept, since it knows which of its blobs it has checked


async def follow_updates(queue: Queue, reopen: Reopen) -> None:
    """The old bundle answers until the new one is whole and loaded, and goes on if that fails."""
    clock = asyncio.get_running_loop().time
    last = None  # the manifest at the last look
    delay = due = 0.0
    announced = False
    while True:
        await asyncio.sleep(_PAUSE)
        session = queue.responder.planner.session
        try:
            data = read_manifest(session.bundle.root)
        except BundleError:  # the folder is being moved into place
            continue
        if data != last:
            last = data
            delay = due = 0.0
            announced = False
        if data == session.bundle.data or clock() < due:
            continue
        with suppress(Exception):  # `reopen` says what is wrong with a manifest
            if fault := await asyncio.to_thread(_pending_bundle(session.bundle.root, data).first_fault):
                if not announced:
                    _log.warning("the bundle that was loaded stays until the new one is whole: %s", fault)
                announced = True
                continue
        try:
            queue.switch_to(await asyncio.to_thread(_successor, queue.responder, reopen))
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # no bundle may end the updates, and a panic in a Rust library is no Exception
            cause = error if isinstance(error, AgentxError) else repr(error)
            _log.log(logging.DEBUG if delay else logging.WARNING, "the bundle that was loaded stays: %s", cause)
            delay = min(2 * delay or _PAUSE, _MAX_DELAY)  # short at first, since a copy may bring the signatures last
            due = clock() + delay
        else:
            _log.info("Now serving %s", queue.responder.planner.session.bundle.id)


def _successor(responder: Responder, reopen: Reopen) -> Responder:
    return Responder(reopen(responder.planner.session), responder.policy)


async def lasting_fault(queue: Queue) -> str | None:
    """Returns what is wrong with the served folder, unless that passes in a moment. It names no path outside it."""
    if not await asyncio.to_thread(_folder_fault, queue.responder.planner.session.bundle):
        return None
    await asyncio.sleep(_GRACE)
    return await asyncio.to_thread(_folder_fault, queue.responder.planner.session.bundle)


def _folder_fault(loaded: Bundle) -> str | None:
    """A folder is sound if it holds all of the loaded bundle, or all of the one that is to replace it."""
    try:
        data = read_manifest(loaded.root)
    except BundleError:
        return f"the bundle's folder is gone, or its {MANIFEST} cannot be read"
    if (fault := loaded.first_fault()) and data != loaded.data:
        with suppress(BundleError):
            return _pending_bundle(loaded.root, data).first_fault()
    return fault
