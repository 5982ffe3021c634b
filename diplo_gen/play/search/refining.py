"""Builds a better set of orders than any that the policy drew, one part of the board at a time.

A large power's sets differ on several fronts at once, and the best on one is seldom the best on
all. Weighing the same few sets for longer cannot find what they lack.
"""

import functools
from collections.abc import Mapping, Sequence
from random import Random
from statistics import fmean

from diplo_gen.engine.features import location_names, order_table
from diplo_gen.play.search.boards import BoardNode
from diplo_gen.play.search.tree import JointAction

OrderSet = list[int]

_CONFIRMING_DRAWS = 3  # A part that did best against one draw of the others may have been lucky.
_NATS_OF_A_CHANGE = 2  # about how far one part takes a set from the policy


@functools.cache
def _provinces_by_order() -> list[frozenset[str]]:
    names = [name[:3] for name in location_names()]
    return [
        frozenset(names[row] for row in rows if row >= 0) for rows in order_table()[:, 2:].tolist()
    ]


def vary(own: OrderSet, donor: OrderSet) -> list[OrderSet]:
    """`own`, each time with one part of `donor`. Both have an order for each unit, in one order.

    Orders that differ and name a province in common are one part, so a move keeps its supports.
    """
    provinces_of = _provinces_by_order()
    parts: list[tuple[set[int], frozenset[str]]] = []
    for unit, (mine, given) in enumerate(zip(own, donor, strict=True)):
        if mine != given:
            units, provinces = {unit}, provinces_of[mine] | provinces_of[given]
            for part in [part for part in parts if part[1] & provinces]:
                parts.remove(part)
                units, provinces = units | part[0], provinces | part[1]
            parts.append((units, provinces))
    return [
        [donor[unit] if unit in units else order for unit, order in enumerate(own)]
        for units, _ in parts
    ]


async def refine(
    root: BoardNode, priors: list[list[float]], slots: Mapping[str, int], nb_steps: int
) -> None:
    """Adds a set to those of each power in `slots`, in place of its last if there is no room.

    The root must be an open movement phase. The new set has the favourite's weight in `priors`.
    """
    lookahead, branches = root.lookahead, root.branches
    random, most = lookahead.random, lookahead.hparams.search_candidates
    drawn = {power: branches.order_sets(power) for power in slots}
    best = {power: sets[0] for power, sets in drawn.items()}

    async def weigh(tried: Mapping[str, Sequence[OrderSet]]) -> dict[str, list[float]]:
        """What each set earns against one draw from the others' policies."""
        others = [random.choices(range(len(prior)), prior)[0] for prior in priors]
        actions: list[JointAction] = []
        for power, sets in tried.items():
            branches.replace_sets(power, [*drawn[power], *sets])
            before, after = others[: slots[power]], others[slots[power] + 1 :]
            actions += ([*before, len(drawn[power]) + own, *after] for own in range(len(sets)))
        children = iter(await root.reach(actions))
        return {
            power: [next(children).worth(slots[power], lookahead.gamma) for _ in sets]
            for power, sets in tried.items()
        }

    for step in range(nb_steps):
        donors = await root.draw_branches() if step else None
        tried = {
            power: _variations(own, donors.order_sets(power), most, random)
            if donors
            else drawn[power]
            for power, own in best.items()
        }
        pairs = {}
        for power, payoffs in (await weigh(tried)).items():
            if winner := payoffs.index(max(payoffs)):
                pairs[power] = best[power], tried[power][winner]
        duels = [await weigh(pairs) for _ in range(_CONFIRMING_DRAWS)]
        for power, (_, challenger) in pairs.items():
            gain = fmean(duel[power][1] - duel[power][0] for duel in duels)
            if gain > _NATS_OF_A_CHANGE * lookahead.hparams.search_kl:
                best[power] = challenger

    for power, sets in drawn.items():
        prior = priors[slots[power]]
        if best[power] not in sets:
            sets[most - 1 :], prior[most - 1 :] = [best[power]], [prior[0]]
        branches.replace_sets(power, sets)


def _variations(
    own: OrderSet, donors: Sequence[OrderSet], most: int, random: Random
) -> list[OrderSet]:
    """At most so many different sets, of which `own` is the first."""
    others = list({tuple(it): it for donor in donors for it in vary(own, donor)}.values())
    return [own, *random.sample(others, min(most - 1, len(others)))]
