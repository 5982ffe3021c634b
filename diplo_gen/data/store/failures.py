"""Says why a run folder cannot be opened or written."""

import contextlib
import errno
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.data.store.index import damaged_index
from diplo_gen.data.store.segments import ChangedFileError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LEAST_FREE_BYTES = 1 << 20


@contextlib.contextmanager
def opening(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        if _is_for_lack_of_room(folder, error):
            raise RunError(failed_write(folder, error)) from error
        if isinstance(error, sqlite3.Error):
            raise damaged_index(folder, error) from error
        raise InputError(f"cannot open the run folder {folder}: {error.strerror}") from error


def failed_write(folder: Path, error: ChangedFileError | OSError | sqlite3.Error) -> str:
    if isinstance(error, ChangedFileError):
        return (
            f"{error} was removed or changed while the run was using it, so nothing more is "
            "stored; start the run again, and it repairs the folder or says how to"
        )
    if isinstance(error, sqlite3.Error) and not isinstance(error, sqlite3.OperationalError):
        return str(damaged_index(folder, error))
    advice = "make room on the disk" if _is_for_lack_of_room(folder, error) else "mend that"
    return (
        f"cannot write to {folder}: {getattr(error, 'strerror', None) or error}. "
        f"The games stored so far are safe; {advice} and run again"
    )


def _is_for_lack_of_room(folder: Path, error: OSError | sqlite3.Error) -> bool:
    if isinstance(error, OSError):
        return error.errno in _NO_ROOM
    # SQLite has vaguer words for a limit on a file's size, or a journal that it cannot make.
    code = getattr(error, "sqlite_errorcode", 0)
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_SHMSIZE):
        return True
    with contextlib.suppress(OSError):
        is_vague = code & 0xFF in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN)
        return is_vague and shutil.disk_usage(folder).free < _LEAST_FREE_BYTES
    return False
