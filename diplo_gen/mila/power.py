"""`Power`: one power of a `diplo_gen.mila.Game`."""

import json
from typing import Any

from diplo_gen.mila.arrangement import copied
from diplo_gen.mila.orders import OrderSettings
from diplo_gen.mila.position import Position
from diplo_gen.mila.refusals import NETWORK, OTHER_MAPS, WORKINGS, Refused, refuse_network

DUMMY = "dummy"  # who controls a power that no user does
SERVER_TYPE = "server_type"  # the role of a game that sees everything


class _OnBoard:
    """One of a power's lists. Editing it in place, or assigning to it, changes the game."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = name

    def __get__(self, power: "Power | None", owner: type) -> Any:
        return self if power is None else power._position.lists()[self._key][power.name]

    def __set__(self, power: "Power", value: Any) -> None:
        power._position.lists()[self._key][power.name] = value


class _OnSheet(_OnBoard):
    """The same, for what a power has said in this phase."""

    def __get__(self, power: "Power | None", owner: type) -> Any:
        if power is None:
            return self
        return getattr(power._position.orders.sheet(power.name), self._key)

    def __set__(self, power: "Power", value: Any) -> None:
        setattr(power._position.orders.sheet(power.name), self._key, value)


class Power:
    units = _OnBoard()  # those that are not dislodged
    centers = _OnBoard()
    influence = _OnBoard()
    retreats = _OnBoard()  # by dislodged unit, where it may go
    homes = _OnBoard()  # an edit is refused when the position is next used

    orders = _OnSheet()  # in a movement phase: by unit, the rest of its order
    adjust = _OnSheet()  # the orders of any other phase
    order_is_set = _OnSheet()  # one of OrderSettings
    wait = _OnSheet()

    civil_disorder = 0
    goner = 0
    vote = property(lambda power: "neutral", refuse_network)
    role = SERVER_TYPE

    set_controlled = update_controller = add_token = has_token = remove_tokens = refuse_network
    get_controller_timestamp = refuse_network
    controller = Refused(NETWORK)
    tokens = Refused(NETWORK)
    merge = Refused(OTHER_MAPS)
    initialize = Refused(WORKINGS)
    reinit = Refused(WORKINGS)

    def __init__(self, game: Any, name: str) -> None:
        self.game = game
        self.name = name
        self.abbrev = name[0]
        self._position: Position = game._position

    def __str__(self) -> str:
        lines = ["", f"{self.name} ({self.role})", f"PLAYER {DUMMY}"]
        for title, locs in (("INHABITS", self.homes), ("OWNS", self.centers)):
            if locs:
                lines.append(" ".join([title, *locs]))
        lines += [" ".join([unit, "-->", *locs]) for unit, locs in self.retreats.items()]
        lines += [*self.units, *self.adjust]
        if self.orders:
            lines += ["ORDERS", *self._position.orders.sheet(self.name).written(True), ""]
        return "\n".join(lines)

    def is_eliminated(self) -> bool:
        return not (self.units or self.centers or self.retreats)

    def moves_submitted(self) -> bool:
        return self._position.name[-1] != "M" or bool(self.orders) or not self.units

    def does_not_wait(self) -> bool:
        return bool(self.order_is_set) and not self.wait

    def get_controller(self) -> str:
        return DUMMY

    def is_controlled_by(self, username: str | None) -> bool:
        return username in (None, DUMMY)

    def is_dummy(self) -> bool:
        return True

    is_server_power = is_dummy

    def is_controlled(self) -> bool:
        return False

    is_player_power = is_observer_power = is_omniscient_power = is_controlled

    def clear_units(self) -> None:
        self.units = []
        self.influence = []
        self.retreats = {}

    def clear_centers(self) -> None:
        self.centers = []

    def clear_orders(self) -> None:
        self.orders = {}
        self.adjust = []
        self.wait = not self.is_eliminated()
        self.order_is_set = (
            OrderSettings.ORDER_NOT_SET if self.wait else OrderSettings.ORDER_SET_EMPTY
        )

    def to_dict(self) -> dict[str, Any]:
        keys = (
            *("abbrev", "adjust", "centers", "civil_disorder", "homes", "influence", "name"),
            *("order_is_set", "orders", "retreats", "role", "units", "vote", "wait"),
        )
        return {key: copied(getattr(self, key)) for key in keys}

    def json(self) -> str:
        return json.dumps(self.to_dict())
