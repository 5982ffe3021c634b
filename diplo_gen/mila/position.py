"""The engine's position, and the lists through which a program edits it."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from diplo_gen.base.errors import InputError
from diplo_gen.engine import _core
from diplo_gen.engine.game import Game, core_of
from diplo_gen.mila.arrangement import State, arranged_like, copied
from diplo_gen.mila.map import Map
from diplo_gen.mila.orders import Orders
from diplo_gen.mila.phases import PlayedPhase

_LISTS = ("units", "centers", "influence", "retreats", "homes")


class Position:
    """The lists are made when a program first asks for them, so play alone pays nothing for them.

    Edits reach the engine when it is next used. Until then the lists may be impossible ones.
    """

    def __init__(self, board: Map) -> None:
        self._board = board
        self.game = Game(board.name)
        self._core = core_of(self.game)
        self.name = self._engines_name = self._core.phase_name()
        self.orders = Orders(self._core)
        self.last_phase: PlayedPhase | None = None
        self.last_movement: PlayedPhase | None = None
        self.last_capture: PlayedPhase | None = None  # the one after which centres changed hands
        influence = {power: [unit[2:5] for unit in units] for power, units in board.units.items()}
        opening = {"units": board.units, "influence": influence}
        # The present state, or else the phase that led to it.
        self._origin: State | PlayedPhase = arranged_like(self._core.state(), opening)
        self._lists: dict[str, Any] = {}
        self._engines_lists: dict[str, Any] = {}

    def engine(self) -> _core.Game:
        if self._lists != self._engines_lists or self.name != self._engines_name:
            self._take_edits()
        return self._core

    def state(self) -> State:
        """Not to be changed."""
        self.engine()
        return self._state()

    def lists(self) -> dict[str, Any]:
        """By key and power."""
        if not self._lists:
            self._lists = {key: {} for key in _LISTS}
            self._show()
        return self._lists

    def set_state(self, state: Mapping[str, Any]) -> None:
        """The orders stay."""
        self._set_engine(state)
        self._show()

    def process(self, extras: State, stop_at: str | None = None) -> PlayedPhase:
        """`stop_at` names the next phase, if that is not to be skipped for lack of orders."""
        engine = self.engine()
        handed_in = self.orders.hand_in()
        played = engine.process()
        if stop_at:
            self._go_back_to(stop_at, played)
        reached = engine.copy()
        phase = PlayedPhase(
            self._board, played, reached, self._origin, handed_in, self.last_phase, extras
        )
        self._origin = self.last_phase = phase
        self.orders = Orders(engine, reached)
        self.name = self._engines_name = engine.phase_name()
        if phase.name[-1] == "M":
            self.last_movement = phase
        if phase.name[0] == "F" and self.name[0] != "F":
            self.last_capture = phase
        self._show()
        return phase

    def _go_back_to(self, name: str, played: _core.ProcessedPhase) -> None:
        reached = self._core.state()
        if reached["name"] != name and (reached["name"] != "COMPLETED" or name[-1] == "R"):
            # Centres change hands only after the retreats.
            centers = (played.state if name[-1] == "R" else reached)["centers"]
            self._core.set_state(reached | {"name": name, "centers": centers})

    def _state(self) -> State:
        return self._origin.after if isinstance(self._origin, PlayedPhase) else self._origin

    def _show(self) -> None:
        """In place, since the program may still hold a list."""
        if not self._lists:
            return
        state = self._state()
        standing = {
            power: [unit for unit in units if unit[0] != "*"]
            for power, units in state["units"].items()
        }
        self._engines_lists = {key: state[key] for key in _LISTS} | {"units": standing}
        for key, by_power in self._engines_lists.items():
            for power, value in copied(by_power).items():
                shown = self._lists[key].setdefault(power, value)
                if shown != value and isinstance(shown, list):
                    shown[:] = value
                elif shown != value:
                    self._lists[key][power] = value

    def _set_engine(self, state: Mapping[str, Any]) -> None:
        for power, homes in (state.get("homes") or {}).items():
            usual = self._state()["homes"].get(power)
            if homes and usual and set(homes) != set(usual):
                raise InputError(f"diplo_gen.mila cannot change a power's homes, as for {power}")
        self.orders.open_sheets()
        self.game.set_state(state)
        self._origin = arranged_like(self._core.state(), state)
        self.name = self._engines_name = self._core.phase_name()

    def _take_edits(self) -> None:
        lists = self.lists()
        # A program may dislodge units first, and set a retreat phase afterwards.
        retreats = lists["retreats"] if self.name[-1] == "R" else {}
        units = {
            power: [*standing, *(f"*{unit}" for unit in retreats.get(power, ()))]
            for power, standing in lists["units"].items()
        }
        try:
            self._set_engine(lists | {"name": self.name, "units": units, "retreats": retreats})
        except InputError as error:
            raise InputError(
                f"the position has been edited into an impossible one: {error}"
            ) from None
        self._engines_lists = copied(lists)

    def __getstate__(self) -> dict[str, Any]:
        sheets = {power: self.orders.sheet(power) for power in self._state()["units"]}
        return vars(self) | {"_core": None, "orders": sheets}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self._core = core_of(self.game)
        self.orders = Orders(self._core)
        self.orders.restore(fields["orders"])

    def __deepcopy__(self, memo: object) -> Self:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        twin.game = copy.copy(self.game)
        twin._core = core_of(twin.game)
        twin.orders = self.orders.copy_for(twin._core)
        twin._lists = copied(self._lists)
        return twin
