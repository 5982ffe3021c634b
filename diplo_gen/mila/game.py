"""`Game`: MILA's, with its history, its editable powers and its tolerance of bad orders."""

import contextlib
import copy
import functools
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from diplo_gen.base.errors import InputError
from diplo_gen.data.game_files.dialects import from_game_dict
from diplo_gen.engine.spelling import short_phase
from diplo_gen.mila.arrangement import copied
from diplo_gen.mila.history import History
from diplo_gen.mila.map import Map
from diplo_gen.mila.partial_states import completed, is_whole
from diplo_gen.mila.phases import GamePhaseData
from diplo_gen.mila.power import Power
from diplo_gen.mila.settings import timestamp_microseconds
from diplo_gen.watch.drawing.board import draw_board

_SET_BY_THE_MAP = ("phase", "victory", "win")


@functools.cache
def _locations() -> tuple[str, ...]:
    """All three maps have the same."""
    return tuple(loc.upper() for loc in Map().locs)


class Game(History):
    """A game of no-press Diplomacy. Its bases have the settings, the board and the history."""

    def __init__(
        self,
        game_id: str | None = None,
        *,
        map_name: str = "standard",
        rules: Iterable[str] | None = None,
        **settings: Any,
    ) -> None:
        """Starts a game in the spring of 1901.

        Args:
            game_id: Any text. The default is a random one.
            map_name: `standard`, `standard_france_austria` or `standard_germany_italy`.
            rules: MILA's names. Only `NO_CHECK` and `DONT_SKIP_PHASES` change play.
            **settings: Such as `deadline`. They are kept as attributes, and have no effect.

        Raises:
            InputError: For another map, or a rule that we do not play.
        """
        super().__init__(game_id, map_name, rules)
        for name, value in settings.items():
            if name not in _SET_BY_THE_MAP:
                setattr(self, name, value)

    def __str__(self) -> str:
        lines = [f"GAME {self.game_id}", f"PHASE {self.phase}", f"MAP {self.map_name}"]
        if self.outcome:
            lines.append(" ".join(["RESULT", *self.outcome]))
        return "\n".join([*lines, *(f"RULE {rule}" for rule in self.rules)])

    # Orders

    def get_all_possible_orders(self) -> dict[str, list[str]]:
        """The legal orders at every location, in the order of `map.locs`."""
        legal = self._position.engine().all_possible_orders()
        return {loc: legal[loc] for loc in _locations()}

    def get_orderable_locations(self, power_name: str | None = None) -> Any:
        """The provinces where a power has orders to give; without a name, a dict by power."""
        if power_name is None:
            return {name: self.get_orderable_locations(name) for name in self.powers}
        if self._position.name == "COMPLETED":  # MILA then answers as in a movement phase.
            return sorted(unit[2:5] for unit in self._power(power_name).units)
        return self._position.engine().orderable_locations(power_name)

    def set_orders(
        self, power_name: str, orders: Any, expand: bool = True, replace: bool = True
    ) -> None:
        """Adds to a power's orders. One that is illegal, or no order at all, is noted in `error`.

        Args:
            power_name: Such as `FRANCE`.
            orders: A text, or any number of them. Blank ones and None are passed over.
            expand: If False, an order counts only if it is written in full.
            replace: If False, a unit that has an order keeps it.

        Raises:
            InputError: For an unknown power, or a position that is impossible.
        """
        position = self._position
        position.engine()
        name = power_name if power_name in self.powers else self._power(power_name).name
        if type(orders) is not list:
            orders = [orders] if isinstance(orders, str) else [] if orders is None else list(orders)
        is_unchecked = position.name[-1] == "M" and "NO_CHECK" in self.rules
        if position.name == "COMPLETED":
            return
        if not is_unchecked and position.orders.give_plain(name, orders):
            return
        texts = [str(order) for order in orders if order and str(order).strip()]
        if is_unchecked:
            position.orders.give_unchecked(name, texts, replace)
        else:
            refused = position.orders.give(name, texts, expand, replace)
            self.error += [f"invalid order: {text}" for text in refused]

    def get_orders(self, power_name: str | None = None) -> Any:
        """A power's orders so far; without a name, a dict by power."""
        if power_name is None:
            return {name: self.get_orders(name) for name in self.powers}
        self._position.engine()
        return self._position.orders.listed(self._power(power_name).name)

    def clear_orders(self, power_name: str | None = None) -> None:
        for power in self._one_or_all(power_name):
            power.clear_orders()

    def set_wait(self, power_name: str, wait: bool) -> None:
        self._power(power_name).wait = wait

    def does_not_wait(self) -> bool:
        return all(self.powers[name].does_not_wait() for name in self.get_dummy_power_names())

    def get_dummy_unordered_power_names(self) -> list[str]:
        """Those that have orders to give, and have given none."""
        due = self.get_orderable_locations()
        waiting = (name for name, power in self.powers.items() if power.wait)
        return [name for name in waiting if due[name] and not self.get_orders(name)]

    def _valid_order(self, power: Power, unit: str, order: str, report: int = 1) -> int | None:
        """MILA's own helper, which programs call as well: 1 if the order is legal, else None."""
        self._position.engine()
        if self._position.orders.read(power.name, f"{unit} {order}"):
            return 1
        if report:
            self.error.append(f"invalid order: {unit} {order}")
        return None

    # Playing

    def process(self) -> GamePhaseData:
        """Plays the phase, and returns it with its orders and results."""
        position = self._position
        if position.name == "COMPLETED":
            return self.get_phase_data()
        stop_at = None
        if "DONT_SKIP_PHASES" in self.rules:
            stop_at = short_phase(self.map.find_next_phase(self.phase))
        phase = position.process(
            {"timestamp": timestamp_microseconds(), "note": self.note}, stop_at
        )
        self._record(phase)
        self.error = phase.errors
        if position.name == "COMPLETED":
            winners = [name for name in self.powers if len(self.powers[name].centers) >= self.win]
            self._finish(f"W{phase.name[1:5]}A", winners)
        return phase

    def draw(self, winners: Iterable[str] | None = None) -> tuple[GamePhaseData, GamePhaseData]:
        """Ends the game where it stands. Returns its phase before that, and after."""
        self.clear_orders()
        before = GamePhaseData(self._position.name, self.get_state(), self.get_orders(), {})
        self.extend_phase_history(before)
        self._finish(before.name, list(winners or ()))
        return before, GamePhaseData(self._position.name, self.get_state(), {}, {})

    def _finish(self, phase_name: str, winners: list[str]) -> None:
        winners = winners or [name for name, power in self.powers.items() if power.units]
        self.set_current_phase("COMPLETED")
        self.clear_orders()
        for power in self.powers.values():
            power.retreats = {}
        self.status = "completed"
        self.outcome = [phase_name, *winners]
        self.note = "Victory by: " + ", ".join(name[:3] for name in winners)

    def current_state(self) -> contextlib.AbstractContextManager[Self]:
        """For a `with` block. Nothing but the program itself can change a local game."""
        return contextlib.nullcontext(self)

    # The whole game, to look at, to keep and to restore

    def set_state(self, state: Mapping[str, Any], clear_history: bool = True) -> None:
        """What `state` leaves out stays as it is. `clear_history` clears the orders too."""
        given = {key: value for key, value in state.items() if value is not None}
        if not is_whole(given, self.powers):
            given = completed(given, self._position.state())
        if clear_history:
            self.clear_orders()
        self._position.set_state(given)
        self.note = given.get("note", self.note)
        if clear_history:
            for history in self._histories():
                history.clear()

    def get_phase_data(self) -> GamePhaseData:
        """Of the present phase. A power that has yet to set its orders has None."""
        orders = {
            name: self.get_orders(name) if power.order_is_set else None
            for name, power in self.powers.items()
        }
        return GamePhaseData(self._position.name, self.get_state(), orders, {})

    def set_phase_data(
        self, phase_data: GamePhaseData | Sequence[GamePhaseData], clear_history: bool = True
    ) -> None:
        """The last becomes the present phase, with its orders, and the others history."""
        phases = [phase_data] if isinstance(phase_data, GamePhaseData) else phase_data
        if not phases:
            return
        *past, present = phases
        self.clear_orders()
        self.set_state({**present.state, "name": present.name}, clear_history)
        for phase in past:
            self.extend_phase_history(phase)
        for name, orders in present.orders.items():
            if orders is not None and self.get_power(name):
                self.set_orders(name, orders)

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
        self._position.orders.hand_in()
        shown = copy.copy(self._position.game)
        if not incl_orders:
            shown.clear_orders()
        picture = draw_board(shown)
        if output_path:
            Path(output_path).write_text(picture, encoding="utf-8")
        return picture

    def to_dict(self) -> dict[str, Any]:
        keys = (
            *("controlled_powers", "daide_port", "deadline", "error", "game_id", "map_name"),
            *("meta_rules", "n_controls", "note", "observer_level", "outcome", "phase", "role"),
            *("registration_password", "rules", "status", "timestamp_created", "victory", "win"),
            *("phase_abbr", "zobrist_hash"),
        )
        phases = [phase.to_dict() for phase in self.get_phase_history()]
        fields = {"state": "state", "order": "orders", "result": "results", "message": "messages"}
        return {
            **{key: copied(getattr(self, key)) for key in keys},
            **{
                f"{kind}_history": {phase["name"]: phase[field] for phase in phases}
                for kind, field in fields.items()
            },
            "messages": [],
            "no_rules": [],
            "powers": {name: power.to_dict() for name, power in self.powers.items()},
        }

    def json(self) -> str:
        return json.dumps(self.to_dict())

    @classmethod
    def from_dict(cls, json_dict: Mapping[str, Any]) -> Self:
        saved = from_game_dict(json_dict)
        game = cls(saved["id"], map_name=saved["map"] or "standard", rules=saved["rules"])
        saved["phases"][-1]["orders"] = {}
        game.set_phase_data([*map(GamePhaseData.from_dict, saved["phases"])])
        for key in ("deadline", "error", "outcome", "status", "timestamp_created"):
            setattr(game, key, copied(json_dict.get(key, getattr(game, key))))
        for name, power in game.powers.items():
            fields = json_dict["powers"].get(name, {})
            for key in ("orders", "adjust", "order_is_set", "wait"):
                setattr(power, key, copied(fields.get(key, getattr(power, key))))
        return game


class Renderer:
    """Draws a game, as `Game.render` does."""

    def __init__(self, game: Game) -> None:
        self.game = game

    def render(self, *arguments: Any, **keywords: Any) -> str:
        return self.game.render(*arguments, **keywords)
