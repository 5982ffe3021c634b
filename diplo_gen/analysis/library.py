"""The complete games of a run folder, found through its index. Nothing here writes to it."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from diplo_gen.analysis.light_games import parse_lightly
from diplo_gen.config.errors import InputError
from diplo_gen.protos.framing import damaged_record
from diplo_gen.protos.game_pb2 import SavedGame
from diplo_gen.store import index as index_file
from diplo_gen.store.index import IndexReader, read_index
from diplo_gen.store.layout import records_folder
from diplo_gen.store.manifest import Manifest, read_manifest
from diplo_gen.store.segments import read_record, segment_path
from diplo_gen.targets.rewards import CENTERS_TO_WIN

# SQL, of a row of `items`. One-byte blobs compare as numbers do.
CENTERS = [f"substr(centers, {slot + 1}, 1)" for slot in range(7)]
ENOUGH_TO_WIN = f"x'{CENTERS_TO_WIN:02x}'"
ENDING = f"""CASE
    WHEN max({", ".join(CENTERS)}) >= {ENOUGH_TO_WIN} THEN 'solo'
    WHEN done_reason IN ('game_engine', 'auto_draw') THEN 'draw'
    WHEN done_reason = 'phase_limit' THEN 'year limit'
    WHEN done_reason = '' THEN 'unfinished'
    ELSE substr(done_reason, 1, 60) END"""
COMPLETE = "game_rank IS NOT NULL"


class Summary(NamedTuple):
    """What the index knows of a complete game."""

    rank: int  # from 1, in the order stored
    offset: int
    id: str
    number: int | None  # None for a game that this run did not play
    map: str
    ending: str
    nb_phases: int
    centers: bytes
    oldest_version: int | None
    newest_version: int | None
    segment: int
    position: int


def select_summaries(index: IndexReader, clauses: str, *values: object) -> list[Summary]:
    columns = f"""game_rank, offset, game_id, game_number, map, {ENDING}, end_phase, centers,
        oldest_version, newest_version, segment, position"""
    return list(map(Summary._make, index.rows(f"SELECT {columns} FROM items {clauses}", *values)))


class Library:
    """It holds nothing open, so it can be used from any thread, and while the run goes on."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest()
        with self.index():
            pass

    def manifest(self) -> Manifest:
        if not self.folder.exists():
            raise InputError(f"there is no folder {self.folder}")
        if not self.folder.is_dir() or not (manifest := read_manifest(self.folder)):
            raise InputError(
                f"{self.folder} is not a run folder; diplo-gen import makes one from game files"
            )
        return manifest

    @contextlib.contextmanager
    def index(self) -> Iterator[IndexReader]:
        path = self.folder / index_file.FILE_NAME
        with read_index(self.folder) as index:
            if index is None:
                raise InputError(
                    f"cannot read {path}; diplo-gen import copies the games to a new folder"
                )
            try:
                yield index
            except sqlite3.Error as error:
                raise InputError(f"cannot read {path}: {error}") from None

    def latest(self, count: int = -1, after_rank: int = 0) -> list[Summary]:
        """The oldest of them first. By default, all."""
        with self.index() as index:
            clauses = "WHERE game_rank > ? ORDER BY game_rank DESC LIMIT ?"
            return select_summaries(index, clauses, after_rank, count)[::-1]

    def find(self, game_id: str) -> Summary | None:
        with self.index() as index:
            found = select_summaries(index, "WHERE game_id = ? AND +is_full_game", game_id)
        return found[0] if found else None

    def load(self, summary: Summary) -> SavedGame:
        """As `parse_lightly` gives it. InputError if it is damaged, or has just been dropped."""
        path = segment_path(records_folder(self.folder, True), summary.segment)
        payload = read_record(path, summary.position)
        try:
            return parse_lightly(payload)
        except InputError as error:
            raise damaged_record(str(path), summary.position, error) from None
