"""A partial or complete game in its envelope, which tells all that is needed to route it."""

from collections.abc import Sequence
from typing import NamedTuple

from diplo_gen.config.hparams import POWERS
from diplo_gen.engine.maps import centers_to_win, recorded_map
from diplo_gen.protos.game_pb2 import SavedGame

_LONGEST_NAME = 200
_KEPT_START = 20  # characters of a longer one


class Item(NamedTuple):
    game_id: str
    game_number: int | None  # None for a game that this run did not play
    map_name: str
    is_full_game: bool
    # The phases, numbered in the whole game, that no earlier item has delivered. A complete game
    # that follows its partials has none: both numbers are its length.
    begin: int
    end: int
    # Transitions in those phases: of all the powers, and of the learner's.
    nb_transitions: int
    nb_learner_transitions: int
    # The model versions behind the learner's decisions; None if there were none.
    oldest_version: int | None
    newest_version: int | None
    done_reason: str
    centers: bytes  # of each of the seven powers, in the position reached
    zlib: bytes
    players: tuple[str, ...] = ()  # of each of the seven powers; "" where unknown
    start: str = ""  # the name of its start strategy's entry
    first_power: str = ""  # of the first seat; "" if nobody had seats
    is_truncated: bool = False  # It is a partial game, and no more of its game will come.

    @property
    def is_last(self) -> bool:
        return self.is_full_game or self.is_truncated


def final_centers(game: SavedGame) -> bytes:
    centers = game.phases[-1].state.centers
    return bytes(min(255, len(centers[power].value)) if power in centers else 0 for power in POWERS)


def score_of(power: str, centers: Sequence[int]) -> float:
    """Its sum-of-squares share of the seven powers' centres. A solo takes all."""
    own = centers[POWERS.index(power)]
    if max(centers) >= centers_to_win():
        return float(own >= centers_to_win())
    return own**2 / (sum(count**2 for count in centers) or 1)


def players_by_power(game: SavedGame) -> tuple[str, ...]:
    seated = dict(zip(game.assigned_powers, game.players, strict=False))
    return tuple(_shortened(seated.get(power, "")) for power in POWERS)


def _shortened(player: str) -> str:
    """Its end has the version and the settings, which tell it from its like."""
    if len(player) <= _LONGEST_NAME:
        return player
    return f"{player[:_KEPT_START]}…{player[_KEPT_START + 1 - _LONGEST_NAME :]}"


def as_imported(item: Item) -> Item:
    """Whoever played it was not this folder's learner, so it counts toward no quota."""
    return item._replace(nb_learner_transitions=0)


def item_of(game: SavedGame, zlib: bytes, game_number: int | None, is_repeat: bool = False) -> Item:
    """The envelope of a game that came without one. `is_repeat`: its partials have been stored."""
    played = game.phases[game.start_phase_ix : -1]
    learners = set(game.learner_powers or POWERS)
    # A proto map's `items` is several times slower than its keys.
    orders = () if is_repeat else (phase.orders for phase in played)
    ordering = [power for own in orders for power in own if own[power].value]
    asked = (phase.model_versions for phase in played)
    versions = {own[power] for own in asked for power in own if power in learners}
    end = game.first_phase_ix + len(game.phases) - 1
    return Item(
        game_id=game.id,
        game_number=game_number,
        map_name=recorded_map(game.map),
        is_full_game=not game.is_partial_game,
        begin=end if is_repeat else end - len(played),
        end=end,
        nb_transitions=len(ordering),
        nb_learner_transitions=sum(power in learners for power in ordering),
        oldest_version=min(versions, default=None),
        newest_version=max(versions, default=None),
        done_reason=game.done_reason,
        centers=final_centers(game),
        zlib=zlib,
        players=players_by_power(game),
        start=game.start_strategy[:_LONGEST_NAME],
        first_power=next(iter(game.assigned_powers), "") if game.players else "",
    )
