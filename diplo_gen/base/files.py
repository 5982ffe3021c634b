"""Reading text as editors save it, writing files that a crash cannot tear, and scratch folders."""

import contextlib
import fcntl
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from diplo_gen.base.errors import InputError

_SCRATCH = "diplo-gen-scratch-"
_LONGEST_SCRATCH_PARENT = 60  # The whole path of a Unix socket is limited to about 100 bytes.


def replace_file(path: Path, content: bytes) -> None:
    """After a crash or a power cut, the file has either its old content or the new.

    Writers take turns, since they share the name that a killed one may have left behind.
    """
    staging = path.with_name(f"{path.name}.new")
    with _open_alone(staging) as file:
        file.truncate(0)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        staging.replace(path)
    sync_path(path.parent)


@contextlib.contextmanager
def _open_alone(path: Path) -> Iterator[IO[bytes]]:
    while True:
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            # The writer before may have renamed it while this one waited.
            if _is_named(file, path):
                yield file
                return


def _is_named(file: IO[bytes], path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except FileNotFoundError:
        return False


def sync_tree(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        sync_path(path)


def sync_path(path: Path) -> None:
    """A file's content, or a folder's entries."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_small_text(path: Path, most_bytes: int = 1 << 20) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes:,} bytes")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8"
        ) from None


def user_path(text: str) -> Path:
    """A leading ~ is a home folder. Unlike Path.expanduser, one that names nobody stays text."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder. Making one also removes those that killed processes have left."""
    parent = Path(tempfile.gettempdir())
    parent = parent if len(str(parent)) <= _LONGEST_SCRATCH_PARENT else Path("/tmp")
    parent.mkdir(parents=True, exist_ok=True)  # A cleaner may have taken it.
    for other in parent.glob(f"{_SCRATCH}*"):
        with contextlib.suppress(OSError), locked_folder(other):
            if time.time() - other.stat().st_mtime > 1:  # Its maker has had time to lock it.
                shutil.rmtree(other)
    made = tempfile.TemporaryDirectory("", _SCRATCH, parent, ignore_cleanup_errors=True)
    with made as name, locked_folder(Path(name), wait=True):
        yield Path(name)


@contextlib.contextmanager
def locked_folder(folder: Path, wait: bool = False) -> Iterator[None]:
    """Unless it is to wait, raises BlockingIOError if another has the lock."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def unnamed_file() -> IO[bytes]:
    """A temporary file that no cleaner can take, and that no crash leaves behind."""
    with scratch_folder() as folder:
        return tempfile.TemporaryFile(dir=folder)
