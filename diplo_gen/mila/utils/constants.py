"""MILA's `diplomacy.utils.constants`."""

from diplo_gen.mila.orders import OrderSettings
from diplo_gen.mila.settings import DEFAULT_GAME_RULES

__all__ = ["DEFAULT_GAME_RULES", "OrderSettings"]
