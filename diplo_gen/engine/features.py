"""The arrays that a model sees."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import unknown_name
from diplo_gen.base.numbers import as_real, as_seed
from diplo_gen.engine import _core
from diplo_gen.engine.game import Game, core_of
from diplo_gen.engine.maps import load_map, recorded_map
from diplo_gen.protos.game_pb2 import PhaseHistory, State

WAIVE_ID = 11
# The kinds of order, as in `order_table`.
HOLD, MOVE, MOVE_VIA, SUPPORT_HOLD, SUPPORT_MOVE, CONVOY, RETREAT, DISBAND, BUILD, WAIVE = range(10)


def board_state(state_proto: State) -> NDArray[np.uint8]:
    """Encodes a position, bit for bit as DipNet does.

    Args:
        state_proto: The `state` of a saved game's phase.

    Returns:
        uint8 [81, 35], with a row for each of `location_names()`.

    Raises:
        InputError: The map is unknown, or the position is impossible.
    """
    game_map = load_map(recorded_map(state_proto.map))
    return _core.board_state(game_map.core, state_proto.SerializeToString())


def prev_orders_state(phase_proto: PhaseHistory) -> NDArray[np.uint8]:
    """Encodes a movement phase's orders, bit for bit as DipNet does.

    Args:
        phase_proto: A phase of a saved game.

    Returns:
        uint8 [81, 40], with a row for each of `location_names()`. Any other phase gives zeros.

    Raises:
        InputError: The map is unknown, or the position is impossible.
    """
    game_map = load_map(recorded_map(phase_proto.state.map))
    return _core.prev_orders_state(game_map.core, phase_proto.SerializeToString())


def model_inputs(games: Sequence[Game]) -> dict[str, NDArray[Any]]:
    """Makes a request of the native signature, `serving_default`.

    Args:
        games: B positions.

    Returns:
        `board_state` [B, 81, 35], `prev_orders_state` [B, 81, 40], `phase` [B, 3], `builds_due`
        [B, 7], `candidates` [B, N] and `candidate_counts` [B]. docs/models.md describes them.

    Raises:
        InputError: One of them is no `Game`.
    """
    return _core.model_inputs([core_of(game) for game in games])


def sampling_inputs(
    games: Sequence[Game], temperatures: Sequence[float] = (1.0,), seed: int = 0
) -> dict[str, NDArray[Any]]:
    """Makes a request of the signature `sample_orders`.

    Args:
        games: B positions.
        temperatures: R numbers, one for each set of orders to draw.
        seed: Decides `uniforms`.

    Returns:
        The first four arrays of `model_inputs`; `options` and `option_provinces` [B, N];
        `step_counts` [B, 7]; `step_starts` and `step_sizes` [B, 7, S]; `temperature` [B, R]; and
        `uniforms` [B, R, 7, S]. docs/models.md describes them.

    Raises:
        InputError: A game is no `Game`, or a temperature or the seed is no number.
    """
    temperatures = [as_real("a temperature", number) for number in np.atleast_1d(temperatures)]
    seeds = (number % 2**64 for number in itertools.count(as_seed(seed)))
    questions = [_core.Question(core_of(game), temperatures, next(seeds)) for game in games]
    return _core.sampling_inputs(questions)


def order_vocabulary() -> list[str]:
    """Lists every order that can be legal.

    Returns:
        19,367 texts, by id. The first 13,042 are DipNet's vocabulary. The rest are what it has no
        id for: convoys over five or more fleets, and supports that name a destination's coast.
    """
    return load_map().core.order_texts


def order_table() -> NDArray[np.int32]:
    """Describes each id of `order_vocabulary()`.

    Returns:
        int32 [19367, 5]. The columns are the kind, whether a fleet is ordered, and the rows in
        `location_names()` of the unit, the target and the destination. What an order does not have
        is -1. Kinds count from 0: hold, move, move by convoy, support to hold, support to move,
        convoy, retreat, disband, build, waive.
    """
    return load_map().core.order_table()


def location_names() -> list[str]:
    """Returns the province or coast of each of the 81 rows of the feature arrays."""
    return list(load_map().locs)


def adjacency(unit_type: str | None = None) -> NDArray[np.bool_]:
    """Gives the board as a graph over the rows of `location_names()`.

    Args:
        unit_type: "army" or "fleet" gives where such a unit can move without a convoy. None gives
            which rows border on each other, as in DipNet.

    Returns:
        bool [81, 81], from a row to a column.

    Raises:
        InputError: For any other unit type.
    """
    if unit_type is None:
        return load_map().core.adjacency()
    is_fleet = {"a": 0, "army": 0, "f": 1, "fleet": 1}.get(str(unit_type).lower())
    if is_fleet is None:
        raise unknown_name("unit type", unit_type, ("army", "fleet"))
    table, graph = order_table(), np.zeros_like(adjacency())
    moves = table[(table[:, 0] == MOVE) & (table[:, 1] == is_fleet)]
    graph[moves[:, 2], moves[:, 4]] = True
    return graph
