"""MILA's `diplomacy.engine.message`."""

from diplo_gen.mila.refusals import GLOBAL, Message

__all__ = ["GLOBAL", "Message"]
