"""MILA's `diplomacy.engine.game`."""

from diplo_gen.mila.game import Game

__all__ = ["Game"]
