"""This machine's cache folder. All that it holds can be made again, so failing to write it is no error."""

import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs


def cache_path(kind: str, *key: object) -> Path:
    root = os.environ.get("AGENTX_CACHE") or platformdirs.user_cache_dir("agentx")
    return Path(root) / kind / hashlib.sha256(repr(key).encode()).hexdigest()[:40]


def recall(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def remember(path: Path, data: bytes) -> bool:
    """Write a cache entry atomically, and say whether that worked."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            temporary = Path(folder) / path.name
            temporary.write_bytes(data)
            temporary.replace(path)
    except OSError:
        return False
    return True


def file_digest(path: Path, *, fresh: bool = False) -> str:
    """A file's SHA-256, remembered until the file is written, moved or replaced. `fresh` reads it regardless."""
    with path.open("rb") as file:
        stat = os.fstat(file.fileno())
        stamp = f"{stat.st_dev} {stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns} "
        entry = cache_path("digests", str(path.resolve()))
        known = b"" if fresh else recall(entry) or b""
        if known.startswith(stamp.encode()):
            return known[len(stamp) :].decode(errors="replace")
        digest = "sha256:" + hashlib.file_digest(file, "sha256").hexdigest()
    remember(entry, (stamp + digest).encode())
    return digest


def digest_of(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()
