"""Starts from the run's own recent games. All that it knows is in the run folder."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from random import Random

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.config.start_entries import OwnGamesEntry, value_at
from diplo_gen.data.store.index import IndexReader
from diplo_gen.data.store.layout import records_folder
from diplo_gen.data.store.segments import read_record, segment_path
from diplo_gen.engine import _core
from diplo_gen.play.starts.recorded import PhaseFilter
from diplo_gen.play.starts.strategies import Start, StartRules
from diplo_gen.protos.codecs import inflate

_MOST_TRIES = 8  # games, before a filter that nothing passes gives the opening
_MOST_WEIGHED_AT_ONCE = 32  # After a restart, the window fills over several draws.
_ERROR_FLOOR = 1e-6  # so that a game that was judged without any error can still be drawn


@dataclass(frozen=True)
class OwnFolder:
    path: Path
    index: IndexReader


class OwnGames:
    """With `value_error`, a phase and a first seat are drawn by how far off their value was."""

    def __init__(self, entry: OwnGamesEntry, hparams: HParams, folder: OwnFolder | None) -> None:
        self._entry, self._folder, self._rules = entry, folder, StartRules(hparams)
        self._filter = PhaseFilter(entry, self._rules)
        # The sum of the errors of each game in the window, from the rank `_first` on.
        self._first, self._sums = 0, np.zeros(0)

    def draw(self, random: Random, version: int) -> Start:
        size = round(value_at(self._entry.last_games, version))
        ranks = self._folder.index.ranks()[-size:] if self._folder else range(0)
        pick = self._pick_by_error if self._entry.priority == "value_error" else self._pick
        for _ in range(_MOST_TRIES if ranks else 0):
            if start := pick(ranks, random):
                return start
        return Start(self._rules.power)

    def _pick(self, ranks: range, random: Random) -> Start | None:
        if game := self._load(random.choice(ranks)):
            order = random.sample(range(game.nb_phases()), game.nb_phases())
            for found in self._filter.find(game, order, self._rules.power):
                powers = self._filter.powers(found.position, self._rules.power)
                if powers and found.position.year() < self._rules.end_year:
                    return found.start(random.choice(powers))
        return None

    def _pick_by_error(self, ranks: range, random: Random) -> Start | None:
        self._weigh(ranks)
        game = self._load(self._first + _draw_index(self._sums, random))
        if game is None:
            return None
        errors, slots = self._errors_of(game), self._rules.map.slots
        while errors.any():
            phase_ix, slot = divmod(_draw_index(errors.ravel(), random), len(slots))
            found = next(self._filter.find(game, [phase_ix], None), None)
            if found is None or found.position.year() >= self._rules.end_year:
                errors[phase_ix] = 0
            elif self._filter.powers(found.position, slots[slot]):
                return found.start(slots[slot])
            errors[phase_ix, slot] = 0
        return None

    def _weigh(self, ranks: range) -> None:
        """Moves the window, and weighs the newest games in it that have no weight yet."""
        kept = self._sums[max(0, ranks[0] - self._first) :]
        start = max(0, self._first - ranks[0])
        self._first, self._sums = ranks[0], np.zeros(len(ranks))
        self._sums[start : start + len(kept)] = kept
        for place in np.flatnonzero(self._sums == 0)[-_MOST_WEIGHED_AT_ONCE:].tolist():
            game = self._load(ranks[place])
            self._sums[place] = _ERROR_FLOOR + (self._errors_of(game).sum() if game else 0)

    def _errors_of(self, game: _core.RecordedGame) -> NDArray[np.float32]:
        rules, errors = self._rules, game.value_errors() + np.float32(_ERROR_FLOOR)
        seats = [rules.power] if rules.power else rules.map.powers
        errors[:, [power not in seats for power in rules.map.slots]] = 0
        return errors

    def _load(self, rank: int) -> _core.RecordedGame | None:
        assert self._folder is not None
        entry = self._folder.index.entry_of_rank(rank)
        if entry and entry.map == self._rules.map.name:
            path = segment_path(records_folder(self._folder.path, True), entry.segment)
            with contextlib.suppress(InputError):  # Whoever reads the stream is told of damage.
                payload = read_record(path, entry.start_byte)
                return _core.RecordedGame(self._rules.map.core, inflate(payload))
        return None


def _draw_index(weights: NDArray[np.floating], random: Random) -> int:
    sums = np.cumsum(weights, dtype=np.float64)
    return int(np.searchsorted(sums, random.random() * sums[-1], side="right"))
