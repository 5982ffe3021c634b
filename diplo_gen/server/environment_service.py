"""The Environment service of environment.proto."""

import asyncio
import copy
import time
from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple

import grpc

from diplo_gen.base.errors import InputError
from diplo_gen.base.wording import counted
from diplo_gen.config.hparams import HParams, power_named
from diplo_gen.data.game_files.checks import LONGEST_ID
from diplo_gen.engine.game import Game, core_of, wrap_game
from diplo_gen.engine.maps import load_map
from diplo_gen.generator.prepared_run import PreparedRun
from diplo_gen.generator.throttle import Throttle
from diplo_gen.play.episode.setup import (
    Environment,
    reset_environment,
    start_trajectory,
    step_environment,
)
from diplo_gen.play.starts.requests import GameRequest
from diplo_gen.protos import environment_pb2 as pb
from diplo_gen.protos.environment_pb2_grpc import EnvironmentServicer
from diplo_gen.protos.game_pb2 import PhaseHistory, State, StringList
from diplo_gen.protos.stream_pb2 import Done, SettingsReply, SettingsRequest
from diplo_gen.server.replay_service import ReplayService
from diplo_gen.server.state import CallRefusedError

MOST_ORDERS = 100  # of one power
LONGEST_ORDER = 100


class GameLimits(NamedTuple):
    most_open: int = 1024
    idle_seconds: float = 600  # after which a game counts as abandoned


class _OpenGame:
    def __init__(
        self, hparams: HParams, seed: int, asked: GameRequest, start: Game, own: Environment | None
    ) -> None:
        self.seed, self.asked, self._environment = seed, asked, own
        self._map = load_map(hparams.map)
        self._trajectory = start_trajectory(start, hparams, seed, asked.game_number, {})
        self.game = wrap_game(self._map, self._trajectory.game())
        self._dropped: dict[str, list[str]] = {}
        self.used_at = 0.0
        self.lock = asyncio.Lock()  # A call may be made again while an environment still waits.

    def observe(self) -> pb.Observation:
        return pb.Observation(
            phase_ix=self._trajectory.nb_phases(),
            state=State.FromString(core_of(self.game).state_bytes(True)),
            done_reason=self._trajectory.done_reason(),
            dropped_orders=_as_lists(self._dropped),
        )

    async def play(self, phase_ix: int, orders: Mapping[str, StringList]) -> None:
        due = self._trajectory.nb_phases()
        if due and phase_ix == due - 1:
            return
        if phase_ix != due:
            raise InputError(f"the orders are for phase {phase_ix}, but the game is in phase {due}")
        if self._trajectory.done_reason():
            raise InputError("the game is over")
        # Tried on a copy, so that a mistake changes nothing and no stray text is kept.
        trial, dropped = copy.copy(self.game), {}
        for name, own in orders.items():
            power = power_named(name[:LONGEST_ORDER], self._map.powers)
            if len(own.value) > MOST_ORDERS or any(len(o) > LONGEST_ORDER for o in own.value):
                raise InputError(
                    f"a power may give {MOST_ORDERS} orders of {LONGEST_ORDER} characters at most"
                )
            dropped[power] = trial.set_orders(power, list(own.value))
        for power in dropped:
            self._trajectory.give(power, trial.get_orders(power), ())
        self._trajectory.play(1)
        self._dropped = dropped
        if self._environment:
            await step_environment(self._environment, self._trajectory, self._map)


def _as_lists(by_key: Mapping[str, list[str]]) -> dict[str, StringList]:
    return {key: StringList(value=own) for key, own in by_key.items() if own}


class EnvironmentService(EnvironmentServicer):
    """Owns the games that outside actors have open, in memory only: a restart loses them.

    gRPC calls it on the server's event loop, and only the run's own environment may wait. A
    refused call changes nothing.
    """

    def __init__(
        self, run: PreparedRun, limits: GameLimits, throttle: Throttle, replay: ReplayService
    ) -> None:
        self._replay = replay
        self._run, self._limits, self._throttle = run, limits, throttle
        self._games: OrderedDict[str, _OpenGame] = OrderedDict()  # the longest idle first

    async def Settings(self, request: SettingsRequest, context: object) -> SettingsReply:
        return await self._replay.Settings(request, context)

    async def Open(self, request: pb.OpenRequest, context: object) -> pb.OpenReply:
        if not 0 < len(request.game_id) <= LONGEST_ID:
            raise InputError(f"a game's id should have 1 to {LONGEST_ID} characters")
        self._expire()
        if request.game_id not in self._games:
            if len(self._games) >= self._limits.most_open:
                limit = counted(len(self._games), "open game")
                reason = f"the limit of {limit} is reached (see --max-open-games)"
                raise CallRefusedError(grpc.StatusCode.RESOURCE_EXHAUSTED, reason)
            started = await self._start(request.seed, request.game_number)
            self._games.setdefault(request.game_id, started)
        game = self._touch(request.game_id)
        if (game.seed, game.asked.game_number) != (request.seed, request.game_number):
            raise InputError("another game with this id is open")
        past = core_of(game.game).last_movement_bytes()
        return pb.OpenReply(
            observation=game.observe(),
            assigned_powers=game.asked.powers,
            start_source=game.asked.start_source,
            start_version=game.asked.start_version,
            start_strategy=game.asked.start_strategy,
            previous_movement=PhaseHistory.FromString(past) if past else None,
        )

    async def Observe(self, handle: pb.GameHandle, context: object) -> pb.Observation:
        found = self._find(handle.game_id)
        observation = found.observe()
        if not observation.done_reason:
            choices = pb.Observation(
                possible_orders=_as_lists(found.game.get_all_possible_orders()),
                orderable_locations=_as_lists(found.game.get_orderable_locations()),
            )
            observation.MergeFrom(choices)
        return observation

    async def GiveOrders(self, request: pb.OrdersRequest, context: object) -> pb.Observation:
        game = self._find(request.game_id)
        async with game.lock:
            await game.play(request.phase_ix, request.orders)
            return game.observe()

    async def Close(self, handle: pb.GameHandle, context: object) -> Done:
        self._games.pop(handle.game_id, None)
        return Done()

    async def _start(self, seed: int, number: int) -> _OpenGame:
        setup = self._run.setup
        asked = self._run.starts.request(seed, number, self._throttle.counters.version)
        start = asked.start(setup.hparams)
        environment = setup.env_constructor(setup.hparams) if setup.env_constructor else None
        if environment:
            await reset_environment(environment, start)
        return _OpenGame(setup.hparams, seed, asked, start, environment)

    def _find(self, game_id: str) -> _OpenGame:
        self._expire()
        if game_id not in self._games:
            reason = (
                f"the game {game_id!r:.210} is not open: it was closed, was idle for "
                f"{self._limits.idle_seconds:g} s, or the server has restarted"
            )
            raise CallRefusedError(grpc.StatusCode.NOT_FOUND, reason)
        return self._touch(game_id)

    def _touch(self, game_id: str) -> _OpenGame:
        self._games.move_to_end(game_id)
        self._games[game_id].used_at = time.monotonic()
        return self._games[game_id]

    def _expire(self) -> None:
        oldest_kept = time.monotonic() - self._limits.idle_seconds
        while self._games and next(iter(self._games.values())).used_at < oldest_kept:
            self._games.popitem(last=False)
