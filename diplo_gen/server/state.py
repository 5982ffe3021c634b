"""The state of a running server: what the generator fills, and the services read and steer."""

import asyncio
import dataclasses
import logging
from collections.abc import Callable, Iterable

import grpc

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import HParams
from diplo_gen.data.store.budget import DiskBudget
from diplo_gen.data.store.index import Entry, StreamKind
from diplo_gen.data.store.item import Item
from diplo_gen.data.store.positions import OffsetError
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.folder_output import FolderAggregator
from diplo_gen.generator.throttle import Marks, Opening, Throttle
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.consumers import Consumers, ReadLag

log = logging.getLogger(__name__)


class RefusalError(Exception):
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

    def backlog(self, offset: int) -> int:
        """The learner's transitions after this offset."""
        return self.folder.index.totals.transitions - self.folder.index.transitions_through(offset)

    def check_offset(self, offset: int, kind: StreamKind) -> None:
        if not 0 <= offset <= self.folder.committed.offset:
            raise OffsetError(
                f"offset {offset} is not of this run, whose last is {self.folder.committed.offset}"
            )
        if offset < self.budget.oldest_offset(kind):
            raise OffsetError(
                f"items after offset {offset} have been dropped or renumbered; the oldest offset "
                f"to resume from is {self.budget.dropped_through}"
            )

    def open_stream(self, request: pb.ReadRequest, kind: StreamKind) -> tuple[int, str]:
        """Returns the offset to read after, and a warning if that may not be what it seems."""
        name, known = request.name, self.consumers.by_name.get(request.name)
        if request.position:
            offset = self.folder.positions.offset_of(request.position)
        elif request.HasField("offset"):
            offset = request.offset
        else:
            offset = known.committed if known else self.budget.dropped_through
        self.check_offset(offset, kind)
        warning = ""
        if name:
            consumer = self.consumers.register(name, offset)
            if offset > (consumer.sent or 0) and not request.position:
                warning = (
                    f"the consumer {name!r} resumes after offset {offset}, but this folder has "
                    f"sent it nothing after {consumer.sent}. If that offset is of another folder, "
                    "or from before a restore or a repair, phases are skipped or repeated; resume "
                    "from stream.position to have that refused"
                )
                log.warning("%s", warning)
            # One that goes back to an earlier checkpoint needs those items kept.
            consumer.committed, consumer.kind = min(consumer.committed, offset), kind
            self.consumers.read_offsets[name] = offset
            self.note_sent(name, offset)
        return offset, warning

    def note_sent(self, name: str, offset: int) -> None:
        if consumer := self.consumers.by_name.get(name):
            consumer.sent = max(consumer.sent or 0, offset)

    def note_opening(self, request: pb.ReadRequest, offset: int) -> Opening:
        """The reader may be a learner that has lost its count."""
        consumer, process_id = self.consumers.by_name.get(request.name), request.process_id[:100]
        is_new: bool | None = bool(consumer and process_id and consumer.process_id != process_id)
        # A client names the run only when it connects again by itself, with its count intact.
        if request.run_id or request.kind == pb.ReadRequest.GAMES:
            is_new = None
        elif consumer and is_new:
            consumer.process_id = process_id
        position = self.folder.index.transitions_through(offset)
        opening = self.throttle.note_opening(request.name, position, is_new)
        self.settle()
        return opening

    def commit_offset(self, name: str, offset: int) -> None:
        known = self.consumers.by_name.get(name)
        self.check_offset(offset, known.kind if known else "all")
        self.consumers.register(name, offset).committed = offset
        if offset > self.consumers.read_offsets.get(name, offset):
            self.note_progress(name, offset, is_starved=False)
        self.settle()

    def note_progress(self, name: str, offset: int, is_starved: bool) -> None:
        self._note_read_lag(name, offset)
        if self.consumers.is_learner(name):
            position = self.folder.index.transitions_through(offset)
            self.throttle.note_progress(name, position, is_starved)
            if is_starved and self.throttle.is_full:
                self.settle()

    def note_learner(self, name: str, version: int | None, offset: int) -> None:
        if name in self.consumers.by_name:
            self.consumers.by_name[name].has_released = True
        self._note_read_lag(name, offset)
        self.throttle.note_learner(version, self.folder.index.transitions_through(offset), name)
        self.settle()

    def _note_read_lag(self, name: str, offset: int) -> None:
        consumers = self.consumers
        if offset > consumers.read_offsets.get(name, offset):
            oldest = self.folder.index.oldest_version_between(consumers.read_offsets[name], offset)
            consumers.read_offsets[name] = min(offset, self.folder.committed.offset)
            if oldest is not None:
                # Reports come several times a quota, and the first has the oldest items.
                marks, earlier = self.throttle.marks, consumers.read_lags.get(name)
                least = earlier.lag if earlier and earlier.nb_releases == marks.nb_releases else 0
                lag = max(least, marks.version - oldest)
                consumers.read_lags[name] = ReadLag(lag, marks.nb_releases)

    def drop_consumer(self, name: str) -> None:
        self.consumers.drop(name)
        log.info("dropped the consumer %r", name)
        self.settle()

    def fill_item(self, item: pb.Item, entry: Entry) -> pb.Item:
        try:
            item.zlib = self.folder.read(entry)
        except InputError as error:
            raise RefusalError(grpc.StatusCode.DATA_LOSS, error) from None
        item.offset, item.game_id = entry.offset, entry.game_id
        item.position = self.folder.positions.position_of(entry.offset)
        item.is_full_game, item.nb_transitions = (
            bool(entry.is_full_game),
            entry.nb_learner_transitions,
        )
        return item
