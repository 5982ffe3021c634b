"""MILA's `diplomacy.client.network_game`."""

from diplo_gen.mila.refusals import NetworkGame

__all__ = ["NetworkGame"]
