"""`Game`: MILA's, with its history, its editable powers and its tolerance of bad orders."""

import copy
import re
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from diplo_gen.base.errors import InputError
from diplo_gen.config.hparams import power_named
from diplo_gen.data.game_files.dialects import from_game_dict, phase_order
from diplo_gen.engine.maps import centers_to_win
from diplo_gen.engine.spelling import short_phase
from diplo_gen.mila.arrangement import State
from diplo_gen.mila.history import ByPhase, GamePhaseData, copied
from diplo_gen.mila.map import MILAS_OWN_NAMES, shared_map
from diplo_gen.mila.position import Position
from diplo_gen.mila.power import Power
from diplo_gen.mila.refusals import check_rule, refuse_network, refuse_press
from diplo_gen.watch.drawing.board import draw_board

_USUAL_RULES = ("SOLITAIRE", "NO_PRESS", "IGNORE_ERRORS", "POWER_CHOICE")
_IMPLIED_RULES = {
    "SOLITAIRE": ("NO_DEADLINE", "CD_DUMMIES", "ALWAYS_WAIT"),
    "CIVIL_DISORDER": ("CD_DUMMIES",),
}
_OWN_NAME = re.compile(rf"\b({'|'.join(MILAS_OWN_NAMES)})\b")


class Game:
    add_message = new_power_message = new_global_message = filter_messages = refuse_press
    set_controlled = get_controllers = has_draw_vote = clear_vote = synchronize = refuse_network

    def __init__(
        self,
        game_id: str | None = None,
        *,
        map_name: str = "standard",
        rules: Iterable[str] | None = None,
        **settings: Any,
    ) -> None:
        """Other `settings`, such as `deadline`, are kept as attributes, and have no effect."""
        self.map = shared_map(map_name)
        self.game_id = game_id or secrets.token_hex(8)
        self.status, self.note, self.deadline = "forming", "", 0
        self.outcome: list[str] = []
        self.error: list[str] = []  # why orders and units were passed over, in this phase
        self.rules: list[str] = []
        for rule in _USUAL_RULES if rules is None else rules:
            self.add_rule(rule)
        self.timestamp_created = _now()
        self._position = Position(self.map.name, self.map.units)
        self._history: list[GamePhaseData] = []
        self.powers = {
            name: Power(name, self._position, own) for name, own in self.map.homes.items()
        }
        for name, value in settings.items():
            setattr(self, name, value)

    # The phase

    @property
    def phase(self) -> str:
        return self.map.phase_long(self._position.name, self._position.name)

    @phase.setter
    def phase(self, name: str) -> None:
        self.set_current_phase(name)

    @property
    def phase_type(self) -> str:
        """M, R or A. A completed game keeps that of the phase that it ended in."""
        return (self.outcome[0] if self.is_game_done and self.outcome else self._position.name)[-1]

    @phase_type.setter
    def phase_type(self, letter: str) -> None:
        if letter != self.phase_type:
            raise InputError("phase_type follows the phase: call set_current_phase")

    def get_current_phase(self) -> str:
        return self._position.name

    def set_current_phase(self, new_phase: str) -> None:
        name = short_phase(new_phase).upper()
        if name != "COMPLETED" and not self.map.phase_long(name, ""):
            raise InputError(f"{new_phase!r:.40} is not a phase, such as S1901M")
        self._position.name = name

    current_short_phase = property(get_current_phase)
    map_name = property(lambda self: self.map.name)
    is_game_done = property(lambda self: self._position.name == "COMPLETED")
    is_game_completed = property(lambda self: self.status == "completed")
    is_game_active = property(lambda self: self.status == "active")
    is_game_forming = property(lambda self: self.status == "forming")
    no_press = property(lambda self: "NO_PRESS" in self.rules)
    win = property(lambda self: centers_to_win())
    victory = property(lambda self: [centers_to_win()])

    def set_status(self, status: str) -> None:
        self.status = status

    def add_rule(self, rule: str) -> None:
        check_rule(rule)
        self.rules += [it for it in (*_IMPLIED_RULES.get(rule, ()), rule) if it not in self.rules]

    def remove_rule(self, rule: str) -> None:
        self.rules[:] = [it for it in self.rules if it != rule]

    # The powers and their pieces

    def has_power(self, power_name: str) -> bool:
        return power_name.upper() in self.powers

    def get_power(self, power_name: str | None) -> Power | None:
        return self.powers.get((power_name or "").upper())

    def get_map_power_names(self) -> Iterable[str]:
        return self.powers.keys()

    def get_units(self, power_name: str | None = None) -> Any:
        """A dislodged unit has a star."""
        units = {
            it.name: [*it.units, *(f"*{u}" for u in it.retreats)] for it in self._some(power_name)
        }
        return _one_or_all(units, power_name)

    def get_centers(self, power_name: str | None = None) -> Any:
        return _one_or_all({it.name: list(it.centers) for it in self._some(power_name)}, power_name)

    def set_units(self, power_name: str, units: Iterable[str] | str, reset: bool = False) -> None:
        """Each takes the place of any unit in its province."""
        (power,) = self._some(power_name)
        if reset:
            power.clear_units()
        for text in [units] if isinstance(units, str) else list(units):
            unit, is_dislodged = text.upper().strip("* "), "*" in text
            if len(unit.split()) != 2 or not self.map.is_valid_unit(unit):
                self.error.append(f"invalid unit: {text}")
                continue
            for other in self.powers.values():
                if is_dislodged:
                    other.retreats = {
                        u: it for u, it in other.retreats.items() if u[2:5] != unit[2:5]
                    }
                else:
                    other.units[:] = [it for it in other.units if it[2:5] != unit[2:5]]
                    other.influence[:] = [it for it in other.influence if it != unit[2:5]]
            if is_dislodged:
                power.retreats[unit] = [
                    it.upper()
                    for it in self.map.abut_list(unit[2:], True)
                    if self.map.abuts(unit[0], unit[2:], "-", it)
                ]
            else:
                power.units.append(unit)
                power.influence.append(unit[2:5])

    def set_centers(
        self, power_name: str, centers: Iterable[str] | str, reset: bool = False
    ) -> None:
        (power,) = self._some(power_name)
        given = [it.upper() for it in ([centers] if isinstance(centers, str) else centers)]
        if reset:
            power.clear_centers()
        for center in filter(self.map.scs.__contains__, given):
            for other in self.powers.values():
                other.centers[:] = [it for it in other.centers if it != center]
            power.centers.append(center)

    def clear_units(self, power_name: str | None = None) -> None:
        for power in self._some(power_name):
            power.clear_units()

    def clear_centers(self, power_name: str | None = None) -> None:
        for power in self._some(power_name):
            power.clear_centers()

    def get_state(self) -> State:
        return {"timestamp": _now(), **copied(self._position.state()), "note": self.note}

    def set_state(self, state: Mapping[str, Any], clear_history: bool = True) -> None:
        """What `state` leaves out stays as it is, as in MILA's."""
        given = {key: value for key, value in state.items() if value is not None}
        kept = {} if {"name", "units", "centers"} <= given.keys() else self._position.state()
        self._position.set_state(
            {key: kept.get(key) for key in ("name", "units", "centers")} | given
        )
        self.note = state.get("note") or ""
        if clear_history:
            self._history = []

    def get_hash(self) -> str:
        return str(self._position.state()["zobrist_hash"])

    def clear_cache(self) -> None:
        """Has the engine take the edits made so far, which it would do by itself."""
        self._position.engine()

    build_caches = rebuild_hash = clear_cache

    # Orders

    def get_all_possible_orders(self) -> dict[str, list[str]]:
        return self._position.engine().all_possible_orders()

    def get_orderable_locations(self, power_name: str | None = None) -> Any:
        engine = self._position.engine()
        if power_name is not None:
            return engine.orderable_locations(power_name)
        return {name: engine.orderable_locations(name) for name in self.powers}

    def set_orders(
        self, power_name: str, orders: Any, expand: bool = True, replace: bool = True
    ) -> None:
        """An order that is blank, illegal or no order at all is passed over, and noted in
        `error`."""
        engine, name = self._position.engine(), power_name
        if name not in self.powers:
            name = power_named(power_name, tuple(self.powers))
        given = (
            orders
            if type(orders) is list
            else [orders]
            if isinstance(orders, str)
            else list(orders or ())
        )
        earlier = None if replace else engine.orders()[name]
        try:
            dropped = engine.set_orders(name, given)
        except InputError:
            texts = [
                _OWN_NAME.sub(lambda it: MILAS_OWN_NAMES[it[0]], str(text).upper())
                for text in given
                if text
            ]
            dropped = [text for text in texts if not engine.is_order(text)]
            dropped += engine.set_orders(name, filter(engine.is_order, texts))
        if earlier:
            engine.set_orders(name, earlier)
        if dropped:
            self.error += [f"invalid order: {text}" for text in dropped]
        self._position.have_ordered.add(name)

    def get_orders(self, power_name: str | None = None) -> Any:
        orders = self._position.orders()
        return _one_or_all({it.name: orders[it.name] for it in self._some(power_name)}, power_name)

    def clear_orders(self, power_name: str | None = None) -> None:
        for power in self._some(power_name):
            power.clear_orders()

    def set_wait(self, power_name: str, wait: bool) -> None:
        for power in self._some(power_name):
            power.wait = wait

    def process(self) -> GamePhaseData:
        if self.is_game_done:
            return self.get_phase_data()
        position = self._position
        before = position.state() if "DONT_SKIP_PHASES" in self.rules else None
        phase = position.process({"timestamp": _now()})
        self._history.append(phase)
        self.error = []
        if before:
            self._stop_at_next_phase(before)
        if position.name == "COMPLETED":
            counts = {name: len(power.centers) for name, power in self.powers.items()}
            winners = [name for name, count in counts.items() if count >= self.win]
            self._finish(f"W{phase.name[1:5]}A", winners)
        return phase

    def draw(self, winners: Iterable[str] | None = None) -> tuple[GamePhaseData, GamePhaseData]:
        """Ends the game where it stands. Returns its phase before that, and after."""
        before = GamePhaseData(self._position.name, self.get_state(), self.get_orders(), {})
        self._history.append(before)
        self.set_current_phase("COMPLETED")
        self._position.engine()
        self._finish(before.name, list(winners or ()))
        return before, self.get_phase_data()

    def _stop_at_next_phase(self, before: State) -> None:
        """The engine skips a phase in which nobody has anything to order."""
        position = self._position
        name = short_phase(self.map.find_next_phase(self.map.phase_long(before["name"])))
        if position.name != name and (position.name != "COMPLETED" or name[-1] == "R"):
            # Centres change hands only after the retreats.
            centers = (before if name[-1] == "R" else position.state())["centers"]
            position.set_state(position.state() | {"name": name, "centers": centers})

    def _finish(self, phase_name: str, winners: list[str]) -> None:
        winners = winners or [
            name for name, power in self.powers.items() if not power.is_eliminated()
        ]
        self.status, self.outcome = "completed", [phase_name, *winners]
        self.note = "Victory by: " + ", ".join(name[:3] for name in winners)

    # History

    state_history = property(lambda self: ByPhase(self._history, "state"))
    order_history = property(lambda self: ByPhase(self._history, "orders"))
    result_history = property(lambda self: ByPhase(self._history, "results"))
    message_history = property(lambda self: ByPhase(self._history, "messages"))
    messages = property(lambda self: ByPhase([], "messages"))

    def get_phase_data(self) -> GamePhaseData:
        """Of the present phase. A power that has yet to set its orders has None."""
        due = {
            name
            for name, locs in self.get_orderable_locations().items()
            if locs or not self._history
        }
        orders = {
            name: own if own or name not in due - self._position.have_ordered else None
            for name, own in self.get_orders().items()
        }
        return GamePhaseData(self._position.name, self.get_state(), orders, {})

    def get_phase_history(
        self,
        from_phase: int | str | None = None,
        to_phase: int | str | None = None,
        game_role: str | None = None,
    ) -> list[GamePhaseData]:
        """Both ends are included. Each is a name, or a place in the history."""
        ends = [
            self._history[it].name if isinstance(it, int) else it for it in (from_phase, to_phase)
        ]
        first, last = phase_order(ends[0] or ""), phase_order(ends[1] or "COMPLETED")
        return [phase for phase in self._history if first <= phase_order(phase.name) <= last]

    def get_phase_from_history(
        self, short_phase_name: str, game_role: str | None = None
    ) -> GamePhaseData:
        return self.get_phase_history(short_phase_name, short_phase_name)[0]

    def extend_phase_history(self, game_phase_data: GamePhaseData) -> None:
        self._history.append(game_phase_data)

    def set_phase_data(
        self, phase_data: GamePhaseData | Sequence[GamePhaseData], clear_history: bool = True
    ) -> None:
        """The last becomes the present phase, with its orders, and the others history."""
        *past, present = [phase_data] if isinstance(phase_data, GamePhaseData) else phase_data
        self.set_state({**present.state, "name": present.name}, clear_history)
        self._history += past
        for name, orders in present.orders.items():
            if orders is not None and self.has_power(name):
                self.set_orders(name, orders)

    def get_order_status(
        self, power_name: str | None = None, unit: str | None = None, loc: str | None = None
    ) -> Any:
        """The last phase's results: by power and unit, or of one power, unit or province."""
        units = self._history[-1].state["units"] if self._history else {}
        results = self._history[-1].results if self._history else {}
        if unit is not None:
            return list(results.get(unit, ()))
        if loc is not None:
            found = ((it, list(own)) for it, own in results.items() if it[2:5] == loc[:3])
            return next(found, (loc, []))
        by_power = {
            power.name: {
                it: list(results.get(it, ()))
                for it in (own.lstrip("*") for own in units.get(power.name, ()))
            }
            for power in self._some(power_name)
        }
        return _one_or_all(by_power, power_name)

    # Pictures and files

    def render(
        self,
        incl_orders: bool = True,
        incl_abbrev: bool = False,
        output_format: str = "svg",
        output_path: str | Path | None = None,
    ) -> str:
        """This project's own picture, which always has the provinces' names."""
        if output_format != "svg":
            raise InputError(f"render gives only svg, not {output_format!r:.40}")
        self._position.engine()
        shown = copy.copy(self._position.game)
        if not incl_orders:
            shown.clear_orders()
        picture = draw_board(shown)
        if output_path:
            Path(output_path).write_text(picture, encoding="utf-8")
        return picture

    def to_dict(self) -> dict[str, Any]:
        keys = (
            "game_id",
            "map_name",
            "note",
            "outcome",
            "phase",
            "rules",
            "status",
            "victory",
            "win",
        )
        phases = [phase.to_dict() for phase in self._history]
        parts = {"state": "state", "order": "orders", "result": "results", "message": "messages"}
        return {
            **{key: copied(getattr(self, key)) for key in keys},
            **{
                f"{own}_history": {it["name"]: it[key] for it in phases}
                for own, key in parts.items()
            },
            "powers": {name: power.to_dict() for name, power in self.powers.items()},
        }

    @classmethod
    def from_dict(cls, json_dict: Mapping[str, Any]) -> Self:
        saved = from_game_dict(json_dict)
        game = cls(saved["id"], map_name=saved["map"] or "standard", rules=saved["rules"])
        game.set_phase_data([*map(GamePhaseData.from_dict, saved["phases"])])
        game.status = json_dict.get("status", game.status)
        game.outcome = list(json_dict.get("outcome", ()))
        return game

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The copy shares the phases that have been played."""
        twin = memo[id(self)] = type(self).__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self) | {"_history": []}, memo))
        twin._history = list(self._history)
        return twin

    def _some(self, power_name: str | None) -> Iterable[Power]:
        if power_name is None:
            return self.powers.values()
        return [self.powers[power_named(power_name, tuple(self.powers))]]


def _one_or_all(by_power: dict[str, Any], power_name: str | None) -> Any:
    return by_power if power_name is None else by_power.popitem()[1]


def _now() -> int:
    return time.time_ns() // 1000
