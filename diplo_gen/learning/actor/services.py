"""An agent's side of the replay and environment services."""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any

import grpc

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.client.channel import BusyError, Channel, Reply, Request
from diplo_gen.engine.game import Game, core_of
from diplo_gen.play.starts.requests import GameRequest
from diplo_gen.protos import environment_pb2 as pb
from diplo_gen.protos.environment_pb2_grpc import EnvironmentStub
from diplo_gen.protos.game_pb2 import StringList
from diplo_gen.protos.stream_pb2 import SettingsRequest
from diplo_gen.protos.stream_pb2_grpc import ReplayStub

log = logging.getLogger(__name__)

_CONNECT_SECONDS = 3.0
_FIRST_BACKOFF = 0.1
_LONGEST_BACKOFF = 5.0


def connect(address: str, token: str | None, tls_ca: Path | None) -> Channel:
    return Channel(address, token, tls_ca, _CONNECT_SECONDS)


def get_hparams(channel: Channel, service: ReplayStub | EnvironmentStub) -> dict[str, Any]:
    """The server's. Raises InputError within seconds if it does not answer."""
    try:
        reply = channel.call(service.Settings, SettingsRequest(), _CONNECT_SECONDS)
    except RunError as error:  # It is some other gRPC server.
        raise InputError(f"diplo-gen serve is not what answers at {error}") from None
    hparams: dict[str, Any] = json.loads(reply.hparams)
    return hparams


async def call_when_free(
    channel: Channel, method: "grpc.UnaryUnaryMultiCallable[Request, Reply]", request: Request
) -> Reply:
    """Waits out a server that is away or has no room. Each call is safe to make twice."""
    backoff = _FIRST_BACKOFF
    while True:
        try:
            return await asyncio.to_thread(channel.call, method, request)
        except BusyError as error:
            if backoff == _FIRST_BACKOFF:
                log.warning("%s; trying again until it has room", error)
        await asyncio.sleep(backoff)
        backoff = min(2 * backoff, _LONGEST_BACKOFF)


class RemoteGame:
    """An Environment in which the server has the last word on each position, and on the end."""

    def __init__(self, channel: Channel, game_id: str) -> None:
        self._channel = channel
        self._game_id = game_id
        self._phase_ix = 0

    def reset(self, game: Game) -> None:
        """The start has come with the reply to `Open`."""

    async def step(self, game: Game, orders: Mapping[str, list[str]]) -> str | None:
        request = pb.OrdersRequest(
            game_id=self._game_id,
            phase_ix=self._phase_ix,
            orders={power: StringList(value=own) for power, own in orders.items()},
        )
        seen = await call_when_free(self._channel, self._channel.environment.GiveOrders, request)
        self._phase_ix = seen.phase_ix
        if not seen.done_reason:
            core_of(game).set_state_bytes(seen.state.SerializeToString())
        return seen.done_reason or None


@contextlib.asynccontextmanager
async def open_remote_game(
    channel: Channel, game_id: str, seed: int, game_number: int
) -> AsyncIterator[tuple[GameRequest, RemoteGame]]:
    request = pb.OpenRequest(game_id=game_id, seed=seed, game_number=game_number)
    reply = await call_when_free(channel, channel.environment.Open, request)
    state, powers = reply.observation.state.SerializeToString(), tuple(reply.assigned_powers)
    asked = GameRequest(
        game_number,
        powers,
        state,
        reply.start_source,
        reply.start_version,
        previous_movement=reply.previous_movement.SerializeToString(),
        start_strategy=reply.start_strategy,
    )
    try:
        yield asked, RemoteGame(channel, game_id)
    finally:
        handle = pb.GameHandle(game_id=game_id)  # If this call is lost, the game expires.
        await asyncio.to_thread(channel.notify, channel.environment.Close, handle)
