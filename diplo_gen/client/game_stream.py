"""`GameStream`: the learner's end of the stream."""

import asyncio
import functools
import os
import secrets
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Self

from google.protobuf.message import Message

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.client.channel import Channel, checked_number
from diplo_gen.client.inbox import Inbox
from diplo_gen.protos import stream_pb2 as pb
from diplo_gen.protos.codecs import zlib_to_proto
from diplo_gen.protos.game_pb2 import SavedGame


@dataclass(frozen=True)
class StreamItem:
    offset: int  # to resume after this item, pass this
    is_full_game: bool
    nb_transitions: int  # the learner's, that no earlier item held
    game_id: str
    zlib: bytes = field(repr=False)

    @functools.cached_property
    def game(self) -> SavedGame:
        return zlib_to_proto(self.zlib, SavedGame)


def item_from_proto(item: pb.Item) -> StreamItem:
    return StreamItem(item.offset, item.is_full_game, item.nb_transitions, item.game_id, item.zlib)


_KINDS = {
    "transitions": pb.ReadRequest.TRANSITIONS,
    "games": pb.ReadRequest.GAMES,
    "all": pb.ReadRequest.ALL,
}
_ITEMS_AHEAD = 32
_PROCESS_SALT = secrets.token_hex(8)


class GameStream:
    """The items of `diplo-gen serve`, in order and without end. A server's restart is waited out.

    Reading starts after `offset` if it is given, else after this name's committed offset, else at
    the oldest item. With `name=None` the server keeps no position and holds nothing back.
    `token` defaults to the environment's; `tls_ca` is the certificate to trust.

    Under `async with` or `async for`, `commit` and `new_version` return at once, with a future.
    """

    def __init__(
        self,
        address: str,
        name: str | None = "learner",
        kind: str = "transitions",
        offset: int | None = None,
        *,
        token: str | None = None,
        tls_ca: str | os.PathLike[str] | None = None,
        connect_timeout: float = 30.0,
    ) -> None:
        if kind not in _KINDS:
            raise unknown_name("kind", kind, _KINDS)
        self._request = pb.ReadRequest(
            name=name or "",
            kind=_KINDS[kind],
            offset=checked_number("offset", offset),
            process_id=f"{_PROCESS_SALT}-{os.getpid()}",
        )
        self._channel = Channel(address, token, tls_ca, connect_timeout)
        self._inbox: Inbox[StreamItem] = Inbox(_ITEMS_AHEAD)
        self._opened: Future[int] = Future()
        self._last_read: int | None = None
        self._sender: ThreadPoolExecutor | None = None  # in async use
        self._sent: list[Future[None]] = []
        threading.Thread(target=self._receive, daemon=True).start()

    @property
    def offset(self) -> int:
        """Of the last item read, or the one that reading started after."""
        return self._opened.result() if self._last_read is None else self._last_read

    def read(self, timeout: float | None = None) -> StreamItem | None:
        """The next item. None if none comes in time, or the stream has been closed."""
        item = self._inbox.take(timeout)
        if item is not None:
            self._last_read = item.offset
        return item

    def commit(self, offset: int | None = None) -> Any:
        """Stores where this name resumes: after `offset`, or after the last item read."""
        if not self._request.name:
            raise InputError("a stream without a name has no position to commit")
        offset = self.offset if offset is None else checked_number("offset", offset)
        return self._send("Commit", pb.CommitRequest(name=self._request.name, offset=offset or 0))

    def new_version(self, version: int | None = None) -> Any:
        """Releases the throttle: at once, or when the model server has `version`, and then once."""
        version = checked_number("version", version)
        request = pb.NewVersionRequest(name=self._request.name, version=version, offset=self.offset)
        return self._send("NewVersion", request)

    def close(self) -> None:
        """Commits nothing. From another thread, it ends a loop that is waiting for an item."""
        self._inbox.end()
        self._channel.close()

    def __enter__(self) -> Self:
        self._opened.result()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> StreamItem:
        if (item := self.read()) is None:
            raise StopIteration
        return item

    async def __aenter__(self) -> Self:
        await asyncio.shield(asyncio.wrap_future(self._opened))
        return self.__aiter__()

    async def __aexit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        try:
            if error_type is None:
                await asyncio.gather(*map(asyncio.wrap_future, self._sent))
        finally:
            self.close()

    def __aiter__(self) -> Self:
        self._sender = self._sender or ThreadPoolExecutor(1)
        return self

    async def __anext__(self) -> StreamItem:
        while (item := self.read(timeout=0)) is None:
            if self._channel.closed.is_set():
                raise StopAsyncIteration
            await self._inbox.wait_until_ready()
        return item

    def _send(self, method: str, request: Message) -> "asyncio.Future[None] | None":
        def call() -> None:
            self._channel.call(f"Stream/{method}", request, pb.Done)

        if self._sender is None or not _is_on_event_loop():
            call()
            return None
        self._sent = [sent for sent in self._sent if not sent.done()]
        self._sent.append(self._sender.submit(call))
        return asyncio.wrap_future(self._sent[-1])

    def _receive(self) -> None:
        try:
            while True:
                self._channel.patiently(self._follow)
        except Exception as error:
            self._inbox.end(error)
            self._channel.close()
            if not self._opened.done():
                self._opened.set_exception(error)

    def _follow(self) -> None:
        """Keeps the request at the last item received, for the next connection to go on from."""
        request = self._request
        for reply in self._channel.stream("Stream/Read", request, pb.ReadReply):
            if reply.items:
                request.offset = reply.items[-1].offset
                self._inbox.put(map(item_from_proto, reply.items))
            elif not self._opened.done():
                request.run_id, request.offset = reply.run_id, reply.start_offset
                self._opened.set_result(reply.start_offset)


def _is_on_event_loop() -> bool:
    try:
        return asyncio.get_running_loop() is not None
    except RuntimeError:
        return False
