"""A recurrent model's states to and from the `memories` of a saved game."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import POWERS
from diplo_gen.protos.game_pb2 import MemorySpan

Memory = NDArray[np.float32]

LARGEST_MEMORY_SIZE = 4096
_STORED_TYPE = np.dtype("<f4")


def pack_states(powers: Sequence[str], first_phase_ix: int, states: Sequence[Memory]) -> MemorySpan:
    """`states` are of consecutive phases, and all [7, H] or all [len(powers), H]."""
    nb_rows, size = states[0].shape
    return MemorySpan(
        powers=powers,
        first_phase_ix=first_phase_ix,
        size=size,
        is_whole=nb_rows == len(POWERS),
        values=np.array(states, _STORED_TYPE).tobytes(),
    )


def unpack_states(span: MemorySpan) -> Memory:
    """[phases, rows, H], read-only. Raises InputError for a span that no model can have left."""
    if not span.powers or list(span.powers) != [name for name in POWERS if name in span.powers]:
        raise InputError("a memory should name its powers, each once, from AUSTRIA to TURKEY")
    if not 0 < span.size <= LARGEST_MEMORY_SIZE:
        raise InputError(f"a memory's size should be 1 to {LARGEST_MEMORY_SIZE}, not {span.size}")
    nb_rows = len(POWERS) if span.is_whole else len(span.powers)
    values = span.values
    if not values or len(values) % (nb_rows * span.size * _STORED_TYPE.itemsize):
        raise InputError(f"a memory should have {nb_rows} times {span.size} numbers a phase")
    states = np.frombuffer(values, _STORED_TYPE).reshape(-1, nb_rows, span.size)
    if not np.isfinite(states).all():
        raise InputError("a number in a memory is not finite")
    return states
