"""Start strategies: where a game begins, and who sits where."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple, Protocol

import numpy as np

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import user_path
from diplo_gen.config.hparams import HParams, as_hparams, power_named
from diplo_gen.data.game_files.checks import MOST_PHASES
from diplo_gen.data.game_files.dataset import GameDataset
from diplo_gen.engine import _core
from diplo_gen.engine.game import Game, core_of
from diplo_gen.engine.maps import Map, centers_to_win, load_map
from diplo_gen.play.players.seating import assign_powers, game_random
from diplo_gen.protos.game_pb2 import SavedGameOutline

BACKPLAY_CENTERS = 16
_FIRST_YEAR = 1901


@dataclass(frozen=True)
class GameRequest:
    """What sets one game apart from the others of its run."""

    game_number: int
    powers: tuple[str, ...]  # by seat
    state: bytes | None = None  # a State to start from
    start_source: str = ""
    start_version: int = 0
    # The zlib partial games already delivered. If there are any, they say how the game started.
    delivered: tuple[bytes, ...] = ()
    draw_number: int | None = None  # Games with the same one share their random draws.

    @property
    def draw_key(self) -> int:
        return self.game_number if self.draw_number is None else self.draw_number

    def start(self, hparams: HParams) -> Game:
        game = Game(hparams.map)
        if self.state is not None:
            core_of(game).set_state_bytes(self.state)
        return game


class Start(NamedTuple):
    first_power: str | None  # None leaves it to chance
    state: bytes | None = None  # None is the opening
    source: str = ""


class StartStrategy(Protocol):
    def draw(self, random: Random, version: int) -> Start:
        """It draws from `random` alone, so that a seed gives the same starts."""


def request_game(
    strategy: StartStrategy,
    game_map: Map,
    seed: int,
    game_number: int,
    version: int,
    powers: str | Sequence[str] | None = None,
) -> GameRequest:
    """`powers` is the first seat's or all, and must agree with the strategy's hparam `power`."""
    start = strategy.draw(game_random(seed, game_number, "start"), version)
    seats = assign_powers(game_map, powers or start.first_power, seed, game_number)
    return GameRequest(game_number, seats, start.state, start.source, version)


def _first_power(hparams: HParams) -> str | None:
    return hparams.power and power_named(hparams.power, load_map(hparams.map).powers)


class Beginning:
    def __init__(self, hparams: HParams) -> None:
        self._start = Start(_first_power(hparams))

    def draw(self, random: Random, version: int) -> Start:
        return self._start


class _FromExperts:
    def __init__(self, hparams: HParams) -> None:
        self._hparams = hparams
        self._map = load_map(hparams.map)
        self._power = _first_power(hparams)
        if not hparams.expert_dataset:
            raise self._refusal("set expert_dataset to game files or run folders")
        paths = [user_path(path) for path in hparams.expert_dataset]
        if missing := [str(path) for path in paths if not path.exists()]:
            raise InputError(
                f"expert_dataset takes paths, and there is no file or folder {missing[0]}"
            )
        self._games = GameDataset(paths, self._map.name)
        if not self._games:
            others = self._games.nb_on_other_maps
            found = f", only {others} on other maps" if others else ""
            raise self._refusal(f"expert_dataset has no game on the map {self._map.name}{found}")
        self._end_year = _FIRST_YEAR + hparams.max_nb_years

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"start_strategy {self._hparams.start_strategy} has no games: {reason}")

    def _playable(self, game: SavedGameOutline, order: Sequence[int]) -> Iterator[_core.Game]:
        """Of these phases, those in which the game is still on and somebody has orders to give."""
        for phase_ix in order:
            is_last = phase_ix == len(game.phases) - 1
            if is_last and game.done_reason:
                continue
            position = _core.Game(self._map.core)
            try:
                position.set_phase_bytes(game.phases[phase_ix])
            except InputError:
                continue  # Such as a retreat phase whose options the file does not give.
            if position.nb_candidates() and max(position.center_counts()) < centers_to_win():
                yield position

    @staticmethod
    def _start(power: str | None, game: SavedGameOutline, position: _core.Game) -> Start:
        return Start(power, position.state_bytes(True), f"{game.id}@{position.phase_name()}")


class Uniform(_FromExperts):
    """A random playable phase of a random expert game."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__(hparams)
        self._unusable: set[int] = set()
        if not any(self._pick(game_ix, Random(0)) for game_ix in range(len(self._games))):
            raise self._refusal(
                f"no expert game has a playable phase before {self._end_year}, "
                f"the year limit that max_nb_years {hparams.max_nb_years} sets"
            )

    def _pick(self, game_ix: int, random: Random) -> Start | None:
        if game_ix in self._unusable:
            return None
        game = self._games.load(game_ix)
        order = random.sample(range(len(game.phases)), len(game.phases))
        for position in self._playable(game, order):
            if position.year() < self._end_year:
                return self._start(self._power, game, position)
        self._unusable.add(game_ix)
        return None

    def draw(self, random: Random, version: int) -> Start:
        while True:
            game_ix, phase_random = random.randrange(len(self._games)), Random(random.random())
            if start := self._pick(game_ix, phase_random):
                return start


class Backplay(_FromExperts):
    """One of the last phases of a game in which the first player's power did well."""

    def __init__(self, hparams: HParams) -> None:
        super().__init__(hparams)
        self._unusable: set[tuple[int, int]] = set()  # a game, with a window
        did_well = self._games.final_centers() >= BACKPLAY_CENTERS
        by_power = {
            power: np.flatnonzero(did_well[:, self._map.slots.index(power)]).tolist()
            for power in ([self._power] if self._power else self._map.powers)
        }
        who = self._power or "a power"
        if not any(by_power.values()):
            raise self._refusal(
                f"in none of the {len(self._games)} expert games did {who} end with "
                f"{BACKPLAY_CENTERS} or more centres"
            )
        self._by_power = {
            power: games
            for power, games in by_power.items()
            if any(self._starts(game_ix, hparams.backplay_window) for game_ix in games)
        }
        if not self._by_power:
            raise self._refusal(
                f"where {who} did well, the last phases are not before {self._end_year}, "
                f"the year limit that max_nb_years {hparams.max_nb_years} sets"
            )

    def _starts(self, game_ix: int, window: int) -> list[Start]:
        if (game_ix, window) in self._unusable:
            return []
        game = self._games.load(game_ix)
        latest = itertools.islice(self._playable(game, range(len(game.phases))[::-1]), window)
        starts = [self._start(None, game, p) for p in latest if p.year() < self._end_year]
        if not starts:
            self._unusable.add((game_ix, window))
        return starts

    def draw(self, random: Random, version: int) -> Start:
        growth = self._hparams.backplay_growth
        window = self._hparams.backplay_window + (version // growth if growth else 0)
        window = min(window, MOST_PHASES)
        power = random.choice(list(self._by_power))
        while not (starts := self._starts(random.choice(self._by_power[power]), window)):
            pass
        return random.choice(starts)._replace(first_power=power)


_STRATEGIES: dict[str, Callable[[HParams], StartStrategy]] = {
    "beginning": Beginning,
    "uniform": Uniform,
    "backplay": Backplay,
}


def make_start_strategy(hparams: HParams) -> StartStrategy:
    """Raises InputError, saying why, if the strategy has no game to start from."""
    return _STRATEGIES[hparams.start_strategy](hparams)


_START_KEYS = (
    "map start_strategy expert_dataset backplay_window backplay_growth max_nb_years".split()
)


def kept_start_strategy(hparams: HParams, power: str | None) -> StartStrategy:
    """For callers that play one game at a time: the expert games are read once."""
    paths = [user_path(path) for path in hparams.expert_dataset]
    stamps = tuple(path.stat().st_mtime_ns if path.exists() else 0 for path in paths)
    return _kept(tuple(getattr(hparams, key) for key in _START_KEYS), power, stamps)


@functools.lru_cache(maxsize=16)
def _kept(values: tuple[object, ...], power: str | None, stamps: tuple[int, ...]) -> StartStrategy:
    settings = dict(zip(_START_KEYS, values, strict=True))
    return make_start_strategy(as_hparams(settings | {"power": power}))
