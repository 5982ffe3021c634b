"""The entries of `start_strategy`, mixed by weight: where a game begins, and who sits where."""

import contextlib
import functools
import json
import logging
from collections.abc import Iterator, Sequence

from diplo_gen.base.errors import InputError
from diplo_gen.base.files import user_path
from diplo_gen.config import start_entries as kinds
from diplo_gen.config.hparams import HParams, as_hparams
from diplo_gen.config.idle import mention_idle, start_needs
from diplo_gen.data.game_files.stored_games import StoredGames
from diplo_gen.engine.maps import load_map
from diplo_gen.play.players.seating import assign_powers, game_random
from diplo_gen.play.starts.own_games import OwnFolder, OwnGames
from diplo_gen.play.starts.positions import Positions
from diplo_gen.play.starts.recorded import Backplay, Uniform
from diplo_gen.play.starts.requests import GameRequest
from diplo_gen.play.starts.strategies import Beginning, RandomOpening, StartStrategy, UsersClass

log = logging.getLogger(__name__)


class Starts:
    """Owns a strategy for each entry, and their expert games. One thread calls it.

    Making it reads those games, and raises InputError, naming the entry, if one can give no start.
    """

    def __init__(self, hparams: HParams, folder: OwnFolder | None = None) -> None:
        self._hparams, self._folder, self._map = hparams, folder, load_map(hparams.map)
        self.entries = hparams.start_entries
        self._games: dict[tuple[str, ...], StoredGames] = {}
        self._strategies = []
        for entry in self.entries:
            with _blaming(entry):
                self._strategies.append(self._make(entry))

    def steer(self, hparams: HParams) -> None:
        """Later games get these weights of the same entries, this league and this temperature."""
        self._hparams, self.entries = hparams, hparams.start_entries

    def request(
        self, seed: int, number: int, version: int, powers: str | Sequence[str] | None = None
    ) -> GameRequest:
        """`powers` is the first seat's or all, and wins over the start's own choice."""
        choice = 0
        if len(self.entries) > 1:
            # With draws of its own, a change of weights leaves each entry's starts as they were.
            weights = [kinds.value_at(entry.weight, version) for entry in self.entries]
            (choice,) = game_random(seed, number, "entry").choices(range(len(weights)), weights)
        with _blaming(self.entries[choice]):
            start = self._strategies[choice].draw(game_random(seed, number, "start"), version)
        position = start.position
        return GameRequest(
            number,
            assign_powers(self._map, powers or start.first_power, seed, number),
            position.state_bytes(True) if position else None,
            start.source,
            version,
            previous_movement=position.last_movement_bytes() if position else b"",
            start_strategy=self.entries[choice].name,
            temperature=self._hparams.temperature,
            league=self._hparams.league,
        )

    def _make(self, entry: kinds.Entry) -> StartStrategy:
        hparams = self._hparams
        match entry:
            case kinds.BackplayEntry():
                return Backplay(entry, hparams, self._games_of(entry))
            case kinds.UniformEntry():
                return Uniform(entry, hparams, self._games_of(entry))
            case kinds.OwnGamesEntry():
                if self._folder is None:
                    log.warning("own_games has no run folder here, so it gives the beginning")
                return OwnGames(entry, hparams, self._folder)
            case kinds.RandomOpeningEntry():
                return RandomOpening(entry, hparams)
            case kinds.PositionsEntry():
                return Positions(entry, hparams)
            case kinds.ClassEntry():
                return UsersClass(entry, hparams)
        return Beginning(hparams)

    def _games_of(self, entry: kinds.UniformEntry) -> StoredGames:
        given = entry.games or self._hparams.expert_dataset
        key = "games" if entry.games else "expert_dataset"
        if not given:
            raise InputError("it has no games: set expert_dataset to game files or run folders")
        paths = [user_path(path) for path in given]
        if missing := [path for path in paths if not path.exists()]:
            raise InputError(f"{key} takes paths, and there is no file or folder {missing[0]}")
        if given not in self._games:
            self._games[given] = StoredGames(paths, self._map.name)
        if not (games := self._games[given]):
            others = f", only {games.nb_on_other_maps} on other maps" * bool(games.nb_on_other_maps)
            raise InputError(f"{key} has no game on the map {self._map.name}{others}")
        return games


@contextlib.contextmanager
def _blaming(entry: kinds.Entry) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"start_strategy {entry.name}: {error}") from error.__cause__


def kept_starts(hparams: HParams, power: str | None) -> Starts:
    """For callers that play one game at a time: files are read again only when they change."""
    entries = hparams.start_entries
    named = (
        getattr(entry, key, ())
        for entry in entries
        if ":" not in entry.kind
        for key in ("games", "files")
    )
    paths = [user_path(path) for own in (hparams.expert_dataset, *named) for path in own]
    stamps = tuple(path.stat().st_mtime_ns if path.exists() else 0 for path in paths)
    # A caller may give each game its own seed, and only a user's class could read that.
    unread = set() if any(":" in entry.kind for entry in entries) else {"seed"}
    settings = hparams.model_dump(exclude=unread) | {"power": power}
    return _kept(json.dumps(settings), stamps)


@functools.lru_cache(maxsize=16)
def _kept(settings: str, stamps: tuple[int, ...]) -> Starts:
    hparams = as_hparams(json.loads(settings))
    mention_idle(hparams, start_needs(hparams))
    return Starts(hparams)
