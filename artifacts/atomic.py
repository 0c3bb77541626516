"""Files are written whole or not at all, so that a full disk or Ctrl-C leaves nothing in the way of the next try."""

import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO

from agentx.artifacts.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path` if the block ends without an error. It lasts through a power cut."""
    temporary = path.with_name(f".{path.name}.partial")
    try:
        with temporary.open("wb") as file:
            with suppress(OSError):
                shutil.copymode(path, temporary)
            yield file
        sync(temporary)
        temporary.replace(path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise
    with suppress(OSError):  # some network file systems cannot sync a folder
        sync(path.parent)


def write_file(path: Path, data: bytes) -> None:
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as file:
        file.write(data)


def append_lines(path: Path, lines: bytes) -> None:
    """Adds all of the lines or none, behind the line break that the file may lack."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        left = b"\n" * bool(lines and size and os.pread(file.fileno(), 1, size - 1) != b"\n") + lines
        try:
            while left:
                left = left[file.write(left) :]
        except OSError:
            with suppress(OSError):
                file.truncate(size)
            raise


def create_files(files: Mapping[Path, bytes], private: Collection[Path] = ()) -> None:
    """Writes all of these new files or none, and overwrites nothing. Only their owner can read the `private` ones."""
    made = []
    try:
        for path, data in files.items():
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with open(path, "xb", opener=partial(os.open, mode=0o600 if path in private else 0o666)) as file:
                    made.append(path)
                    file.write(data)
                sync(path)
            except OSError as error:
                raise InputError(f"{path}: cannot be written: {error.strerror}. No file is made") from None
    except BaseException:
        for path in made:
            path.unlink()
        raise


def sync(path: Path) -> None:
    handle = os.open(path, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)
