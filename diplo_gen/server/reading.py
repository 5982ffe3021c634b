"""What the readers of the stream say, and what that means for their commits and for the
throttle."""

import copy

from diplo_gen.data.store.index import Selection, StreamKind
from diplo_gen.data.store.positions import OffsetError
from diplo_gen.generator.throttle import Opening
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.consumers import Reader, ReadLag
from diplo_gen.server.shards import Shards
from diplo_gen.server.state import ServerState


class Reading:
    """The stream service calls it on the server's event loop. Only a commit of the folder
    blocks."""

    def __init__(self, state: ServerState) -> None:
        self._state, self._consumers = state, state.consumers
        self.shards = Shards(state.folder)

    def selection(self, reader: Reader, kind: StreamKind) -> Selection:
        known = self._consumers.by_key.get(reader.key)
        return Selection(kind, reader.shard, reader.nb_shards, known.seen if known else ())

    def check_offset(self, offset: int, reader: Reader, kind: StreamKind) -> None:
        self._state.check_offset(offset)
        budget = self._state.budget
        known = self._consumers.by_key.get(reader.key)
        # The budget drops nothing that a consumer needs, though it may have dropped other shards'.
        is_kept = (
            reader.nb_shards > 1 and known and known.kind == kind and offset >= known.committed
        )
        if offset < budget.oldest_offset(kind) and not is_kept:
            raise OffsetError(
                f"items after offset {offset} have been dropped or renumbered; the oldest "
                "position to resume from is "
                f"{self._state.folder.epochs.position_of(budget.dropped_through)}"
            )

    def open(self, position: str, reader: Reader, kind: StreamKind) -> int:
        """Returns the offset to read after."""
        state = self._state
        given = state.folder.epochs.offset_of(position) if position else None
        if given is not None:
            self.check_offset(given, reader, kind)
        if not reader.name:
            return state.budget.dropped_through if given is None else given
        consumer = self._consumers.register(reader, given)
        offset = consumer.committed if given is None else given
        self.check_offset(offset, reader, kind)
        # One that goes back to an earlier checkpoint needs those items kept.
        consumer.committed, consumer.kind = min(consumer.committed, offset), kind
        self._consumers.read_offsets[reader.key] = offset
        return offset

    def note_opening(self, request: pb.ReadRequest, reader: Reader, offset: int) -> Opening:
        """The reader may be a learner that has lost its count."""
        consumers, process_id = self._consumers, request.process_id[:100]
        consumer = consumers.by_key.get(reader.key)
        is_new: bool | None = bool(consumer and process_id and consumer.process_id != process_id)
        # A client names the run only when it connects again by itself, with its count intact.
        if request.run_id or request.kind == pb.ReadRequest.GAMES:
            is_new = None
        elif consumer and is_new:
            consumer.process_id = process_id
        keys = [it.key for it in reader.siblings()]
        offsets = [
            consumers.read_offsets.get(it, consumers.by_key[it].committed) if consumer else offset
            for it in keys
        ]
        opening = self._state.throttle.note_opening(
            reader.name, self.shards.note_opening(reader, offsets), is_new
        )
        self._state.settle()
        return opening

    async def commit(self, reader: Reader, offset: int, resume_phase: int) -> None:
        known = self._consumers.by_key.get(reader.key)
        self.check_offset(offset, reader, known.kind if known else "all")
        self._consumers.commit(reader, offset, resume_phase)
        if offset > self._consumers.read_offsets.get(reader.key, offset):
            self.note_progress(reader, offset, is_starved=False)
        if reader.nb_shards > 1:
            await self._state.settle_with_others()
        else:
            self._state.settle()

    def note_progress(
        self, reader: Reader, offset: int, is_starved: bool, holds_up_others: bool = False
    ) -> None:
        throttle = self._state.throttle
        self._note_read_lag(reader.key, offset)
        if self._consumers.is_learner(reader.name):
            position = self.shards.note_offset(reader, offset)
            throttle.note_progress(
                reader.name, position, self.shards.are_all_starved(reader, is_starved)
            )
            if is_starved and throttle.is_full:
                if holds_up_others and not self._has_unread(reader, offset):
                    throttle.note_uneven_shares()
                self._state.settle()

    def note_waiting_for_quota(self, reader: Reader) -> None:
        throttle = self._state.throttle
        if self._consumers.is_learner(reader.name) and throttle.is_full:
            throttle.note_progress(reader.name, throttle.total, is_starved=True)
            self._state.settle()

    def note_learner(self, reader: Reader, version: int | None, offset: int) -> None:
        throttle, position = self._state.throttle, self.shards.note_offset(reader, offset)
        if offset < 0:
            position = throttle.position_of(reader.name)
        for consumer in self._consumers.by_key.values():
            consumer.has_released |= consumer.reader.name == reader.name
        self._note_read_lag(reader.key, offset)
        marks = copy.copy(throttle.marks)
        if version is not None or not self.shards.is_repeated_release(
            reader, position, throttle.quota
        ):
            throttle.note_learner(version, position, reader.name)
        if reader.nb_shards > 1 and throttle.marks == marks:
            self._state.on_change()  # Another shard has said the same, so there is nothing to sync.
        else:
            self._state.settle()

    def _has_unread(self, reader: Reader, offset: int) -> bool:
        return (
            self._state.folder.index.next_offset(offset, self.selection(reader, "transitions"))
            is not None
        )

    def _note_read_lag(self, key: str, offset: int) -> None:
        consumers, folder = self._consumers, self._state.folder
        if offset > consumers.read_offsets.get(key, offset):
            oldest = folder.index.oldest_version_between(consumers.read_offsets[key], offset)
            consumers.read_offsets[key] = min(offset, folder.committed.offset)
            if oldest is not None:
                # Reports come several times a quota, and the first has the oldest items.
                marks, earlier = self._state.throttle.marks, consumers.read_lags.get(key)
                least = earlier.lag if earlier and earlier.nb_releases == marks.nb_releases else 0
                consumers.read_lags[key] = ReadLag(
                    max(least, marks.version - oldest), marks.nb_releases
                )
