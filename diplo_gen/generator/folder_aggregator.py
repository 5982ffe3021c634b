"""The aggregator that writes to a run folder."""

import asyncio
import itertools
from collections.abc import Callable

from diplo_gen.store.item import Item
from diplo_gen.store.layout import game_id_of
from diplo_gen.store.run_folder import RunFolder

_SECONDS_BETWEEN_COMMITS = 0.2


class FolderAggregator:
    """Asks first for the games that an earlier run left unfinished, then for new ones."""

    def __init__(self, folder: RunFolder, num_games: int | None = None) -> None:
        self._folder = folder
        unfinished = folder.index.unfinished_numbers()
        first_new = folder.index.totals.next_game_number
        self.nb_missing = None
        if num_games is None:
            self._numbers = itertools.chain(unfinished, itertools.count(first_new))
        else:
            unfinished = [number for number in unfinished if number < num_games]
            self._numbers = itertools.chain(unfinished, range(first_new, num_games))
            self.nb_missing = len(unfinished) + max(0, num_games - first_new)
        self._has_news = asyncio.Event()
        self.on_item: Callable[[Item], object] = lambda item: None

    def next_game_number(self) -> int | None:
        return next(self._numbers, None)

    def delivered(self, game_number: int) -> tuple[bytes, ...]:
        if game_number >= self._folder.index.totals.next_game_number:
            return ()
        entries = self._folder.index.entries_of(game_id_of(self._folder.manifest.id, game_number))
        return tuple(map(self._folder.read, entries))

    async def accept(self, item: Item) -> bool:
        self._folder.append(item)
        self._has_news.set()
        self.on_item(item)
        return True

    async def keep_committing(self, commit: Callable[[], object]) -> None:
        """Items that come close together share a commit."""
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            commit()
            await asyncio.sleep(_SECONDS_BETWEEN_COMMITS)
