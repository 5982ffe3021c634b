"""The `memory` of a batch, from its games' records."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.config.hparams import POWERS
from diplo_gen.protos.codecs import bytes_to_proto
from diplo_gen.protos.game_pb2 import MemorySpan
from diplo_gen.protos.memory_spans import Memory, unpack_states


def gather_memory(
    arrays: Mapping[str, NDArray[Any]], spans_by_game: Mapping[int, Sequence[bytes]]
) -> Memory:
    """[T, 7, H], for the rows of `arrays`. H is the largest of the learner's models, or 0."""
    game_of_row = arrays["game_ix"]
    if not spans_by_game:
        return np.zeros((len(game_of_row), len(POWERS), 0), np.float32)
    by_game = np.argsort(game_of_row)
    game_starts = np.searchsorted(game_of_row[by_game], np.arange(max(spans_by_game) + 2))
    pieces = []
    for game_ix, encoded in spans_by_game.items():
        rows = by_game[game_starts[game_ix] : game_starts[game_ix + 1]]
        spans = [bytes_to_proto(data, MemorySpan) for data in encoded]
        # A power's own model has the last word on its row.
        for span in sorted(spans, key=lambda span: not span.is_whole):
            states = unpack_states(span)
            slots = [POWERS.index(power) for power in span.powers]
            places = arrays["phase_ix"][rows].astype(np.int64) - span.first_phase_ix
            is_covered = (places >= 0) & (places < len(states))
            if arrays["is_learner"][rows[is_covered]][:, slots].any():
                stored_slots = list(range(len(POWERS))) if span.is_whole else slots
                pieces.append((rows[is_covered], stored_slots, states[places[is_covered]]))

    size = max((states.shape[2] for _, _, states in pieces), default=0)
    memory = np.zeros((len(game_of_row), len(POWERS), size), np.float32)
    for rows, stored_slots, states in pieces:
        margins = (0, 0), (0, 0), (0, size - states.shape[2])
        memory[rows[:, None], stored_slots] = np.pad(states, margins)
    return memory
