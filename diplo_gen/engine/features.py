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
    """DipNet's array of a position, 81 x 35."""
    game_map = load_map(recorded_map(state_proto.map))
    return _core.board_state(game_map.core, state_proto.SerializeToString())


def prev_orders_state(phase_proto: PhaseHistory) -> NDArray[np.uint8]:
    """DipNet's array of a movement phase's orders, 81 x 40. Zeros for any other phase."""
    game_map = load_map(recorded_map(phase_proto.state.map))
    return _core.prev_orders_state(game_map.core, phase_proto.SerializeToString())


def model_inputs(games: Sequence[Game]) -> dict[str, NDArray[Any]]:
    """The inputs of the native signature, one row a game."""
    return _core.model_inputs([core_of(game) for game in games])


def sampling_inputs(
    games: Sequence[Game], temperatures: Sequence[float] = (1.0,), seed: int = 0
) -> dict[str, NDArray[Any]]:
    """The inputs of `sample_orders`, one row a game, with a set of orders for each temperature."""
    temperatures = [as_real("a temperature", number) for number in np.atleast_1d(temperatures)]
    seeds = (number % 2**64 for number in itertools.count(as_seed(seed)))
    questions = [_core.Question(core_of(game), temperatures, next(seeds)) for game in games]
    return _core.sampling_inputs(questions)


def order_vocabulary() -> list[str]:
    """Every order that can be legal, by id. The first 13,042 are DipNet's vocabulary."""
    return load_map().core.order_texts


def order_table() -> NDArray[np.int32]:
    """For each id: the kind, whether a fleet is ordered, and the rows of unit, target, destination.

    Kinds count from 0: hold, move, move by convoy, support to hold, support to move, convoy,
    retreat, disband, build, waive. What an order does not have is -1.
    """
    return load_map().core.order_table()


def location_names() -> list[str]:
    """The province or coast of each row of the feature arrays."""
    return list(load_map().locs)


def adjacency(unit_type: str | None = None) -> NDArray[np.bool_]:
    """81 x 81. With "army" or "fleet", where such a unit can move from each row, without a convoy.

    Otherwise, which rows border on each other, as in DipNet.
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
