"""MILA's `diplomacy.utils.game_phase_data`."""

from diplo_gen.mila.phases import GamePhaseData

__all__ = ["GamePhaseData"]
