"""The lock of a run folder's one writer."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.layout import LOCK_FILE


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Raises InputError if another writer, of any release, has the folder."""
    path = folder / LOCK_FILE
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("a"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A writer that could not start removes its lock, which then keeps nobody out.
            is_ours = os.path.samestat(os.fstat(file.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            is_ours = False
        if not is_ours:
            raise InputError(f"{folder} is in use by another diplo-gen")
        yield
