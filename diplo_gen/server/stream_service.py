"""The Stream service of stream.proto."""

import asyncio
import math
import time
from collections.abc import AsyncIterator
from typing import Any

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.index import StreamKind
from diplo_gen.data.store.positions import OffsetError
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.state import RefusalError, ServerState

_REPLY_BYTES = 1 << 20
_ENTRIES_A_QUERY = 64
_MOST_METRICS, _LONGEST_METRIC = 64, 100
_SECONDS_TO_COME_TO_REST = 2.0
_KINDS: dict[int, StreamKind] = {pb.ReadRequest.GAMES: "games", pb.ReadRequest.ALL: "all"}


class StreamService:
    """gRPC calls it on the server's event loop. It keeps no state but each reader's offset.

    `read` waits for commits and for its client, so a slow reader holds up nobody else.
    """

    def __init__(self, state: ServerState) -> None:
        self._state = state

    async def read(self, request: pb.ReadRequest) -> AsyncIterator[pb.ReadReply]:
        state, run_id = self._state, self._state.folder.manifest.id
        if request.run_id not in ("", run_id):
            raise OffsetError(
                "the server now has another run folder, where offsets mean other items"
            )
        kind = _KINDS.get(request.kind, "transitions")
        offset, warning = state.open_stream(request, kind)
        opening = state.note_opening(request, offset)
        state.consumers.connections[request.name] += 1
        try:
            position, told = state.folder.positions.position_of(offset), None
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
                else:
                    reply, offset = self._next_reply(offset, kind)
                    state.note_sent(request.name, offset)
                    if reply.items:
                        yield reply
                    else:
                        await asyncio.sleep(0)
        finally:
            state.throttle.note_closing(opening)
            state.consumers.connections[request.name] -= 1

    def _new_reply(self, **fields: Any) -> pb.ReadReply:
        return pb.ReadReply(quota=self._state.hparams.nb_transitions_per_update, **fields)

    def _next_reply(self, offset: int, kind: StreamKind) -> tuple[pb.ReadReply, int]:
        """Returns the next items of this kind, and the offset to go on after."""
        state = self._state
        state.check_offset(offset, kind)
        end = min(state.folder.committed.offset, offset + _ENTRIES_A_QUERY)
        reply, size = self._new_reply(), 0
        for entry in state.folder.index.entries_between(offset, end, kind):
            size += entry.end_position - entry.position
            if reply.items and size > _REPLY_BYTES:
                return reply, entry.offset - 1
            try:
                state.fill_item(reply.items.add(), entry)
            except RefusalError:
                del reply.items[-1]
                if not reply.items:
                    raise
                return reply, entry.offset - 1  # What is sound goes out first.
        return reply, end

    async def commit(self, request: pb.CommitRequest) -> pb.Done:
        positions = self._state.folder.positions
        offset = positions.offset_of(request.position) if request.position else request.offset
        self._state.commit_offset(request.name, offset)
        return pb.Done()

    async def progress(self, request: pb.ProgressRequest) -> pb.Done:
        self._state.note_progress(request.name, request.offset, request.is_starved)
        return pb.Done()

    async def find_overshoot(self, request: pb.OvershootRequest) -> pb.OvershootReply:
        state, give_up_at = self._state, time.monotonic() + _SECONDS_TO_COME_TO_REST
        while (
            state.throttle.is_holding and not state.is_at_rest() and time.monotonic() < give_up_at
        ):
            await asyncio.sleep(0.005)
        if not state.throttle.is_holding or state.backlog(request.offset) >= state.throttle.quota:
            return pb.OvershootReply()
        state.settle()
        kind = _KINDS.get(request.kind, "transitions")
        return pb.OvershootReply(
            last_offset=state.folder.index.last_offset(request.offset, kind) or 0
        )

    async def new_version(self, request: pb.NewVersionRequest) -> pb.Done:
        version = request.version if request.HasField("version") else None
        if request.version < 0:
            raise InputError(f"a version cannot be {version}")
        self._state.note_learner(request.name, version, request.offset)
        return pb.Done()

    async def log_metrics(self, request: pb.MetricsRequest) -> pb.Done:
        known = self._state.learner_metrics
        for name in request.values:
            if not (0 < len(name) <= _LONGEST_METRIC and name.isprintable()):
                raise InputError(
                    f"a metric's name has 1 to {_LONGEST_METRIC} printable characters, not {name!r:.120}"
                )
        if len({*known, *request.values}) > _MOST_METRICS:
            raise InputError(f"a server takes metrics of at most {_MOST_METRICS} names")
        # One that is not finite leaves a gap in its chart. It must not stop the learner.
        known |= {name: it if math.isfinite(it) else None for name, it in request.values.items()}
        return pb.Done()

    async def drop_consumer(self, request: pb.DropConsumerRequest) -> pb.Done:
        self._state.drop_consumer(request.name)
        return pb.Done()
