"""Generates without end, throttled by a learner."""

import asyncio
import contextlib
import logging
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import grpc
from tornado.web import Application

from diplo_gen.base.access import MAX_MESSAGE_BYTES, Access
from diplo_gen.base.errors import InputError
from diplo_gen.base.ports import EXCLUSIVE_PORT, check_port, host_and_port, listen
from diplo_gen.base.processes import allow_more_files
from diplo_gen.base.tasks import on_stop_signal, run_until_first_ends
from diplo_gen.base.wording import counted
from diplo_gen.data.store.changes import store_hparams
from diplo_gen.data.store.run_folder import RunFolder
from diplo_gen.generator.folder_output import keep_history
from diplo_gen.generator.generator import Generator
from diplo_gen.generator.prepared_run import PreparedRun, prepare_run
from diplo_gen.generator.repeatable_generator import RepeatableGenerator
from diplo_gen.generator.run_spec import RunSpec
from diplo_gen.generator.sizing import Purpose
from diplo_gen.server.environment_service import GameLimits
from diplo_gen.server.services import make_server
from diplo_gen.server.state import ServerState
from diplo_gen.server.status import (
    find_stall,
    learner_figures,
    learners_pace,
    status_of,
    waiting_for,
)
from diplo_gen.server.steering import settle_for_serving
from diplo_gen.watch.web.application import make_site, start_http

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 60.0
_GRPC_OPTIONS = (
    EXCLUSIVE_PORT,
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # A learner whose machine has gone without a word must give its name up before it is started
    # elsewhere. A client whose threads are all busy may take 5 s to answer.
    ("grpc.keepalive_time_ms", 2_000),
    ("grpc.keepalive_timeout_ms", 8_000),
    ("grpc.http2.ping_timeout_ms", 8_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    # A connection that never speaks, or has no call, gives its place up.
    ("grpc.server_handshake_timeout_ms", 10_000),
    ("grpc.max_connection_idle_ms", 60_000),
)


class Ports(NamedTuple):
    grpc: int
    http: int
    may_move_http: bool = False  # to a free port, if that one is in use
    loopback: int | None = None  # gRPC again, on 127.0.0.1 and without TLS, behind the same token

    def addresses(self, host: str) -> tuple[str, str]:
        return host_and_port(host, self.grpc), host_and_port(host, self.http)

    def check(self, host: str) -> None:
        check_port(host, self.grpc, " (see --port)")
        if not self.may_move_http:
            check_port(host, self.http, " (see --http-port)")


def serve(
    path: Path,
    given_hparams: Mapping[str, Any],
    access: Access,
    ports: Ports,
    limits: GameLimits,
    on_listening: Callable[[Ports], object],
    purpose: Purpose = "stream",
) -> None:
    """Returns on Ctrl-C or SIGTERM. A port of 0 becomes a free one."""
    if ports.grpc == ports.http != 0:
        raise InputError("--port and --http-port must differ")
    with RunFolder(path, is_durable=True) as folder:
        ports.check(access.host)
        hparams, started_with = settle_for_serving(folder, given_hparams)
        spec, has_played = RunSpec(folder.manifest.id, hparams), folder.committed.offset > 0
        with prepare_run(spec, purpose, folder=folder, has_played=has_played) as run:
            store_hparams(folder, hparams.model_dump(), "restart", started_with=started_with)
            command = "train" if purpose == "training" else "serve"
            asyncio.run(_serve(folder, run, access, ports, limits, on_listening, command))


async def _serve(
    folder: RunFolder,
    run: PreparedRun,
    access: Access,
    ports: Ports,
    limits: GameLimits,
    on_listening: Callable[[Ports], object],
    command: str,
) -> None:
    state = ServerState(folder, run.spec.hparams, run.versions, run.sizes)
    generator = (
        RepeatableGenerator(run, state, state.throttle, state.rota)
        if state.rota
        else Generator(run, state, state.throttle)
    )
    state.on_change = generator.steer
    # Each connection is an open file, and the folder and the workers must never lack one.
    most = ("grpc.max_allowed_incoming_connections", min(4096, allow_more_files() // 3))
    rpc = make_server(state, run, access, limits, (*_GRPC_OPTIONS, most))
    on_stop_signal(lambda _: generator.stop())

    async def keep_listening() -> None:
        # Only now is it known that play can start, and a mistake would have been the one line.
        await generator.has_begun.wait()
        site = make_site(
            folder.path,
            access,
            lambda: status_of(state, generator, run.sizes) | {"command": command},
        )
        async with _listening(rpc, site, access, ports) as bound:
            on_listening(bound)
            await run_until_first_ends(
                _keep_reporting(state, generator), asyncio.wait_for(state.failure, None)
            )

    duties = [generator.run(), state.keep_committing(), keep_listening()]
    duties.append(keep_history(folder, generator, lambda: learner_figures(state)))
    await run_until_first_ends(*duties)


@contextlib.asynccontextmanager
async def _listening(
    rpc: grpc.aio.Server, site: Application, access: Access, ports: Ports
) -> AsyncIterator[Ports]:
    grpc_port = listen(rpc, access, ports.grpc)
    loopback = None if ports.loopback is None else listen(rpc, Access(), ports.loopback)
    try:
        http, http_port = start_http(site, access, ports.http)
    except (InputError, OSError):
        if not ports.may_move_http:
            raise
        http, http_port = start_http(site, access, 0)
    await rpc.start()
    try:
        yield Ports(grpc_port, http_port, loopback=loopback)
    finally:
        http.stop()
        await rpc.stop(grace=None)


async def _keep_reporting(state: ServerState, generator: Generator) -> None:
    """Checks the folder while idle, and logs who waits for whom, each sentence once a minute."""
    next_times: dict[str, float] = {}
    while True:
        await asyncio.sleep(1)
        state.settle()
        sentence, totals = waiting_for(state, generator), state.folder.committed
        kind = re.sub(r"\d+", "", sentence)
        if time.monotonic() >= next_times.get(kind, 0):
            now = time.monotonic()
            next_times = {it: then for it, then in next_times.items() if then > now}
            next_times[kind] = now + _REPEAT_SECONDS
            pace = learners_pace(state)
            figures = (
                counted(totals.games, "game"),
                counted(totals.transitions, "transition"),
                pace["version"],
                # A learner that outruns its model server reads older games than are stored.
                max(pace["policy_lag"], pace["read_lag"]),
            )
            level = logging.WARNING if find_stall(state, generator) else logging.INFO
            log.log(level, "%s [%s, %s, version %d, lag %d]", sentence, *figures)
