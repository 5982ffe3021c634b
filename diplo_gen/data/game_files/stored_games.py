"""Random access to the games of files and run folders, with a few bytes of memory for each."""

import contextlib
import os
import weakref
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import unnamed_file
from diplo_gen.config.hparams import POWERS
from diplo_gen.data.game_files.checks import UnsupportedGameError
from diplo_gen.data.game_files.filters import checked_filters
from diplo_gen.data.game_files.identities import identity_of
from diplo_gen.data.game_files.reading import is_run_folder, scan_for_use, was_dropped
from diplo_gen.data.store.index import IndexReader, read_index
from diplo_gen.data.store.item import final_centers
from diplo_gen.data.store.layout import read_manifest, records_folder
from diplo_gen.data.store.run_reader import GameFilter, games_in_segment
from diplo_gen.data.store.segments import read_record, segment_path
from diplo_gen.engine.maps import recorded_map
from diplo_gen.protos.codecs import proto_to_zlib
from diplo_gen.protos.framing import damaged_record

_SPOOL = -1
_NB_COLUMNS = 5
_ANY_GAME = GameFilter()


class DroppedGameError(InputError):
    """A server's disk budget has dropped the game since it was listed."""


class StoredGames:
    """The complete games of each path in turn, in the order of their ids.

    A run folder is read in place, through its index. Other files are copied to a temporary one.
    With a `map_name`, games on other maps are passed over.
    """

    def __init__(
        self, paths: Sequence[Path], map_name: str | None, wanted: GameFilter = _ANY_GAME
    ) -> None:
        self._map_name = map_name
        self._files: list[Path] = []
        self._open_spool()
        self._rows = array("q")  # file, start_byte, size, phases and identity of each game
        self._centers = bytearray()
        self.nb_on_other_maps = 0
        filters = [wanted] if wanted == _ANY_GAME else _checked(wanted, paths)
        for path in paths:
            first = len(self)
            with _index_of(path) as index:
                ids = self._add_indexed(path, index, filters) if index else self._add_scanned(path)
            self._sort_from(first, ids)
        self._spool.flush()

    def __len__(self) -> int:
        return len(self._rows) // _NB_COLUMNS

    def __getstate__(self) -> dict[str, Any]:
        """The temporary file has no name that another process could open, so its bytes travel."""
        descriptor, step = self._spool.fileno(), 1 << 24
        starts = range(0, os.fstat(descriptor).st_size, step)
        return vars(self) | {"_spool": [os.pread(descriptor, step, start) for start in starts]}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self._open_spool()
        self._spool.writelines(fields["_spool"])
        self._spool.flush()

    def final_centers(self) -> NDArray[np.uint8]:
        """[games, 7]."""
        return np.frombuffer(bytes(self._centers), np.uint8).reshape(-1, len(POWERS))

    def phase_counts(self) -> NDArray[np.int64]:
        """The phases played in each game."""
        return np.array(self._rows[3::_NB_COLUMNS], np.int64)

    def identities(self) -> NDArray[np.int64]:
        """As `identity_of` gives them."""
        return np.array(self._rows[4::_NB_COLUMNS], np.int64)

    def read(self, game_ix: int) -> bytes:
        """Its zlib stream."""
        file_ix, start_byte, size = self._place(game_ix)
        if file_ix == _SPOOL:
            return os.pread(self._spool.fileno(), size, start_byte)
        path = self._files[file_ix]
        try:
            return read_record(path, start_byte, size)
        except InputError:
            if was_dropped(path):
                raise DroppedGameError(f"the server has dropped {path} for max_disk_gb") from None
            raise

    def damage(self, game_ix: int, reason: InputError) -> InputError:
        """The error for a game that cannot be decoded, with its place."""
        file_ix, start_byte, _ = self._place(game_ix)
        if file_ix == _SPOOL:
            return reason
        return damaged_record(str(self._files[file_ix]), start_byte, reason)

    def _open_spool(self) -> None:
        self._spool = unnamed_file()
        weakref.finalize(self, self._spool.close)

    def _place(self, game_ix: int) -> Iterable[int]:
        return self._rows[_NB_COLUMNS * game_ix : _NB_COLUMNS * game_ix + 3]

    def _add(self, place: Iterable[int], game_id: str, nb_phases: int, centers: bytes) -> None:
        self._rows.extend((*place, nb_phases, identity_of(game_id, nb_phases, centers)))
        self._centers += centers

    def _add_indexed(
        self, folder: Path, index: IndexReader, filters: Sequence[GameFilter]
    ) -> list[str]:
        ids = []
        for segment in index.segments(True):
            path = segment_path(records_folder(folder, True), segment)
            size = path.stat().st_size if path.exists() else 0
            self._files.append(path.absolute())
            for game_id, start, end, nb_phases, name, centers in games_in_segment(
                index, segment, filters
            ):
                if end > size:
                    raise InputError(f"{path} is missing, or cut off at offset {size}")
                if self._is_on_the_map(name):
                    place = len(self._files) - 1, start, end - start
                    self._add(place, game_id, nb_phases, centers)
                    ids.append(game_id)
        return ids

    def _add_scanned(self, path: Path) -> list[str]:
        ids = []
        for found in scan_for_use(path):
            if isinstance(found, InputError):
                if not isinstance(found, UnsupportedGameError):
                    raise found
                self.nb_on_other_maps += 1
            elif not found.game.is_partial_game and self._is_on_the_map(found.game.map):
                game, payload = found.game, found.zlib or proto_to_zlib(found.game)
                place = _SPOOL, self._spool.tell(), len(payload)
                self._add(place, game.id, len(game.phases) - 1, final_centers(game))
                self._spool.write(payload)
                ids.append(game.id)
        return ids

    def _is_on_the_map(self, name: str) -> bool:
        is_wanted = self._map_name in (None, recorded_map(name))
        self.nb_on_other_maps += not is_wanted
        return is_wanted

    def _sort_from(self, first: int, ids: list[str]) -> None:
        """Workers store games in any order, which must not change what a seed draws."""
        order = sorted(range(len(ids)), key=ids.__getitem__)
        rows = np.array(self._rows[_NB_COLUMNS * first :], np.int64).reshape(-1, _NB_COLUMNS)
        self._rows[_NB_COLUMNS * first :] = array("q", rows[order].tobytes())
        self._centers[len(POWERS) * first :] = self.final_centers()[first:][order].tobytes()


def _checked(wanted: GameFilter, paths: Sequence[Path]) -> list[GameFilter]:
    with contextlib.ExitStack() as stack:
        indexes = []
        for path in paths:
            if not path.exists():
                raise InputError(f"there is no file or folder {path}")
            if (index := stack.enter_context(_index_of(path))) is None:
                raise InputError(f"filters need a run folder; diplo-gen import makes one of {path}")
            indexes.append(index)
        return checked_filters(wanted, indexes)


@contextlib.contextmanager
def _index_of(path: Path) -> Iterator[IndexReader | None]:
    is_indexed = path.is_dir() and is_run_folder(path) and read_manifest(path) is not None
    with read_index(path) if is_indexed else contextlib.nullcontext() as index:
        yield index
