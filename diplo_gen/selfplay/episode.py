"""Plays one game."""

import asyncio
import copy
import dataclasses
import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol, TypeVar

from diplo_gen.config.errors import GameError
from diplo_gen.engine import _core
from diplo_gen.engine.game import Game, core_of, wrap_game
from diplo_gen.engine.maps import load_map
from diplo_gen.inference.adapter import Decision, Evaluator, Query
from diplo_gen.inference.batcher import Batcher
from diplo_gen.inference.client import Endpoint
from diplo_gen.protos.codecs import inflate, zlib_to_proto
from diplo_gen.protos.game_pb2 import SavedGame
from diplo_gen.selfplay.cuts import CutSchedule, has_partials
from diplo_gen.selfplay.environment import Environment
from diplo_gen.selfplay.lineup import line_up
from diplo_gen.selfplay.model_seats import ModelSeats, give_decision
from diplo_gen.selfplay.players import BotPlayer, ModelPlayer, Orders, Player, Turn, is_search
from diplo_gen.selfplay.recorder import Recorder, make_header
from diplo_gen.selfplay.table import Table, Ticket
from diplo_gen.store.item import Item

T = TypeVar("T")


class Outlet(Protocol):
    """Where a game's items go, and what can hold the game back."""

    async def wait_for_turn(self) -> None:
        """Awaited before each phase, or each stretch of phases among bots."""

    async def deliver(self, make_item: Callable[[], Item]) -> None:
        """Waits for room, and only then makes the item."""


async def play_game(
    table: Table, ticket: Ticket, batchers: Mapping[Endpoint, Batcher], outlet: Outlet
) -> None:
    """Raises InputError for a start that cannot be played, and GameError for anything later."""
    first = zlib_to_proto(ticket.delivered[0], SavedGame) if ticket.delivered else SavedGame()
    if ticket.delivered:
        ticket = _as_first_played(ticket, first)
    table, models = line_up(table, ticket, batchers, first.players)
    start = Game(table.hparams.map)
    if ticket.state is not None:
        core_of(start).set_state_bytes(ticket.state)
    environment = table.env_constructor(table.hparams) if table.env_constructor else None
    if environment:
        await _result_of(environment.reset(start))
    episode = _Episode(table, ticket, start, models, environment)
    try:
        await episode.play(outlet)
    except (Exception, SystemExit) as error:
        place = f"seed {table.seed}, game {ticket.game_number}, phase {episode.phase_name}"
        raise GameError(f"{place}: {type(error).__name__}: {error}") from error


def _as_first_played(ticket: Ticket, first: SavedGame) -> Ticket:
    return dataclasses.replace(
        ticket,
        powers=tuple(first.assigned_powers),
        state=first.phases[0].state.SerializeToString(),
        start_source=first.start_source,
        start_version=first.start_version,
        draw_number=first.draw_number if first.HasField("draw_number") else None,
    )


async def _result_of(returned: T | Awaitable[T]) -> T:
    return await returned if inspect.isawaitable(returned) else returned


class _Episode:
    def __init__(
        self,
        table: Table,
        ticket: Ticket,
        start: Game,
        models: Mapping[Endpoint, Evaluator],
        environment: Environment | None,
    ) -> None:
        hparams = table.hparams
        self._table, self._ticket, self._environment = table, ticket, environment
        game_map = load_map(hparams.map)
        seats = dict(zip(ticket.powers, table.players, strict=True))
        bots = {p: player.name for p, player in seats.items() if isinstance(player, BotPlayer)}
        self._trajectory = _core.Trajectory(
            core_of(start),
            table.seed,
            ticket.draw_key,
            hparams.max_nb_years,
            hparams.auto_draw,
            hparams.nb_thrashing_states,
            [bots.get(power, "") for power in game_map.slots],
        )
        self._game = wrap_game(game_map, self._trajectory.game())
        header = make_header(table, ticket)
        self._recorder = Recorder(self._trajectory, header, table)
        self._player_seeds = {power: header.kwargs[power].player_seed for power in seats}

        self._own_players: dict[str, Player] = {
            power: player
            for power, player in seats.items()
            if not isinstance(player, BotPlayer | ModelPlayer)
        }
        self._key = f"{table.seed}/{ticket.draw_key}"
        self._models = []
        endpoints = dict(zip(ticket.powers, table.endpoints, strict=True))
        for endpoint in filter(None, dict.fromkeys(table.endpoints)):
            powers = tuple(power for power in game_map.powers if endpoints[power] == endpoint)
            query = Query(self._game, powers, hparams.temperature, self._player_seeds, self._key)
            searchers = tuple(power for power in powers if is_search(seats[power]))
            self._models.append(
                ModelSeats(table, self._trajectory, models[endpoint], query, searchers)
            )

    @property
    def phase_name(self) -> str:
        return self._game.get_current_phase()

    async def play(self, outlet: Outlet) -> None:
        trajectory, recorder, hparams = self._trajectory, self._recorder, self._table.hparams
        for partial in self._ticket.delivered:
            trajectory.replay(inflate(partial))
            recorder.note_delivered()
        year = trajectory.game().year
        cuts = CutSchedule(hparams, self._ticket.game_number, trajectory.nb_phases(), year())
        only_bots = not (self._models or self._own_players or self._environment)
        # The usual case has nobody else to wait for, and so takes a shorter way.
        lone_model = self._models[0] if len(self._models) == 1 and not self._own_players else None

        is_done = bool(trajectory.done_reason())
        while not is_done:
            await outlet.wait_for_turn()
            if lone_model:
                lone_model.give(await lone_model.ask())
            elif not only_bots:
                await self._ask_players()
            nb_phases = trajectory.nb_phases()
            # The cut comes after the players have answered: it bootstraps from their values.
            if cuts.is_due(nb_phases, year()):
                await outlet.deliver(recorder.cut_partial)
                cuts.note_cut(nb_phases, year())
            is_done = trajectory.play(cuts.phases_to_spare(nb_phases, year()) if only_bots else 1)
            if self._environment:
                is_done = await self._step_environment(self._environment)

        wants_partials = has_partials(hparams) or recorder.nb_partials
        if wants_partials and recorder.nb_delivered < trajectory.nb_phases():
            await outlet.deliver(recorder.cut_partial)
        await outlet.deliver(recorder.complete_game)

    async def _ask_players(self) -> None:
        # Nothing is given until all have answered, so that nobody sees another's orders.
        asked = [seats.ask() for seats in self._models]
        replies = await asyncio.gather(*asked) if asked else []
        decisions = await self._ask_own_players()
        for seats, reply in zip(self._models, replies, strict=True):
            seats.give(reply)
        for power, decision in decisions.items():
            give_decision(self._trajectory, power, decision, None)

    async def _ask_own_players(self) -> dict[str, Decision]:
        table = self._table
        phase_key = f"{self._key}/{self._trajectory.nb_phases()}"
        decisions = {}
        for power, player in self._own_players.items():
            if not self._game.get_orderable_locations(power):
                continue
            turn = Turn(
                copy.copy(self._game),
                power,
                table.hparams.temperature,
                self._player_seeds[power],
                f"{phase_key}/{power}",
            )
            orders: Orders = await _result_of(player.get_orders(turn))
            decisions[power] = orders if isinstance(orders, Decision) else Decision(orders)
        return decisions

    async def _step_environment(self, environment: Environment) -> bool:
        trajectory = self._trajectory
        game = copy.copy(self._game)
        orders = trajectory.orders(trajectory.nb_phases() - 1)
        done_reason = await _result_of(environment.step(game, orders))
        trajectory.set_position(core_of(game))
        if done_reason:
            trajectory.end(done_reason)
        return bool(trajectory.done_reason())
