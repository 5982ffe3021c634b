"""An agent's side of the replay and environment services."""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from google.protobuf.message import Message

from diplo_gen.base.errors import InputError, RunError
from diplo_gen.client.channel import BusyError, Channel
from diplo_gen.engine.game import Game, core_of
from diplo_gen.play.starts.requests import GameRequest
from diplo_gen.protos import environment_pb2 as pb
from diplo_gen.protos.game_pb2 import StringList
from diplo_gen.protos.stream_pb2 import SettingsReply, SettingsRequest

log = logging.getLogger(__name__)
M = TypeVar("M", bound=Message)

_CONNECT_SECONDS = 3.0
_LONGEST_BACKOFF = 5.0


class Service:
    """Calls wait out a server that is away or has no room. Each is safe to make twice."""

    def __init__(self, name: str, address: str, token: str | None, tls_ca: Path | None) -> None:
        self._name = name
        self._channel = Channel(address, token, tls_ca, _CONNECT_SECONDS)

    def get_hparams(self) -> dict[str, Any]:
        """The server's. Raises InputError within seconds if it does not answer."""
        method = f"{self._name}/Settings"
        try:
            reply = self._channel.call(method, SettingsRequest(), SettingsReply, _CONNECT_SECONDS)
        except RunError as error:  # It is some other gRPC server.
            raise InputError(f"diplo-gen serve is not what answers at {error}") from None
        hparams: dict[str, Any] = json.loads(reply.hparams)
        return hparams

    async def call(self, method: str, request: Message, reply_type: type[M]) -> M:
        method, backoff, has_warned = f"{self._name}/{method}", 0.1, False
        while True:
            try:
                return await asyncio.to_thread(self._channel.call, method, request, reply_type)
            except BusyError as error:
                if not has_warned:
                    log.warning("%s; trying again until it has room", error)
                has_warned = True
            await asyncio.sleep(backoff)
            backoff = min(2 * backoff, _LONGEST_BACKOFF)

    async def notify(self, method: str, request: Message) -> None:
        await asyncio.to_thread(self._channel.notify, f"{self._name}/{method}", request)

    def close(self) -> None:
        self._channel.close()


class RemoteGame:
    """An Environment in which the server has the last word on each position, and on the end."""

    def __init__(self, service: Service, game_id: str) -> None:
        self._service, self._game_id = service, game_id
        self._phase_ix = 0

    def reset(self, game: Game) -> None:
        """The start has come with the reply to `Open`."""

    async def step(self, game: Game, orders: Mapping[str, list[str]]) -> str | None:
        request = pb.OrdersRequest(
            game_id=self._game_id,
            phase_ix=self._phase_ix,
            orders={power: StringList(value=own) for power, own in orders.items()},
        )
        seen = await self._service.call("GiveOrders", request, pb.Observation)
        self._phase_ix = seen.phase_ix
        if not seen.done_reason:
            core_of(game).set_state_bytes(seen.state.SerializeToString())
        return seen.done_reason or None


@contextlib.asynccontextmanager
async def open_remote_game(
    service: Service, game_id: str, seed: int, game_number: int
) -> AsyncIterator[tuple[GameRequest, RemoteGame]]:
    request = pb.OpenRequest(game_id=game_id, seed=seed, game_number=game_number)
    reply = await service.call("Open", request, pb.OpenReply)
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
        yield asked, RemoteGame(service, game_id)
    finally:
        await service.notify("Close", pb.GameHandle(game_id=game_id))  # Or else it expires.
