"""The state of a running server: what the generator fills, and the services read and steer."""

import asyncio
import logging
from collections.abc import Callable

import grpc

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.config.repeatable import unrepeatable
from diplo_gen.data.store.budget import DiskBudget
from diplo_gen.data.store.figure_log import FigureLog
from diplo_gen.data.store.index import ItemEntry
from diplo_gen.data.store.index_writer import Index
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.positions import OffsetError
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.folder_output import FolderAggregator
from diplo_gen.generator.rota import ROTA_NOTE, Rota
from diplo_gen.generator.sizing import Sizes
from diplo_gen.generator.throttle import Counters, Lead, Throttle
from diplo_gen.play.players.model_versions import ModelVersions
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.consumers import Consumers
from diplo_gen.server.freshness import Freshness
from diplo_gen.server.learner import Learner
from diplo_gen.server.readings import Readings
from diplo_gen.server.repeatable_learner import RepeatableLearner
from diplo_gen.server.shard_balance import ShardBalance

log = logging.getLogger(__name__)

_SECONDS_TO_GATHER = 0.01


class CallRefusedError(Exception):
    def __init__(self, code: grpc.StatusCode, message: object) -> None:
        super().__init__(str(message))
        self.code = code


class ServerState:
    """Owns the throttle, the consumers and the disk budget, and keeps them in the run folder.

    It is the generator's aggregator, and the services call it, all on one event loop. Only a
    commit blocks, for as long as the disk takes. A failed write raises RunError, and the folder
    keeps what was last committed. `on_change` is called whenever the throttle may have changed.
    """

    def __init__(
        self, folder: RunFolder, hparams: HParams, versions: ModelVersions, sizes: Sizes
    ) -> None:
        self.folder = folder
        self.hparams = hparams
        self.versions = versions
        self.throttle = _stored_throttle(folder.index, hparams)
        self.freshness = Freshness(self.throttle, hparams.max_policy_lag, bool(sizes.undelivered))
        self.budget = DiskBudget(folder, int(hparams.max_disk_gb * 1e9))
        self.consumers = Consumers(folder)
        self.readings = Readings()
        self.learner_metrics: dict[str, float | None] = {}  # as last logged
        self.on_change: Callable[[], object] = lambda: None
        self.failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._writer = FolderAggregator(folder)
        self._figure_log = FigureLog(folder.path)
        self._balance = ShardBalance(
            folder.index, self.consumers, self.readings, self._writer.next_game_number
        )
        self.next_game_number = self._balance.next_game_number
        self.delivered = self._writer.delivered
        self.commit_soon = self._writer.commit_soon
        self._committed = asyncio.Event()
        self.rota = Rota(folder.index, sizes.games_in_rota) if hparams.repeatable else None
        # A repair, or another command, may have stored items that no server has counted.
        for entry in folder.index.select("WHERE offset > ?", self.throttle.counters.offset):
            self._count(entry.offset, entry)
        self.learner = (RepeatableLearner if hparams.repeatable else Learner)(
            folder.index, self.throttle, self.freshness, versions, self.consumers, self.readings
        )
        versions.listeners.append(self._follow_versions)
        self._follow_versions()

    async def accept(self, item: Item) -> bool:
        has_rolled_back = bool(self.versions.lineage.rollbacks)
        if self.versions.has_learner_model and not self.freshness.admit(item, has_rolled_back):
            return False
        await self._writer.accept(item)
        ends_a_quota = self._count(self.folder.index.totals.offset, item)
        with self.folder.writing():
            self._balance.forget_passed_over()
            if ends_a_quota:
                self._balance.review(self.throttle.quota)
        if ends_a_quota and self.rota:
            self.learner.follow_versions()
        # The learner may be waiting for the very item that ends its quota.
        if ends_a_quota or self.budget.is_due_after(len(item.zlib)):
            self.settle()
        return True

    def _count(self, offset: int, item: Item | ItemEntry) -> bool:
        if self.rota:
            self.rota.advance(item)
        if end := self.throttle.count(offset, item.nb_learner_transitions):
            with self.folder.writing():
                self.folder.index.add_quota_end(end)
                released = self.throttle.counters.released
                self.folder.index.forget_quota_ends(
                    self.budget.oldest_offset("transitions"), released
                )
        return end is not None

    def _follow_versions(self) -> None:
        self.learner.follow_versions()
        self.settle()

    def set_hparams(self, hparams: HParams) -> None:
        self.hparams = hparams
        self.throttle.set_quota(hparams.nb_transitions_per_update)
        self.settle()

    def log_figures(self, request: pb.MetricsRequest) -> None:
        has_read = request.HasField("total_transitions")
        totals = self.folder.index.totals
        transitions = request.total_transitions if has_read else totals.transitions
        if request.values:
            with self.folder.writing():
                version = self.learner.newest_version
                self._figure_log.append(version, transitions, request.values, request.call_id)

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
        self.folder.set_note("throttle", vars(self.throttle.counters))
        if self.rota:
            self.folder.set_note(ROTA_NOTE, self.rota.as_note())
        self.consumers.save()
        self.folder.commit()
        self._committed.set()
        self._committed = asyncio.Event()

    def _enforce_budget(self) -> None:
        is_over = self.budget.used_bytes > self.budget.most_bytes
        needed_after, holder = self.consumers.first_to_need() if is_over else (0, None)
        if not self.budget.enforce(needed_after):
            holder = None
        is_learner = holder is not None and self.consumers.is_learner(holder)
        is_spared = is_learner and self.backlog(needed_after) < self.learner.most_uncommitted
        self.throttle.disk_holder = None if is_spared else holder

    async def wait_for_commit(self) -> None:
        await self._committed.wait()

    def refuse_if_repeatable(self, what: str, reason: str) -> None:
        if self.hparams.repeatable:
            raise unrepeatable(what, reason)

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
            raise CallRefusedError(grpc.StatusCode.DATA_LOSS, error) from None
        item.offset = entry.offset
        item.game_id = entry.game_id
        item.position = self.folder.epochs.position_of(entry.offset)
        item.is_full_game = bool(entry.is_full_game)
        item.nb_transitions = entry.nb_learner_transitions
        item.total_transitions = entry.running_transitions
        return item


def _stored_throttle(index: Index, hparams: HParams) -> Throttle:
    counters = Counters(**index.note("throttle", {}))
    # A repair may have taken items away.
    counters.total = index.transitions_through(counters.offset)
    counters.last_end = min(counters.last_end, counters.total)
    counters.done = min(counters.done, index.totals.transitions)
    lead = Lead.within(hparams.quotas_ahead, hparams.max_policy_lag)
    if hparams.repeatable:
        lead = Lead(quotas=1)
    ends = index.quota_ends_after(counters.released)
    return Throttle(hparams.nb_transitions_per_update, lead, counters, ends)
