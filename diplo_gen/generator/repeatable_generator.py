"""Plays a stream that is a function of the seed and the learner's versions.

The `Rota` says whose stretch comes next, and the version of the quota that is open plays all of it.
Workers play many stretches at once, which wait here for their place. Those that a quota has no room
for are played again by the next version. So how many are begun, and where, changes only the speed.
"""

import asyncio
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from diplo_gen.base.tasks import run_until_first_ends
from diplo_gen.data.store.item import Item
from diplo_gen.generator.generator import Aggregator, Generator, WorkerState
from diplo_gen.generator.prepared_run import PreparedRun
from diplo_gen.generator.rota import Rota
from diplo_gen.generator.throttle import Throttle
from diplo_gen.generator.worker_messages import Message, Play, PlayOn

_TAKEN_BACK = -1  # in the place of an attempt's number, so that its items are dropped
_NB_AVERAGED = 500  # stretches


class RepeatableGenerator(Generator):
    """The aggregator must accept every item, advance the `rota`, and say which version plays."""

    def __init__(
        self, run: PreparedRun, aggregator: Aggregator, throttle: Throttle, rota: Rota
    ) -> None:
        super().__init__(run, aggregator, throttle)
        self._rota = rota
        self._holders: dict[int, WorkerState] = {}  # by game
        self._begun: dict[int, list[Item]] = {}  # the rota's first games, with what has arrived
        self._begun_with = self._version_and_line
        self._mean_transitions = 0.0  # of a stretch
        self._nb_stored = 0
        self._has_news = asyncio.Event()

    async def run(self) -> None:
        await run_until_first_ends(super().run(), self._keep_order())

    def steer(self) -> None:
        super().steer()
        self._has_news.set()

    @property
    def _version_and_line(self) -> tuple[int, int]:
        return self.start_version, len(self.versions.lineage.rollbacks)

    async def _keep_order(self) -> None:
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            while self.versions.is_in_place and not self.throttle.is_full:
                first = self._rota.games[0]
                if self._begun_with != self._version_and_line:
                    self._take_back()
                elif _is_whole(self._begun.get(first, [])):
                    await self._store(first)
                else:
                    self._begin_stretches()
                    break

    async def _store(self, number: int) -> None:
        items = self._begun.pop(number)
        if items[-1].is_full_game:
            del self._holders.pop(number).attempts[number]
        self._nb_stored += 1
        surprise = sum(item.nb_learner_transitions for item in items) - self._mean_transitions
        self._mean_transitions += surprise / min(self._nb_stored, _NB_AVERAGED)
        for item in items:
            await self._aggregator.accept(item)

    def _count_wanted(self) -> int:
        """The stretches that will most likely fill the quota. The first shows their size."""
        if not self._nb_stored:
            return 1
        expected = self.throttle.to_go / max(1.0, self._mean_transitions)
        return math.ceil(expected + math.sqrt(expected) / 2)

    def _begin_stretches(self) -> None:
        numbers = list(itertools.islice(self._rota.games, len(self._begun), self._count_wanted()))
        if not (numbers and self._workers):
            return
        loads = Counter(self._holders[number] for number in self._begun)
        messages: defaultdict[WorkerState, list[Message]] = defaultdict(list)
        for number in numbers:
            worker = self._holders.get(number) or min(self._workers, key=loads.__getitem__)
            if number not in self._holders and loads[worker] >= worker.most_games:
                break  # The rest is for the workers that are still starting.
            is_waiting = worker.attempts.get(number, _TAKEN_BACK) != _TAKEN_BACK
            messages[worker].append(PlayOn(number) if is_waiting else self._assign(worker, number))
            self._holders[number] = worker
            self._begun[number] = []
            loads[worker] += 1
        for worker, orders in messages.items():
            worker.connection.send(*orders)

    def _take_back(self) -> None:
        for number in self._begun:
            self._holders[number].attempts[number] = _TAKEN_BACK
        self._begun.clear()
        self._begun_with = self._version_and_line

    async def _take_item(self, worker: WorkerState, item: Item, number: int) -> None:
        self._begun[number].append(item)
        self._has_news.set()

    def _release_games(self, worker: WorkerState) -> None:
        self._take_back()
        for number in worker.attempts:
            del self._holders[number]
        self._has_news.set()

    def _deal(self, worker: WorkerState) -> Iterator[Play]:
        """No worker draws games for itself."""
        return iter(())

    def _replay_games(self, worker: WorkerState) -> None:
        """The next `steer` finds that the line has changed."""


def _is_whole(stretch: list[Item]) -> bool:
    """A game's last partial comes with the complete game."""
    return bool(stretch) and (stretch[-1].is_full_game or not stretch[-1].done_reason)
