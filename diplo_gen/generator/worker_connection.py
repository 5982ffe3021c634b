"""The generator's hold on one worker."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from diplo_gen.base.files import scratch_folder
from diplo_gen.generator.pools import Pool, WorkerHandle
from diplo_gen.generator.worker_messages import Message, MessageSocket

_CHECK_SECONDS = 0.5
_START_SECONDS = 300.0  # A user's player may have much to load.


class WorkerConnection:
    """Owns the socket to one worker, and a task that watches for its death or its silence.

    The generator calls it. Only `receive` and `wait_until_connected` wait, and both return once the
    worker is lost. `fate` then says how.
    """

    def __init__(self, handle: WorkerHandle, timeout: float) -> None:
        self._handle = handle
        self._timeout = timeout
        self._link: MessageSocket | None = None
        self._settled = asyncio.Event()  # connected, or lost before that
        self._is_listening = True
        self._checks_left = _START_SECONDS / _CHECK_SECONDS
        self.fate = "died"

    async def wait_until_connected(self) -> bool:
        await self._settled.wait()
        return self._link is not None

    def send(self, *messages: Message) -> None:
        if self._link:
            self._link.send(*messages)

    async def receive(self) -> tuple[Message, ...]:
        """Nothing once the worker has died, or has been silent for too long."""
        if self._link is None:
            return ()
        self._is_listening = True
        messages = await self._link.receive()
        self._is_listening = False
        self._checks_left = self._timeout / _CHECK_SECONDS
        return messages

    def _on_connect(self, link: MessageSocket) -> None:
        self._link = link
        self._settled.set()

    async def _watch(self) -> None:
        """Counts checks, not seconds, so that a suspended machine loses no worker."""
        while self._checks_left >= 0 and not self._handle.has_exited():
            await asyncio.sleep(_CHECK_SECONDS)
            self._checks_left -= self._is_listening and self._handle.has_started()
        if self._checks_left < 0:
            self.fate = f"hung for {self._timeout:g} s (see worker_timeout)"
        self._close()

    def _close(self) -> None:
        if self._link:
            self._link.close()
        self._settled.set()


@contextlib.asynccontextmanager
async def start_worker(pool: Pool, timeout: float) -> AsyncIterator[WorkerConnection]:
    """On leaving, the worker is gone and nothing more of its can arrive."""

    def on_connect(link: MessageSocket) -> None:
        rendezvous.close()  # From now on, nothing depends on the temporary folder.
        connection._on_connect(link)

    with contextlib.ExitStack() as stack:
        rendezvous = stack.enter_context(contextlib.ExitStack())
        address = rendezvous.enter_context(scratch_folder()) / "socket"
        loop = asyncio.get_running_loop()
        listener = await loop.create_unix_server(lambda: MessageSocket(on_connect), address)
        rendezvous.callback(listener.close)
        handle = pool.start_worker(str(address))
        stack.callback(handle.stop)
        connection = WorkerConnection(handle, timeout)
        stack.callback(connection._close)
        stack.callback(asyncio.create_task(connection._watch()).cancel)
        yield connection
