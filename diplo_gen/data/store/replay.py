"""Windows on a folder's newest complete games, and uniform draws from them."""

import random
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from diplo_gen.data.store.index import IndexReader, ItemEntry, Rollbacks
from diplo_gen.data.store.run_folder import RunFolder

_WINDOWS_KEPT = 4


@dataclass(frozen=True)
class _Runs:
    """Ranges of ranks, as one sequence."""

    runs: list[range]

    def __len__(self) -> int:
        return sum(map(len, self.runs))

    def __getitem__(self, place: int) -> int:
        for run in self.runs:
            if place < len(run):
                return run[place]
            place -= len(run)
        raise IndexError(place)

    def since(self, first: int) -> "_Runs":
        return _Runs([range(max(first, run.start), run.stop) for run in self.runs])


Ranks = Sequence[int] | _Runs


class Windows:
    """Remembers the games of recent windows of versions, so that a call looks only at new ones."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        # By first and last version, the least recently used first: the last rank seen, and the
        # ranks.
        self._known: dict[tuple[int, int], tuple[int | None, array[int]]] = {}
        # What they are known under: where the runs of ranks start, and the number of rollbacks.
        self._basis: tuple[list[int], int] = [], 0

    def ranks(
        self,
        last_games: int,
        last_versions: int,
        current: int = 2**63 - 1,
        rollbacks: Rollbacks = (),
    ) -> Ranks:
        """The ranks of the window's committed games. 0 sets no limit.

        A game that no model played is in no window of versions. Nor is one that an abandoned
        version has played, or one above the `current` version, which is an outside actor's word.
        """
        index, last = self._folder.index, self._folder.committed.games
        ranks = _Runs([range(run.start, min(run.stop, last + 1)) for run in index.rank_runs()])
        if not ranks:
            return ()
        if (basis := ([run.start for run in ranks.runs], len(rollbacks))) != self._basis:
            self._basis = basis
            self._known = {}
        if 0 < last_games < len(ranks):
            ranks = ranks.since(ranks[len(ranks) - last_games])
        if not last_versions:
            return ranks
        if (newest := index.newest_version_of_games(last, current, rollbacks)) is None:
            return ()
        versions = newest - last_versions + 1, newest
        last_seen, known = self._known.pop(versions, (None, array("q")))
        found = index.ranks_of_versions(*versions, last_seen, rollbacks)
        known.extend(rank for rank in found if rank <= last)
        self._known[versions] = last, known
        if len(self._known) > _WINDOWS_KEPT:
            del self._known[next(iter(self._known))]
        return known[bisect_left(known, ranks[0]) :]


def sample_entries(
    index: IndexReader, ranks: Ranks, count: int, seed: int | None
) -> list[ItemEntry]:
    drawn = random.Random(seed).choices(ranks, k=count)
    return [entry for rank in drawn for entry in index.select("WHERE game_rank = ?", rank)]
