"""Opens a bundle's folder for reading, and checks its blobs.

Programs such as `cp` and `scp` rewrite files in place. So blobs are read and never mapped, and a check holds only for
as long as the file stays as it was.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import msgspec

from agentx.artifacts.arrays import Array, unpack_arrays
from agentx.artifacts.bundle.manifest import Blob, Fragment, Grounding, decode_manifest, kv_owner
from agentx.artifacts.bundle.replies import NO_TEMPLATES, ReplyTemplates
from agentx.artifacts.cache import digest_of, file_digest, stamp_of
from agentx.artifacts.errors import BundleError, InputError
from agentx.artifacts.records import Json, Tool, Trace

MANIFEST = "manifest.json"
SIGNATURES = "signatures"
MAX_MANIFEST_BYTES = 64_000_000
_HASHERS = 2


class BlobChangedError(BundleError):
    """A blob cannot be used because it was written or removed after the bundle was opened."""


def blob_path(root: Path, blob: Blob) -> Path:
    return root / blob.path


def read_manifest(root: Path) -> bytes:
    try:
        with (root / MANIFEST).open("rb") as file:
            return file.read(MAX_MANIFEST_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        reason = f"not a bundle, since it has no {MANIFEST}" if root.exists() else "no such bundle"
        raise BundleError(f"{root}: {reason}. `agentx build --out {root}` makes one") from None
    except OSError as error:
        raise BundleError(f"{root / MANIFEST}: {error.strerror}") from None


class Bundle:
    def __init__(self, root: str | os.PathLike[str], data: bytes | None = None) -> None:
        """Opens the folder's manifest, or `data` in its place."""
        self.root = Path(root).absolute()
        self.data = read_manifest(Path(root)) if data is None else data
        self.manifest = decode_manifest(self.data, Path(root, MANIFEST))
        self.id = digest_of(self.data)
        self._opened: dict[Blob, str | None] = {}  # each file's stamp at `check_sizes`
        self._checked: dict[Blob, str] = {}  # each file's stamp when its digest was right

    def check_sizes(self) -> None:
        """Raises `BundleError` for damage that shows without reading a blob. Later damage is a `BlobChangedError`."""
        self._opened = {blob: self._stamp(blob) for blob in self.manifest.blobs.values()}
        if faults := self.faults(read=False):
            raise self._damaged(faults[0])

    def first_fault(self) -> str | None:
        """Returns why some blob cannot be used now, if any. It hashes nothing until all have their sizes."""
        blobs = self.manifest.blobs.values()
        faults = (self._fault(blob, read, fresh=False) for read in (False, True) for blob in blobs)
        return next(filter(None, faults), None)

    def faults(self, read: bool = True, fresh: bool = True) -> list[str]:
        """Lists all that is wrong with the bundle. `read` checks the digests, and `fresh` ignores cached ones."""
        blobs = list(self.manifest.blobs.values())
        with ThreadPoolExecutor(_HASHERS) as threads:
            found = list((threads.map if read else map)(lambda blob: self._fault(blob, read, fresh), blobs))
        if kv_owner(self.manifest.model, self.manifest.adapter) != self.manifest.fingerprint.weights:
            found.append("its model has other weights than its KV was computed with")
        return [fault for fault in found if fault]

    def path(self, blob: Blob) -> Path:
        """Returns a blob's path, once its digest is known to be right."""
        with self.reading(blob) as path:
            return path

    @contextmanager
    def reading(self, blob: Blob) -> Iterator[Path]:
        """Yields a blob's path. Raises `BundleError` unless the file is right from the block's start to its end."""
        stamp = self._stamp(blob)
        try:
            if fault := self._fault(blob, read=True, fresh=False):
                raise self._damaged(fault, changed=stamp != self._opened.get(blob, stamp))
            yield blob_path(self.root, blob)
        finally:
            if self._stamp(blob) != stamp:  # which is also the cause of any error in the block
                raise self._damaged(f"{self.manifest.name_of(blob)} changed while it was read", changed=True)

    def arrays(self, blob: Blob) -> dict[str, Array]:
        try:
            return unpack_arrays(self._read(blob))
        except (OSError, ValueError) as error:
            raise self._damaged(f"{self.manifest.name_of(blob)} cannot be read: {error}") from None

    @cached_property
    def tools(self) -> tuple[Tool, ...]:
        return self._tools(self.manifest.tools)

    @cached_property
    def fragments(self) -> tuple[Fragment, ...]:
        return self._fragments(self.manifest.grammars)

    @cached_property
    def learnt(self) -> tuple[tuple[Tool, Fragment], ...]:
        """Returns the tools that a trained model has learnt, each with its grammar as it was then."""
        if not (training := self.manifest.training):
            return ()
        return tuple(zip(self._tools(training.tools), self._fragments(training.grammars), strict=True))

    @cached_property
    def groundings(self) -> tuple[Grounding, ...]:
        blob = self.manifest.groundings
        return msgspec.json.decode(self._read(blob), type=tuple[Grounding, ...]) if blob else ()

    @cached_property
    def replies(self) -> ReplyTemplates:
        blob = self.manifest.replies
        try:
            return msgspec.json.decode(self._read(blob), type=ReplyTemplates) if blob else NO_TEMPLATES
        except msgspec.DecodeError as error:
            raise self._damaged(f"the replies blob cannot be read: {error}") from None

    @cached_property
    def pins(self) -> tuple[Trace, ...]:
        blob = self.manifest.pins
        try:
            records = msgspec.json.decode(self._read(blob), type=list[dict[str, Json]]) if blob else []
            return tuple(replace(Trace.from_json(each), origin=each["origin"], is_pinned=True) for each in records)
        except (msgspec.DecodeError, InputError, KeyError) as error:
            raise self._damaged(f"the pins blob cannot be read: {error}") from None

    def _tools(self, blob: Blob) -> tuple[Tool, ...]:
        return tuple(map(Tool.from_json, msgspec.json.decode(self._read(blob))))

    def _fragments(self, blob: Blob) -> tuple[Fragment, ...]:
        return msgspec.json.decode(self._read(blob), type=tuple[Fragment, ...])

    def _read(self, blob: Blob) -> bytes:
        with self.reading(blob) as path:
            return path.read_bytes()

    def _stamp(self, blob: Blob) -> str | None:
        try:
            return stamp_of(blob_path(self.root, blob).stat())
        except OSError:
            return None

    def _fault(self, blob: Blob, read: bool, fresh: bool) -> str | None:
        path = blob_path(self.root, blob)
        hint = ", so it is damaged or holds other weights" if blob == self.manifest.model else ""
        try:
            if (stat := path.stat()).st_size != blob.size:
                return f"{self.manifest.name_of(blob)} has {stat.st_size:,} bytes in place of {blob.size:,}{hint}"
            if read and (fresh or self._checked.get(blob) != stamp_of(stat)):
                if file_digest(path, fresh=fresh) != blob.digest:
                    return f"{self.manifest.name_of(blob)} does not match its digest{hint}"
                self._checked[blob] = stamp_of(stat)
        except FileNotFoundError:
            return f"{self.manifest.name_of(blob)} is missing"
        except OSError as error:
            return f"{self.manifest.name_of(blob)} cannot be read: {error.strerror}"
        return None

    def _damaged(self, fault: str, *, changed: bool = False) -> BundleError:
        kind = BlobChangedError if changed else BundleError
        return kind(f"{self.root}: {fault}. Pull, copy or build the bundle again")
