"""The seats of a game that one model plays. They share a row in its requests."""

import asyncio
from collections.abc import Sequence
from random import Random

from diplo_gen.engine import _core
from diplo_gen.engine.maps import load_map
from diplo_gen.models.inference.asks import Answer, AskModel, give_decision
from diplo_gen.models.inference.interfaces import Decision, Query
from diplo_gen.play.episode.model_memory import ModelMemory
from diplo_gen.play.episode.setup import GameSetup
from diplo_gen.play.search.boards import Lookahead, set_temperatures
from diplo_gen.play.search.decisions import Searched, search


class ModelSeats:
    """In a phase: `ask`; `search` if it has `searchers`; and once all have decided, `give`."""

    def __init__(
        self,
        setup: GameSetup,
        trajectory: _core.Trajectory,
        ask_model: AskModel,
        query: Query,
        searchers: Sequence[str],
        memory: ModelMemory,
    ) -> None:
        self._memory = memory
        self._setup, self._trajectory = setup, trajectory
        self._ask_model, self._query = ask_model, query
        self.powers, self.searchers = query.powers, searchers
        self._map = load_map(setup.hparams.map)
        self._mask = self._map.mask_of(query.powers)
        self._searched: dict[str, Searched] = {}
        if searchers:  # A search weighs every power's orders.
            everyone = self._map.mask_of(tuple(self._map.powers))
            self.question = _core.Question(trajectory, everyone, set_temperatures(setup.hparams))
        else:
            self.question = _core.Question(trajectory, self._mask, [query.temperature])

    def ask(self) -> asyncio.Future[Answer]:
        memory = self._memory.at(self._trajectory.nb_phases())
        return self._ask_model(self._query, self.question, memory)

    async def search(self, answer: Answer) -> None:
        setup, query = self._setup, self._query
        self._searched = {}
        if powers := [p for p in self.searchers if query.game.get_orderable_locations(p)]:
            random = Random(f"{query.key}/{self._trajectory.nb_phases()}/search/{powers[0]}")
            lookahead = Lookahead(
                setup.hparams,
                setup.reward_fn,
                setup.meaning,
                self._ask_model,
                query,
                answer.origin,
                random,
            )
            self._searched = await search(lookahead, answer, powers)

    def give(self, answer: Answer) -> None:
        self._memory.note(self._trajectory.nb_phases(), answer)
        policy, version, others = answer.policy, answer.origin.version, self._mask
        for power, (distribution, value, orders, log_probs) in self._searched.items():
            slot = self._map.slots.index(power)
            texts = [self._map.order_texts[order] for order in orders]
            decision = Decision(texts, log_probs, policy.values[slot])
            give_decision(self._trajectory, power, decision, version)
            self._trajectory.note_search(power, value, distribution)
            others &= ~(1 << slot)
        policy.give(self._trajectory, others, version)
