"""MILA's `diplomacy.utils`."""

from diplo_gen.mila.utils import (
    common,
    constants,
    exceptions,
    export,
    game_phase_data,
    order_results,
    strings,
)

__all__ = [
    "common",
    "constants",
    "exceptions",
    "export",
    "game_phase_data",
    "order_results",
    "strings",
]
