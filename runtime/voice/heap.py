"""glibc keeps what a thread has freed for that thread, so the stages' peaks would add up though they take turns."""

import ctypes
import platform

_ARENA_MAX = -8  # a parameter of mallopt


def share_heap() -> None:
    """Among the threads that start from now on."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_ARENA_MAX, 1)
