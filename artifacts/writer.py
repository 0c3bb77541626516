"""Writing a bundle so that its folder holds a whole one at every moment.

A new bundle is made beside its place and renamed. Over an existing bundle, blobs are added first, then the
manifest is replaced in one step, and only then are the old blobs removed.
"""

import errno
import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from agentx.artifacts.bundle import BLOBS, MANIFEST, blob_path, read_manifest
from agentx.artifacts.cache import digest_of, file_digest
from agentx.artifacts.errors import BundleError, InputError
from agentx.artifacts.manifest import Blob, Manifest, is_manifest

_BLOB_NAME = re.compile(r"[0-9a-f]{64}")


class Staging:
    """The folder in which a bundle is put together."""

    def __init__(self, root: Path) -> None:
        self.root = root
        (root / BLOBS).mkdir(parents=True)

    def reserve(self, size: int) -> None:
        """Fail now, not minutes from now, if the disk lacks the room."""
        if (free := shutil.disk_usage(self.root).free) < size:
            raise OSError(errno.ENOSPC, f"the disk has {free / 1e6:,.0f} MB free, and {size / 1e6:,.0f} MB are needed")

    def add(self, data: bytes) -> Blob:
        blob = Blob(digest_of(data), len(data))
        blob_path(self.root, blob).write_bytes(data)
        return blob

    def add_file(self, path: Path) -> Blob:
        blob = Blob(file_digest(path), path.stat().st_size)
        shutil.copyfile(path, blob_path(self.root, blob))
        return blob

    def seal(self, manifest: Manifest) -> None:
        """Write the manifest, and drop the blobs that it has no use for."""
        for path in set((self.root / BLOBS).iterdir()) - {blob_path(self.root, b) for b in manifest.blobs.values()}:
            path.unlink()
        (self.root / MANIFEST).write_bytes(manifest.encode())


def check_destination(out: Path) -> None:
    """Raise `InputError` unless `out` is absent, an empty folder or a bundle."""
    if not out.exists() or (out.is_dir() and {path.name for path in out.iterdir()} <= {".building"}):
        return
    with suppress(BundleError):
        if is_manifest(read_manifest(out)):
            return
    raise InputError(f"{out}: exists and is not a bundle, so it is left alone. Choose another --out, or remove it")


@contextmanager
def write_bundle(out: Path) -> Iterator[Staging]:
    """Gives a staging folder, and publishes it as `out` if the block ends without an error."""
    try:
        check_destination(out)
        target = out.resolve()
        folder = target / ".building" if target.exists() else target.with_name(f".{target.name}.building")
        with _locked(folder, out):
            staging = Staging(folder / "bundle")
            yield staging
            _publish(staging.root, target)
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = "Free some space or lower --budget" if full else "Choose another --out"
        reason = f"{error.strerror or error}. {advice}. Any bundle that was there is unchanged"
        raise InputError(f"{out}: cannot write the bundle: {reason}") from None


@contextmanager
def _locked(folder: Path, out: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    handle = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{out}: another build is writing this bundle. Wait for it to end") from None
        try:
            shutil.rmtree(folder / "bundle", ignore_errors=True)  # left by a build that was killed
            yield
        finally:
            shutil.rmtree(folder / "bundle", ignore_errors=True)
            with suppress(OSError):
                folder.rmdir()
    finally:
        os.close(handle)


def _publish(staged: Path, target: Path) -> None:
    names = {path.name for path in (staged / BLOBS).iterdir()}
    for path in [*(staged / BLOBS / name for name in names), staged / BLOBS, staged / MANIFEST]:
        _sync(path)
    if not target.exists():
        staged.rename(target)
        _sync(target.parent)
        return
    if not (target / MANIFEST).exists():
        # An empty folder is marked first, so that a build killed here leaves one that the next build accepts.
        shutil.copyfile(staged / MANIFEST, target / MANIFEST)
    (target / BLOBS).mkdir(parents=True, exist_ok=True)
    for name in names:
        (staged / BLOBS / name).replace(target / BLOBS / name)
    _sync(target / BLOBS)
    (staged / MANIFEST).replace(target / MANIFEST)
    _sync(target)
    for path in (target / BLOBS).iterdir():
        if path.name not in names and _BLOB_NAME.fullmatch(path.name):
            with suppress(OSError):
                path.unlink()


def _sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
