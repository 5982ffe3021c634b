"""The Stream service of stream.proto."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.index import Selection, StreamKind
from diplo_gen.data.store.positions import OffsetError
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.protos.stream_pb2_grpc import StreamServicer
from diplo_gen.server.consumers import Reader
from diplo_gen.server.reading import Reading
from diplo_gen.server.state import ServerState, StatusError
from diplo_gen.server.steering import Steering

log = logging.getLogger(__name__)

_REPLY_BYTES = 1 << 20
_ENTRIES_A_QUERY = 64
_MOST_METRICS, _LONGEST_METRIC = 64, 100
_SECONDS_TO_COME_TO_REST = 2.0
_SECONDS_TO_LEAVE = 0.5
_SECONDS_OF_BURST = 0.1
_KINDS: dict[int, StreamKind] = {pb.ReadRequest.GAMES: "games", pb.ReadRequest.ALL: "all"}


class StreamService(StreamServicer):
    """gRPC calls it on the server's event loop. It keeps no state but each call's offset.

    `read` waits for commits and for its client, so a slow reader holds up nobody else.
    """

    def __init__(self, state: ServerState, steering: Steering) -> None:
        self._steering = steering
        self._state, self._reading = state, Reading(state)

    async def Read(self, request: pb.ReadRequest, context: object) -> AsyncIterator[pb.ReadReply]:
        state, reading, run_id = self._state, self._reading, self._state.folder.manifest.id
        if request.run_id not in ("", run_id):
            raise OffsetError(
                "the server now has another run folder, where offsets mean other items"
            )
        reader, kind = (
            Reader.of(request.name, request.shard),
            _KINDS.get(request.kind, "transitions"),
        )
        if not request.position and len(UnknownFieldSet(request)):
            # Passing over a place that the reader means to start from would skip or repeat items.
            raise InputError(
                "the request has a field that this server does not know; to resume, give a "
                "position, which Replay/FindPosition makes of an offset"
            )
        warning = await self._warn_of_rivals(reader) if reader.name and not request.run_id else ""
        offset = reading.open(request.position, reader, kind)
        opening = reading.note_opening(request, reader, offset)
        state.consumers.connections[reader.key] += 1
        try:
            position, told = state.folder.epochs.position_of(offset), None
            quota = state.throttle.quota
            yield self._new_reply(
                run_id=run_id, start_offset=offset, start_position=position, warning=warning
            )
            while True:
                if (notice := state.throttle.notice) != told:
                    told = notice
                    yield self._new_reply(
                        bad_version=pb.BadVersion(**notice._asdict() if notice else {})
                    )
                elif state.throttle.quota != quota:
                    quota = state.throttle.quota
                    yield self._new_reply()
                elif state.folder.committed.offset <= offset:
                    await state.wait_for_commit()
                    # The shards' own commits come in bursts. One reply serves the whole burst.
                    if reader.nb_shards > 1 and not state.throttle.is_full:
                        await asyncio.sleep(_SECONDS_OF_BURST)
                else:
                    reply, offset = self._next_reply(offset, reader, kind)
                    if reply.items:
                        yield reply
                    else:
                        await asyncio.sleep(0)
        finally:
            state.throttle.note_closing(opening)
            state.consumers.connections[reader.key] -= 1

    async def _warn_of_rivals(self, reader: Reader) -> str:
        """A stream that has just been closed, or whose process was killed, takes a moment to go."""
        consumers, give_up_at = self._state.consumers, time.monotonic() + _SECONDS_TO_LEAVE
        keys = [reader.key, *(own.reader.key for own in consumers.other_splits(reader))]
        while rivals := [key for key in keys if consumers.connections[key]]:
            if time.monotonic() >= give_up_at:
                warning = (
                    f"the consumer {rivals[0]!r} has a live reader already, so two readers get the "
                    "same items; give each its own name, or its own shard=(i, n) with the same n"
                )
                log.warning("%s", warning)
                return warning
            await asyncio.sleep(0.01)
        return ""

    def _new_reply(self, **fields: Any) -> pb.ReadReply:
        return pb.ReadReply(quota=self._state.hparams.nb_transitions_per_update, **fields)

    def _next_reply(
        self, offset: int, reader: Reader, kind: StreamKind
    ) -> tuple[pb.ReadReply, int]:
        """Returns the reader's next items, and the offset to go on after."""
        state, known = self._state, self._state.consumers.by_key.get(reader.key)
        self._reading.check_offset(offset, reader, kind)
        end = min(state.folder.committed.offset, offset + _ENTRIES_A_QUERY * reader.nb_shards)
        reply, size = self._new_reply(), 0
        for entry in state.folder.index.entries_between(
            offset, end, self._reading.selection(reader, kind)
        ):
            size += entry.end_byte - entry.start_byte
            if reply.items and size > _REPLY_BYTES:
                return reply, entry.offset - 1
            try:
                item = state.fill_item(reply.items.add(), entry)
            except StatusError:
                del reply.items[-1]
                if not reply.items:
                    raise
                return reply, entry.offset - 1  # What is sound goes out first.
            if known and known.resume_phases:
                item.resume_phase = known.resume_phases.get(str(entry.offset), 0)
        return reply, end

    async def Commit(self, request: pb.CommitRequest, context: object) -> pb.Done:
        offset = self._state.folder.epochs.offset_of(request.position)
        reader = Reader.of(request.name, request.shard)
        await self._reading.commit(reader, offset, request.resume_phase)
        return pb.Done()

    async def Progress(self, request: pb.ProgressRequest, context: object) -> pb.Done:
        reader = Reader.of(request.name, request.shard)
        self._reading.note_progress(
            reader, request.offset, request.is_starved, request.holds_up_others
        )
        return pb.Done()

    async def FindOvershoot(
        self, request: pb.OvershootRequest, context: object
    ) -> pb.OvershootReply:
        state, wanted = self._state, Selection(_KINDS.get(request.kind, "transitions"))
        if not await self._is_overshoot(request.offset):
            return pb.OvershootReply()
        last = state.folder.index.last_offset(request.offset, state.folder.committed.offset, wanted)
        return pb.OvershootReply(last_offset=last or 0)

    async def _is_overshoot(self, offset: int) -> bool:
        """Whether play has stopped less than a quota after this offset. If so, all is committed."""
        state, give_up_at = self._state, time.monotonic() + _SECONDS_TO_COME_TO_REST
        while state.throttle.is_holding and state.backlog(offset) < state.throttle.quota:
            if state.is_at_rest() or time.monotonic() >= give_up_at:
                state.settle()
                return True
            await asyncio.sleep(0.005)
        return False

    async def FindQuota(self, request: pb.QuotaRequest, context: object) -> pb.QuotaReply:
        state, shards, after = self._state, self._reading.shards, request.offset
        reader, kind = (
            Reader.of(request.name, request.shard),
            _KINDS.get(request.kind, "transitions"),
        )
        self._reading.check_offset(after, reader, kind)
        if shards.quota_end_after(reader, after) is None:
            await self._try_to_end_quota(reader, after)
        end = shards.quota_end_after(reader, after)
        # Until the quota is full, all that has been committed belongs to it.
        reach = end or min(state.folder.committed.offset, self._filled_at(after) or 2**63)
        last = state.folder.index.last_offset(after, reach, self._reading.selection(reader, kind))
        position = state.folder.epochs.position_of(end) if end else ""
        return pb.QuotaReply(end_position=position, end_offset=end or 0, last_offset=last or 0)

    def _filled_at(self, after: int) -> int | None:
        index = self._state.folder.index
        wanted = index.transitions_through(after) + int(self._state.throttle.quota)
        return index.offset_reaching(after, wanted) if wanted <= index.totals.transitions else None

    async def _try_to_end_quota(self, reader: Reader, after: int) -> None:
        state, shards = self._state, self._reading.shards
        if self._filled_at(after) is None:
            self._reading.note_waiting_for_quota(reader)
            await state.wait_for_commit()
        if end := self._filled_at(after):
            if await self._is_overshoot(end):
                end = state.folder.committed.offset
            if shards.quota_end_after(reader, after) is None:  # Another shard may have been first.
                shards.end_quota(reader, end)
                state.settle()

    async def NewVersion(self, request: pb.NewVersionRequest, context: object) -> pb.Done:
        version = request.version if request.HasField("version") else None
        if request.version < 0:
            raise InputError(f"a version cannot be {version}")
        self._reading.note_learner(Reader.of(request.name, request.shard), version, request.offset)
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
        # One that is not finite leaves a gap in its chart. It must not stop the learner.
        known |= {name: it if math.isfinite(it) else None for name, it in request.values.items()}
        return pb.Done()

    async def DropConsumer(self, request: pb.DropConsumerRequest, context: object) -> pb.Done:
        self._state.drop_consumer(request.name)
        return pb.Done()
