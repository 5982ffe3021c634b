"""Replay of stretches: the items that hold new phases, each with a priority."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.data.store.sum_tree import SumTree

_LARGEST_PRIORITY = 1e30
_FIRST_PRIORITY = 1.0  # while there is none to borrow
_LEAST_ROOM = 1024


class StretchDraw(NamedTuple):
    keys: list[int]
    probabilities: list[float]
    nb_stretches: int


class Stretches:
    """Keeps the folder's stretches in arrays, from when a learner first asks. A key is an offset.

    It runs on the folder's thread. Priorities that a learner gives are stored. A stretch that has
    none borrows the highest that others hold, so that it is soon seen, and never keeps more than
    that: an outlier would otherwise live on in all that came while it stood.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._known_through = self._size = 0
        self._keys = self._first_phases = np.zeros(0, np.int64)  # Phases count on through them all.
        self._nb_phases = 0
        self._priorities = self._presence = SumTree(np.zeros(0), 0)
        self._given = np.zeros(0)  # 0 where none has been
        self._is_borrowed = np.zeros(0, bool)
        self._most_borrowed = 0.0

    def draw(
        self, count: int, seed: int | None, last_phases: int, by_priority: bool
    ) -> StretchDraw:
        self._take_in_new()
        starts = self._first_phases[: self._size]
        first = int(np.searchsorted(starts, self._nb_phases - last_phases, "right")) - 1
        first = max(0, first) if last_phases else 0
        random = np.random.default_rng(seed)
        if (present := self._presence.draw(first, 1, random)) is None:
            raise InputError("there is no stretch to sample from yet")
        if by_priority:
            self._limit_borrowed(first)
        drawn = (self._priorities if by_priority else self._presence).draw(first, count, random)
        if drawn is None:
            raise InputError("every stretch in the window has the priority 0")
        return StretchDraw(
            self._keys[drawn[0]].tolist(), drawn[1].tolist(), round(1 / present[1][0])
        )

    def update(self, priorities: Mapping[int, float]) -> int:
        """Returns how many were still there. A mistake changes nothing."""
        for key, priority in priorities.items():
            if not 0 <= priority <= _LARGEST_PRIORITY:
                raise InputError(f"the priority of key {key} is {priority}, not from 0 to 1e30")
        self._take_in_new()
        keys, values = np.array([*priorities], np.int64), np.array([*priorities.values()])
        places, is_there = self._find(keys)
        may_be_dropped = (keys > 0) & (keys <= self._folder.index.note("dropped_through", 0))
        for key in keys[~is_there & ~may_be_dropped]:
            raise InputError(f"unknown key {key}: no stretch has it")
        keys, values = keys[is_there], values[is_there]
        self._priorities.set(places[is_there], values)
        self._given[places[is_there]], self._is_borrowed[places[is_there]] = values, False
        with self._folder.writing():
            self._folder.index.set_priorities(zip(keys.tolist(), values.tolist(), strict=True))
        return len(keys)

    def forget_segment(self, is_full_game: bool, segment: int) -> None:
        """Call it before the index does."""
        if self._size:
            keys = self._folder.index.stretches_in_segment(is_full_game, segment)
            places, is_there = self._find(np.array(keys, np.int64))
            for tree in (self._priorities, self._presence):
                tree.set(places[is_there], 0)
            self._given[places[is_there]], self._is_borrowed[places[is_there]] = 0, False

    def _limit_borrowed(self, first: int) -> None:
        """To the highest in the window: one that has left it is never drawn, and so corrected."""
        highest = self._given[first : self._size].max(initial=0) or _FIRST_PRIORITY
        if highest < self._most_borrowed:
            is_over = self._is_borrowed[: self._size] & (
                self._priorities.weights[: self._size] > highest
            )
            self._priorities.set(np.flatnonzero(is_over), highest)
            self._most_borrowed = highest

    def _find(self, keys: NDArray[np.int64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        if not self._size:
            return keys * 0, np.zeros(len(keys), bool)
        places = np.minimum(np.searchsorted(self._keys[: self._size], keys), self._size - 1)
        return places, (self._keys[places] == keys) & (self._presence.weights[places] > 0)

    def _take_in_new(self) -> None:
        last = self._folder.committed.offset
        rows, self._known_through = (
            self._folder.index.stretches_between(self._known_through, last),
            last,
        )
        if not rows:
            return
        if self._size + len(rows) > len(self._keys):
            self._make_room(len(rows))
        keys, lengths, priorities = zip(*rows, strict=True)
        places = np.arange(self._size, self._size + len(rows))
        self._keys[places] = keys
        self._first_phases[places] = self._nb_phases + np.cumsum(lengths) - lengths
        self._given[places] = [it or 0 for it in priorities]
        highest = self._given.max()
        is_open = np.array([it is None for it in priorities])
        self._priorities.set(
            places, np.where(is_open, highest or _FIRST_PRIORITY, self._given[places])
        )
        self._is_borrowed[places] = is_open & (highest > 0)
        self._most_borrowed = max(self._most_borrowed, highest)
        self._presence.set(places, 1)
        self._size, self._nb_phases = self._size + len(rows), self._nb_phases + sum(lengths)

    def _make_room(self, nb_new: int) -> None:
        """Also leaves out the places of stretches that have been dropped."""
        kept = np.flatnonzero(self._presence.weights[: self._size])
        room = max(_LEAST_ROOM, 2 * (len(kept) + nb_new))
        padding = 0, room - len(kept)
        self._keys, self._first_phases = (
            np.pad(it[kept], padding) for it in (self._keys, self._first_phases)
        )
        self._given = np.pad(self._given[kept], padding)
        self._is_borrowed = np.pad(self._is_borrowed[kept], padding)
        self._priorities = SumTree(self._priorities.weights[kept], room)
        self._presence, self._size = SumTree(np.ones(len(kept)), room), len(kept)
