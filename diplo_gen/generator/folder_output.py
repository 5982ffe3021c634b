"""Writes a generator's games, and the history of its counters, to a run folder."""

import asyncio
import dataclasses
import itertools
import logging
import time
from collections.abc import Callable, Mapping

from diplo_gen.data.store.history import SECONDS_BETWEEN_SAMPLES, CounterHistory
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.layout import game_id_of
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.generator import Generator

_SECONDS_BETWEEN_COMMITS = 0.2


class FolderAggregator:
    """Appends a generator's items to a run folder, on the generator's event loop.

    It asks first for the games that an earlier run left unfinished, and then for new ones. A write
    that fails raises RunError, and leaves what was committed.
    """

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

    def commit_soon(self) -> None:
        self._has_news.set()

    async def keep_committing(self, commit: Callable[[], object]) -> None:
        """Items that come close together share a commit."""
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            commit()
            await asyncio.sleep(_SECONDS_BETWEEN_COMMITS)


log = logging.getLogger(__name__)


def generator_figures(folder: RunFolder, generator: Generator) -> dict[str, float]:
    totals = folder.index.totals
    return dataclasses.asdict(generator.counts) | {
        "games": totals.games,
        "phases": totals.phases,
        "transitions": totals.transitions,
        "version": generator.start_version,
        "workers": generator.nb_ready_workers,
        "games_in_play": generator.nb_games_in_play,
    }


async def keep_history(
    folder: RunFolder,
    generator: Generator,
    more_figures: Callable[[], Mapping[str, float]] = dict,
) -> None:
    """From when play begins until it is cancelled. A sample that cannot be written is left out."""
    await generator.has_begun.wait()
    history = CounterHistory(folder.path)
    earlier_seconds = max((sample["seconds"] for sample in history.read()), default=0.0)
    session, started = time.time(), time.monotonic()
    has_warned = False

    def write() -> None:
        nonlocal has_warned
        seconds = earlier_seconds + time.monotonic() - started
        clocks = {"time": time.time(), "session": session, "seconds": seconds}
        try:
            history.append({**clocks, **generator_figures(folder, generator), **more_figures()})
        except OSError as error:
            if not has_warned:
                log.warning("the charts will have gaps: %s: %s", error.filename, error.strerror)
            has_warned = True

    try:
        while True:
            write()
            await asyncio.sleep(SECONDS_BETWEEN_SAMPLES)
    finally:
        write()
