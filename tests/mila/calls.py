"""Makes the same seeded random calls on MILA's engine and on ours, and compares every answer.

For a long run: python -m tests.mila.calls FIRST_SEED COUNT
"""

import contextlib
import copy
import io
import json
import pickle
import random
import re
import sys
from collections import Counter

import diplomacy
import diplomacy.utils.export

from diplo_gen import mila
from tests.engine.reference import compare
from tests.engine.reference.positions import coordinated_case

ENGINES = (diplomacy, mila)
MAPS = ["standard"] * 6 + ["standard_france_austria", "standard_germany_italy"]
RULES = [None] * 4 + [[], ["NO_CHECK"], ["NO_CHECK", "SOLITAIRE"], ["DONT_SKIP_PHASES"]]
BOARD = diplomacy.Map()
LOCS = [loc.upper() for loc in BOARD.locs]
UNITS = [f"{kind} {loc}" for loc in LOCS for kind in "AF" if BOARD.is_valid_unit(f"{kind} {loc}")]

# What docs/moving.md says is not the same: hashes, times, the texts of errors, and users.
LEFT_OUT = {"zobrist_hash", "timestamp", "timestamp_created", "error", "controller", "tokens"}
LEFT_OUT |= {"no_rules"}

QUESTIONS = [
    *("phase", "phase_type", "current_short_phase", "is_game_done", "status", "note", "outcome"),
    *("rules", "get_units()", "get_centers()", "get_state()", "get_orders()", "get_phase_data()"),
    *("get_orderable_locations()", "powers", "state_history", "order_history", "result_history"),
    *("get_order_status()", "dislodged", "popped", "command", "result"),
    *("lost.keys()", "get_phase_history(-2)", "get_phase_history(None, 2)"),
    *("does_not_wait()", "get_dummy_power_names()", "get_dummy_unordered_power_names()"),
    *("error.__len__().__bool__()", "to_dict()"),
]


class DifferenceError(AssertionError):
    pass


class OtherRulingError(Exception):
    """The engines have ruled differently in a documented way, and so have other games now."""


def plain(value):
    if hasattr(value, "to_dict"):
        return plain(value.to_dict())
    if hasattr(value, "items"):
        # MILA writes a game's id, map and rules into its past states whenever it is saved.
        left_out = (
            LEFT_OUT | {"game_id", "map", "rules"} if "builds" in [*value.keys()] else LEFT_OUT
        )
        return {str(key): plain(item) for key, item in value.items() if str(key) not in left_out}
    if isinstance(value, set | type({}.keys())):
        return sorted(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value if value is None or isinstance(value, int) else str(value)


def first_difference(theirs, ours, place=""):
    if isinstance(theirs, dict) and isinstance(ours, dict):
        for key in theirs | ours:
            pair = theirs.get(key, "(absent)"), ours.get(key, "(absent)")
            if pair[0] != pair[1]:
                return first_difference(*pair, f"{place}[{key}]")
    if isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            if pair[0] != pair[1] and isinstance(pair[0], dict | list):
                return first_difference(*pair, f"{place}[{index}]")
    return f"{place}: MILA {theirs!r:.300}, ours {ours!r:.300}"


class Program:
    def __init__(self, seed):
        self.draw = random.Random(seed)
        self.log = []
        self.nb_answers = 0
        self.nb_disputed = 0
        settings = {"map_name": self.draw.choice(MAPS)}
        if (rules := self.draw.choice(RULES)) is not None:
            settings["rules"] = rules
        self.log.append(f"Game({settings})")
        self.games = [engine.Game("id", **copy.deepcopy(settings)) for engine in ENGINES]
        # Ours makes most things only when they are looked at, so some programs seldom look.
        self.curiosity = self.draw.choice([0, 0.1, 0.5])

    @property
    def theirs(self):
        return self.games[0]

    def call(self, code):
        """Runs a statement or an expression about `game` on both."""
        self.log.append(code)
        answers = []
        for engine, game in zip(ENGINES, self.games, strict=True):
            names = {"game": game, "engine": engine, "json": json}
            with contextlib.redirect_stdout(io.StringIO()):
                exec(code if " = " in code or code[:4] == "del " else f"answer = {code}", names)
            answers.append(names.get("answer"))
        return answers

    def ask(self, code):
        self.check(code, *self.call(code))
        self.log.pop()

    def check(self, what, theirs, ours):
        self.nb_answers += 1
        if plain(theirs) != plain(ours):
            raise DifferenceError(what + first_difference(plain(theirs), plain(ours)))

    def run(self, nb_steps):
        steps = {
            self.play_phase: 10,
            self.give_orders: 3,
            self.edit_orders: 2,
            self.edit_board: 2,
            self.crowd_board: 3,
            self.restore: 1,
            self.edit_history: 0.3,
        }
        for step in self.draw.choices(list(steps), list(steps.values()), k=nb_steps):
            if self.theirs.is_game_done:
                return self.look()
            step()
            if self.draw.random() < self.curiosity:
                self.look()
        self.look()
        self.ask(f"game.draw({self.draw.choice([None, [self.power()]])})")
        return self.look()

    def look(self):
        for question in QUESTIONS:
            self.ask(f"game.{question}")
        self.ask("{power: set(units) for power, units in game.ordered_units.items()}")
        self.check("legal orders", *map(compare.legal_lists, self.games))
        self.ask("engine.utils.export.to_saved_game_format(game)")
        unit = self.draw.choice(self.theirs.get_units(self.power()) or UNITS).lstrip("*")
        self.ask(f"game.get_order_status(unit={unit!r}), game.get_order_status(loc={unit[2:5]!r})")
        self.ask(f"game._occupant({unit[2:5]!r}), game._occupant({unit[2:]!r}, any_coast=1)")
        self.ask(f"game._unit_owner({unit!r}), game._unit_owner({unit[:5]!r}, coast_required=0)")
        self.ask(f"sorted(game._build_sites(game.get_power({self.power()!r})))")

    def power(self):
        return self.draw.choice(sorted(self.theirs.powers))

    def orders_for(self, power, legal, sloppiness):
        orders = []
        for loc in self.theirs.get_orderable_locations(power):
            if loc == "STP" and "STP" in str(self.theirs.powers[power].adjust):
                continue  # MILA would build an army and a fleet there.
            # MILA drops the coast from a support, and we keep it.
            options = sorted(order for order in legal[loc] if not re.search(" S .* - .../", order))
            moves = [order for order in options if order[5:9].strip()[:1] == "-"]
            if options and self.draw.random() < 0.9:
                orders.append(self.draw.choice(self.draw.choice([options, moves or options])))
        self.draw.shuffle(orders)
        return [self.spoil(order) if self.draw.random() < sloppiness else order for order in orders]

    def spoil(self, order):
        words = order.split()
        if order == "WAIVE":
            return order
        return self.draw.choice(
            [
                order.lower(),
                order.replace(" - ", "-").replace(" S ", " SUPPORTS "),
                order.removesuffix(" VIA"),
                order if words[2] == "B" or "NO_CHECK" in self.theirs.rules else order[2:],
                f"{words[0]} {words[1]} - {self.draw.choice(LOCS)}",
                " ".join([self.draw.choice(UNITS), *words[2:]]),
                f"{words[0]} {words[1]} S {self.draw.choice(UNITS)}",
            ]
        )

    def give_orders(self):
        power = self.power()
        orders = self.orders_for(power, self.theirs.get_all_possible_orders(), sloppiness=0.3)
        options = self.draw.choice(["", "", ", replace=False"])
        self.call(f"game.set_orders({power.lower()!r}, {orders}{options})")

    def play_phase(self):
        legal = self.theirs.get_all_possible_orders()
        sloppiness = self.draw.choice([0, 0, 0.1])
        for power in self.theirs.powers:
            options = "" if sloppiness else self.draw.choice(["", ", expand=False"])
            self.call(
                f"game.set_orders({power!r}, {self.orders_for(power, legal, sloppiness)}{options})"
            )
        self.process()

    def process(self):
        units = self.theirs.get_units()
        has_forgotten = not self.theirs.dislodged
        phases = self.call("game.process()")
        if phases[0].name[-1] == "R" and has_forgotten and phases[0].results:
            raise OtherRulingError("a restored game does not label the units that disband")
        if phases[0].name[-1] == "M":
            self.stop_at_other_ruling(units)
            self.take_disputed_labels(units, *phases)
        if self.curiosity:
            self.check("process()", *phases)

    def stop_at_other_ruling(self, units):
        command = self.theirs.command
        case = [(power, f"{unit} {command[unit]}") for power in units for unit in units[power]]
        is_by_sea = any(order.endswith("VIA") or " C " in order for _, order in case)
        ours = copy.deepcopy(self.games[1])
        boards = [
            [(sorted(power.units), plain(power.retreats)) for power in game.powers.values()]
            for game in (self.theirs, ours)
        ]
        if boards[0] == boards[1]:
            return
        if compare.differs_from_mila(case):
            if cause := compare.known_difference(compare.shrink(case)):
                raise OtherRulingError(cause)
        elif is_by_sea and ours.dislodged == self.theirs.dislodged:
            raise OtherRulingError("too many retreats after a convoyed attack")

    def take_disputed_labels(self, units, theirs, ours):
        """Where MILA's rulings are its own, its labels are too, even if the board is the same."""
        owners = {unit[2:5]: power for power in units for unit in units[power]}
        orders = {unit[2:5]: rest.split() for unit, rest in self.theirs.command.items()}
        supports = {at: words for at, words in orders.items() if words[0] == "S"}
        convoys = {at: words for at, words in orders.items() if words[0] == "C"}
        goals = {words[-1] for words in convoys.values() if orders[words[2]][:2] == words[-2:]}
        against_own = {
            at
            for at, words in supports.items()
            if "-" in words and owners.get(words[-1]) == owners[at]
        }
        bears_on_convoy = {at for at, words in supports.items() if words[-1] in convoys}
        may_go_by_land = any(
            BOARD.abuts("A", words[2], "-", words[-1]) and "dislodged" in theirs.results[f"F {at}"]
            for at, words in convoys.items()
        )
        is_all_disputed = bears_on_convoy & (goals | against_own) or may_go_by_land
        for unit in self.theirs.command:
            is_disputed = is_all_disputed or unit[2:5] in against_own
            if is_disputed and theirs.results[unit] != ours.results[unit]:
                self.nb_disputed += 1
                ours.results[unit] = list(map(str, theirs.results[unit]))

    def edit_orders(self):
        name = self.power()
        power = self.theirs.powers[name]
        edits = [f"game.clear_orders({name!r})", "game.clear_orders()"]
        edits += [f"game.set_wait({name!r}, {self.draw.random() < 0.5})"]
        if power.orders and "NO_CHECK" not in self.theirs.rules:
            unit = self.draw.choice(sorted(power.orders))
            edits += [f"del game.powers[{name!r}].orders[{unit!r}]"] * 2
            edits += [f"game.powers[{name!r}].orders[{unit!r}] = 'H'"] * 2
        if power.adjust:
            edits += [f"game.powers[{name!r}].adjust.pop()"] * 2
        self.call(self.draw.choice(edits))

    def edit_board(self):
        if self.theirs.phase_type == "R":
            centers = {self.power(): self.draw.sample(BOARD.scs, 3)}
            self.call(f"game.set_state({ {'centers': centers} }, clear_history=False)")
            return
        self.call("game.clear_orders()")
        name = self.power()
        units = {unit[2:5]: unit for unit in self.draw.sample(UNITS, 3)}
        reset = self.draw.random() < 0.2
        edits = [
            f"game.set_units({name!r}, {list(units.values())}, reset={reset})",
            f"game.set_units({name!r}, {self.draw.choice(UNITS)!r})",
            f"game.set_centers({name!r}, {self.draw.sample(BOARD.scs, 3)}, reset={reset})",
            f"game.clear_units({name!r})",
            f"game.set_state({ {'units': {name: list(units.values())}} }, clear_history=False)",
            f"game.set_state({ {'centers': {name: self.draw.sample(BOARD.scs, 3)}} })",
            f"game.clear_centers({name!r})",
            f"game.powers[{name!r}].units.reverse()",
            f"game.powers[{name!r}].centers = game.powers[{name!r}].centers[1:]",
            f"game.set_current_phase({self.later_phase()!r})",
        ]
        self.call(self.draw.choice(edits))
        self.call("game.clear_cache()")

    def later_phase(self):
        year = int(self.theirs.get_current_phase()[1:5]) + 1
        return self.draw.choice([f"S{year}M", f"F{year}M", f"W{year}A"])

    def crowd_board(self):
        """Random orders seldom dislodge or convoy, and these do."""
        if self.theirs.phase_type != "M" or self.theirs.map_name != "standard":
            return
        case = coordinated_case(self.draw.randrange(10**6))
        self.call("game.clear_orders(), game.clear_units()")
        by_power = {power: [order for giver, order in case if giver == power] for power, _ in case}
        for power, orders in by_power.items():
            self.call(f"game.set_units({power!r}, {[' '.join(o.split()[:2]) for o in orders]})")
        for power, orders in by_power.items():
            bare = [re.sub("( S .* - ...)/..", r"\1", order) for order in orders]
            self.call(f"game.set_orders({power!r}, {bare})")
        self.process()

    def restore(self):
        export = "engine.utils.export"
        ways = [
            f"{export}.from_saved_game_format(json.loads(json.dumps({export}.to_saved_game_format(game))))",
            "engine.Game.from_dict(json.loads(json.dumps(game.to_dict())))",
            "game.set_state(game.get_state()) or game",
            "game.set_phase_data(game.get_phase_data(), clear_history=False) or game",
        ]
        self.games = self.call(self.draw.choice(ways))
        if self.draw.random() < 0.5:
            self.log.append("copied")
            twin = self.draw.choice([copy.deepcopy, lambda game: pickle.loads(pickle.dumps(game))])
            self.games[1] = twin(self.games[1])

    def edit_history(self):
        for kind in ("state", "order", "result", "message"):
            if len(self.theirs.message_history) > 1:
                self.ask(f"game.{kind}_history.remove(game.{kind}_history.first_key())")


def compare_calls(seeds, nb_steps=25):
    """Returns counts of what was seen. Anything that should not be starts with WRONG."""
    seen = Counter()
    for seed in seeds:
        program = Program(seed)
        try:
            program.run(nb_steps)
        except OtherRulingError as error:
            seen[f"ended early: {error}"] += 1
        except DifferenceError as error:
            seen[f"WRONG: seed {seed}: {error}"] += 1
        seen.update(programs=1, calls=len(program.log), answers=program.nb_answers)
        seen["disputed labels"] += program.nb_disputed
    return seen


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for what, times in compare_calls(range(first, first + count)).most_common():
        print(times, what)
