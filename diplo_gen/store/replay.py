"""Windows on a folder's newest complete games, and uniform draws from them."""

import random
from collections.abc import Sequence

from diplo_gen.store.index import Entry, IndexReader


def window_ranks(index: IndexReader, last_games: int, last_versions: int) -> Sequence[int]:
    """0 sets no limit. A game that no model played is in no window of versions."""
    oldest = index.first("WHERE game_rank IS NOT NULL ORDER BY game_rank")
    newest = index.first("WHERE game_rank IS NOT NULL ORDER BY game_rank DESC")
    if not (oldest and oldest.game_rank and newest and newest.game_rank):
        return ()
    ranks = range(oldest.game_rank, newest.game_rank + 1)[-last_games:]
    if not last_versions:
        return ranks
    latest = index.first("WHERE game_rank IS NOT NULL ORDER BY newest_version DESC")
    since = (latest.newest_version or 0) - last_versions + 1 if latest else 0
    return [rank for rank in index.ranks_since(since) if rank in ranks]


def sample_entries(
    index: IndexReader, ranks: Sequence[int], count: int, seed: int | None
) -> list[Entry]:
    drawn = random.Random(seed).choices(ranks, k=count)
    return [entry for rank in drawn for entry in index.select("WHERE game_rank = ?", rank)]
