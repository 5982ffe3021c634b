"""A slow, plain solver of the DATC's strength equations. It shares no method with the core.

There are two kinds of unknown: whether a move succeeds, and whether a convoy has a path. One is
settled when its equation gives the same answer whatever the open ones turn out to be. When none
can be, the smallest closed group of unknowns is tried every way.
"""

import functools
import itertools
from typing import NamedTuple

from tests.engine.reference.geography import MOVES, has_route, province


class Order(NamedTuple):
    power: str
    text: str
    unit: str
    at: str
    kind: str  # H, -, S or C
    target: str | None  # the province of the unit supported or convoyed
    to: str | None  # with its coast
    goal: str | None  # the province that the order is aimed at
    via: bool


@functools.cache
def read_order(power, text):
    """Of an order spelled as in the legal list."""
    words = text.split()
    kind = words[2]
    target = province(words[4]) if kind in "SC" else None
    to = words[words.index("-") + 1] if "-" in words else None
    goal = province(to) if to else target
    unit = " ".join(words[:2])
    return Order(power, text, unit, province(unit), kind, target, to, goal, words[-1] == "VIA")


class UnknownError(Exception):
    pass


class Equations:
    def __init__(self, orders):
        self.at = {order.at: order for order in orders}
        self.moves = [order for order in orders if order.kind == "-"]
        self.convoyed = {move for move in self.moves if self.goes_by_convoy(move)}
        self.known = {}

    def fleets_for(self, move):
        wanted = ("C", move.at, move.goal)
        return [
            order for order in self.at.values() if (order.kind, order.target, order.goal) == wanted
        ]

    def goes_by_convoy(self, move):
        if move.to not in MOVES[move.unit]:
            return True
        fleets = self.fleets_for(move)
        has_intent = move.via or any(fleet.power == move.power for fleet in fleets)
        return has_intent and has_route(move.at, move.goal, [fleet.at for fleet in fleets])

    def ask(self, *unknown):
        if unknown not in self.known:
            raise UnknownError(unknown)
        return self.known[unknown]

    def moves_into(self, place):
        return [move for move in self.moves if move.goal == place]

    def has_path(self, move):
        return move not in self.convoyed or self.ask("path", move)

    def succeeds(self, order):
        return order.kind == "-" and self.ask("move", order)

    def opponent(self, move):
        other = self.at.get(move.goal)
        is_duel = other and other.kind == "-" and other.goal == move.at
        return other if is_duel and not {move, other} & self.convoyed else None

    def is_given(self, support):
        for move in self.moves_into(support.at):
            if move.power == support.power:
                continue
            if self.succeeds(move) if move.at == support.goal else self.has_path(move):
                return False
        return True

    def count_supports(self, order, but_not_from=None):
        fitting = (order.to, order.goal) if order.kind == "-" else (None,)
        return sum(
            self.is_given(support)
            for support in self.at.values()
            if (support.kind, support.target) == ("S", order.at) and support.to in fitting
            if support.power != but_not_from
        )

    def hold_strength(self, place):
        order = self.at.get(place)
        if order is None or self.succeeds(order):
            return 0
        return 1 if order.kind == "-" else 1 + self.count_supports(order)

    def attack_strength(self, move):
        if not self.has_path(move):
            return 0
        defender = self.at.get(move.goal)
        if defender is None or (not self.opponent(move) and self.succeeds(defender)):
            return 1 + self.count_supports(move)
        return 0 if defender.power == move.power else 1 + self.count_supports(move, defender.power)

    def prevent_strength(self, move):
        opponent = self.opponent(move)
        if not self.has_path(move) or (opponent and self.succeeds(opponent)):
            return 0
        return 1 + self.count_supports(move)

    def equation(self, kind, move):
        if kind == "path":
            afloat = [
                fleet.at
                for fleet in self.fleets_for(move)
                if not any(self.succeeds(attack) for attack in self.moves_into(fleet.at))
            ]
            return has_route(move.at, move.goal, afloat)
        opponent = self.opponent(move)
        defence = 1 + self.count_supports(opponent) if opponent else self.hold_strength(move.goal)
        rivals = [self.prevent_strength(m) for m in self.moves_into(move.goal) if m != move]
        return self.attack_strength(move) > max([defence, *rivals])


class Solver(Equations):
    def __init__(self, orders):
        super().__init__(orders)
        self.nb_paradoxes = self.nb_rings = 0
        unknowns = [("move", move) for move in self.moves]
        unknowns += [("path", move) for move in self.moves if move in self.convoyed]
        while still_open := [unknown for unknown in unknowns if unknown not in self.known]:
            nb_known = len(self.known)
            for unknown in still_open:
                answers = self.explore(unknown, set())
                if len(answers) == 1:
                    self.known[unknown] = answers.pop()
            if len(self.known) == nb_known:
                self.break_cycle(still_open)

    def under(self, guesses, function, *arguments):
        settled, self.known = self.known, self.known | guesses
        try:
            return function(*arguments)
        finally:
            self.known = settled

    def explore(self, unknown, read):
        """The answers that its equation can give. Adds the open unknowns that it asks for."""
        try:
            return {self.equation(*unknown)}
        except UnknownError as error:
            (needed,) = error.args
        read.add(needed)
        return set.union(
            *(self.under({needed: v}, self.explore, unknown, read) for v in (False, True))
        )

    def causes(self, unknown):
        """The open unknowns that can really change this one."""
        read = set()
        self.explore(unknown, read)
        return {
            cause
            for guesses in every_way(read)
            for cause in read
            if self.under(guesses, self.equation, *unknown)
            != self.under(guesses | {cause: not guesses[cause]}, self.equation, *unknown)
        }

    def break_cycle(self, still_open):
        needs = {unknown: self.causes(unknown) for unknown in still_open}
        for middle, unknown in itertools.product(still_open, repeat=2):
            if middle in needs[unknown]:
                needs[unknown] |= needs[middle]
        group = min(needs.values(), key=len)
        others = dict.fromkeys(still_open, False)
        solutions = [
            guesses
            for guesses in every_way(group)
            if all(self.under(others | guesses, self.equation, *u) == guesses[u] for u in group)
        ]
        paths = [unknown for unknown in group if unknown[0] == "path"]
        if len(solutions) == 1:
            self.known |= solutions[0]
        elif paths:  # Szykman
            self.nb_paradoxes += 1
            self.known |= dict.fromkeys(paths, False)
        else:
            self.nb_rings += 1
            self.known |= dict.fromkeys(group, True)

    def outcome(self):
        """Who stands where, and the retreat options of each dislodged unit that has any."""
        winners = {move.goal: move for move in self.moves if self.succeeds(move)}
        standing = {(move.power, f"{move.unit[0]} {move.to}") for move in winners.values()}
        stayed = [order for order in self.at.values() if not self.succeeds(order)]
        standing |= {(order.power, order.unit) for order in stayed if order.at not in winners}
        closed = {province(unit) for _, unit in standing}
        closed |= {move.goal for move in self.moves if self.prevent_strength(move) > 0}
        retreats = {}
        for order in stayed:
            if attack := winners.get(order.at):
                barred = closed if attack in self.convoyed else closed | {attack.at}
                if options := {
                    place for place in MOVES[order.unit] if province(place) not in barred
                }:
                    retreats[order.unit] = options
        return standing, retreats


def every_way(unknowns):
    unknowns = list(unknowns)
    for values in itertools.product((False, True), repeat=len(unknowns)):
        yield dict(zip(unknowns, values, strict=True))
