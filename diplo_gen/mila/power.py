"""`Power`: one power of a `diplo_gen.mila.Game`."""

from collections.abc import Iterable, Mapping
from typing import Any

from diplo_gen.mila.position import Position
from diplo_gen.mila.refusals import refuse_network


class _Editable:
    """One of a power's lists. Editing it in place, or assigning to it, changes the game."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = name

    def __get__(self, power: "Power", owner: type) -> Any:
        return power._position.lists()[self._key][power.name]

    def __set__(self, power: "Power", value: Iterable[str] | Mapping[str, list[str]]) -> None:
        power._position.lists()[self._key][power.name] = value


class Power:
    units = _Editable()  # those that are not dislodged
    centers = _Editable()
    influence = _Editable()
    retreats = _Editable()  # by dislodged unit, where it may go

    civil_disorder, goner, vote, wait = 0, 0, "neutral", True
    set_controlled = update_controller = add_token = refuse_network

    def __init__(self, name: str, position: Position, homes: list[str]) -> None:
        self.name, self.abbrev, self._position, self._homes = name, name[0], position, homes

    @property
    def homes(self) -> list[str]:
        return list(self._homes)

    @property
    def orders(self) -> dict[str, str]:
        """In a movement phase: by unit, the rest of its order."""
        given = map(str.split, self._given("M"))
        return {" ".join(words[:2]): " ".join(words[2:]) for words in given}

    @property
    def adjust(self) -> list[str]:
        """The orders of a retreat or adjustment phase."""
        return self._given("RA")

    @property
    def order_is_set(self) -> int:
        """0 if `set_orders` has not been called in this phase, 1 if it left no orders, else 2."""
        return 2 if self._given("MRA") else int(self.name in self._position.have_ordered)

    def is_eliminated(self) -> bool:
        return not (self.units or self.centers or self.retreats)

    def is_dummy(self) -> bool:
        return True

    def is_controlled(self) -> bool:
        return False

    def clear_units(self) -> None:
        self.units, self.influence, self.retreats = [], [], {}

    def clear_centers(self) -> None:
        self.centers = []

    def clear_orders(self) -> None:
        self._position.engine().clear_orders(self.name)
        self._position.have_ordered.discard(self.name)

    def to_dict(self) -> dict[str, Any]:
        lists = ("adjust", "centers", "homes", "influence", "units")
        others = ("abbrev", "civil_disorder", "name", "order_is_set", "orders", "vote", "wait")
        fields = {key: getattr(self, key) for key in others}
        fields["retreats"] = {unit: list(own) for unit, own in self.retreats.items()}
        return fields | {key: list(getattr(self, key)) for key in lists}

    def _given(self, phase_types: str) -> list[str]:
        is_due = self._position.name[-1] in phase_types
        return self._position.orders()[self.name] if is_due else []
