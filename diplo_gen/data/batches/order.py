"""The order in which a batch's rows were played, whatever order they stand in."""

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.int64]


def _places(game_keys: NDArray[np.int64], phase_ix: NDArray[np.int32]) -> Rows:
    """Numbers that go up by 1 from a game's phase to its next, and jump between games."""
    games = np.unique(game_keys, return_inverse=True)[1]
    return (games.astype(np.int64) << 20) + phase_ix


def next_rows(game_keys: NDArray[np.int64], phase_ix: NDArray[np.int32]) -> Rows:
    """[T]: a row that has the same game's next phase, or -1. The one just below, if that has it."""
    places = _places(game_keys, phase_ix)
    known, rows = np.unique(places, return_index=True)
    found = np.minimum(np.searchsorted(known, places + 1), len(known) - 1)
    following = np.where(known[found] == places + 1, rows[found], -1)
    below = np.flatnonzero(np.diff(places) == 1)
    following[below] = below + 1
    return following


def find_stretches(
    game_keys: NDArray[np.int64], phase_ix: NDArray[np.int32], length: int, stride: int
) -> tuple[Rows, NDArray[np.bool_]]:
    """[Q, length]: the rows, and which of them are real.

    Where phases come more than once, the nth copy of one leads to the nth copy of the next.
    """
    places = _places(game_keys, phase_ix)
    by_place = np.argsort(places, kind="stable")
    places = places[by_place]
    copies = np.arange(len(places)) - np.searchsorted(places, places)
    by_copy = np.argsort(copies, kind="stable")
    order, places, copies = by_place[by_copy], places[by_copy], copies[by_copy]

    is_start = (np.diff(places, prepend=-2) != 1) | (np.diff(copies, prepend=0) != 0)
    run_starts = np.flatnonzero(is_start)
    run_lengths = np.diff(run_starts, append=len(order))
    own_start, own_end = (
        np.repeat(it, run_lengths) for it in (run_starts, run_starts + run_lengths)
    )
    firsts = np.flatnonzero((np.arange(len(order)) - own_start) % stride == 0)
    wanted, ends = firsts[:, None] + np.arange(length), own_end[firsts, None]
    return order[np.minimum(wanted, ends - 1)], wanted < ends
