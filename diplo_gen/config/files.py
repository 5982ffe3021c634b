"""Writing files so that a crash or a power cut leaves the old content or the new."""

import os
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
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
