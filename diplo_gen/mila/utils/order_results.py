"""MILA's `diplomacy.utils.order_results`."""

from diplo_gen.mila.results import (
    BOUNCE,
    CUT,
    DISBAND,
    DISLODGED,
    DISRUPTED,
    MAYBE,
    NO_CONVOY,
    OK,
    VOID,
    OrderResult,
)

__all__ = [
    "BOUNCE",
    "CUT",
    "DISBAND",
    "DISLODGED",
    "DISRUPTED",
    "MAYBE",
    "NO_CONVOY",
    "OK",
    "VOID",
    "OrderResult",
]
