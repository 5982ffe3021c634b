"""Generates without end, throttled by a learner."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from diplo_gen.config.errors import InputError, RunError
from diplo_gen.generator.history import keep_history
from diplo_gen.generator.job import Job, Stage, stage_job
from diplo_gen.generator.pools import Pool, make_pool
from diplo_gen.generator.settings import settle_hparams
from diplo_gen.generator.sizing import size_for_serving
from diplo_gen.generator.tasks import on_stop_signal, run_until_first_ends
from diplo_gen.inference.client import ServingClient
from diplo_gen.protos.listening import EXCLUSIVE_PORT, check_port, listen
from diplo_gen.server.access import MAX_MESSAGE_BYTES, Access
from diplo_gen.server.environment_service import EnvironmentService, GameLimits
from diplo_gen.server.hub import Hub
from diplo_gen.server.routes import make_application, start_http
from diplo_gen.server.services import make_handlers
from diplo_gen.server.status import learner_figures
from diplo_gen.store.run_folder import RunFolder

log = logging.getLogger(__name__)

_MODEL_POLL_SECONDS = 0.2
_REPEAT_SECONDS = 60.0
_GRPC_OPTIONS = (
    EXCLUSIVE_PORT,
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Both ends notice a machine that has gone without a word.
    ("grpc.keepalive_time_ms", 60_000),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
)


class Ports(NamedTuple):
    grpc: int
    http: int


def serve(
    path: Path,
    given_hparams: Mapping[str, Any],
    access: Access,
    ports: Ports,
    limits: GameLimits,
    on_listening: Callable[[Ports], object],
) -> None:
    """Returns on Ctrl-C or SIGTERM. A port of 0 becomes a free one."""
    if ports.grpc == ports.http != 0:
        raise InputError("--port and --http-port must differ")
    with RunFolder(path, is_durable=True) as folder:
        for port in ports:
            check_port(access.host, port)
        hparams = settle_hparams(folder, given_hparams)
        with (
            make_pool(hparams) as pool,
            stage_job(
                Job(
                    folder.manifest.id, size_for_serving(hparams, pool.nb_cores), folder=folder.path
                )
            ) as stage,
        ):
            folder.update_manifest(hparams=hparams.model_dump())
            asyncio.run(_serve(folder, stage, pool, access, ports, limits, on_listening))


async def _serve(
    folder: RunFolder,
    stage: Stage,
    pool: Pool,
    access: Access,
    ports: Ports,
    limits: GameLimits,
    on_listening: Callable[[Ports], object],
) -> None:
    hub = Hub(folder, stage, pool)
    environment = EnvironmentService(stage, limits, lambda: hub.generator.version)
    on_stop_signal(lambda _: hub.generator.stop())

    async def keep_listening() -> None:
        # Only now is it known that play can start, and a mistake would have been the one line.
        await hub.generator.has_begun.wait()
        async with _listening(hub, environment, access, ports) as bound:
            on_listening(bound)
            await run_until_first_ends(_keep_logging(hub), asyncio.wait_for(hub.failure, None))

    duties = [hub.generator.run(), hub.keep_committing(hub.publish), keep_listening()]
    duties.append(keep_history(folder, hub.generator, lambda: learner_figures(hub)))
    duties += [_keep_polling(hub, ServingClient(model)) for model in hub.models]
    await run_until_first_ends(*duties)


@contextlib.asynccontextmanager
async def _listening(
    hub: Hub, environment: EnvironmentService, access: Access, ports: Ports
) -> AsyncIterator[Ports]:
    credentials = None
    if access.tls_cert and access.tls_key:
        pair = access.tls_key.read_bytes(), access.tls_cert.read_bytes()
        credentials = grpc.ssl_server_credentials([pair])
    rpc = grpc.aio.server(handlers=make_handlers(hub, access, environment), options=_GRPC_OPTIONS)
    grpc_port = listen(rpc, access.host, ports.grpc, credentials)
    http, http_port = start_http(make_application(hub, access), access, ports.http)
    await rpc.start()
    try:
        yield Ports(grpc_port, http_port)
    finally:
        http.stop()
        await rpc.stop(grace=None)


async def _keep_polling(hub: Hub, client: ServingClient) -> None:
    try:
        while True:
            try:
                versions = await client.get_available_versions()
            except RunError:
                versions = []  # The workers report a server that is away.
            if versions:
                hub.note_server(client.endpoint.address, max(versions))
            await asyncio.sleep(_MODEL_POLL_SECONDS)
    finally:
        await client.close()


async def _keep_logging(hub: Hub) -> None:
    """Says who waits for whom, each sentence at most once a minute."""
    next_times: dict[str, float] = {}
    while True:
        await asyncio.sleep(1)
        sentence, totals = hub.waiting_for(), hub.folder.committed
        if time.monotonic() >= next_times.get(sentence, 0):
            next_times[sentence] = time.monotonic() + _REPEAT_SECONDS
            figures = totals.games, totals.transitions, hub.throttle.version, hub.lag.last
            log.info("%s [%d games, %d transitions, version %d, lag %d]", sentence, *figures)
