"""Text files as editors and shells really save them."""

import codecs
import os
from pathlib import Path

from diplo_gen.config.errors import InputError


def guess_encoding(start: bytes) -> str:
    """From a file's first bytes. The decoder that it names drops a byte-order mark."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig"


def read_small_text(path: Path, most_bytes: int = 1 << 20) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > most_bytes:
        raise InputError(f"{path} is larger than the limit of {most_bytes:,} bytes")
    try:
        return data.decode(guess_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8"
        ) from None


def user_path(text: str) -> Path:
    """A leading ~ is a home folder. Unlike Path.expanduser, one that names nobody stays text."""
    return Path(os.path.expanduser(text))  # noqa: PTH111
