"""Random access to the games of files and run folders, with a few bytes of memory for each."""

import os
import tempfile
import weakref
from array import array
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import POWERS
from diplo_gen.data.game_files.checks import UnsupportedMapError
from diplo_gen.data.game_files.reading import scan_games
from diplo_gen.data.store.index import read_index
from diplo_gen.data.store.item import final_centers
from diplo_gen.data.store.layout import read_manifest, records_folder
from diplo_gen.data.store.segments import read_record, segment_path
from diplo_gen.engine.maps import recorded_map
from diplo_gen.protos.codecs import proto_to_zlib, zlib_to_proto
from diplo_gen.protos.framing import damaged_record
from diplo_gen.protos.game_pb2 import SavedGameOutline

_SPOOL = -1


class GameDataset:
    """The complete games on one map, in the order of their ids.

    A run folder is read in place, through its index. Other files are copied to a temporary one.
    """

    def __init__(self, paths: Iterable[Path], map_name: str) -> None:
        self._map_name = map_name
        self._files: list[Path] = []
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._spool.close)
        self._places = array("q")  # file, position and size of each game
        self._centers = bytearray()
        self.nb_on_other_maps = 0
        for path in paths:
            first = len(self)
            ids = self._add_run_folder(path) or self._add_scanned(path)
            self._sort_from(first, ids)
        self._spool.flush()

    def __len__(self) -> int:
        return len(self._places) // 3

    def final_centers(self) -> NDArray[np.uint8]:
        """[games, 7]."""
        return np.frombuffer(bytes(self._centers), np.uint8).reshape(-1, len(POWERS))

    def load(self, game_ix: int) -> SavedGameOutline:
        file_ix, position, size = self._places[3 * game_ix : 3 * game_ix + 3]
        if file_ix == _SPOOL:
            return zlib_to_proto(os.pread(self._spool.fileno(), size, position), SavedGameOutline)
        payload = read_record(self._files[file_ix], position)
        try:
            return zlib_to_proto(payload, SavedGameOutline)
        except InputError as error:
            raise damaged_record(str(self._files[file_ix]), position, error) from None

    def _add_run_folder(self, folder: Path) -> list[str]:
        if not folder.is_dir() or read_manifest(folder) is None:
            return []
        ids = []
        with read_index(folder) as index:
            for segment in index.segments(True) if index else ():
                assert index is not None
                path = segment_path(records_folder(folder, True), segment)
                size = path.stat().st_size if path.exists() else 0
                self._files.append(path)
                for entry in index.games_in_segment(segment):
                    if entry.end_position > size:
                        raise InputError(f"{path} is missing, or cut off at offset {size}")
                    if entry.map == self._map_name:
                        self._places.extend((len(self._files) - 1, entry.position, 0))
                        self._centers += entry.centers
                        ids.append(entry.game_id)
        return ids

    def _add_scanned(self, path: Path) -> list[str]:
        ids = []
        for found in scan_games(path):
            if isinstance(found, InputError):
                if not isinstance(found, UnsupportedMapError):
                    raise found
                self.nb_on_other_maps += 1
            elif recorded_map(found.game.map) != self._map_name:
                self.nb_on_other_maps += 1
            elif not found.game.is_partial_game:
                payload = found.zlib or proto_to_zlib(found.game)
                self._places.extend((_SPOOL, self._spool.tell(), len(payload)))
                self._spool.write(payload)
                self._centers += final_centers(found.game)
                ids.append(found.game.id)
        return ids

    def _sort_from(self, first: int, ids: list[str]) -> None:
        """Workers store games in any order, which must not change the starts that a seed gives."""
        order = sorted(range(len(ids)), key=ids.__getitem__)
        places = np.array(self._places[3 * first :], np.int64).reshape(-1, 3)
        self._places[3 * first :] = array("q", places[order].tobytes())
        self._centers[len(POWERS) * first :] = self.final_centers()[first:][order].tobytes()
