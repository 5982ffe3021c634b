"""Windows on a folder's newest complete games, and uniform draws from them."""

import random
from array import array
from bisect import bisect_left
from collections.abc import Sequence

from diplo_gen.data.store.index import Entry, IndexReader
from diplo_gen.data.store.run_folder import RunFolder

_WINDOWS_KEPT = 4


class Windows:
    """Remembers the games of recent windows of versions, so that a call looks only at new ones."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        # By first and last version, the least recently used first: the last rank seen, and the
        # ranks.
        self._known: dict[tuple[int, int], tuple[int | None, array[int]]] = {}

    def ranks(self, last_games: int, last_versions: int, current: int = 2**63 - 1) -> Sequence[int]:
        """The ranks of the window's committed games. 0 sets no limit.

        A game that no model played is in no window of versions. Nor is one of a version above the
        `current` one: that is an outside actor's word, or from before a rollback.
        """
        index, last = self._folder.index, self._folder.committed.games
        oldest = index.first("WHERE game_rank IS NOT NULL ORDER BY game_rank")
        if not (oldest and oldest.game_rank and oldest.game_rank <= last):
            return ()
        ranks = range(oldest.game_rank, last + 1)[-last_games:]
        if not last_versions:
            return ranks
        where = "WHERE game_rank IS NOT NULL AND game_rank <= ? AND newest_version <= ?"
        latest = index.first(
            f"INDEXED BY by_version {where} ORDER BY newest_version DESC", last, current
        )
        if latest is None or latest.newest_version is None:
            return ()
        versions = latest.newest_version - last_versions + 1, latest.newest_version
        last_seen, known = self._known.pop(versions, (None, array("q")))
        del known[: bisect_left(known, oldest.game_rank)]
        known.extend(rank for rank in index.ranks_of_versions(*versions, last_seen) if rank <= last)
        self._known[versions] = last, known
        if len(self._known) > _WINDOWS_KEPT:
            del self._known[next(iter(self._known))]
        return known[bisect_left(known, ranks[0]) :]


def sample_entries(
    index: IndexReader, ranks: Sequence[int], count: int, seed: int | None
) -> list[Entry]:
    drawn = random.Random(seed).choices(ranks, k=count)
    return [entry for rank in drawn for entry in index.select("WHERE game_rank = ?", rank)]
