"""From a position to the orders that a search plays, and what is recorded of it."""

import asyncio
import itertools
import math
from collections.abc import Sequence
from random import Random
from typing import NamedTuple

from diplo_gen.engine.game import core_of
from diplo_gen.models.inference.asks import Answer
from diplo_gen.play.search.boards import BoardNode, Lookahead
from diplo_gen.play.search.refining import refine
from diplo_gen.play.search.tree import make_matchers, simulate

# Once every position has been valued, a search waits for nothing, and would keep the event loop.
_SIMULATIONS_PER_TURN = 32

Distribution = Sequence[tuple[list[int], float]]  # sets of order ids, each with its probability


class Searched(NamedTuple):
    distributions: dict[str, Distribution]  # of each power that searched, before any temperature
    values: Sequence[float]  # of the root, for each of the seven powers


async def search(lookahead: Lookahead, answer: Answer, powers: Sequence[str]) -> Searched:
    """One search for all of `powers`. `answer` is of the root."""
    hparams, random = lookahead.hparams, lookahead.random
    slots = {power: lookahead.game_map.slots.index(power) for power in powers}
    root = BoardNode(
        lookahead, core_of(lookahead.root_query.game), hparams.search_depth, (), answer
    )
    priors, nb_refining = root.open(), _count_refining_steps(lookahead)
    await refine(root, priors, slots, nb_refining)
    root.matchers = make_matchers(priors, hparams.search_kl)
    for count in range(1, hparams.search_simulations - nb_refining + 1):
        await simulate(root, slots.values(), lookahead.gamma, random, hparams.search_kl)
        if count % _SIMULATIONS_PER_TURN == 0:
            await asyncio.sleep(0)
    distributions: dict[str, Distribution] = {}
    for power, slot in slots.items():
        strategy = root.matchers[slot].average_strategy()
        distributions[power] = list(zip(root.branches.order_sets(power), strategy, strict=True))
    return Searched(distributions, root.values)


def _count_refining_steps(lookahead: Lookahead) -> int:
    """Half of the simulations, if there is more than the two that it takes to weigh a few sets."""
    hparams, phase = lookahead.hparams, lookahead.root_query.game.get_current_phase()
    if not phase.endswith("M") or hparams.search_candidates == 1:
        return 0
    return max(0, min(hparams.search_simulations // 2, hparams.search_simulations - 2))


def weights_at(distribution: Distribution, temperature: float) -> list[float]:
    """Of its sets, in proportion to their chances at that temperature."""
    shares = [probability for _, probability in distribution]
    highest = max(shares)
    if temperature == 0:
        return [float(index == shares.index(highest)) for index in range(len(shares))]
    return [(share / highest) ** (1 / temperature) for share in shares]


def draw_orders(
    distribution: Distribution, temperature: float, random: Random
) -> tuple[list[int], list[float]]:
    """A set, and log-probabilities for its orders that add up to the set's own."""
    sets, weights = [orders for orders, _ in distribution], weights_at(distribution, temperature)
    if temperature == 0:
        best = sets[weights.index(1)]
        return best, [0.0] * len(best)
    drawn = random.choices(sets, weights)[0]
    masses = [
        sum(w for own, w in zip(sets, weights, strict=True) if own[:length] == drawn[:length])
        for length in range(len(drawn) + 1)
    ]
    return drawn, [math.log(after / before) for before, after in itertools.pairwise(masses)]
