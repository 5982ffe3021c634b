"""Reading text as editors really save it, and writing files so that a crash cannot tear them."""

import json
import os
from pathlib import Path

from diplo_gen.base.errors import InputError


def replace_file(path: Path, content: bytes) -> None:
    """After a crash or a power cut, the file has either its old content or the new."""
    staging = path.with_name(f"{path.name}.new")
    staging.write_bytes(content)
    sync_path(staging)
    staging.replace(path)
    sync_path(path.parent)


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
