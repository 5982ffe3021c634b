"""Plays one game."""

import asyncio
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Protocol

from diplo_gen.base.errors import GameError
from diplo_gen.data.store.item import Item
from diplo_gen.engine.game import Game, core_of, wrap_game
from diplo_gen.engine.maps import load_map
from diplo_gen.models.inference.asks import Answer, all_answers, give_decision
from diplo_gen.models.inference.batchers import Batchers
from diplo_gen.models.inference.interfaces import Query
from diplo_gen.play.episode.model_memory import ModelMemory
from diplo_gen.play.episode.model_seats import ModelSeats, share_boards
from diplo_gen.play.episode.own_seats import OwnSeats
from diplo_gen.play.episode.recorder import CutSchedule, Recorder, make_header
from diplo_gen.play.episode.setup import (
    Environment,
    GameSetup,
    draw_opponents,
    reset_environment,
    start_trajectory,
    step_environment,
)
from diplo_gen.play.players.players import BotPlayer, ModelPlayer, settings_of
from diplo_gen.play.starts.requests import GameRequest
from diplo_gen.protos.codecs import inflate, zlib_to_proto
from diplo_gen.protos.game_pb2 import MemorySpan, SavedGame


class Outlet(Protocol):
    """Where a game's items go, and what can hold the game back."""

    async def wait_for_turn(self) -> None:
        """Awaited before each phase, or each run of them that the core plays alone."""

    async def deliver(self, make_item: Callable[[], Item]) -> None:
        """Waits for room, and only then makes the item."""


async def play_game(
    setup: GameSetup, request: GameRequest, batchers: Batchers, outlet: Outlet
) -> None:
    """Raises InputError for a start that cannot be played, and GameError for anything later."""
    first = zlib_to_proto(request.delivered[0], SavedGame) if request.delivered else SavedGame()
    if request.delivered:
        request = _as_first_played(request, first)
    setup = draw_opponents(setup, request, batchers.pins, first.players)
    temperature = _temperature_of_run(first, setup) if request.delivered else request.temperature
    if temperature not in (None, setup.hparams.temperature):
        hparams = setup.hparams.model_copy(update={"temperature": temperature})
        setup = dataclasses.replace(setup, hparams=hparams)
    start = request.start(setup.hparams)
    environment = setup.env_constructor(setup.hparams) if setup.env_constructor else None
    if environment:
        await reset_environment(environment, start)
    episode = _Episode(setup, request, start, batchers, environment)
    try:
        await episode.play(outlet)
    except (Exception, SystemExit) as error:
        place = f"seed {setup.seed}, game {request.game_number}, phase {episode.phase_name}"
        raise GameError(f"{place}: {type(error).__name__}: {error}") from error


def _as_first_played(request: GameRequest, first: SavedGame) -> GameRequest:
    return dataclasses.replace(
        request,
        powers=tuple(first.assigned_powers),
        state=first.phases[0].state.SerializeToString(),
        start_source=first.start_source,
        start_version=first.start_version,
        previous_movement=first.previous_movement.SerializeToString(),
        start_strategy=first.start_strategy,
        draw_number=first.draw_number if first.HasField("draw_number") else None,
    )


def _temperature_of_run(game: SavedGame, setup: GameSetup) -> float | None:
    """As it was when the game began. Only the seats without one of their own have recorded it."""
    for power, player in zip(game.assigned_powers, setup.seating.players, strict=True):
        if not settings_of(player).only("temperature"):
            return game.kwargs[power].temperature
    return None


class _Episode:
    """Owns one game's trajectory in the core, and its recorder.

    `play_game` makes it and awaits `play`, which waits for the players and for the outlet. An
    exception abandons the game. The partials already delivered are enough to take it up again.
    """

    def __init__(
        self,
        setup: GameSetup,
        request: GameRequest,
        start: Game,
        batchers: Batchers,
        environment: Environment | None,
    ) -> None:
        hparams = setup.hparams
        self._setup, self._request, self._environment = setup, request, environment
        self._map = game_map = load_map(hparams.map)
        seats = dict(zip(request.powers, setup.seating.players, strict=True))
        bots = {p: player.name for p, player in seats.items() if isinstance(player, BotPlayer)}
        self._trajectory = start_trajectory(start, hparams, setup.seed, request.draw_key, bots)
        self._game = wrap_game(game_map, self._trajectory.game())
        header = make_header(setup, request)
        self._recorder = Recorder(
            self._trajectory, header, setup, core_of(start).last_movement_bytes()
        )
        key = f"{setup.seed}/{request.draw_key}"
        own = {p: it for p, it in seats.items() if not isinstance(it, BotPlayer | ModelPlayer)}
        self._own = OwnSeats(self._trajectory, header, own, key, hparams)

        self._models: list[ModelSeats] = []
        asked_by = dict(zip(request.powers, setup.seating.models, strict=True))
        seeds = {power: header.kwargs[power].player_seed for power in seats}
        for model in filter(None, dict.fromkeys(setup.seating.models)):
            ask_model = functools.partial(batchers.ask, model)
            players = {power: seats[power] for power in game_map.powers if asked_by[power] == model}
            for temperature, board in share_boards(players, setup).items():
                query = Query(self._game, tuple(board), temperature, seeds, key)
                has_first_seat = request.powers[0] in board
                first_state = request.memory if has_first_seat else None
                memory = ModelMemory(query.powers, has_first_seat, first_state)
                self._recorder.memories.append(memory)
                self._models.append(
                    ModelSeats(setup, self._trajectory, ask_model, query, board, memory)
                )
        self._searching = [seats for seats in self._models if seats.searchers]
        needs_python = self._searching or self._own.players or environment
        self._is_left_to_core = not needs_python and len(self._models) <= 1

    @property
    def phase_name(self) -> str:
        return self._game.get_current_phase()

    async def play(self, outlet: Outlet) -> None:
        trajectory, recorder, setup = self._trajectory, self._recorder, self._setup
        for partial in self._request.delivered:
            spans = list(map(MemorySpan.FromString, trajectory.replay(inflate(partial))))
            for memory in recorder.memories:
                memory.restore(spans, trajectory.nb_phases())
            recorder.note_delivered()
        if self._request.delivered:
            latest = zlib_to_proto(self._request.delivered[-1], SavedGame)
            recorder.models.restore(latest.models, trajectory.nb_phases())
        year = trajectory.game().year
        cuts = CutSchedule(setup.cuts, self._request.game_number, trajectory.nb_phases(), year())
        await self._own.call_hook("on_game_start")
        await self._play_phases(outlet, cuts)
        await self._own.call_hook("on_game_end")
        wants_partials = setup.cuts.at_the_end or recorder.nb_partials
        if wants_partials and recorder.nb_delivered < trajectory.nb_phases():
            await outlet.deliver(recorder.cut_partial)
        await outlet.deliver(recorder.complete_game)

    async def _play_phases(self, outlet: Outlet, cuts: CutSchedule) -> None:
        trajectory, year = self._trajectory, self._trajectory.game().year
        has_only_bots = self._is_left_to_core and not self._models
        while not trajectory.done_reason():
            await outlet.wait_for_turn()
            if self._is_left_to_core and self._models:
                # The core plays each phase that the model answers, and hands the last one back.
                self._models[0].question.play_until(*cuts.next_cut)
            answers = await all_answers([seats.ask() for seats in self._models])
            if trajectory.done_reason():
                return
            await self._decide(answers)
            nb_phases = trajectory.nb_phases()
            # The cut comes after the players have answered: it bootstraps from their values.
            if cuts.is_due(nb_phases, year()):
                is_cut = not self._setup.cuts.need_values or self._recorder.can_bootstrap()
                if is_cut:
                    await outlet.deliver(self._recorder.cut_partial)
                cuts.note_cut(nb_phases, year())
                if is_cut and self._setup.cuts.waits:
                    # The next stretch's version decides this phase, as it would after a restart.
                    trajectory.set_position(trajectory.game())
                    continue
            trajectory.play(cuts.phases_to_spare(nb_phases, year()) if has_only_bots else 1)
            if self._environment:
                await step_environment(self._environment, trajectory, self._map)

    async def _decide(self, answers: Sequence[Answer]) -> None:
        """No orders are given until all the players have theirs, so that none sees another's."""
        answer_of = dict(zip(self._models, answers, strict=True))
        if self._searching:
            await asyncio.gather(*(seats.search(answer_of[seats]) for seats in self._searching))
        decisions = await self._own.ask()
        for seats, answer in answer_of.items():
            self._recorder.models.note(seats.powers, answer.origin, self._trajectory.nb_phases())
            seats.give(answer)
        for power, decision in decisions.items():
            give_decision(self._trajectory, power, decision, None)
