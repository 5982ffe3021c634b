"""The messages between the generator and a worker, and the connection that carries them.

They are pickled, so the connection is a Unix socket in a folder that only this user can enter.
"""

import asyncio
import contextlib
import pickle
import socket
import struct
from collections.abc import Callable
from typing import NamedTuple, cast

from diplo_gen.data.store.item import Item
from diplo_gen.models.inference.batcher import BatchCounts
from diplo_gen.models.inference.pins import Pins, Trouble
from diplo_gen.play.analysing.reanalysis import ReanalysisRequest
from diplo_gen.play.episode.setup import Cuts
from diplo_gen.play.starts.requests import GameRequest

# Above the size of most items, so that one is read in one piece.
BUFFER_BYTES = 1 << 20
_LENGTH = struct.Struct("!I")

Request = GameRequest | ReanalysisRequest


class Begin(NamedTuple):
    spec: bytes  # a cloudpickled RunSpec, to be loaded once the import path is in place
    import_path: list[str]
    is_patient: bool  # A bad answer is reported, and its games wait for another version.
    cuts: Cuts
    most_in_flight: int  # the most items that may be on their way
    gather_seconds: float  # that an item may wait for others to travel with


class Play(NamedTuple):
    """Replaces an earlier attempt at the same game."""

    request: Request
    attempt: int


class PlayOn(NamedTuple):
    """For a game that waits at a cut: it plays to the next."""

    game_number: int


class SetPins(NamedTuple):
    """It comes before the first game."""

    pins: Pins


class SetPaused(NamedTuple):
    is_paused: bool


class Received(NamedTuple):
    """Makes room for more items."""

    nb_items: int


class Pulse(NamedTuple):
    """The worker is alive. Its first pulse says that it is ready."""

    nb_pauses: int  # the orders to pause that it has obeyed
    troubles: list[Trouble]
    # Since the last pulse:
    has_moved: bool  # whether any game has got to another phase
    counts: BatchCounts
    cpu_seconds: float


class Delivery(NamedTuple):
    item: Item
    attempt: int


class Failure(NamedTuple):
    is_users_mistake: bool
    message: str
    traceback: str


Message = Begin | Play | PlayOn | SetPins | SetPaused | Received | Pulse | Delivery | Failure


class MessageSocket(asyncio.BufferedProtocol):
    """Messages that are sent together arrive together: waking the other side costs the most.

    Every game passes through here, so it reads into one buffer where a stream would copy thrice.
    """

    def __init__(self, on_connect: Callable[["MessageSocket"], object] = lambda link: None) -> None:
        self._on_connect = on_connect
        self._buffer = memoryview(bytearray(BUFFER_BYTES))
        self._nb_filled = 0
        self._arrived: asyncio.Queue[tuple[Message, ...]] = asyncio.Queue()
        self._is_lost = False

    def send(self, *messages: Message) -> None:
        """Never blocks. Few items are in flight, so little is buffered on either side."""
        if messages and not self._transport.is_closing():
            payload = pickle.dumps(messages, pickle.HIGHEST_PROTOCOL)
            self._transport.write(_LENGTH.pack(len(payload)) + payload)

    async def receive(self) -> tuple[Message, ...]:
        """Nothing once the other side is gone."""
        return () if self._is_lost and self._arrived.empty() else await self._arrived.get()

    def close(self) -> None:
        # Closing alone would not reach the other side while a fork of this process lives.
        with contextlib.suppress(OSError):
            self._transport.get_extra_info("socket").shutdown(socket.SHUT_RDWR)
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        connection = transport.get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
        self._on_connect(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._is_lost = True
        self._arrived.put_nowait(())

    def get_buffer(self, size_hint: int) -> memoryview:
        if self._nb_filled == len(self._buffer):
            self._buffer = memoryview(bytearray(self._buffer) * 2)
        return self._buffer[self._nb_filled :]

    def buffer_updated(self, nb_bytes: int) -> None:
        self._nb_filled += nb_bytes
        unread = self._buffer[: self._nb_filled]
        while len(unread) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(unread)[0]
            if len(unread) < end:
                break
            self._arrived.put_nowait(pickle.loads(unread[_LENGTH.size : end]))
            unread = unread[end:]
        if len(unread) < self._nb_filled:
            self._nb_filled = len(unread)
            self._buffer[: len(unread)] = unread
