"""The Stream service of stream.proto."""

import asyncio
from collections.abc import AsyncIterator

from diplo_gen.base.errors import InputError
from diplo_gen.data.store.index import StreamKind
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.server.state import OffsetError, RefusalError, ServerState

_REPLY_BYTES = 1 << 20
_ENTRIES_A_QUERY = 64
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
        asked = request.offset if request.HasField("offset") else None
        offset = state.open_stream(request.name, asked)
        # A client names the run only when it connects again by itself, with its count intact.
        opening = None
        if request.kind != pb.ReadRequest.GAMES and not request.run_id:
            opening = state.note_opening(request.name, offset, request.process_id)
        state.consumers.connections[request.name] += 1
        try:
            yield pb.ReadReply(run_id=run_id, start_offset=offset)
            while True:
                await state.wait_for_items_after(offset)
                reply, offset = self._next_reply(offset, request.kind)
                if reply.items:
                    yield reply
                else:
                    await asyncio.sleep(0)
        finally:
            if opening:
                state.throttle.note_closing(opening)
            state.consumers.connections[request.name] -= 1

    def _next_reply(self, offset: int, kind: int) -> tuple[pb.ReadReply, int]:
        """Returns the next items of this kind, and the offset to go on after."""
        state = self._state
        state.check_offset(offset)
        end = min(state.folder.committed.offset, offset + _ENTRIES_A_QUERY)
        reply, size = pb.ReadReply(), 0
        for entry in state.folder.index.entries_between(
            offset, end, _KINDS.get(kind, "transitions")
        ):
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
        self._state.commit_offset(request.name, request.offset)
        return pb.Done()

    async def new_version(self, request: pb.NewVersionRequest) -> pb.Done:
        version = request.version if request.HasField("version") else None
        if request.version < 0:
            raise InputError(f"a version cannot be {version}")
        self._state.note_learner(request.name, version, request.offset)
        return pb.Done()

    async def drop_consumer(self, request: pb.DropConsumerRequest) -> pb.Done:
        self._state.drop_consumer(request.name)
        return pb.Done()
