"""The values in a saved game, without the fillers that other writers put among them."""

from collections.abc import Sequence

import numpy as np

from diplo_gen.data.targets.rewards import Floats
from diplo_gen.engine import _core
from diplo_gen.engine.maps import load_map, recorded_map
from diplo_gen.protos.game_pb2 import ModelSpan, SavedGame


def usable_values(game: SavedGame) -> Floats:
    """[phases, 7]: those that the game's returns may bootstrap from, and NaN elsewhere."""
    variant = load_map(recorded_map(game.map)).core
    return _core.RecordedGame(variant, game.SerializeToString()).values().astype(np.float64)


def models_that_played(game: SavedGame) -> Sequence[ModelSpan]:
    """In a reanalysed game, `models` are those that gave the values, and not the orders."""
    return game.reanalysis.played_by if game.HasField("reanalysis") else game.models


def given_values(game: SavedGame) -> list[dict[str, float]]:
    """For each phase played: what its players gave, of whichever reward and gamma."""
    given = [dict(phase.state_value) for phase in game.phases[:-1]]
    if game.HasField("meaning") or not any(given):
        return given
    slots = load_map(recorded_map(game.map)).slots
    return [
        {power: value for power, value in own.items() if not is_filler[slots.index(power)]}
        for own, is_filler in zip(given, np.isnan(usable_values(game)), strict=False)
    ]
