"""Keeps the shards of a loader abreast of each other."""

from collections.abc import Callable

from diplo_gen.data.store.index_writer import Index
from diplo_gen.server.consumers import Consumers
from diplo_gen.server.readings import Readings

_SMALLEST_SURPLUS = 500  # phases, since a few games' worth is only the luck of the moment


class ShardBalance:
    """Gives out game numbers, and passes over some of a shard that has more than it can read.

    A game's number says its shard, and a loader takes as many phases from each. Games differ in
    length, so some shards would gather an ever older backlog. Which numbers are never played
    depends only on earlier games, so those that are played are a fair sample.
    """

    def __init__(
        self,
        index: Index,
        consumers: Consumers,
        readings: Readings,
        next_number: Callable[[], int | None],
    ) -> None:
        self._index = index
        self._consumers = consumers
        self._readings = readings
        self._next_number = next_number
        self._nb_shards = 1
        self._to_spare: set[int] = set()  # shards, of one game each
        self._passed_over: list[int] = []

    def review(self, quota: int) -> None:
        """Call it once a quota. Chance adds far less than a game a quota to a backlog."""
        backlogs = {}
        for reading in self._readings:
            consumer = self._consumers.by_key.get(reading.reader.key)
            if consumer and self._is_learners_loader(reading.reader.name):
                self._nb_shards = reading.reader.nb_shards
                backlog = self._index.phases_after(consumer.committed, reading.selection)
                backlogs[reading.reader.shard] = backlog
        totals = self._index.totals
        half_a_share = quota * totals.phases / max(1, totals.transitions) / (2 * self._nb_shards)
        most = min(backlogs.values(), default=0) + max(_SMALLEST_SURPLUS, half_a_share)
        self._to_spare = {shard for shard, backlog in backlogs.items() if backlog > most}

    def next_game_number(self) -> int | None:
        while (number := self._next_number()) is not None:
            shard, is_new = number % self._nb_shards, number >= self._index.totals.next_game_number
            if not (is_new and shard in self._to_spare):
                return number
            self._to_spare.remove(shard)
            self._passed_over.append(number)
        return None

    def forget_passed_over(self) -> None:
        """Call it after each item: a higher number makes the folder take them for unfinished."""
        while self._passed_over and self._passed_over[0] < self._index.totals.next_game_number:
            self._index.abandon(self._passed_over.pop(0))

    def _is_learners_loader(self, name: str) -> bool:
        is_loader = any(each.is_of_loader for each in self._readings if each.reader.name == name)
        return is_loader and self._consumers.is_learner(name)
