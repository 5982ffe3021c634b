"""The engine's position, and the lists through which a program edits it."""

import copy
from collections.abc import Mapping
from typing import Any, Self

from diplo_gen.base.errors import InputError
from diplo_gen.engine import _core
from diplo_gen.engine.game import Game, core_of
from diplo_gen.mila.arrangement import State, arranged_like
from diplo_gen.mila.history import PlayedPhase, copied

_LISTS = ("units", "centers", "influence", "retreats")


class Position:
    """The lists are made when a program first asks for them, so play alone pays nothing for them.

    Edits reach the engine when it is next used. Until then the lists may be impossible ones.
    """

    def __init__(self, map_name: str, opening_units: Mapping[str, list[str]]) -> None:
        self.game = Game(map_name)
        self._core = core_of(self.game)
        self.name = self._engines_name = self._core.phase_name()
        self.have_ordered: set[str] = set()
        influence = {power: [it[2:5] for it in own] for power, own in opening_units.items()}
        opening = {"units": opening_units, "influence": influence}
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

    def orders(self) -> dict[str, list[str]]:
        given = self.engine().orders()
        return {power: [it for it in own if it != "WAIVE"] for power, own in given.items()}

    def set_state(self, state: Mapping[str, Any]) -> None:
        self.game.set_state(state)
        self._move_on(arranged_like(self._core.state(), state))

    def process(self, extras: State) -> PlayedPhase:
        engine = self.engine()
        # Our engine forgets a build or removal that was not due, and MILA's history keeps it.
        given = self.orders() if self.name[-1] == "A" else None
        phase = PlayedPhase(engine.process(), self._origin, extras)
        if given:
            phase.orders = dict(given)
        self._move_on(phase)
        return phase

    def _move_on(self, origin: State | PlayedPhase) -> None:
        self._origin, self.have_ordered = origin, set()
        self.name = self._engines_name = self._core.phase_name()
        if self._lists:
            self._show()

    def _state(self) -> State:
        if isinstance(self._origin, PlayedPhase):
            self._origin = self._origin.lead_to(self._core.state())
        return self._origin

    def _show(self) -> None:
        """In place, since the program may still hold a list."""
        state = self._state()
        standing = {p: [it for it in own if it[0] != "*"] for p, own in state["units"].items()}
        self._engines_lists = {key: state[key] for key in _LISTS} | {"units": standing}
        for key, by_power in self._engines_lists.items():
            for power, own in copied(by_power).items():
                shown = self._lists[key].setdefault(power, own)
                if shown != own and isinstance(shown, list):
                    shown[:] = own
                elif shown != own:
                    self._lists[key][power] = own

    def _take_edits(self) -> None:
        """The orders that are still legal stay."""
        lists, orders, have_ordered = self.lists(), self._core.orders(), self.have_ordered
        retreats = lists["retreats"] if self.name[-1] == "R" else {}
        units = {
            power: [*own, *(f"*{unit}" for unit in retreats.get(power, ()))]
            for power, own in lists["units"].items()
        }
        try:
            self.set_state(lists | {"name": self.name, "units": units, "retreats": retreats})
        except InputError as error:
            raise InputError(
                f"the position has been edited into an impossible one: {error}"
            ) from None
        self.have_ordered = have_ordered
        for power, own in orders.items():
            self._core.set_orders(power, own)

    def __getstate__(self) -> dict[str, Any]:
        self._state()
        return {key: value for key, value in vars(self).items() if key != "_core"}

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields, _core=core_of(fields["game"]))

    def __deepcopy__(self, memo: object) -> Self:
        twin = type(self).__new__(type(self))
        own = {"game": copy.copy(self.game), "have_ordered": set(self.have_ordered)}
        twin.__setstate__(vars(self) | own | {"_lists": copied(self._lists)})
        return twin
