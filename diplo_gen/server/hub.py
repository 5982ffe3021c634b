"""The state of a running server. The generator fills it, and the services read and steer it.

Everything here runs on one event loop.
"""

import asyncio
import logging
import sys
from dataclasses import dataclass

from diplo_gen.config.errors import InputError
from diplo_gen.generator.folder_aggregator import FolderAggregator
from diplo_gen.generator.generator import Generator
from diplo_gen.generator.job import Stage
from diplo_gen.generator.pools import Pool
from diplo_gen.generator.throttle import Throttle
from diplo_gen.server.consumers import Consumers
from diplo_gen.store.budget import DiskBudget
from diplo_gen.store.item import Item
from diplo_gen.store.run_folder import RunFolder

log = logging.getLogger(__name__)

_SECONDS_TO_SHOW_A_LOST_COUNT = 10.0


class OffsetError(InputError):
    """The folder does not hold what comes after this offset."""


@dataclass
class Lag:
    """In versions, of items' oldest decisions as they joined the stream."""

    last: int = 0
    most: int = 0
    nb_replayed: int = 0  # items that were refused as too old, and played again


class Hub(FolderAggregator):
    def __init__(self, folder: RunFolder, stage: Stage, pool: Pool) -> None:
        super().__init__(folder)
        self.folder = folder
        self.hparams = hparams = stage.job.hparams
        self.generator = Generator(stage, self, pool)
        model = stage.table.endpoints[0]
        self.models = [model] if model else []  # the learner's, on each server that has it
        if model and model.address != stage.job.embedded_address:
            self.models = [model._replace(address=own) for own in self.generator.servers]
        self.throttle = Throttle(folder, hparams.nb_transitions_per_update, model is not None)
        self.budget = DiskBudget(folder, int(hparams.max_disk_gb * 1e9))
        self.consumers = Consumers(folder)
        self.lag = Lag()
        self.holds_disk: str | None = None  # the consumer that keeps the folder over its budget
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._served_version = 0  # the newest on any model server
        self._server_versions: dict[str, int] = {}  # as each last said
        self._committed = asyncio.Event()
        self.publish()

    async def accept(self, item: Item) -> bool:
        if item.newest_version is not None and item.game_number is not None:
            self._note_version(max(item.newest_version, self._served_version))
        if item.end > item.begin and item.oldest_version is not None:
            # An outside actor's model server may be ahead of this run's.
            lag = max(0, self._served_version - item.oldest_version)
            allowed = self.hparams.max_policy_lag
            if allowed is not None and lag > allowed:
                self.lag.nb_replayed += 1
                return False
            self.lag.last, self.lag.most = lag, max(lag, self.lag.most)
        await super().accept(item)
        if self.throttle.is_full and not self.generator.is_paused:
            self.generator.set_paused(True)
            self.publish()  # The learner is waiting for this very item.
        elif self.budget.is_due_after(len(item.zlib)):
            self.publish()
        return True

    def note_server(self, address: str, version: int) -> None:
        """A model server has said that this is its newest version.

        The first to have a version releases the throttle. Each of the others' workers wait until
        their own has it too, so the new quota is not filled with the old version's games.
        """
        has_gone_back = version < self._server_versions.get(address, version)
        self._server_versions[address] = version
        self.generator.hold_servers(self._servers_behind())
        newest = max(self._server_versions.values())
        self._note_version(newest if has_gone_back else max(newest, self._served_version))

    def _servers_behind(self) -> set[str]:
        newest = max(self._server_versions.values(), default=0)
        return {address for address, version in self._server_versions.items() if version < newest}

    def _note_version(self, version: int) -> None:
        if version != self._served_version:
            self._served_version = version
            self.throttle.note_model(version)
            self.publish()

    def publish(self) -> None:
        """Commits, tells the readers, and sees whether play may go on."""
        self.folder.commit()
        self._committed.set()
        self._committed = asyncio.Event()
        slowest = self.consumers.slowest()
        needed_after = self.consumers.by_name[slowest].committed if slowest else sys.maxsize
        is_held = self.budget.enforce(needed_after)
        if is_held and slowest and self.consumers.is_learner(slowest):
            # A learner may commit only once a version, so it must get its quota first.
            is_held = self.backlog(needed_after) >= self.throttle.quota
        self.holds_disk = slowest if is_held else None
        self.generator.version = max(self.generator.version, self.throttle.version)
        self.generator.set_paused(self.throttle.is_full or self.holds_disk is not None)

    async def wait_for_items_after(self, offset: int) -> None:
        while self.folder.committed.offset <= offset:
            await self._committed.wait()

    def backlog(self, offset: int) -> int:
        """The learner's transitions after this offset."""
        entry = self.folder.index.first("WHERE offset > ? ORDER BY offset", offset)
        if entry is None:
            return 0
        before = entry.running_transitions - entry.nb_learner_transitions
        return self.folder.index.totals.transitions - before

    def check_offset(self, offset: int) -> None:
        if not 0 <= offset <= self.folder.committed.offset:
            raise OffsetError(
                f"offset {offset} is not of this run, whose last is {self.folder.committed.offset}"
            )
        if offset < self.budget.dropped_through:
            raise OffsetError(
                f"items after offset {offset} have been dropped or renumbered; the oldest offset "
                f"to resume from is {self.budget.dropped_through}"
            )

    def open_stream(self, name: str, offset: int | None) -> int:
        """Returns the offset to read after."""
        known = self.consumers.by_name.get(name)
        if offset is None:
            offset = known.committed if known else self.budget.dropped_through
        self.check_offset(offset)
        if name:
            consumer = self.consumers.register(name, offset)
            # One that goes back to an earlier checkpoint needs those items kept.
            consumer.committed = min(consumer.committed, offset)
            self.consumers.save()
            self.publish()
        return offset

    async def guard_quota(self, name: str, offset: int, process_id: str) -> None:
        """A learner that starts anew has lost its count, and needs a full quota from `offset`.

        In a new process it surely has. Otherwise it shows by not releasing the throttle.
        """
        consumer, nb_releases = self.consumers.by_name.get(name), self.throttle.nb_releases
        behind_it = self.folder.index.totals.transitions - self.backlog(offset)
        if consumer and process_id and consumer.process_id != process_id[:100]:
            consumer.process_id = process_id[:100]
            self.consumers.save()
        else:
            await asyncio.sleep(_SECONDS_TO_SHOW_A_LOST_COUNT)
        if self.consumers.is_learner(name) and self.throttle.nb_releases == nb_releases:
            self.throttle.note_restart(behind_it)
            self.publish()

    def commit_offset(self, name: str, offset: int) -> None:
        self.check_offset(offset)
        self.consumers.register(name, offset).committed = offset
        self.consumers.save()
        self.publish()

    def note_learner(self, name: str, version: int | None, read_offset: int) -> None:
        if name in self.consumers.by_name:
            self.consumers.by_name[name].has_released = True
            self.consumers.save()
        self.throttle.note_learner(version, read_offset)
        self.publish()

    def drop_consumer(self, name: str) -> None:
        self.consumers.drop(name)
        log.info("dropped the consumer %r", name)
        self.publish()

    def waiting_for(self) -> str:
        """Who holds up whom, in a sentence."""
        connected = sorted(+self.consumers.connections)
        if self.holds_disk is not None:
            state = "" if self.holds_disk in connected else ", which is not connected,"
            return (
                f"play waits for the consumer {self.holds_disk!r}{state} to commit: the folder is "
                "over max_disk_gb (drop a dead one with diplo-gen drop-consumer)"
            )
        if self.throttle.is_full:
            who = "the learner's new version" if connected else "a learner to connect"
            return (
                f"play waits for {who}: the quota of {self.throttle.quota} transitions is pending"
            )
        if not self.generator.nb_ready_workers:
            return "play waits for the workers to start"
        if behind := self._servers_behind():
            return f"the workers of {', '.join(sorted(behind))} wait for it to load the new version"
        return "the learner waits for play to fill its quota"
