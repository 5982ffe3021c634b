"""MILA's `diplomacy.client`."""

from diplo_gen.mila.client import connection, network_game

__all__ = ["connection", "network_game"]
