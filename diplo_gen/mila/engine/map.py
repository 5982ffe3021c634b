"""MILA's `diplomacy.engine.map`."""

from diplo_gen.mila.map import Map

__all__ = ["Map"]
