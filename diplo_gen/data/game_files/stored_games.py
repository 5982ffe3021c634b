"""Random access to the games of files and run folders, with a few bytes of memory for each."""

import contextlib
import os
import weakref
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import unnamed_file
from diplo_gen.config.hparams import POWERS
from diplo_gen.data.game_files.checks import UnsupportedMapError
from diplo_gen.data.game_files.reading import is_run_folder, scan_for_use
from diplo_gen.data.store.index import IndexReader, read_index
from diplo_gen.data.store.item import final_centers
from diplo_gen.data.store.layout import read_manifest, records_folder
from diplo_gen.data.store.run_reader import GameFilter, filter_as_sql
from diplo_gen.data.store.segments import read_record, segment_path
from diplo_gen.engine.maps import recorded_map
from diplo_gen.protos.codecs import proto_to_zlib
from diplo_gen.protos.framing import damaged_record

_SPOOL = -1
_ANY_GAME = GameFilter()


class StoredGames:
    """The complete games of each path in turn, in the order of their ids.

    A run folder is read in place, through its index. Other files are copied to a temporary one.
    With a `map_name`, games on other maps are passed over.
    """

    def __init__(
        self, paths: Iterable[Path], map_name: str | None, wanted: GameFilter = _ANY_GAME
    ) -> None:
        self._map_name, self._wanted = map_name, wanted
        self._files: list[Path] = []
        self._spool = unnamed_file()
        weakref.finalize(self, self._spool.close)
        self._places = array("q")  # file, position, size and phases of each game
        self._centers = bytearray()
        self.nb_on_other_maps = 0
        for path in paths:
            first = len(self)
            with _index_of(path) as index:
                ids = self._add_run_folder(path, index) if index else self._add_scanned(path)
            self._sort_from(first, ids)
        self._spool.flush()

    def __len__(self) -> int:
        return len(self._places) // 4

    def final_centers(self) -> NDArray[np.uint8]:
        """[games, 7]."""
        return np.frombuffer(bytes(self._centers), np.uint8).reshape(-1, len(POWERS))

    def phase_counts(self) -> NDArray[np.int64]:
        """The phases played in each game."""
        return np.array(self._places[3::4], np.int64)

    def read(self, game_ix: int) -> bytes:
        """Its zlib stream."""
        file_ix, position, size = self._places[4 * game_ix : 4 * game_ix + 3]
        if file_ix == _SPOOL:
            return os.pread(self._spool.fileno(), size, position)
        return read_record(self._files[file_ix], position, size)

    def damage(self, game_ix: int, reason: InputError) -> InputError:
        """The error for a game that cannot be decoded, with its place."""
        file_ix, position = self._places[4 * game_ix : 4 * game_ix + 2]
        if file_ix == _SPOOL:
            return reason
        return damaged_record(str(self._files[file_ix]), position, reason)

    def _add_run_folder(self, folder: Path, index: IndexReader) -> list[str]:
        where, values = filter_as_sql(self._wanted)
        columns = "game_id, position, end_position, end_phase, map, centers"
        query = f"SELECT {columns} FROM items {where} AND is_full_game = 1 AND segment = ?"
        ids = []
        for segment in index.segments(True):
            path = segment_path(records_folder(folder, True), segment)
            size = path.stat().st_size if path.exists() else 0
            self._files.append(path)
            for game_id, start, end, nb_phases, name, centers in index.rows(
                query, *values, segment
            ):
                if end > size:
                    raise InputError(f"{path} is missing, or cut off at offset {size}")
                if self._is_on_the_map(name):
                    self._places.extend((len(self._files) - 1, start, end - start, nb_phases))
                    self._centers += centers
                    ids.append(game_id)
        return ids

    def _add_scanned(self, path: Path) -> list[str]:
        if self._wanted != _ANY_GAME and path.exists():
            raise InputError(f"filters need a run folder; diplo-gen import makes one of {path}")
        ids = []
        for found in scan_for_use(path):
            if isinstance(found, InputError):
                if not isinstance(found, UnsupportedMapError):
                    raise found
                self.nb_on_other_maps += 1
            elif not found.game.is_partial_game and self._is_on_the_map(found.game.map):
                game, payload = found.game, found.zlib or proto_to_zlib(found.game)
                self._places.extend(
                    (_SPOOL, self._spool.tell(), len(payload), len(game.phases) - 1)
                )
                self._spool.write(payload)
                self._centers += final_centers(game)
                ids.append(game.id)
        return ids

    def _is_on_the_map(self, name: str) -> bool:
        is_wanted = self._map_name in (None, recorded_map(name))
        self.nb_on_other_maps += not is_wanted
        return is_wanted

    def _sort_from(self, first: int, ids: list[str]) -> None:
        """Workers store games in any order, which must not change what a seed draws."""
        order = sorted(range(len(ids)), key=ids.__getitem__)
        places = np.array(self._places[4 * first :], np.int64).reshape(-1, 4)
        self._places[4 * first :] = array("q", places[order].tobytes())
        self._centers[len(POWERS) * first :] = self.final_centers()[first:][order].tobytes()


@contextlib.contextmanager
def _index_of(path: Path) -> Iterator[IndexReader | None]:
    is_indexed = path.is_dir() and is_run_folder(path) and read_manifest(path) is not None
    with read_index(path) if is_indexed else contextlib.nullcontext() as index:
        yield index
