"""`GamePhaseData`, and the phases that have been played."""

import functools
import itertools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from diplo_gen.engine import _core
from diplo_gen.mila.arrangement import State, arranged, copied
from diplo_gen.mila.by_phase import Deferred, NoMessages
from diplo_gen.mila.labels import adjustment_labels, as_command, movement_labels
from diplo_gen.mila.map import Map
from diplo_gen.mila.orders import HandedIn, unit_of, with_waives
from diplo_gen.mila.results import DISBAND, DISLODGED, Results, as_results


class GamePhaseData:
    """A phase's name, its state, each power's orders and each unit's results."""

    def __init__(
        self,
        name: str,
        state: State,
        orders: Mapping[str, list[str] | None] | None,
        results: Mapping[str, Sequence[str]] | None,
        messages: Any = None,
    ) -> None:
        self.name = str(name)
        self.state = state
        self.orders = dict(orders or {})
        self.results = as_results(results or {})

    @property
    def messages(self) -> NoMessages:
        return NoMessages()

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "state": copied(self.state),
            "orders": copied(self.orders),
            "results": {unit: list(map(str, labels)) for unit, labels in self.results.items()},
            "messages": [],
        }

    def json(self) -> str:
        return json.dumps(self.to_dict())

    @staticmethod
    def from_dict(json_dict: Mapping[str, Any]) -> "GamePhaseData":
        name, state = json_dict["name"], copied(json_dict["state"])
        return GamePhaseData(name, state, copied(json_dict.get("orders")), json_dict.get("results"))


class PlayedPhase(GamePhaseData, Deferred):
    """It becomes Python objects only when it is looked at, so play alone pays little for it."""

    def __init__(
        self,
        board: Map,
        played: _core.ProcessedPhase,
        reached: _core.Game,
        origin: "State | PlayedPhase",
        handed_in: HandedIn,
        previous: "PlayedPhase | None",
        extras: State,
    ) -> None:
        """`origin` is its state if that is known already, else the phase that led to it."""
        self.name = played.name
        self._board = board
        self._played = played
        self._reached = reached
        self._origin = origin
        self._handed_in = handed_in
        self._previous = None if self.name[-1] == "M" else previous
        self._extras = extras
        self.errors = [f"invalid order: {text}" for text in handed_in.unchecked]

    @property
    def before(self) -> State:
        """Not to be changed, and nor is `after`."""
        # Each state is arranged from the one before it, and a game is too long for recursion.
        waiting = []
        phase = self
        while isinstance(phase._origin, PlayedPhase):
            waiting.append((phase, phase._origin))
            phase = phase._origin
        for phase, previous in reversed(waiting):
            phase._origin = previous.after
        assert isinstance(self._origin, dict)
        return self._origin

    @functools.cached_property
    def after(self) -> State:
        reached = self._reached.state()
        return arranged(self._board, reached, self.before, self._executed, self._labels)

    @functools.cached_property
    def state(self) -> State:  # type: ignore[override]
        return copied(self.before | self._extras)

    @functools.cached_property
    def orders(self) -> dict[str, list[str] | None]:  # type: ignore[override]
        return {power: self._handed_in.listed(power) for power in self._executed}

    @functools.cached_property
    def results(self) -> Results:  # type: ignore[override]
        voided = [unit for units in self._handed_in.voided.values() for unit in units]
        if self.name[-1] == "M":
            return movement_labels(self.command, self._labels, voided)
        written = [unit_of(order) for power in self._executed for order in self._written(power)]
        voided += [unit for unit in written if unit == "WAIVE"]
        previous = self._previous
        trapped = previous.popped if previous and previous.name[-1] == "M" else []
        return adjustment_labels({unit: [] for unit in written} | self._labels, voided, trapped)

    @functools.cached_property
    def command(self) -> dict[str, str]:
        """In a movement phase: by unit, the rest of the order that it followed."""
        if self.name[-1] != "M":
            return {}
        given = {
            unit_of(order): order.split(" ", 2)[2]
            for power, orders in self._executed.items()
            for order in self._handed_in.valid.get(power, orders)
        }
        units = itertools.chain(*self.before["units"].values())
        return as_command({unit: given.get(unit, "H") for unit in units})

    @functools.cached_property
    def ordered_units(self) -> dict[str, list[str]]:
        """By power, the units that had an order, valid or void, or that were removed for it."""
        by_power = {}
        for power, units in self.before["units"].items():
            orders = (*self._written(power), *self._handed_in.valid.get(power, ()))
            if self.name[-1] == "R":  # A unit that disbands is not counted.
                orders = tuple(order for order in orders if order.split()[2:] != ["D"])
            ordered = [unit_of(order) for order in orders]
            if self.name[-1] == "M":
                voided = self._handed_in.voided.get(power, ())
                ordered = [
                    *(unit for unit in units if unit in ordered and unit not in voided),
                    *voided,
                ]
            elif self.name[-1] == "A":
                ordered += [unit for unit in self._labels if unit in units]
            by_power[power] = list(dict.fromkeys(ordered))
        return by_power

    @functools.cached_property
    def dislodged(self) -> dict[str, str]:
        """By dislodged unit, the province that its attacker came from."""
        attackers = {
            rest[2:5]: unit[2:5]
            for unit, rest in self.command.items()
            if rest[0] == "-" and not self._labels[unit]
        }
        return {
            unit: attackers[unit[2:5]] for unit in self.command if DISLODGED in self._labels[unit]
        }

    @functools.cached_property
    def popped(self) -> list[str]:
        """The dislodged units that have left the board since the last movement phase began."""
        if self.name[-1] != "M":
            disbanded = [unit for unit, labels in self._labels.items() if DISBAND in labels]
            return [*(self._previous.popped if self._previous else ()), *disbanded]
        retreating = {unit for units in self.after["retreats"].values() for unit in units}
        return [unit for unit in self.dislodged if unit not in retreating]

    @property
    def lost(self) -> dict[str, str]:
        """By centre, the power that it was taken from."""
        return {
            center: power
            for power, centers in self.before["centers"].items()
            for center in centers
            if center not in self.after["centers"][power]
        }

    def _written(self, power: str) -> list[str]:
        written = self._handed_in.written.get(power, [])
        if power in self._handed_in.valid:
            return written
        return with_waives(written, self.before["builds"][power]["count"])

    @functools.cached_property
    def _executed(self) -> dict[str, list[str]]:
        return self._played.orders

    @functools.cached_property
    def _labels(self) -> dict[str, list[str]]:
        return self._played.results

    def __getstate__(self) -> dict[str, Any]:
        made = {key: getattr(self, key) for key in ("after", "_executed", "_labels")}
        return vars(self) | made | {"_origin": self.before, "_played": None, "_reached": None}

    def __deepcopy__(self, memo: object) -> GamePhaseData:
        return GamePhaseData(self.name, copied(self.state), copied(self.orders), self.results)
