"""Compares the core with the reference solver and with MILA's engine.

For a long run: python -m tests.engine.reference.compare FIRST_SEED COUNT
"""

import sys
from collections import Counter

import diplomacy

from diplo_gen import Game
from tests.engine.reference.geography import MOVES, province
from tests.engine.reference.positions import coordinated_case, state_of
from tests.engine.reference.solver import Solver, read_order

_mila = diplomacy.Game()


def set_up(game, case):
    state = state_of((power, " ".join(text.split()[:2])) for power, text in case)
    game.set_state(state | {"centers": {p: list(own) for p, own in state["centers"].items()}})
    return game


def play(game, case):
    for power in {power for power, _ in case}:
        orders = [text for giver, text in case if giver == power]
        if game is _mila:
            game.set_orders(power, orders, expand=False)
        else:
            assert game.set_orders(power, orders) == []
    game.process()
    state = game.get_state()
    standing = {
        (p, unit) for p, units in state["units"].items() for unit in units if unit[0] != "*"
    }
    retreats = {u: set(to) for own in state["retreats"].values() for u, to in own.items()}
    return standing, retreats


def solve(case):
    return Solver([read_order(power, text) for power, text in case])


def legal_lists(game):
    return {loc: sorted(orders) for loc, orders in game.get_all_possible_orders().items()}


def differs_from_mila(case, mila=None):
    """In more than the options of units that a convoy dislodged, where MILA offers too many."""
    standing, retreats = play(set_up(Game(), case), case)
    their_standing, their_retreats = play(mila or set_up(_mila, case), case)
    if (standing, retreats) == (their_standing, their_retreats):
        return False
    solver = solve(case)
    by_sea = {move.goal for move in solver.moves if move.via or move in solver.convoyed}
    for unit, options in their_retreats.items():
        if province(unit) in by_sea and retreats.get(unit, set()) <= options:
            retreats[unit] = options
    return (standing, retreats) != (their_standing, their_retreats)


def shrink(case):
    """Turns into holds the orders without which the engines still differ."""
    for entry in list(case):
        holding = (entry[0], " ".join([*entry[1].split()[:2], "H"]))
        smaller = [holding if other == entry else other for other in case]
        if differs_from_mila(smaller):
            case = smaller
    return case


def _stops_in_mila(case, move):
    """Or sends it by land, which shows when the unit that it dislodges may not go to its origin."""
    _, their_retreats = play(set_up(_mila, case), case)
    if "no convoy" in str(_mila.result_history.last_value()[move.unit]):
        return True
    _, retreats = play(set_up(Game(), case), case)
    return any(
        move.at in map(province, options - their_retreats.get(unit, set()))
        for unit, options in retreats.items()
        if province(unit) == move.goal
    )


def known_difference(case):
    """The documented difference that a shrunken case shows, or None."""
    solver = solve(case)
    supports = [order for order in solver.at.values() if order.kind == "S" and order.to]
    for support in supports:
        move, defender = solver.at[support.target], solver.at.get(support.goal)
        if move.kind != "-" or move.goal != support.goal:
            continue
        if support.to not in (move.to, move.goal):
            return "a support names the wrong coast"
        if defender is None or defender.power != support.power:
            continue
        if move.via or move in solver.convoyed:
            return "own support helps a convoyed attack"
        if defender.kind == "C":
            return "own support breaks a convoy"
        if solver.opponent(move):
            return "own support left out of a head-to-head defence"
    afloat = {move for move in solver.convoyed if solver.has_path(move)}
    seas = {order.at for order in solver.at.values() if order.kind == "C"}
    by_sea = afloat | {move for move in solver.moves if move.via and solver.has_path(move)}
    attacked = [solver.at[move.goal] for move in by_sea if move.goal in solver.at]
    cuts_support_at_sea = any(order.kind == "S" and order.goal in seas for order in attacked)
    if cuts_support_at_sea and any(_stops_in_mila(case, move) for move in afloat):
        return "a convoy with a sound route is stopped where a convoy cuts a support given at sea"
    for move in solver.convoyed - afloat:
        if move.to in MOVES[move.unit]:
            return "a broken convoy falls back to land"
        if len(solver.fleets_for(move)) > 2 and move.goal in solver.at:
            return "a sunken convoy with two routes cuts support"
    return None


def compare(seeds):
    """Returns counts of what was seen. Anything that should not be starts with WRONG."""
    seen = Counter()
    for seed in seeds:
        case = coordinated_case(seed)
        solver = solve(case)
        seen.update(phases=1, paradoxes=solver.nb_paradoxes, rings=solver.nb_rings)
        if play(set_up(Game(), case), case) != solver.outcome():
            seen[f"WRONG: seed {seed} differs from the solver"] += 1
        if legal_lists(set_up(Game(), case)) != legal_lists(set_up(_mila, case)):
            seen[f"WRONG: seed {seed} has other legal orders than MILA"] += 1
        if differs_from_mila(case, _mila):
            small = shrink(case)
            seen[known_difference(small) or f"WRONG: seed {seed} differs from MILA: {small}"] += 1
    return seen


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for what, times in compare(range(first, first + count)).most_common():
        print(times, what)
