"""Lists and reads the games of a run folder that is reanalysed. Nothing here writes."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from isal import isal_zlib

from diplo_gen.base.errors import InputError
from diplo_gen.data.game_files.reading import was_dropped
from diplo_gen.data.store.index import IndexReader, ItemEntry
from diplo_gen.data.store.layout import records_folder
from diplo_gen.data.store.run_reader import RunReader
from diplo_gen.data.store.segments import read_record, segment_path
from diplo_gen.play.analysing.reanalysis import ReanalysisRequest
from diplo_gen.play.analysing.rescoring import SCORING_KEYS
from diplo_gen.protos.framing import damaged_record


class GameRecords(NamedTuple):
    entries: tuple[ItemEntry, ...]  # of the complete game, or else of its partial ones in order

    @property
    def has_every_phase(self) -> bool:
        """Of those that were played. A server's disk budget drops the oldest partial games."""
        starts = [0, *(entry.end_phase for entry in self.entries)]
        pairs = zip(self.entries, starts, strict=False)
        return all(entry.is_full_game or entry.begin_phase == start for entry, start in pairs)

    def is_in(self, index: IndexReader) -> bool:
        there = index.entries_of(self.entries[0].game_id)
        return all(is_among(own.is_full_game, own.end_phase, there) for own in self.entries)


def is_among(is_full_game: bool, end_phase: int, entries: Iterable[ItemEntry]) -> bool:
    """Whether such a record is among those of its game."""
    return any((it.is_full_game, it.end_phase) == (is_full_game, end_phase) for it in entries)


class ReanalysisSource:
    """`games` are those that it had at first. Partial games that a complete one repeats are not."""

    def __init__(self, reader: RunReader) -> None:
        self._folder = reader.folder
        hparams = reader.manifest().hparams or {}
        keys = "max_nb_years", *SCORING_KEYS
        self._played_with = {key: hparams[key] for key in keys if hparams.get(key) is not None}
        with reader.index() as index:
            self.games = [GameRecords((entry,)) for entry in index.complete_entries()]
            by_game = itertools.groupby(index.entries_of_incomplete_games(), lambda it: it.game_id)
            self.games += [GameRecords(tuple(entries)) for _, entries in by_game]
        if not self.games:
            raise InputError(f"{self._folder} holds no games")

    def read(self, game: GameRecords, number: int) -> ReanalysisRequest | None:
        """None if a running server has dropped it since. Raises InputError if it is damaged."""
        first, records = game.entries[0], []
        for entry in game.entries:
            path = segment_path(records_folder(self._folder, entry.is_full_game), entry.segment)
            try:
                record = read_record(path, entry.start_byte, entry.end_byte - entry.start_byte)
            except InputError:
                if was_dropped(path, entry.is_full_game):
                    return None
                raise
            if isal_zlib.crc32(record) != entry.crc32:
                raise damaged_record(str(path), entry.start_byte, "the checksum differs")
            records.append(record)
        played_with = {} if first.game_number is None else self._played_with
        return ReanalysisRequest(number, first.game_id, tuple(records), played_with)
