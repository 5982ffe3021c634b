"""Workers as Ray actors.

The messages are pickled, so they get no port of their own. Their bytes travel in the actor's
calls, which only those can make who may already run any code on the cluster.
"""

import asyncio
import contextlib
import logging
import os
import socket
import threading
from collections.abc import Iterator
from typing import Any
from unittest import mock

import ray
from ray._private import ray_constants
from ray._private.node import Node
from ray.exceptions import AuthenticationError

from diplo_gen.base.errors import InputError
from diplo_gen.base.processes import count_cores, tune_memory
from diplo_gen.base.tasks import run_until_first_ends
from diplo_gen.config.values import checked_address
from diplo_gen.generator.pools import Pool, WorkerHandle
from diplo_gen.generator.worker import work_through
from diplo_gen.generator.worker_messages import BUFFER_BYTES

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 5.0
_SECONDS_TO_FIND_A_CPU = 20.0  # before the log says that there is none
_MOST_WORKERS = 1024


@contextlib.contextmanager
def joined_cluster(address: str) -> Iterator[None]:
    """A program that has joined a cluster itself stays in it."""
    if ray.is_initialized():
        yield
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        if address not in ("auto", "local"):
            # Ray itself would try for minutes.
            host, _, port = checked_address(address).rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        if address == "local" or (address, os.environ.get("RAY_ADDRESS")) == ("auto", "local"):
            _start_on_loopback()
        else:
            ray.init(address, logging_level=logging.ERROR)
    except AuthenticationError as error:
        raise InputError(f"cannot join the Ray cluster at ray_address {address}: {error}") from None
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"cannot join the Ray cluster at ray_address {address}: {error} (start one with "
            "`ray start --head`, or give --ray-address local)"
        ) from None
    try:
        yield
    finally:
        ray.shutdown()


def _start_on_loopback() -> None:
    """Ray has no option for this, so it is patched while it starts. setup.cfg pins its release."""
    with (
        # Otherwise it finds this machine's outward address, and listens there.
        mock.patch.dict(os.environ, {ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with statistics off, this process calls the metadata addresses of three clouds.
        mock.patch.object(Node, "start_api_server", autospec=True) as start_api_server,
    ):
        start_api_server.side_effect = lambda node, **_: setattr(node, "_webui_url", None)
        ray.init(
            "local",
            num_cpus=count_cores(),
            resources={"TPU": 0},  # It would ask Google's metadata address about any that it found.
            include_dashboard=False,
            logging_level=logging.ERROR,
        )


class RayPool(Pool):
    """Each worker takes one of the cluster's CPUs. The generator, not Ray, replaces a lost one."""

    most_in_flight = 32
    gather_seconds = 0.1

    def __init__(self) -> None:
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        here = ray.util.get_node_ip_address()
        self.spans_machines = any(node["NodeManagerAddress"] != here for node in nodes)
        self._nb_cores = int(sum(node["Resources"]["CPU"] for node in nodes))
        options = {"num_cpus": 1, "max_concurrency": 2, "scheduling_strategy": "SPREAD"}
        self._actor_class = ray.remote(**options)(RayWorker)

    @property
    def nb_cores(self) -> int:
        return min(max(1, self._nb_cores), _MOST_WORKERS)

    def start_worker(self, address: str) -> WorkerHandle:
        return _RayLink(self._actor_class.remote(), address)


class RayWorker:
    """The actor. One `put` and one `take` may run at a time, and either may block."""

    def __init__(self) -> None:
        tune_memory()
        self._connection, workers_end = socket.socketpair()
        playing = work_through(workers_end)
        threading.Thread(target=asyncio.run, args=(playing,), daemon=True).start()

    def put(self, data: bytes) -> None:
        self._connection.sendall(data)

    def take(self) -> bytes:
        """Nothing once the worker has ended."""
        return self._connection.recv(BUFFER_BYTES)


class _RayLink(WorkerHandle):
    """Stands at the generator's socket in the place of a worker."""

    def __init__(self, actor: Any, address: str) -> None:
        self._actor = actor
        self._has_started = False
        self._task = asyncio.create_task(self._run(address))

    def has_started(self) -> bool:
        return self._has_started

    def has_exited(self) -> bool:
        return self._task.done()

    def stop(self) -> None:
        self._task.cancel()
        ray.kill(self._actor)

    async def _run(self, address: str) -> None:
        try:
            await self._wait_for_start()
            reader, writer = await asyncio.open_unix_connection(address, limit=BUFFER_BYTES)
            with contextlib.closing(writer):
                await run_until_first_ends(self._carry_out(reader), self._carry_in(writer))
        except (ray.exceptions.RayError, ConnectionError, FileNotFoundError) as error:
            if not self._has_started:  # Such as on a machine without diplo-gen.
                log.warning("Ray could not start a worker: %s", error)

    async def _wait_for_start(self) -> None:
        loop = asyncio.get_running_loop()
        warning = loop.call_later(
            _SECONDS_TO_FIND_A_CPU, log.warning, "a worker waits for a free CPU in the Ray cluster"
        )
        try:
            await self._actor.put.remote(b"")
        finally:
            warning.cancel()
        self._has_started = True

    async def _carry_out(self, reader: asyncio.StreamReader) -> None:
        while data := await reader.read(BUFFER_BYTES):
            await self._actor.put.remote(data)

    async def _carry_in(self, writer: asyncio.StreamWriter) -> None:
        while data := await self._actor.take.remote():
            writer.write(data)
            await writer.drain()
