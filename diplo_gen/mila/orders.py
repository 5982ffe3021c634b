"""The orders of the present phase, as MILA's engine keeps them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from diplo_gen.base.errors import InputError
from diplo_gen.engine import _core
from diplo_gen.mila.map import MILAS_OWN_NAMES

_OWN_NAME = re.compile(rf"\b({'|'.join(MILAS_OWN_NAMES)})\b")
_LEG = r"-(?!\s*ATLANTIC)"  # The hyphen of Mid-Atlantic leads nowhere.
_NAMES_A_ROUTE = re.compile(rf"\b(VIA|BY)\b|{_LEG}.*\w.*{_LEG}")
_VOID = "VOID "  # before an invalid retreat, build or removal
_UNCHECKED = "ORDER "  # before the number of an order under NO_CHECK


class OrderSettings:
    """The values of `Power.order_is_set`."""

    ORDER_NOT_SET = 0
    ORDER_SET_EMPTY = 1
    ORDER_SET = 2
    ALL_SETTINGS = frozenset(range(3))


@dataclass
class Sheet:
    """What one power has said in this phase. A program may edit it."""

    orders: dict[str, str] = field(default_factory=dict)  # of movement: by unit, the rest
    adjust: list[str] = field(default_factory=list)  # retreats, builds and removals
    order_is_set: int = OrderSettings.ORDER_NOT_SET
    wait: bool = True

    def written(self, is_movement: bool) -> list[str]:
        """Its orders for that kind of phase, the void ones included."""
        if not is_movement:
            return list(self.adjust)
        return [
            rest if key.startswith(_UNCHECKED) else f"{key} {rest}"
            for key, rest in self.orders.items()
            if rest
        ]

    def copy(self) -> "Sheet":
        return Sheet(dict(self.orders), list(self.adjust), self.order_is_set, self.wait)


class HandedIn(NamedTuple):
    """The orders that a phase was played with, by power."""

    written: Mapping[str, list[str]]
    valid: Mapping[str, list[str]]  # only of the powers whose orders needed reading
    voided: Mapping[str, list[str]]  # the units of the invalid ones
    unchecked: list[str]  # the invalid ones that were not refused when they were given

    def listed(self, power: str) -> list[str]:
        return _listed(self.written.get(power, ()))


class Orders:
    """Most programs give legal orders, once for each power, and never look at them again. Those go
    straight to the engine. A power gets a Sheet when it does anything else, and from then on the
    sheet counts, and is read again when the phase is played.
    """

    def __init__(self, engine: _core.Game, start: _core.Game | None = None) -> None:
        """`start` is the position that the last phase led to. Who has nothing to order in it is
        not waited for."""
        self._engine = engine
        self._start = start
        self._in_engine: dict[str, list[str]] = {}
        self._sheets: dict[str, Sheet] = {}

    def sheet(self, power: str) -> Sheet:
        if power not in self._sheets:
            sheet = self._sheets[power] = Sheet()
            if self._start and not self._start.orderable_locations(power):
                sheet.order_is_set = OrderSettings.ORDER_SET_EMPTY
                sheet.wait = False
            if power in self._in_engine:
                self._write(power, self._in_engine.pop(power))
        return self._sheets[power]

    def listed(self, power: str) -> list[str]:
        """As `Game.get_orders` gives them."""
        if power in self._sheets:
            return _listed(self._sheets[power].written(self._is_movement()))
        return _listed(self._in_engine.get(power, ()))

    def give_plain(self, power: str, texts: list[str]) -> bool:
        """Takes a power's first orders if the engine takes them letter for letter."""
        if power in self._in_engine or power in self._sheets:
            return False
        try:
            self._engine.set_orders(power, texts)
        except InputError:
            return False
        taken = self._engine.orders()[power]
        if taken != texts:
            return False
        self._in_engine[power] = taken
        return True

    def give(self, power: str, texts: list[str], expand: bool, replace: bool) -> list[str]:
        """Returns the texts that were not taken."""
        sheet = self.sheet(power)
        give = self._give_movement if self._is_movement() else self._give_adjustments
        refused = give(power, texts, expand, replace)
        self._note_as_set(sheet)
        return refused

    def give_unchecked(self, power: str, texts: list[str], replace: bool) -> None:
        """Under NO_CHECK, a movement phase keeps whatever it is given."""
        sheet = self.sheet(power)
        for text in texts:
            for key, earlier in sheet.orders.items():
                if replace and _place_of(earlier) == _place_of(text):
                    sheet.orders[key] = ""
            sheet.orders[f"{_UNCHECKED}{len(sheet.orders) + 1}"] = text
        self._note_as_set(sheet)

    def hand_in(self) -> HandedIn:
        """Gives the engine what the sheets say now."""
        written = dict(self._in_engine)
        valid: dict[str, list[str]] = {}
        voided: dict[str, list[str]] = {}
        unchecked = []
        for power, sheet in self._sheets.items():
            written[power] = sheet.written(self._is_movement())
            readings = [(text, self.read(power, text)) for text in written[power]]
            if self._is_movement():
                valid[power], voided[power] = self._one_for_each_unit(power, readings)
            else:
                valid[power] = [order for _, order in readings if order]
                voided[power] = [unit_of(text) for text, order in readings if not order]
            unchecked += [text for text, order in readings if not (order or text.startswith(_VOID))]
            self._engine.clear_orders(power)
            self._engine.set_orders(power, valid[power])
        return HandedIn(written, valid, voided, unchecked)

    def read(self, power: str, text: str) -> str | None:
        """The order as MILA spells it, if the power may give it."""
        self.sheet(power)  # The engine's orders for this power are about to be overwritten.
        text = _OWN_NAME.sub(lambda name: MILAS_OWN_NAMES[name[0]], text.upper())
        self._engine.clear_orders(power)
        if not self._engine.is_order(text) or self._engine.set_orders(power, [text]):
            return None
        order = "".join(self._engine.orders()[power])
        if _NAMES_A_ROUTE.search(text) and order.split()[2:3] == ["-"]:
            return order if order.endswith(" VIA") else None  # No fleets could carry it.
        return order.removesuffix(" VIA") or "WAIVE"

    def open_sheets(self) -> None:
        """So that the engine may forget its orders."""
        for power in list(self._in_engine):
            self.sheet(power)

    def copy_for(self, engine: _core.Game) -> Self:
        """`engine` is a copy of this one's."""
        twin = type(self)(engine, self._start)
        twin._in_engine = dict(self._in_engine)
        twin._sheets = {power: sheet.copy() for power, sheet in self._sheets.items()}
        return twin

    def restore(self, sheets: dict[str, Sheet]) -> None:
        self._sheets = sheets

    def _give_movement(
        self, power: str, texts: list[str], expand: bool, replace: bool
    ) -> list[str]:
        orders = self.sheet(power).orders
        refused = []
        for text in texts:
            order = self._read_given(power, text, expand)
            if order is None or (unit_of(order) in orders and not replace):
                refused.append(text)
            else:
                orders[unit_of(order)] = order.split(" ", 2)[2]
        return refused

    def _give_adjustments(
        self, power: str, texts: list[str], expand: bool, replace: bool
    ) -> list[str]:
        """An order may replace one of an earlier call. Of two in one call, the first counts."""
        sheet = self.sheet(power)
        adjust = sheet.adjust if texts or not replace else []
        refused = []
        ordered = set()
        for text in texts:
            order = self._read_given(power, text, expand)
            if order == "WAIVE" and self._nb_builds(power) >= 0:
                adjust.append(order)
            elif order in (None, "WAIVE") or order[2:5] in ordered:
                refused.append(text)
                adjust.append(_VOID + text)
            elif replace or all(earlier[2:5] != order[2:5] for earlier in adjust):
                ordered.add(order[2:5])
                adjust = [earlier for earlier in adjust if earlier[2:5] != order[2:5]]
                adjust.append(order)
            else:
                refused.append(text)
        sheet.adjust = with_waives(adjust, self._nb_builds(power))
        return refused

    def _read_given(self, power: str, text: str, expand: bool) -> str | None:
        order = self.read(power, text)
        return order if expand or order == " ".join(text.split()) else None

    def _one_for_each_unit(
        self, power: str, readings: list[tuple[str, str | None]]
    ) -> tuple[list[str], list[str]]:
        """The valid orders, and the units whose last order is invalid. Two valid orders that
        differ make a unit hold."""
        by_unit: dict[str, str | None] = {}
        for text, order in readings:
            if order:
                unit = unit_of(order)
                by_unit[unit] = order if by_unit.get(unit) in (None, order) else f"{unit} H"
            elif named := self._unit_named(power, text):
                by_unit[named] = None
        valid = [order for order in by_unit.values() if order]
        return valid, [unit for unit, order in by_unit.items() if not order]

    def _unit_named(self, power: str, text: str) -> str | None:
        """The power's own unit that an invalid order starts with."""
        words = text.replace("-", " ").split()
        holds = (self.read(power, " ".join([*words[:size], "H"])) for size in range(1, 6))
        unit = next((unit_of(hold) for hold in holds if hold), None)
        # MILA labels a fleet under the coast that the order names, even if it is on the other.
        return unit_of(text) if unit and text.startswith(f"{unit[:5]}/") else unit

    def _write(self, power: str, legal_orders: list[str]) -> None:
        sheet = self._sheets[power]
        if self._is_movement():
            sheet.orders = {unit_of(order): order.split(" ", 2)[2] for order in legal_orders}
        else:
            sheet.adjust = with_waives(list(legal_orders), self._nb_builds(power))
        self._note_as_set(sheet)

    def _nb_builds(self, power: str) -> int:
        """Less than 0 for removals."""
        return int(self._engine.state()["builds"][power]["count"])

    def _note_as_set(self, sheet: Sheet) -> None:
        has_orders = _listed(sheet.written(self._is_movement()))
        sheet.order_is_set = (
            OrderSettings.ORDER_SET if has_orders else OrderSettings.ORDER_SET_EMPTY
        )

    def _is_movement(self) -> bool:
        return self._engine.phase_name()[-1] == "M"


def unit_of(order: str) -> str:
    return " ".join(order.removeprefix(_VOID).split()[:2])


def with_waives(orders: list[str], nb_builds: int) -> list[str]:
    """A power that may build, and has said anything, waives just the builds that it leaves."""
    if nb_builds <= 0 or not orders:
        return orders
    padded = orders + ["WAIVE"] * (nb_builds - len(orders))
    while len(padded) > nb_builds and "WAIVE" in padded:
        padded.remove("WAIVE")
    return padded


def _place_of(text: str) -> list[str]:
    """The words by which MILA finds the order that another replaces."""
    words = text.replace("-", " - ").split()
    return words[1:2] if words[:1] in (["A"], ["F"]) else words[:2]


def _listed(written: Iterable[str]) -> list[str]:
    return [order for order in written if order != "WAIVE" and not order.startswith(_VOID)]
