"""Reads games from a run folder, or from a file of any supported kind."""

import contextlib
import gzip
import io
import itertools
import json
import logging
import os
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import user_path
from diplo_gen.base.wording import counted
from diplo_gen.data.game_files.checks import NoGameError, UnsupportedGameError, parse_game
from diplo_gen.data.game_files.json_values import read_json_values
from diplo_gen.data.game_files.mila_json import game_from_json
from diplo_gen.data.game_files.walking import walk
from diplo_gen.data.store.index import read_index
from diplo_gen.data.store.layout import (
    INDEX_FILE,
    LOCK_FILE,
    MANIFEST_FILE,
    read_manifest,
    records_folder,
)
from diplo_gen.data.store.segments import SUFFIX, segment_path
from diplo_gen.protos.codecs import MAX_GAME_BYTES, inflate
from diplo_gen.protos.framing import damaged_record, read_records, starts_like_zlib
from diplo_gen.protos.game_pb2 import SavedGame

log = logging.getLogger(__name__)

_RECORD_SUFFIXES = {".pb", ".pbz", ".zlib", ".framed"}
_GAME_KEYS = re.compile(r'"(phases|state_history|order_history|map|map_name)\\?"', re.IGNORECASE)
_START_BYTES = 4096
_MOST_DOUBTS = 100  # values that are no game, before a file is given up
_MOST_WARNINGS = 5
_FOREIGN_STARTS = {
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"version https://git-lfs": "a Git LFS pointer, not the file itself; run git lfs pull",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it first",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
    b"BZh": "compressed with bzip2; unpack it first",
}
_LENGTH_PREFIX = re.compile(rb"[\x80-\xff]{0,4}[\x01-\x7f]")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")


class Found(NamedTuple):
    where: str  # the file, and the line or offset
    game: SavedGame
    zlib: bytes | None  # its bytes in the file, if they are a zlib stream


Scan = Iterator[Found | InputError]


def read_games(path: str | os.PathLike[str], *, partial: bool = False) -> Iterator[SavedGame]:
    """Reads complete games, one at a time.

    Args:
        path: A run folder, any file that `diplo-gen import` reads, or a tree of those. A file in
            the tree that is plainly no game is passed over, with a warning.
        partial: Reads a run folder's partial games instead, such as those that a `VectorEnv` has
            truncated.

    Returns:
        An iterator over the games.

    Raises:
        InputError: The path cannot be read, or, once it is reached, a game is damaged.
    """
    source = user_path(os.fspath(path))
    if not partial:
        return (found.game for found in _complete(scan_for_use(source)))
    if not is_run_folder(source):
        raise InputError(f"{source} is not a run folder, and only those keep partial games")
    return (found.game for found in _undamaged(_scan_run_folder(source, is_full_game=False)))


def read_for_export(source: Path, out: Path) -> Iterator[Found]:
    """As `read_games`, but never what the export has written itself."""
    if _is_same(source, out) and source.is_dir() and not is_run_folder(source):
        raise InputError(f"{out} is the folder that the games are read from; choose another")
    return _complete(scan_for_use(source, leave_out=out))


def _complete(scan: Scan) -> Iterator[Found]:
    return (found for found in _undamaged(scan) if not found.game.is_partial_game)


def _undamaged(scan: Scan) -> Iterator[Found]:
    for found in scan:
        if isinstance(found, InputError):
            raise found
        yield found


def scan_for_use(path: Path, leave_out: Path | None = None) -> Scan:
    """As `scan_games`, but a folder's files that are no games are passed over."""
    scan = scan_games(path, leave_out=leave_out)
    return _passing_over(scan, path) if path.is_dir() else scan


def _passing_over(scan: Scan, folder: Path) -> Scan:
    reasons, nb_found, nb_passed = list[InputError](), 0, 0
    for found in scan:
        if isinstance(found, NoGameError):
            nb_passed += 1
            reasons += [found][: _MOST_WARNINGS - len(reasons)]
        else:
            nb_found += 1
            yield found
    if nb_passed and not nb_found:
        raise InputError(f"{folder} is not a run folder, and holds no game files: {reasons[0]}")
    for reason in reasons:
        log.warning("passed over %s", reason)
    if nb_passed > len(reasons):
        log.warning("passed over %s in %s", counted(nb_passed - len(reasons), "more file"), folder)


def scan_games(
    path: Path, on_file: Callable[[], object] = lambda: None, leave_out: Path | None = None
) -> Scan:
    """Gives an error in the place of what is broken, and goes on where it can.

    A run folder counts as one file. `leave_out` is a folder to pass over in a tree.
    """
    if not path.exists():
        raise InputError(f"there is no file or folder {path}")
    return _scan_tree(path, on_file, leave_out)


def _scan_tree(top: Path, on_file: Callable[[], object], leave_out: Path | None) -> Scan:
    def is_left_out(path: Path) -> bool:
        return path != top and leave_out is not None and _is_same(path, leave_out)

    def is_whole(path: Path) -> bool:
        return is_left_out(path) or is_run_folder(path)

    is_empty = True
    for path in walk(top, is_whole) if top.is_dir() else [top]:
        if isinstance(path, Path) and is_left_out(path):
            continue
        is_empty = False
        on_file()
        if isinstance(path, InputError):
            yield path
        else:
            yield from _scan_run_folder(path) if path.is_dir() else _scan_file(path)
    if is_empty:
        raise InputError(f"{top} is not a run folder, and holds no game files")


def _is_same(path: Path, other: Path) -> bool:
    with contextlib.suppress(OSError):
        return path.samefile(other)
    return False


def is_run_folder(folder: Path) -> bool:
    """Other tools write a run.json too, and may keep games of their own under games/."""
    if (folder / MANIFEST_FILE).exists() and (
        (folder / INDEX_FILE).exists() or (folder / LOCK_FILE).exists()
    ):
        return True
    with contextlib.suppress(InputError):
        return read_manifest(folder) is not None
    return any(records_folder(folder, True).glob(f"*{SUFFIX}"))


def _scan_run_folder(folder: Path, is_full_game: bool = True) -> Scan:
    read_manifest(folder)  # It refuses a newer format.
    games_folder = records_folder(folder, is_full_game)
    with read_index(folder) as index:
        if index is None:
            sizes = dict.fromkeys(sorted(games_folder.glob(f"*{SUFFIX}")), 0)
        else:
            segments = index.segments(is_full_game)
            lasts = (index.last_in_segment(is_full_game, segment) for segment in segments)
            sizes = {segment_path(games_folder, e.segment): e.end_byte for e in lasts if e}
    if index is None:
        for path in sizes:
            if path.stat().st_size:
                yield from _scan_file(path)
        return
    for path, size in sizes.items():
        if not was_dropped(path, is_full_game):
            yield from _scan_segment(path, size)


def was_dropped(path: Path, is_full_game: bool = True) -> bool:
    """Whether a server's disk budget has deleted this file of a run folder's games."""
    if path.exists():
        return False
    with read_index(path.parent.parent) as index:
        return index is not None and not index.last_in_segment(is_full_game, int(path.stem))


def _scan_segment(path: Path, committed_size: int) -> Scan:
    """What lies past `committed_size` is still being written, or was when its writer died."""
    try:
        with path.open("rb") as file:
            for record in read_records(file, str(path)):
                yield _decode(record.payload, str(path), record.start_byte)
                if record.end >= committed_size:
                    return
            yield InputError(f"{path} is cut off at offset {file.tell()}")
    except InputError as error:
        yield error
    except OSError as error:
        yield InputError(f"cannot read {path}: {error.strerror}")


def _scan_file(path: Path) -> Scan:
    try:
        with contextlib.ExitStack() as stack:
            file: io.BufferedReader | gzip.GzipFile = stack.enter_context(path.open("rb"))
            if file.peek(2).startswith(b"\x1f\x8b"):
                file = stack.enter_context(gzip.GzipFile(fileobj=file))
            start = file.peek(_START_BYTES)[:_START_BYTES]
            text = start.decode(json.detect_encoding(start), "replace")
            scan = _scan_stream(file, start, text, str(path))
            is_meant = _GAME_KEYS.search(text)
            is_meant_as_records = _RECORD_SUFFIXES & {it.lower() for it in path.suffixes}
            yield from scan if is_meant or is_meant_as_records else _unless_foreign(scan, path)
    except InputError as error:
        yield error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        yield InputError(f"{path} is cut off or damaged: {error}")
    except OSError as error:
        yield InputError(f"cannot read {path}: {error.strerror}")


def _unless_foreign(scan: Scan, path: Path) -> Scan:
    """For a file that shows no sign of games. Unless one turns up, it gets one NoGameError."""
    doubts: list[InputError] = []
    try:
        for found in itertools.islice(scan, _MOST_DOUBTS):
            if isinstance(found, Found | UnsupportedGameError):
                break
            doubts.append(found)
        else:
            yield NoGameError(doubts[0] if doubts else f"{path} holds no value")
            return
    except InputError as error:
        yield NoGameError(error)
        return
    yield from itertools.chain(doubts, [found], scan)


def _scan_stream(
    file: io.BufferedReader | gzip.GzipFile, start: bytes, text: str, name: str
) -> Scan:
    """`start` is the file's first bytes, and `text` those as JSON would read them."""
    prefix = _LENGTH_PREFIX.match(start)
    framed = start[prefix.end() :] if prefix else b""
    is_text = not _CONTROL_CHARACTER.search(text)
    foreign = [what for magic, what in _FOREIGN_STARTS.items() if start.startswith(magic)]
    if not start:
        yield NoGameError(f"{name} is empty")
    elif foreign:
        yield NoGameError(f"{name} is {foreign[0]}")
    elif start[257:262] == b"ustar":
        yield NoGameError(f"{name} is a tar archive; unpack it first")
    elif starts_like_zlib(start) or (start.startswith(b"\n") and not is_text):
        yield _decode(file.read(MAX_GAME_BYTES + 1), name, 0)
    elif starts_like_zlib(framed) or (framed.startswith(b"\n") and not is_text):
        for record in read_records(file, name):
            yield _decode(record.payload, name, record.start_byte)
    elif is_text or text.lstrip().startswith(("{", "[")):
        yield from _scan_json(file, name)
    elif name.endswith(SUFFIX):
        yield damaged_record(name, 0, "it is neither JSON nor saved-game records")
    else:
        yield NoGameError(f"{name} is neither JSON nor saved-game records")


def _scan_json(file: io.BufferedIOBase, name: str) -> Scan:
    for line, value, problem in read_json_values(file):
        where, dropped = f"{name}, line {line}", list[str]()
        try:
            if problem:
                raise InputError(problem)
            game = game_from_json(value, dropped)
        except InputError as error:
            yield type(error)(f"{where}: {error}")
            continue
        if dropped:
            log.warning(
                "%s: left out %s, such as %.60r",
                where,
                counted(len(dropped), "unreadable order"),
                dropped[0],
            )
        yield Found(where, game, None)


def _decode(payload: bytes, name: str, start_byte: int) -> Found | InputError:
    is_zlib = starts_like_zlib(payload)
    try:
        game = parse_game(inflate(payload) if is_zlib else payload)
        if not game.phases or not game.phases[0].state.name:
            raise InputError("it is not a saved game")
    except InputError as error:
        return damaged_record(name, start_byte, error)
    return Found(f"{name}, offset {start_byte}", game, payload if is_zlib else None)
