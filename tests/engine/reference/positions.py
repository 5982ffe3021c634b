"""Seeded, crowded boards with coordinated orders. Random orders would find almost nothing."""

import random

from diplo_gen import Game
from tests.engine.reference.geography import BORDERS, HOMES, MOVES, POWERS, SEAS, UNITS_IN, province
from tests.engine.reference.solver import Order, read_order


def state_of(owned_units):
    units = {power: [] for power in POWERS}
    for power, unit in owned_units:
        units[power].append(unit)
    return {"name": "S1901M", "units": units, "centers": HOMES}


def crowded_board(draw):
    """Units in one region, which mostly starts at sea; now and then all over the map."""
    size = draw.randint(30, 60) if draw.random() < 0.02 else draw.randint(7, 18)
    region = [draw.choice(sorted(SEAS if draw.random() < 0.85 else BORDERS))]
    while len(region) < size:
        neighbour = draw.choice(sorted(BORDERS[draw.choice(region)]))
        if neighbour not in region and (neighbour in SEAS or draw.random() < 0.6):
            region.append(neighbour)
    powers = draw.sample(POWERS, draw.choice([2, 2, 3, 4, 7]))
    return [
        (draw.choice(powers), draw.choice(UNITS_IN[place]))
        for place in region
        if draw.random() < 0.92
    ]


class _Plan:
    def __init__(self, draw, board):
        self.draw = draw
        game = Game()
        game.set_state(state_of(board))
        legal = game.get_all_possible_orders()
        self.options = {"H": [], "-": [], "S": [], "C": []}
        self.by_unit = {}
        for power, unit in board:
            own = self.by_unit[province(unit)] = [
                read_order(power, t) for t in legal[province(unit)]
            ]
            for order in own:
                self.options[order.kind].append(order)
        self.chosen = {}

    def give(self, kind, **fields):
        """An order with these fields, to a unit that has none."""
        free = self.options[kind]
        for name, value in fields.items():
            column = Order._fields.index(name)
            free = [
                o
                for o in free
                if (o[column] in value if type(value) is set else o[column] == value)
            ]
        free = [order for order in free if order.at not in self.chosen]
        if not free:
            return None
        order = self.draw.choice(free)
        self.chosen[order.at] = order
        return order

    def support(self, order):
        if order.kind == "-":
            return self.give("S", target=order.at, goal=order.goal)
        return self.give("S", target=order.at, to=None)

    def back(self, order):
        while order and self.draw.random() < 0.5 and self.support(order):
            pass

    def convoy(self, **fields):
        move = self.give("-", via=True, **fields)
        if move is None:
            return None, []
        fleets = []
        while self.draw.random() < 0.95 and (fleet := self.give("C", target=move.at, to=move.to)):
            fleets.append(fleet)
        if move.to in MOVES[move.unit] and self.draw.random() < 0.4:
            self.chosen[move.at] = read_order(move.power, move.text.removesuffix(" VIA"))
        return move, fleets

    def paradox(self):
        """Each army attacks a unit whose support bears on a convoying fleet."""
        shore_fleets = {order.at for order in self.options["S"] if order.goal in SEAS} - SEAS
        convoys = [self.convoy(goal=shore_fleets) for _ in range(self.draw.choice([1, 1, 2, 3]))]
        fleets = [fleet for _, own in convoys for fleet in own]
        for goal in [move.goal for move, _ in convoys if move]:
            support = self.give("S", at=goal, goal={fleet.at for fleet in fleets})
            if support and support.to:
                self.give("-", at=support.target, goal=support.goal)
            elif support and (attack := self.give("-", goal=support.goal)):
                self.support(attack)
        for fleet in fleets:
            if self.draw.random() < 0.3:
                self.back(self.give("-", goal=fleet.at))
            if self.draw.random() < 0.15:
                self.support(fleet)

    def chain(self):
        """Moves nose to tail, which close into a duel or a ring where they can."""
        first = move = self.give("-", via=False)
        while move and self.draw.random() < 0.85:
            self.back(move)
            closing = self.draw.random() < 0.5 and self.give("-", at=move.goal, goal=first.at)
            move = closing or self.give("-", at=move.goal, via=False)


def coordinated_case(seed):
    """A list of (power, order): one legal order for each unit."""
    draw = random.Random(seed)
    plan = _Plan(draw, crowded_board(draw))
    if draw.random() < 0.5:
        plan.paradox()
    for _ in range(draw.randint(1, 3)):
        if draw.random() < 0.4:
            plan.back(plan.convoy()[0])
        else:
            plan.chain()
    for order in list(plan.chosen.values()):
        plan.back(order)
    for place, options in plan.by_unit.items():
        plan.chosen.setdefault(place, draw.choice(options))
    return [(order.power, order.text) for order in plan.chosen.values()]
