"""MILA's `diplomacy.client.connection`."""

from diplo_gen.mila.refusals import Connection, connect

__all__ = ["Connection", "connect"]
