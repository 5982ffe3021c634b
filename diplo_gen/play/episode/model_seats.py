"""The seats of a game that share a model, and so a row in its requests."""

from collections.abc import Awaitable
from random import Random

from diplo_gen.engine import _core
from diplo_gen.engine.maps import load_map
from diplo_gen.models.inference.interfaces import Decision, Evaluation, Evaluator, Query, Reply
from diplo_gen.play.episode.setup import GameSetup
from diplo_gen.play.search.boards import Lookahead
from diplo_gen.play.search.decisions import Searched, search


class ModelSeats:
    """In each phase: `ask`, and once every other player has decided as well, `give`."""

    def __init__(
        self,
        setup: GameSetup,
        trajectory: _core.Trajectory,
        model: Evaluator,
        query: Query,
        searchers: tuple[str, ...],
    ) -> None:
        self._setup, self._trajectory, self._model = setup, trajectory, model
        self._query, self._searchers = query, searchers
        self._map = load_map(setup.hparams.map)
        self._mask = self._map.mask_of(query.powers)
        self._searched: dict[str, Searched] = {}

    def ask(self) -> Awaitable[Reply]:
        return self._ask_and_search() if self._searchers else self._model.evaluate(self._query)

    def give(self, reply: Reply) -> None:
        trajectory, query, (answer, version) = self._trajectory, self._query, reply
        if not isinstance(answer, Evaluation):
            for power in query.powers:
                give_decision(trajectory, power, answer.get(power, Decision(())), version)
            return
        sampling = self._mask
        for power, (distribution, value, orders, log_probs) in self._searched.items():
            slot = self._map.slots.index(power)
            texts = [self._map.order_texts[order] for order in orders]
            decision = Decision(texts, log_probs, float(answer.values[slot]))
            give_decision(trajectory, power, decision, version)
            trajectory.note_search(power, value, distribution)
            sampling ^= 1 << slot
        trajectory.sample(sampling, *answer, query.temperature, version)

    async def _ask_and_search(self) -> Reply:
        setup, query = self._setup, self._query
        reply = await self._model.evaluate(query)
        self._searched = {}
        if powers := [p for p in self._searchers if query.game.get_orderable_locations(p)]:
            random = Random(f"{query.key}/{self._trajectory.nb_phases()}/search/{powers[0]}")
            lookahead = Lookahead(
                self._map, setup.hparams, setup.reward_fn, self._model, query, random
            )
            self._searched = await search(lookahead, reply[0], powers)
        return reply


def give_decision(
    trajectory: _core.Trajectory, power: str, decision: Decision, version: int | None
) -> None:
    trajectory.give(power, decision.orders, decision.log_probs)
    trajectory.assess(power, decision.value, decision.draw_prob, version)
