"""The Stream service of stream.proto."""

import asyncio
from collections.abc import AsyncIterator

from diplo_gen.config.errors import InputError
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.hub import Hub, OffsetError
from diplo_gen.server.replies import RefusalError, fill_item

_REPLY_BYTES = 1 << 20
_ENTRIES_A_QUERY = 64
_HAS_NEW_PHASES = "end_phase > begin_phase"
_CONDITIONS: dict[int, str] = {pb.ReadRequest.GAMES: "is_full_game", pb.ReadRequest.ALL: "1"}


class StreamService:
    def __init__(self, hub: Hub) -> None:
        self._hub = hub

    async def read(self, request: pb.ReadRequest) -> AsyncIterator[pb.ReadReply]:
        hub, run_id = self._hub, self._hub.folder.manifest.id
        if request.run_id not in ("", run_id):
            raise OffsetError(
                "the server now has another run folder, where offsets mean other items"
            )
        asked = request.offset if request.HasField("offset") else None
        offset = hub.open_stream(request.name, asked)
        # A client names the run only when it connects again by itself, with its count intact.
        may_have_lost_count = request.kind != pb.ReadRequest.GAMES and not request.run_id
        guard = (
            hub.guard_quota(request.name, offset, request.process_id)
            if may_have_lost_count
            else asyncio.sleep(0)
        )
        guarding = asyncio.create_task(guard)
        hub.consumers.connections[request.name] += 1
        try:
            yield pb.ReadReply(run_id=run_id, start_offset=offset)
            while True:
                await hub.wait_for_items_after(offset)
                reply, offset = self._next_reply(offset, request.kind)
                if reply.items:
                    yield reply
                else:
                    await asyncio.sleep(0)
        finally:
            guarding.cancel()
            hub.consumers.connections[request.name] -= 1

    def _next_reply(self, offset: int, kind: int) -> tuple[pb.ReadReply, int]:
        """And the offset that it brings the reader to."""
        hub = self._hub
        hub.check_offset(offset)
        end = min(hub.folder.committed.offset, offset + _ENTRIES_A_QUERY)
        reply, size = pb.ReadReply(), 0
        wanted = _CONDITIONS.get(kind, _HAS_NEW_PHASES)
        where = f"WHERE offset > ? AND offset <= ? AND {wanted} ORDER BY offset"
        for entry in list(hub.folder.index.select(where, offset, end)):
            size += entry.end_position - entry.position
            if reply.items and size > _REPLY_BYTES:
                return reply, entry.offset - 1
            try:
                fill_item(reply.items.add(), entry, hub)
            except RefusalError:
                del reply.items[-1]
                if not reply.items:
                    raise
                return reply, entry.offset - 1  # What is sound goes out first.
        return reply, end

    async def commit(self, request: pb.CommitRequest) -> pb.Done:
        self._hub.commit_offset(request.name, request.offset)
        return pb.Done()

    async def new_version(self, request: pb.NewVersionRequest) -> pb.Done:
        version = request.version if request.HasField("version") else None
        if request.version < 0:
            raise InputError(f"a version cannot be {version}")
        self._hub.note_learner(request.name, version, request.offset)
        return pb.Done()

    async def drop_consumer(self, request: pb.DropConsumerRequest) -> pb.Done:
        self._hub.drop_consumer(request.name)
        return pb.Done()
