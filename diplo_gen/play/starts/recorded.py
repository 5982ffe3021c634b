"""Starts from the phases of expert games: `uniform` and `backplay`."""

import itertools
from collections.abc import Iterable, Iterator
from random import Random
from typing import NamedTuple

import numpy as np

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.config.start_entries import BackplayEntry, FilteredEntry, UniformEntry, value_at
from diplo_gen.data.game_files.checks import MOST_PHASES
from diplo_gen.data.game_files.stored_games import StoredGames
from diplo_gen.engine import _core
from diplo_gen.play.starts.strategies import Start, StartRules
from diplo_gen.protos.codecs import inflate


class RecordedPosition(NamedTuple):
    """A playable phase."""

    game: _core.RecordedGame
    phase_ix: int
    position: _core.Game

    def start(self, power: str | None) -> Start:
        self.game.add_past(self.position, self.phase_ix)
        source = f"{self.game.id().decode(errors='replace')}@{self.position.phase_name()}"
        return Start(power, self.position, source)


class PhaseFilter:
    def __init__(self, entry: FilteredEntry, rules: StartRules) -> None:
        self._entry, self._rules = entry, rules
        if entry.years and entry.years[0] >= rules.end_year:
            raise InputError(f"years: {entry.years[0]} is not before {rules.year_limit}")

    def __str__(self) -> str:
        given = self._entry.model_dump(
            mode="json", include={"years", "phase_types", "centers"}, exclude_defaults=True
        )
        return " and ".join(f"{key} {value}" for key, value in given.items())

    def find(
        self, game: _core.RecordedGame, order: Iterable[int], power: str | None
    ) -> Iterator[RecordedPosition]:
        """Of these phases, the playable ones that pass, with `power` or any in the first seat."""
        first, last = self._entry.years or (0, 9999)
        for phase_ix in order:
            name = game.name(phase_ix)
            if name[1:5].isdecimal() and name[5] in self._entry.phase_types:
                position = game.position(phase_ix) if first <= int(name[1:5]) <= last else None
                if position and (not self._entry.centers or self.powers(position, power)):
                    yield RecordedPosition(game, phase_ix, position)

    def powers(self, position: _core.Game, power: str | None) -> list[str]:
        """Those that may have the first seat. Without a filter, each that has a centre."""
        (least, most), game_map = self._entry.centers or (1, 99), self._rules.map
        centers = dict(zip(game_map.slots, position.center_counts(), strict=True))
        return [
            it for it in ([power] if power else game_map.powers) if least <= centers[it] <= most
        ]


class _FromExperts:
    def __init__(self, entry: UniformEntry, hparams: HParams, games: StoredGames) -> None:
        self._rules, self._games = StartRules(hparams), games
        self._filter = PhaseFilter(entry, self._rules)

    def _load(self, game_ix: int) -> _core.RecordedGame:
        payload = self._games.read(game_ix)
        try:
            return _core.RecordedGame(self._rules.map.core, inflate(payload))
        except InputError as error:
            raise self._games.damage(game_ix, error) from None

    def _nothing_left(self, where: str) -> InputError:
        wanted = f" with {self._filter}" if str(self._filter) else ""
        return InputError(f"{where} no playable phase{wanted} before {self._rules.year_limit}")


class Uniform(_FromExperts):
    """A random playable phase of a random expert game."""

    def __init__(self, entry: UniformEntry, hparams: HParams, games: StoredGames) -> None:
        super().__init__(entry, hparams, games)
        self._chooses_power = entry.centers is not None
        self._is_unusable = bytearray(len(games))
        if not any(self._pick(game_ix, 0) for game_ix in range(len(games))):
            raise self._nothing_left(
                "the game has" if len(games) == 1 else f"the {len(games)} games have"
            )

    def draw(self, random: Random, version: int) -> Start:
        while not (found := self._pick(random.randrange(len(self._games)), random.random())):
            pass
        if self._chooses_power:
            return found.start(
                random.choice(self._filter.powers(found.position, self._rules.power))
            )
        return found.start(self._rules.power)

    def _pick(self, game_ix: int, seed: float) -> RecordedPosition | None:
        if self._is_unusable[game_ix]:
            return None
        game = self._load(game_ix)
        order = Random(seed).sample(range(game.nb_phases()), game.nb_phases())
        for found in self._filter.find(game, order, self._rules.power):
            if found.position.year() < self._rules.end_year:
                return found
        self._is_unusable[game_ix] = True
        return None


class Backplay(_FromExperts):
    """One of the last phases of a game in which the first seat's power did well."""

    def __init__(self, entry: BackplayEntry, hparams: HParams, games: StoredGames) -> None:
        super().__init__(entry, hparams, games)
        game_map, power = self._rules.map, self._rules.power
        self._window = entry.window or {0: hparams.backplay_window}
        usual_growth = hparams.backplay_growth if len(self._window) == 1 else 0
        self._growth = usual_growth if entry.growth is None else entry.growth
        least = hparams.backplay_centers if entry.final_centers is None else entry.final_centers
        did_well = games.final_centers() >= least
        # The widest window that is known to hold no start, by game and power.
        self._empty_windows = np.zeros(did_well.shape, np.int16)
        by_power = {
            own: np.flatnonzero(did_well[:, game_map.slots.index(own)])
            for own in ([power] if power else game_map.powers)
        }
        if not any(map(len, by_power.values())):
            raise InputError(
                f"in no expert game, of {len(games)}, did {power or 'a power'} end with "
                f"{least} or more centres (see final_centers)"
            )
        narrowest = min(MOST_PHASES, round(min(self._window.values())))
        self._by_power = {
            own: won
            for own, won in by_power.items()
            if any(self._starts(int(game_ix), own, narrowest) for game_ix in won)
        }
        if not self._by_power:
            raise self._nothing_left(f"where {power or 'a power'} did well, the window has")

    def draw(self, random: Random, version: int) -> Start:
        grown = version // self._growth if self._growth else 0
        window = min(MOST_PHASES, round(value_at(self._window, version)) + grown)
        power = random.choice(list(self._by_power))
        won = self._by_power[power]
        while not (starts := self._starts(won[random.randrange(len(won))], power, window)):
            pass
        return random.choice(starts).start(power)

    def _starts(self, game_ix: int, power: str, window: int) -> list[RecordedPosition]:
        place = game_ix, self._rules.map.slots.index(power)
        if window <= self._empty_windows[place]:
            return []
        game = self._load(game_ix)
        latest = self._filter.find(game, reversed(range(game.nb_phases())), power)
        end_year = self._rules.end_year
        starts = [it for it in itertools.islice(latest, window) if it.position.year() < end_year]
        if not starts:
            self._empty_windows[place] = window
        return starts
