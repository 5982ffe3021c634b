"""MILA's `diplomacy.engine`."""

from diplo_gen.mila.engine import game, map, message, power, renderer

__all__ = ["game", "map", "message", "power", "renderer"]
