"""Reads games from a run folder, or from a file of any supported kind."""

import contextlib
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.data.game_files.checks import parse_game
from diplo_gen.data.game_files.json_values import read_json_values
from diplo_gen.data.game_files.mila_json import game_from_json
from diplo_gen.data.store.index import read_index
from diplo_gen.data.store.layout import read_manifest, records_folder
from diplo_gen.data.store.segments import SUFFIX, segment_path
from diplo_gen.protos.codecs import MAX_GAME_BYTES, inflate
from diplo_gen.protos.framing import damaged_record, read_records, starts_like_zlib
from diplo_gen.protos.game_pb2 import SavedGame

_GAME_SUFFIXES = {".json", ".jsonl", ".ndjson", ".gz", ".pb", ".pbz", ".zlib", ".framed"}
_LENGTH_PREFIX = re.compile(rb"[\x80-\xff]{0,4}[\x01-\x7f]")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")


class Found(NamedTuple):
    where: str  # the file, and the line or offset
    game: SavedGame
    zlib: bytes | None  # its bytes in the file, if they are a zlib stream


def read_games(path: str | os.PathLike[str]) -> Iterator[SavedGame]:
    """The complete games of a run folder or a game file. Damage raises InputError when reached."""
    return _raising(scan_games(Path(path)))


def _raising(scan: Iterator[Found | InputError]) -> Iterator[SavedGame]:
    for found in scan:
        if isinstance(found, InputError):
            raise found
        if not found.game.is_partial_game:
            yield found.game


def scan_games(path: Path) -> Iterator[Found | InputError]:
    """Gives an error in the place of what is broken, and goes on where it can."""
    if not path.exists():
        raise InputError(f"there is no file or folder {path}")
    return _scan_folder(path) if path.is_dir() else _scan_file(path)


def _scan_folder(folder: Path) -> Iterator[Found | InputError]:
    games_folder = records_folder(folder, True)
    if read_manifest(folder) is None and not any(games_folder.glob(f"*{SUFFIX}")):
        files = sorted(path for path in folder.iterdir() if path.suffix.lower() in _GAME_SUFFIXES)
        if not files:
            raise InputError(f"{folder} is not a run folder, and holds no game files")
        for path in files:
            yield from _scan_file(path)
        return

    with read_index(folder) as index:
        if index is None:
            sizes = dict.fromkeys(sorted(games_folder.glob(f"*{SUFFIX}")), 0)
        else:
            lasts = (index.last_in_segment(True, segment) for segment in index.segments(True))
            sizes = {segment_path(games_folder, e.segment): e.end_position for e in lasts if e}
    if index is None:
        for path in sizes:
            if path.stat().st_size:
                yield from _scan_file(path)
        return
    for path, size in sizes.items():
        if path.exists() or not _was_dropped(folder, path):
            yield from _scan_segment(path, size)


def _was_dropped(folder: Path, path: Path) -> bool:
    """By the disk budget of a server that is running."""
    with read_index(folder) as index:
        return index is not None and int(path.stem) not in index.segments(True)


def _scan_segment(path: Path, committed_size: int) -> Iterator[Found | InputError]:
    """What lies past `committed_size` is still being written, or was when its writer died."""
    try:
        with path.open("rb") as file:
            for record in read_records(file, str(path)):
                yield _decode(record.payload, str(path), record.position)
                if record.end >= committed_size:
                    return
            yield InputError(f"{path} is cut off at offset {file.tell()}")
    except InputError as error:
        yield error
    except OSError as error:
        yield InputError(f"cannot read {path}: {error.strerror}")


def _scan_file(path: Path) -> Iterator[Found | InputError]:
    try:
        with contextlib.ExitStack() as stack:
            file: io.BufferedReader | gzip.GzipFile = stack.enter_context(path.open("rb"))
            if file.peek(2).startswith(b"\x1f\x8b"):
                file = stack.enter_context(gzip.GzipFile(fileobj=file))
            yield from _scan_stream(file, str(path))
    except InputError as error:
        yield error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        yield InputError(f"{path} is cut off or damaged: {error}")
    except OSError as error:
        yield InputError(f"cannot read {path}: {error.strerror}")


def _scan_stream(
    file: io.BufferedReader | gzip.GzipFile, name: str
) -> Iterator[Found | InputError]:
    start = file.peek(512)[:512]
    prefix = _LENGTH_PREFIX.match(start)
    framed = start[prefix.end() :] if prefix else b""
    is_text = not json.detect_encoding(start).startswith("utf-8") or not _CONTROL_BYTE.search(start)
    if not start:
        yield InputError(f"{name} is empty")
    elif start.startswith(b"PK\x03\x04"):
        yield InputError(f"{name} is a zip archive; unpack it first")
    elif starts_like_zlib(start) or (start.startswith(b"\n") and not is_text):
        yield _decode(file.read(MAX_GAME_BYTES + 1), name, 0)
    elif starts_like_zlib(framed) or (framed.startswith(b"\n") and not is_text):
        for record in read_records(file, name):
            yield _decode(record.payload, name, record.position)
    elif is_text or start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith((b"{", b"[")):
        yield from _scan_json(file, name)
    else:
        yield damaged_record(name, 0, "it is neither JSON nor saved-game records")


def _scan_json(file: io.BufferedIOBase, name: str) -> Iterator[Found | InputError]:
    for line, value, problem in read_json_values(file):
        where = f"{name}, line {line}"
        try:
            if problem:
                raise InputError(problem)
            yield Found(where, game_from_json(value), None)
        except InputError as error:
            yield type(error)(f"{where}: {error}")


def _decode(payload: bytes, name: str, position: int) -> Found | InputError:
    is_zlib = starts_like_zlib(payload)
    try:
        game = parse_game(inflate(payload) if is_zlib else payload)
        if not game.phases or not game.phases[0].state.name:
            raise InputError("it is not a saved game")
    except InputError as error:
        return damaged_record(name, position, error)
    return Found(f"{name}, offset {position}", game, payload if is_zlib else None)
