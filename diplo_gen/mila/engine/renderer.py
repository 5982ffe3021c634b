"""MILA's `diplomacy.engine.renderer`."""

from diplo_gen.mila.game import Renderer

__all__ = ["Renderer"]
