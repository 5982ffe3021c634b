"""The seats of a game that one model plays. They share a row in its requests."""

import asyncio
from collections.abc import Mapping, Sequence
from random import Random

from diplo_gen.config.hparams import HParams
from diplo_gen.config.seat_settings import SEARCH_KEYS
from diplo_gen.engine import _core
from diplo_gen.engine.maps import load_map
from diplo_gen.models.inference.asks import Answer, AskModel, give_decision
from diplo_gen.models.inference.interfaces import Decision, Query
from diplo_gen.play.episode.model_memory import ModelMemory
from diplo_gen.play.episode.setup import GameSetup
from diplo_gen.play.players.players import AnyPlayer, is_search, settings_of
from diplo_gen.play.search.boards import Lookahead, set_temperatures
from diplo_gen.play.search.decisions import Searched, draw_orders, search


def share_boards(
    players: Mapping[str, AnyPlayer], setup: GameSetup
) -> dict[float, Mapping[str, AnyPlayer]]:
    """Of one model's players, by power, those that share a board, under its query's temperature.

    Our own signatures need one board. An adapter may draw orders at the query's temperature.
    """
    if not setup.adapter:
        return {setup.hparams.temperature: players}
    boards: dict[float, dict[str, AnyPlayer]] = {}
    for power, player in players.items():
        temperature = settings_of(player).over(setup.hparams).temperature
        boards.setdefault(temperature, {})[power] = player
    return dict(boards)


class ModelSeats:
    """In a phase: `ask`; `search` if it has `searchers`; and once all have decided, `give`."""

    def __init__(
        self,
        setup: GameSetup,
        trajectory: _core.Trajectory,
        ask_model: AskModel,
        query: Query,
        players: Mapping[str, AnyPlayer],
        memory: ModelMemory,
    ) -> None:
        self._memory = memory
        self._setup, self._trajectory = setup, trajectory
        self._ask_model, self._query = ask_model, query
        self.powers = query.powers
        self.searchers = [power for power in players if is_search(players[power])]
        self._hparams = {it: settings_of(players[it]).over(setup.hparams) for it in players}
        self._map = load_map(setup.hparams.map)
        self._mask = self._map.mask_of(query.powers)
        self._searches = _group_by_search({it: self._hparams[it] for it in self.searchers})
        self._searched: dict[str, tuple[Searched, Random]] = {}
        self.question = self._make_question()

    def _make_question(self) -> _core.Question:
        """It has a set of orders for each temperature in play, and then the first search's."""
        sampling = [power for power in self.powers if power not in self.searchers]
        by_power = {power: self._hparams[power].temperature for power in sampling}
        temperatures = list(dict.fromkeys(by_power.values())) or [self._query.temperature]
        played = [temperatures.index(by_power.get(it, temperatures[0])) for it in self._map.slots]
        if not self._searches:
            return _core.Question(self._trajectory, self._mask, temperatures, played)
        temperatures += set_temperatures(self._hparams[self._searches[0][0]])[1:]
        everyone = self._map.mask_of(tuple(self._map.powers))  # A search weighs all their orders.
        return _core.Question(self._trajectory, everyone, temperatures, played)

    def ask(self) -> asyncio.Future[Answer]:
        memory = self._memory.at(self._trajectory.nb_phases())
        return self._ask_model(self._query, self.question, memory)

    async def search(self, answer: Answer) -> None:
        self._searched = {}
        for searchers in self._searches:
            if powers := [it for it in searchers if self._query.game.get_orderable_locations(it)]:
                await self._search_for(powers, answer, has_sets=searchers is self._searches[0])

    async def _search_for(self, powers: Sequence[str], answer: Answer, has_sets: bool) -> None:
        setup, query = self._setup, self._query
        random = Random(f"{query.key}/{self._trajectory.nb_phases()}/search/{powers[0]}")
        lookahead = Lookahead(
            self._hparams[powers[0]],
            setup.reward_fn,
            setup.meaning,
            self._ask_model,
            query,
            answer.origin,
            random,
        )
        if answer.policy.is_drawn and not has_sets:
            answer = await lookahead.evaluate(self._trajectory.game(), 1, answer.memory)
        searched = await search(lookahead, answer, powers)
        self._searched |= dict.fromkeys(powers, (searched, random))

    def give(self, answer: Answer) -> None:
        self._memory.note(self._trajectory.nb_phases(), answer)
        policy, version, others = answer.policy, answer.origin.version, self._mask
        for power, (searched, random) in self._searched.items():
            slot, distribution = self._map.slots.index(power), searched.distributions[power]
            orders, log_probs = draw_orders(distribution, self._hparams[power].temperature, random)
            texts = [self._map.order_texts[order] for order in orders]
            decision = Decision(texts, log_probs, policy.values[slot])
            give_decision(self._trajectory, power, decision, version)
            self._trajectory.note_search(power, searched.values[slot], distribution)
            others &= ~(1 << slot)
        policy.give(self._trajectory, others, version)


def _group_by_search(hparams: Mapping[str, HParams]) -> list[list[str]]:
    """Powers with the same search settings share a search, whatever their temperatures."""
    groups: dict[tuple[float, ...], list[str]] = {}
    for power, settings in hparams.items():
        groups.setdefault(tuple(getattr(settings, key) for key in SEARCH_KEYS), []).append(power)
    return list(groups.values())
