"""Puts positions to one model or search, through the batchers and the search that play uses."""

import asyncio
import functools
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.data.targets.rewards import RewardFunction
from diplo_gen.engine import _core
from diplo_gen.engine.game import wrap_game
from diplo_gen.engine.maps import FIRST_YEAR, Map
from diplo_gen.models.inference.asks import Answer, Decisions
from diplo_gen.models.inference.batchers import Batchers
from diplo_gen.models.inference.interfaces import Query
from diplo_gen.play.episode.setup import GameSetup
from diplo_gen.play.players.players import ModelPlayer, is_search, name_of, settings_of
from diplo_gen.play.search.boards import Lookahead, set_temperatures
from diplo_gen.play.search.decisions import Searched, search
from diplo_gen.protos.game_pb2 import ReturnMeaning
from diplo_gen.protos.memory_spans import Memory

_MOST_YEARS = 100


def require_model(player: object, purpose: str) -> ModelPlayer:
    if not isinstance(player, ModelPlayer):
        raise InputError(f"{purpose} takes a model or a search, and {name_of(player):.200} is not")
    return player


def _years_for(year: int, max_nb_years: int) -> int:
    """A game that has got past the year limit evidently had another."""
    return max_nb_years if year < FIRST_YEAR + max_nb_years else _MOST_YEARS


class Inquiry(NamedTuple):
    position: _core.Game
    query: Query
    question: _core.Question
    answer: asyncio.Future[Answer]
    wants_search: bool


class Finding(NamedTuple):
    answer: Answer
    values: dict[str, float]  # the model's own, of the powers that are in the game
    searched: Searched | None


class Analyst:
    """The first seat's player, for every power of one map."""

    def __init__(
        self,
        setup: GameSetup,
        batchers: Batchers,
        game_map: Map,
        max_nb_years: int,
        reward_fn: RewardFunction,
        meaning: ReturnMeaning,
    ) -> None:
        player, model = setup.seating.players[0], setup.seating.models[0]
        assert model is not None
        self._map, self._reward_fn, self._meaning = game_map, reward_fn, meaning
        self._ask_model = functools.partial(batchers.ask, model)
        self._searches = is_search(player)
        self._seeds = dict.fromkeys(game_map.powers, 0)
        self.slots = {power: game_map.slots.index(power) for power in game_map.powers}
        of_game = {"map": game_map.name, "max_nb_years": max_nb_years}
        self.hparams = settings_of(player).over(setup.hparams).model_copy(update=of_game)

    def ask(
        self,
        position: _core.Game,
        key: str,
        memory: Memory | None,
        nb_draws: int = 0,
        may_search: bool = True,
    ) -> Inquiry:
        """`key` decides every draw. A model without search also draws so many sets of orders."""
        temperature, searches = self.hparams.temperature, self._searches and may_search
        game = wrap_game(self._map, position)
        query = Query(game, self._map.powers, temperature, self._seeds, key)
        heats = set_temperatures(self.hparams) if searches else [temperature] * nb_draws
        question = _core.Question(position, heats, Random(key).getrandbits(64) if heats else 0)
        return Inquiry(
            position, query, question, self._ask_model(query, question, memory), searches
        )

    async def assess(self, inquiry: Inquiry) -> Finding:
        """Waits for the model, and then searches."""
        position, query = inquiry.position, inquiry.query
        answer, searched = await inquiry.answer, None
        if inquiry.wants_search and (powers := _ordering(position, self._map.powers)):
            nb_years = _years_for(position.year(), self.hparams.max_nb_years)
            lookahead = Lookahead(
                self.hparams.model_copy(update={"max_nb_years": nb_years}),
                self._reward_fn,
                self._meaning,
                self._ask_model,
                query,
                answer.origin,
                Random(f"{query.key}/search"),
            )
            searched = await search(lookahead, answer, powers)
        return Finding(answer, self._values_in(answer, position.alive()), searched)

    def _values_in(self, answer: Answer, alive: int) -> dict[str, float]:
        """Nothing trains a model's value of a power that is out."""
        if isinstance(answer.policy, Decisions):
            decisions = answer.policy.by_power.items()
            given = {power: it.value for power, it in decisions if it.value is not None}
            return {power: given[power] for power in given if alive >> self.slots[power] & 1}
        values = answer.policy.values
        return {power: values[slot] for power, slot in self.slots.items() if alive >> slot & 1}


def _ordering(position: _core.Game, powers: Sequence[str]) -> list[str]:
    return [power for power in powers if position.orderable_locations(power)]
