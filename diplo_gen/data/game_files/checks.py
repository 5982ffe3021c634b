"""What a game from outside must meet before it is stored."""

import math

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import power_named
from diplo_gen.engine import _core
from diplo_gen.engine.maps import Map, load_map, map_names, recorded_map
from diplo_gen.protos.game_pb2 import SavedGame

LONGEST_ID = 200
MOST_PHASES = 1000


class UnsupportedMapError(InputError):
    """The game may be sound, but it is on a map that the engine does not have."""


def supported_map(name: str) -> Map:
    spelled = recorded_map(name.strip().lower())
    if spelled not in map_names():
        raise UnsupportedMapError(f"the map {name!r:.40} is not supported")
    return load_map(spelled)


def check_game(game: SavedGame, follows_rules: bool) -> None:
    """Raises InputError with the reason. A game that passes can be made into a batch.

    `follows_rules` also plays each phase, and wants the units where the next one has them.
    """
    game_map = supported_map(game.map)
    if game.is_partial_game or game.start_phase_ix or game.first_phase_ix:
        raise InputError("it is a partial game")
    if not 0 < len(game.id) <= LONGEST_ID:
        raise InputError(f"its id should have 1 to {LONGEST_ID} characters")
    if not 0 < len(game.phases) <= MOST_PHASES:
        raise InputError(f"it should have 1 to {MOST_PHASES} phases, not {len(game.phases)}")
    for power in (*game.assigned_powers, *game.learner_powers):
        if power not in game_map.powers:
            raise InputError(f"write the power {power!r} as {power_named(power, game_map.powers)}")
    _core.check_game(game_map.core, game.SerializeToString(), follows_rules)

    numbers = [value for phase in game.phases for value in phase.state_value.values()]
    numbers += [x for phase in game.phases for own in phase.policy.values() for x in own.log_probs]
    for power in game_map.powers:
        for name, lists in (("rewards", game.rewards), ("returns", game.returns)):
            if power not in lists or len(lists[power].value) != len(game.phases) - 1:
                raise InputError(
                    f"the {name} of {power} should have one entry for each phase played"
                )
            numbers += lists[power].value
    if not all(map(math.isfinite, numbers)):
        raise InputError("a reward, return, value or log-probability is not finite")
