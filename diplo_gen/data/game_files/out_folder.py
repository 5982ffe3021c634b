"""The folder that an export writes to."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.base.files import locked_folder


@contextlib.contextmanager
def export_folder(out: Path) -> Iterator[None]:
    """Makes it, and keeps other exports out. An export that writes nothing leaves no folder."""
    is_new = not os.path.lexists(out)
    with contextlib.ExitStack() as stack:
        try:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked_folder(out))
        except BlockingIOError:
            raise InputError(f"{out} is in use by another export") from None
        except OSError as error:
            reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(f"cannot write to {out}: {reason}") from None
        try:
            yield
        except BaseException as error:
            if is_new:
                with contextlib.suppress(OSError):  # It is not empty.
                    out.rmdir()
            if isinstance(error, OSError):
                raise RunError(f"cannot write to {out}: {error.strerror or error}") from error
            raise
