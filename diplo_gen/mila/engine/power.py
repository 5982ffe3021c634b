"""MILA's `diplomacy.engine.power`."""

from diplo_gen.mila.power import Power

__all__ = ["Power"]
