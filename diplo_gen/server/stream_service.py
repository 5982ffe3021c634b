"""The Stream service of stream.proto."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator

from google.protobuf.unknown_fields import UnknownFieldSet

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.changes import store_learner_settings
from diplo_gen.data.store.index import StreamKind
from diplo_gen.data.store.positions import OffsetError
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.protos.stream_pb2_grpc import StreamServicer
from diplo_gen.server.consumers import Consumer, Place, Reader
from diplo_gen.server.readings import Reading
from diplo_gen.server.state import CallRefusedError, ServerState
from diplo_gen.server.steering import Steering, parse_object

log = logging.getLogger(__name__)

_REPLY_BYTES = 1 << 20
_ENTRIES_A_QUERY = 64
_MOST_METRICS, _LONGEST_METRIC = 64, 100
_SECONDS_TO_LEAVE = 2.0
_SECONDS_OF_BURST = 0.1
_OFFSET_FIELD = 3  # which ReadRequest once had
_KINDS: dict[int, StreamKind] = {pb.ReadRequest.GAMES: "games", pb.ReadRequest.ALL: "all"}


class StreamService(StreamServicer):
    """gRPC calls it on the server's event loop.

    `Read` waits for commits and for its client, so a slow reader holds up nobody else.
    """

    def __init__(self, state: ServerState, steering: Steering) -> None:
        self._state = state
        self._steering = steering

    async def Read(self, request: pb.ReadRequest, context: object) -> AsyncIterator[pb.ReadReply]:
        state = self._state
        if request.run_id not in ("", state.folder.manifest.id):
            raise OffsetError(
                "the server now has another run folder, where offsets mean other items"
            )
        unknown = UnknownFieldSet(request)
        if any(unknown[ix].field_number == _OFFSET_FIELD for ix in range(len(unknown))):
            # Passing over a place that the reader means to start from would skip or repeat items.
            raise InputError(
                "the request has an offset; to resume, give a position, which Replay/FindPosition "
                "makes of one"
            )
        reader = Reader.of(request.name, request.shard)
        warning = "" if request.run_id else await self._find_rival(reader, request.reader_id)
        reading = self._open(request, reader, is_second=bool(warning))
        state.readings.append(reading)
        try:
            if warning:
                log.warning("%s", warning)
            elif not request.run_id:
                state.learner.note_opening(reading)
            state.settle()
            yield pb.ReadReply(
                quota=state.throttle.quota,
                run_id=state.folder.manifest.id,
                start_offset=reading.sent,
                start_position=state.consumers.position_of(Place(reading.sent, reading.handover)),
                start_transitions=state.folder.index.transitions_through(reading.sent),
                warning=warning,
            )
            async for reply in self._follow(reading):
                reply.quota = state.throttle.quota
                yield reply
        finally:
            state.readings.remove(reading)

    async def _find_rival(self, reader: Reader, reader_id: str) -> str:
        """A stream that has just been closed, or whose process was killed, takes a moment to go."""
        give_up_at = time.monotonic() + _SECONDS_TO_LEAVE
        while rival := self._state.readings.rival_of(reader, reader_id):
            if time.monotonic() >= give_up_at:
                return (
                    f"the consumer {rival.key!r} has a live reader already, and only that one may "
                    "commit; give each its own name, name=None, or its own shard=(i, n) with the "
                    "same n"
                )
            await asyncio.sleep(0.01)
        return ""

    def _open(self, request: pb.ReadRequest, reader: Reader, is_second: bool) -> Reading:
        """A second reader of a name starts where that is committed, and then has no name."""
        consumers = self._state.consumers
        kind = _KINDS.get(request.kind, "transitions")
        place = consumers.place_of(request.position) if request.position else None
        if place:
            self._check_kept(place.offset, reader, kind)
        resume_phases = {}
        if is_second:
            commits = (consumer.committed for consumer in consumers.named(reader.name))
            place = place or Place(max(self._state.budget.dropped_through, min(commits, default=0)))
            reader = reader._replace(name="")
        elif reader.name:
            consumer = consumers.register(reader, place)
            place = place or consumer.place
            self._check_kept(place.offset, reader, kind)
            if place.offset < consumer.committed:  # It goes back, and needs those items kept.
                consumers.commit(reader, place, resume_phase=0)
            consumer.kind = kind
            resume_phases = consumer.resume_phases
        place = place or Place(self._state.budget.dropped_through)
        return Reading(
            reader,
            request.reader_id,
            consumers.selection(reader, place, kind),
            place.handover,
            consumers.handover_of(reader, place).resume_phases | resume_phases,
            sent=place.offset,
            reported=place.offset,
        )

    def _check_kept(self, offset: int, reader: Reader, kind: StreamKind) -> None:
        state = self._state
        state.check_offset(offset)
        known = state.consumers.by_key.get(reader.key)
        # The budget drops nothing that a consumer needs, though it may have dropped other shards'.
        is_needed = known and known.kind == kind and offset >= known.committed
        if offset < state.budget.oldest_offset(kind) and not is_needed:
            raise OffsetError(
                f"items after offset {offset} have been dropped or renumbered; the oldest "
                "position to resume from is "
                f"{state.folder.epochs.position_of(state.budget.dropped_through)}"
            )

    async def _follow(self, reading: Reading) -> AsyncIterator[pb.ReadReply]:
        state, throttle = self._state, self._state.throttle
        told_refusal, told_quota, told_hold = None, throttle.quota, None
        while True:
            counters = throttle.counters
            is_held = throttle.is_holding and not counters.awaited
            hold = (reading.sent, counters.released, counters.version_began_at) if is_held else None
            if (refusal := state.versions.refusal) != told_refusal:
                told_refusal = refusal
                yield pb.ReadReply(
                    bad_version=pb.BadVersion(**refusal._asdict() if refusal else {})
                )
            elif throttle.quota != told_quota:
                told_quota = throttle.quota
                yield pb.ReadReply()
            elif reading.sent < state.folder.committed.offset:
                reply = self._next_items(reading)
                if reply.items or reply.HasField("quota_end"):
                    yield reply
                else:
                    await asyncio.sleep(0)
            elif hold != told_hold:
                told_hold = hold
                if hold:
                    yield pb.ReadReply(is_held=True)
            else:
                await state.wait_for_commit()
                # The shards' own commits come in bursts. One reply serves the whole burst.
                if reading.reader.nb_shards > 1 and not throttle.is_full:
                    await asyncio.sleep(_SECONDS_OF_BURST)

    def _next_items(self, reading: Reading) -> pb.ReadReply:
        """A quota's last item and its end travel together, so a break cannot part them."""
        state, index = self._state, self._state.folder.index
        self._check_kept(reading.sent, reading.reader, reading.selection.kind)
        end = index.next_quota_end(reading.sent)
        last = min(
            state.folder.committed.offset,
            reading.sent + _ENTRIES_A_QUERY * reading.reader.nb_shards,
            end.offset if end else 2**63,
        )
        reply, size = pb.ReadReply(), 0
        for entry in index.entries_between(reading.sent, last, reading.selection):
            size += entry.end_byte - entry.start_byte
            if reply.items and size > _REPLY_BYTES:
                return reply
            try:
                item = state.fill_item(reply.items.add(), entry)
            except CallRefusedError:
                del reply.items[-1]
                if not reply.items:
                    raise
                return reply  # What is sound goes out first.
            item.position += reading.handover
            item.resume_phase = reading.resume_phases.get(str(entry.offset), 0)
            reading.sent = entry.offset
        reading.sent = last
        if end and end.offset == last:
            reply.quota_end.number = end.number
            reply.quota_end.offset = end.offset
            reply.quota_end.position = state.consumers.position_of(Place(last, reading.handover))
            reply.quota_end.total_transitions = end.total
            reply.quota_end.latest_start = end.total - end.size
        return reply

    async def Commit(self, request: pb.CommitRequest, context: object) -> pb.Done:
        state = self._state
        reader = Reader.of(request.name, request.shard)
        if problem := await self._find_rival(reader, request.reader_id):
            raise InputError(problem)
        place = state.consumers.place_of(request.position)
        named = state.consumers.named(reader.name)
        self._check_kept(place.offset, reader, named[-1].kind if named else "all")
        state.consumers.commit(reader, place, request.resume_phase)
        state.learner.note_read(reader, place.offset)
        if reader.nb_shards > 1:
            await state.settle_with_others()
        else:
            state.settle()
        return pb.Done()

    async def FindCommits(self, request: pb.CommitsRequest, context: object) -> pb.CommitsReply:
        consumers = self._state.consumers
        oldest = Consumer(Reader(request.name), self._state.budget.dropped_through)
        return pb.CommitsReply(
            commits=[
                pb.CommitRequest(
                    name=request.name,
                    shard=pb.Shard(index=consumer.reader.shard, count=consumer.reader.nb_shards),
                    position=consumers.position_of(consumer.place),
                    resume_phase=max(consumer.resume_phases.values(), default=0),
                )
                for consumer in consumers.named(request.name) or [oldest]
            ]
        )

    async def Progress(self, request: pb.ProgressRequest, context: object) -> pb.Done:
        state = self._state
        reader = Reader.of(request.name, request.shard)
        state.learner.note_read(reader, request.offset)
        if request.is_starved:
            state.learner.ask(reader, request)
            await state.settle_with_others()
        return pb.Done()

    async def NewVersion(self, request: pb.NewVersionRequest, context: object) -> pb.Done:
        version = request.version if request.HasField("version") else None
        if request.version < 0:
            raise InputError(f"a version cannot be {version}")
        reader = Reader.of(request.name, request.shard)
        self._state.learner.announce(reader, version, request.offset)
        self._state.settle()
        return pb.Done()

    async def SetHparams(self, request: pb.SetHparamsRequest, context: object) -> pb.SettingsReply:
        return self._steering.set_hparams(request)

    async def LogMetrics(self, request: pb.MetricsRequest, context: object) -> pb.Done:
        known = self._state.learner_metrics
        for name in request.values:
            if not (0 < len(name) <= _LONGEST_METRIC and name.isprintable()):
                raise InputError(
                    f"a metric's name has 1 to {_LONGEST_METRIC} printable characters, "
                    f"not {name!r:.120}"
                )
        if len({*known, *request.values}) > _MOST_METRICS:
            raise InputError(f"a server takes metrics of at most {_MOST_METRICS} names")
        self._state.log_figures(request)
        # One that is not finite leaves a gap in its chart. It must not stop the learner.
        known |= {name: it if math.isfinite(it) else None for name, it in request.values.items()}
        return pb.Done()

    async def LogSettings(self, request: pb.LearnerSettingsRequest, context: object) -> pb.Done:
        store_learner_settings(self._state.folder, parse_object(request.settings, "settings"))
        return pb.Done()

    async def DropConsumer(self, request: pb.DropConsumerRequest, context: object) -> pb.Done:
        self._state.drop_consumer(request.name)
        return pb.Done()
