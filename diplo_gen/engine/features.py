"""The arrays that a model sees."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.engine import _core
from diplo_gen.engine.game import Game, core_of
from diplo_gen.engine.maps import load_map, recorded_map
from diplo_gen.protos.game_pb2 import PhaseHistory, State

WAIVE_ID = 11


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


def order_vocabulary() -> list[str]:
    """Every order that can be legal, by id. The first 13,042 are DipNet's vocabulary."""
    return load_map().core.order_texts


def order_table() -> NDArray[np.int32]:
    """For each id: the kind, whether a fleet is ordered, and the rows of unit, target, destination.

    Kinds count from 0: hold, move, move by convoy, support to hold, support to move, convoy,
    retreat, disband, build, waive. What an order does not have is -1.
    """
    return load_map().core.order_table()


def adjacency() -> NDArray[np.bool_]:
    """Which rows of the feature arrays border on each other, as in DipNet: 81 x 81."""
    return load_map().core.adjacency()
