"""MILA's `diplomacy.utils.common`."""

from diplo_gen.mila.settings import timestamp_microseconds

__all__ = ["timestamp_microseconds"]
