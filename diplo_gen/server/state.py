"""The state of a running server: what the generator fills, and the services read and steer."""

import asyncio
import dataclasses
import logging
from collections.abc import Callable, Iterable

import grpc

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.data.store.budget import DiskBudget
from diplo_gen.data.store.index import ItemEntry
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.positions import OffsetError
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.folder_output import FolderAggregator
from diplo_gen.generator.throttle import Marks, Throttle
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.consumers import Consumers

log = logging.getLogger(__name__)

_SECONDS_TO_GATHER = 0.01


class StatusError(Exception):
    def __init__(self, code: grpc.StatusCode, message: object) -> None:
        super().__init__(str(message))
        self.code = code


class ServerState:
    """Owns the throttle, the consumers and the disk budget, and keeps them in the run folder.

    It is the generator's aggregator, and the services call it, all on one event loop. Only a
    commit blocks, for as long as the disk takes. A failed write raises RunError, and the folder
    keeps what was last committed. `on_change` is called whenever the throttle may have changed.
    """

    def __init__(self, folder: RunFolder, hparams: HParams, servers: Iterable[str]) -> None:
        self.folder, self.hparams = folder, hparams
        self.throttle = Throttle(
            hparams.nb_transitions_per_update,
            servers,
            hparams.max_policy_lag,
            Marks(**folder.index.note("throttle", {})),
            folder.index.totals.transitions,
            quotas_ahead=hparams.quotas_ahead,
        )
        self.budget = DiskBudget(folder, int(hparams.max_disk_gb * 1e9))
        self.consumers = Consumers(folder)
        self.learner_metrics: dict[str, float | None] = {}  # as last logged
        self.on_change: Callable[[], object] = lambda: None
        self.is_at_rest: Callable[[], bool] = lambda: True
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._writer = FolderAggregator(folder)
        self.next_game_number, self.delivered = (
            self._writer.next_game_number,
            self._writer.delivered,
        )
        self._committed = asyncio.Event()
        self.settle()

    async def accept(self, item: Item) -> bool:
        throttle = self.throttle
        if item.newest_version is not None and item.game_number is not None:
            throttle.note_answer(item.newest_version)
        was_full, oldest = throttle.is_full, item.oldest_version if item.end > item.begin else None
        if not throttle.admit(item.nb_learner_transitions, oldest):
            return False
        await self._writer.accept(item)
        # If the quota has just filled, the learner is waiting for this very item.
        if throttle.is_full != was_full or self.budget.is_due_after(len(item.zlib)):
            self.settle()
        return True

    def commit_soon(self) -> None:
        self._writer.commit_soon()

    def set_hparams(self, hparams: HParams) -> None:
        self.hparams, self.throttle.quota = hparams, hparams.nb_transitions_per_update
        self.settle()

    async def keep_committing(self) -> None:
        await self._writer.keep_committing(self.settle)

    def settle(self) -> None:
        """Follows any change: stores it, makes room on the disk, and lets play know."""
        self._commit()
        self._enforce_budget()
        self.on_change()

    async def settle_with_others(self) -> None:
        """As `settle`, but changes that come at about the same time share one sync to disk."""
        committed = self._committed
        await asyncio.sleep(_SECONDS_TO_GATHER)
        if not committed.is_set():
            self.settle()

    def _commit(self) -> None:
        self.throttle.note_time(self.consumers.is_learner)
        self.folder.set_note("throttle", dataclasses.asdict(self.throttle.marks))
        self.consumers.save()
        self.folder.commit()
        self._committed.set()
        self._committed = asyncio.Event()

    def _enforce_budget(self) -> None:
        holder, backlog = None, None
        if self.budget.used_bytes > self.budget.most_bytes:
            needed_after, name = self.consumers.first_to_need()
            holder = name if self.budget.enforce(needed_after) else None
            if holder is not None and self.consumers.is_learner(holder):
                backlog = self.backlog(needed_after)
        else:
            self.budget.enforce(0)
        self.throttle.note_disk(holder, backlog)

    async def wait_for_commit(self) -> None:
        await self._committed.wait()

    def check_offset(self, offset: int) -> None:
        if not 0 <= offset <= (last := self.folder.committed.offset):
            raise OffsetError(f"offset {offset} is not of this run, whose last is {last}")

    def backlog(self, offset: int) -> int:
        """The learner's transitions after this offset."""
        return self.folder.index.totals.transitions - self.folder.index.transitions_through(offset)

    def drop_consumer(self, name: str) -> None:
        self.consumers.drop(name)
        log.info("dropped the consumer %r", name)
        self.settle()

    def fill_item(self, item: pb.Item, entry: ItemEntry) -> pb.Item:
        try:
            item.zlib = self.folder.read(entry)
        except InputError as error:
            raise StatusError(grpc.StatusCode.DATA_LOSS, error) from None
        item.offset, item.game_id = entry.offset, entry.game_id
        item.position = self.folder.epochs.position_of(entry.offset)
        item.is_full_game, item.nb_transitions = (
            bool(entry.is_full_game),
            entry.nb_learner_transitions,
        )
        return item
