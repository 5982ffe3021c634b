"""Who can take a seat. This is the only place that reads a player's name."""

import functools
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol, TypeVar, cast

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.files import user_path
from diplo_gen.base.plugins import load_plugin, require_method
from diplo_gen.config.hparams import HParams
from diplo_gen.config.player_names import join_name, split_name
from diplo_gen.config.seat_settings import SEAT_KEYS, SeatSettings, parse_settings
from diplo_gen.models.inference.interfaces import Decision
from diplo_gen.models.model_folders import BUNDLED, NEWEST_BUNDLED
from diplo_gen.play.players.turns import Turn

BOT_NAMES = ("hold", "random", "easy", "dumbbot", "responder")
MODEL_KINDS = ("model", "search")

Orders = Sequence[str] | Decision
_Entry = TypeVar("_Entry")
_NO_SETTINGS = SeatSettings()
_BUNDLED_NAMES = {path: name for name, path in BUNDLED.items()}


class Player(Protocol):
    """What a class of your own needs, to take a seat.

    One instance plays many games at once, so keep any memory by `turn.game_id`. It may have a
    `name` for the record. If it has `on_game_start(turn)` or `on_game_end(turn)`, they are called
    for each of its powers. A worker that takes a game over calls the first again, with the history.
    """

    def get_orders(self, turn: Turn) -> Orders | Awaitable[Orders]:
        """Is called, plain or async, in each phase in which the power has something to order.

        A call that blocks for longer than `worker_timeout` counts as a hung worker. An `await` has
        no such limit, so give your own waits a timeout.

        Args:
            turn: The position, and whose orders are wanted.

        Returns:
            A list of orders, or a `Decision`.
        """


@dataclass(frozen=True)
class BotPlayer:
    """A baseline that runs inside the core, as `make_player` makes it.

    Attributes:
        name: Such as "dumbbot".
    """

    name: str


@dataclass(frozen=True)
class ModelPlayer:
    """A seat that a model plays, as `make_player` makes it.

    Attributes:
        path: The model's folder. With none it is the model at `serving`, or the bundled one.
        searches: Whether it looks ahead.
        version: A past one, that a league has drawn.
        line: Of that version.
        settings: The seat's own, from the brackets of its name.
    """

    path: Path | None = None
    searches: bool = False
    version: int | None = None
    line: int = 0
    settings: SeatSettings = _NO_SETTINGS

    @property
    def name(self) -> str:
        """As a saved game records it."""
        kind = "search" if self.searches else "model"
        name = kind if self.path is None else f"{kind}:{self.path}"
        if self.path and (bundled := _BUNDLED_NAMES.get(self.path)):
            name = f"search:{bundled}" if self.searches else bundled
        name = join_name(name, str(self.settings))
        if self.version is None:
            return name
        return f"{name}@{self.version}~{self.line}" if self.line else f"{name}@{self.version}"


@dataclass(frozen=True)
class PluginName:
    """A user's own class, as `module:Class`, that has not been imported."""

    target: str
    settings: SeatSettings = _NO_SETTINGS

    @property
    def name(self) -> str:
        return join_name(self.target, str(self.settings))


@dataclass(frozen=True)
class PlayerWithSettings:
    """A user's own player, in a seat that has settings."""

    player: Player
    settings: SeatSettings

    @property
    def name(self) -> str:
        return join_name(name_of(self.player), str(self.settings))

    def get_orders(self, turn: Turn) -> Orders | Awaitable[Orders]:
        return self.player.get_orders(turn)


AnyPlayer = Player | BotPlayer | ModelPlayer


def parse_player(name: str) -> BotPlayer | ModelPlayer | PluginName:
    """Raises InputError for an unknown name, or a setting that this player would not read."""
    bare, written = split_name(name)
    player = _parse_bare(bare)
    settings = parse_settings(written, name)
    refuse_unread(settings, player, name)
    return player if isinstance(player, BotPlayer) else replace(player, settings=settings)


def _parse_bare(name: str) -> BotPlayer | ModelPlayer | PluginName:
    kind, colon, rest = name.partition(":")
    if bundled := BUNDLED.get(name.lower().removeprefix("search:")):
        return ModelPlayer(bundled, searches=bool(colon))
    if kind.lower() in MODEL_KINDS:
        if colon and not rest:
            raise InputError(f"the player '{kind}:' needs a path after the colon")
        return ModelPlayer(user_path(rest).absolute() if rest else None, kind.lower() == "search")
    if "(" in name or ")" in name:
        raise InputError(
            f"player {name:.300}: settings go last, in one pair of brackets, as in "
            "search:PATH(search_simulations=32,temperature=0.5)"
        )
    if colon:
        return PluginName(name)
    if kind.lower() not in BOT_NAMES:
        raise unknown_name("player", name, (*MODEL_KINDS, *BUNDLED, *BOT_NAMES))
    return BotPlayer(kind.lower())


def keys_read_by(player: object) -> tuple[str, ...]:
    """Of those that a seat may have."""
    if isinstance(player, BotPlayer):
        return ()
    return SEAT_KEYS if is_search(player) else ("temperature",)


def refuse_unread(settings: SeatSettings, player: object, name: str) -> None:
    for key, _ in settings.pairs:
        if key not in keys_read_by(player):
            where = "on a bot" if isinstance(player, BotPlayer) else "unless the player is search"
            raise InputError(f"player {name:.300}: {key} has no effect {where}")


def settings_of(player: object) -> SeatSettings:
    if isinstance(player, ModelPlayer | PluginName | PlayerWithSettings):
        return player.settings
    return _NO_SETTINGS


def make_player(name: str) -> AnyPlayer:
    """Makes a player from its name. A model is not loaded until it plays.

    Args:
        name: "model", "search", either with ":PATH", a bundled model's name, a bot's, or
            "package.module:Class". Any but a bot may end in its seat's own `temperature`, and a
            search in `search_*` too, as in "search:PATH(search_simulations=32,temperature=0.5)".
            A path that itself ends in such brackets means that folder, if it is there.

    Returns:
        What `generate_trajectory` and `choose_orders` seat. Only your own class has `get_orders`.

    Raises:
        InputError: The name or a setting is unknown, a setting has no effect on this player, or
            the class cannot be made.
    """
    parsed = parse_player(name)
    if not isinstance(parsed, PluginName):
        return parsed
    player = cast(Player, load_plugin(parsed.target, "player", "get_orders"))
    return PlayerWithSettings(player, parsed.settings) if parsed.settings else player


def settled(player: _Entry, hparams: HParams) -> _Entry | ModelPlayer:
    """Without `serving`, `model` is the newest bundled model, and is recorded by its own name."""
    if isinstance(player, ModelPlayer) and not (player.path or hparams.serving):
        return replace(player, path=BUNDLED[NEWEST_BUNDLED])
    return player


def is_search(player: object) -> bool:
    return isinstance(player, ModelPlayer) and player.searches


def name_of(player: object) -> str:
    return str(getattr(player, "name", type(player).__name__))


def fill_seats(given: Sequence[_Entry], nb_seats: int) -> list[_Entry]:
    """One player fills every seat, and of two the second fills all but the first."""
    if len(given) not in (1, 2, nb_seats):
        counts = "1 or 2" if nb_seats == 2 else f"1, 2 or {nb_seats}"
        raise InputError(f"there are {len(given)} players; this map takes {counts}")
    return [*given, *[given[-1]] * (nb_seats - len(given))]


def seat_players(given: Sequence[AnyPlayer | str], nb_seats: int) -> tuple[AnyPlayer, ...]:
    entries = fill_seats(given, nb_seats)
    players = tuple(make_player(entry) if isinstance(entry, str) else entry for entry in entries)
    for player in players:
        if not isinstance(player, BotPlayer | ModelPlayer):
            require_method(player, "player", "get_orders")
    return players


def learner_seats(entries: Sequence[AnyPlayer | str], hparams: HParams) -> tuple[int, ...]:
    """The seats whose orders a learner may take for its own policy's. `entries` has one a seat.

    The same model with other settings is another policy, and so an opponent.
    """
    if hparams.learner_seats or hparams.mode != "self-play":
        return tuple(range(hparams.learner_seats or 1))
    parse = functools.cache(parse_player)
    players = [parse(entry) if isinstance(entry, str) else entry for entry in entries]
    return tuple(seat for seat, player in enumerate(players) if _is_alike(player, players[0]))


def _is_alike(one: object, other: object) -> bool:
    """Two objects of one class may hold different networks."""
    if type(one) is not type(other):
        return False
    if isinstance(one, PlayerWithSettings) and isinstance(other, PlayerWithSettings):
        return one.settings == other.settings and _is_alike(one.player, other.player)
    try:
        return bool(one == other or one.__getstate__() == other.__getstate__())
    except (ValueError, RuntimeError):  # Arrays and tensors do not compare as a whole.
        return False


def shares_learners_model(players: Sequence[AnyPlayer], seat: int) -> bool:
    """Whether a later seat has the first seat's model. The mode says in which version."""
    first, player = players[0], players[seat]
    if not (isinstance(first, ModelPlayer) and isinstance(player, ModelPlayer)):
        return False
    return seat > 0 and first.path == player.path
