"""The messages between the generator and a worker, and the connection that carries them.

They are pickled, so the connection is a Unix socket in a folder that only this user can enter.
"""

import asyncio
import contextlib
import pickle
import socket
import struct
from typing import NamedTuple

from diplo_gen.selfplay.table import Ticket
from diplo_gen.store.item import Item

# Above the size of most items, so that one is read in one piece.
BUFFER_BYTES = 1 << 20
_LENGTH = struct.Struct("!I")


class Begin(NamedTuple):
    job: bytes  # cloudpickled, to be loaded once the import path is in place
    import_path: list[str]
    window: int  # the most items that may be on their way
    gather_seconds: float  # that an item may wait for others to travel with


class Play(NamedTuple):
    """Replaces an earlier attempt at the same game."""

    ticket: Ticket
    attempt: int


class SetPaused(NamedTuple):
    is_paused: bool


class Received(NamedTuple):
    """Makes room for more items."""

    nb_items: int


class Pulse(NamedTuple):
    """The worker is alive. Its first pulse says that it is ready."""

    model_version: int
    # Since the last pulse:
    nb_batches: int
    nb_boards: int
    queue_seconds: float
    model_seconds: float
    cpu_seconds: float


class Delivery(NamedTuple):
    item: Item
    attempt: int


class Failure(NamedTuple):
    is_users_mistake: bool
    message: str
    traceback: str


Message = Begin | Play | SetPaused | Received | Pulse | Delivery | Failure


class Link:
    """Messages that are sent together arrive together: waking the other side costs the most."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        connection = writer.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)

    def send(self, *messages: Message) -> None:
        """Never blocks. The window keeps what is buffered small."""
        if messages and not self._writer.is_closing():
            payload = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL)
            self._writer.write(_LENGTH.pack(len(payload)) + payload)

    async def receive(self) -> tuple[Message, ...]:
        """Nothing once the other side is gone."""
        try:
            (length,) = _LENGTH.unpack(await self._reader.readexactly(_LENGTH.size))
            messages: tuple[Message, ...] = pickle.loads(await self._reader.readexactly(length))
        except (asyncio.IncompleteReadError, ConnectionError):
            return ()
        return messages

    def close(self) -> None:
        # Closing alone would not reach the other side while a fork of this process lives.
        with contextlib.suppress(OSError):
            self._writer.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        self._writer.transport.abort()
