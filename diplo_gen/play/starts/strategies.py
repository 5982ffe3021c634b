"""What a start strategy is, and those that need no games: the opening, a bot's, and a user's."""

from random import Random
from typing import NamedTuple, Protocol

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.plugins import load_plugin
from diplo_gen.config.hparams import HParams, power_named
from diplo_gen.config.start_entries import ClassEntry, RandomOpeningEntry, value_at
from diplo_gen.engine import _core
from diplo_gen.engine.game import Game, core_of
from diplo_gen.engine.maps import FIRST_YEAR, load_map
from diplo_gen.play.players.players import BOT_NAMES

_MOST_PHASES_A_YEAR = 5


class Start(NamedTuple):
    first_power: str | None  # None leaves it to chance
    position: _core.Game | None = None  # None is the opening
    source: str = ""


class StartStrategy(Protocol):
    def draw(self, random: Random, version: int) -> Start:
        """It draws from `random` alone, so that a seed gives the same starts."""


class StartRules:
    """What the hparams ask of every start."""

    def __init__(self, hparams: HParams, power: str | None = None) -> None:
        self.map, wanted = load_map(hparams.map), hparams.power or power
        self.power = power_named(wanted, self.map.powers) if wanted else None
        self.end_year = FIRST_YEAR + hparams.max_nb_years
        self.year_limit = (
            f"{self.end_year}, the year limit that max_nb_years {hparams.max_nb_years} sets"
        )

    def check(self, position: _core.Game) -> None:
        if position.is_done():
            raise InputError("the game is over in it")
        if position.year() >= self.end_year:
            raise InputError(f"{position.phase_name()} is not before {self.year_limit}")
        if not position.nb_candidates():
            raise InputError(f"nobody has an order to give in its {position.phase_name()}")

    def start(self, position: _core.Game, random: Random, source: str = "") -> Start:
        """Unless its power is given, the first seat gets one that is still in the game."""
        centers = dict(zip(self.map.slots, position.center_counts(), strict=True))
        alive = [it for it in self.map.powers if centers[it] or position.orderable_locations(it)]
        return Start(self.power or random.choice(alive), position, source)


class Beginning:
    def __init__(self, hparams: HParams) -> None:
        self._start = Start(StartRules(hparams).power)

    def draw(self, random: Random, version: int) -> Start:
        return self._start


class RandomOpening:
    """A few phases by a bot. It stops early rather than let the game end."""

    def __init__(self, entry: RandomOpeningEntry, hparams: HParams) -> None:
        self._phases, self._rules = entry.phases, StartRules(hparams)
        if entry.player not in BOT_NAMES:
            raise InputError(f"player: {unknown_name('bot', entry.player, BOT_NAMES)}")
        if max(self._phases.values()) >= _MOST_PHASES_A_YEAR * hparams.max_nb_years:
            raise InputError(f"phases: so many would reach {self._rules.year_limit}")
        self._bots = [entry.player] * len(self._rules.map.slots)

    def draw(self, random: Random, version: int) -> Start:
        rules, seed = self._rules, random.getrandbits(64)
        position = _core.Game(rules.map.core)
        for number in range(round(value_at(self._phases, version))):
            later = position.copy()
            later.play_out(self._bots, seed, number, rules.end_year, 1)
            if later.is_done() or later.year() >= rules.end_year:
                break
            position = later
        return rules.start(position, random)


class UsersClass:
    def __init__(self, entry: ClassEntry, hparams: HParams) -> None:
        self._rules = StartRules(hparams)
        try:
            self._own = load_plugin(entry.kind, "class", "draw", hparams, **entry.model_extra or {})
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"cannot make the class: {error!r:.200}") from error
        self.draw(Random(0), 0)  # A class that cannot work is found before the run begins.

    def draw(self, random: Random, version: int) -> Start:
        try:
            game = self._own.draw(random, version)
        except Exception as error:
            raise InputError(f"its draw raised {error!r:.200} at version {version}") from error
        if not isinstance(game, Game):
            raise InputError(f"its draw should return a Game, not {type(game).__name__}")
        if game.map_name != self._rules.map.name:
            raise InputError(
                f"its draw returned a Game on the map {game.map_name}, not {self._rules.map.name}"
            )
        try:
            self._rules.check(core_of(game))
        except InputError as error:
            raise InputError(f"the Game that its draw returned cannot be played: {error}") from None
        return self._rules.start(core_of(game), random)
