"""The part of `Game` that is past: its histories, and what the last phase left behind."""

from collections.abc import Iterable
from typing import Any

from diplo_gen.mila.board import Board
from diplo_gen.mila.by_phase import ByPhase, NoMessages
from diplo_gen.mila.phases import GamePhaseData, PlayedPhase
from diplo_gen.mila.power import Power
from diplo_gen.mila.refusals import WORKINGS, Refused


def _of_last_phase(name: str, empty: type) -> Any:
    def get(game: Board) -> Any:
        phase = game._position.last_phase
        return getattr(phase, name) if phase else empty()

    return property(get)


class History(Board):
    dislodged = _of_last_phase("dislodged", dict)
    popped = _of_last_phase("popped", list)
    command = _of_last_phase("command", dict)
    ordered_units = _of_last_phase("ordered_units", dict)

    combat = Refused(WORKINGS)
    supports = Refused(WORKINGS)
    convoy_paths = Refused(WORKINGS)
    convoy_paths_dest = Refused(WORKINGS)
    convoy_paths_possible = Refused(WORKINGS)

    def __init__(self, game_id: str | None, map_name: str, rules: Iterable[str] | None) -> None:
        super().__init__(game_id, map_name, rules)
        self.state_history = ByPhase("state")
        self.order_history = ByPhase("orders")
        self.result_history = ByPhase("results")
        self.message_history = ByPhase("messages")
        self.messages = NoMessages()

    @property
    def result(self) -> dict[str, Any]:
        """Empty, as MILA's is between two calls of `process`."""
        return {}

    @property
    def orders(self) -> dict[str, str]:
        """Of the last movement phase: by unit, the rest of its order."""
        phase = self._position.last_movement
        return phase.command if phase else {}

    @property
    def lost(self) -> dict[str, Power]:
        """By centre that changed hands in the last autumn, the power that had it."""
        phase = self._position.last_capture
        return {center: self.powers[name] for center, name in phase.lost.items()} if phase else {}

    def get_phase_history(
        self,
        from_phase: int | str | None = None,
        to_phase: int | str | None = None,
        game_role: str | None = None,
    ) -> list[GamePhaseData]:
        """Both ends are included. Each is a name, or a place in the history."""
        first, last = (
            end if end is None or isinstance(end, str) else self.state_history.key_from_index(end)
            for end in (from_phase, to_phase)
        )
        return [self._phase_named(name) for name in self.state_history.sub_keys(first, last)]

    def get_phase_from_history(
        self, short_phase_name: str, game_role: str | None = None
    ) -> GamePhaseData:
        return self.get_phase_history(short_phase_name, short_phase_name)[0]

    def phase_history_from_timestamp(self, timestamp: int) -> list[GamePhaseData]:
        return [
            phase for phase in self.get_phase_history() if phase.state["timestamp"] >= timestamp
        ]

    def get_latest_timestamp(self) -> int:
        times = (state["timestamp"] for state in self.state_history.values())
        return max([self.timestamp_created, *times])

    def extend_phase_history(self, game_phase_data: GamePhaseData) -> None:
        name = game_phase_data.name
        self.state_history[name] = game_phase_data.state
        self.order_history[name] = game_phase_data.orders
        self.result_history[name] = game_phase_data.results
        self.message_history[name] = NoMessages()

    def get_order_status(
        self, power_name: str | None = None, unit: str | None = None, loc: str | None = None
    ) -> Any:
        """The last phase's results: by power and unit, or of one power, unit or province."""
        results = self.result_history.last_value() if self.result_history else {}
        if unit is not None:
            return list(results.get(unit, ()))
        if loc is not None:
            found = ((name, list(results[name])) for name in results if name[2:5] == loc[:3])
            return next(found, (loc, []))
        if power_name is None:
            return {name: self.get_order_status(name) for name in self.powers}
        name = self._power(power_name).name
        listed = self.state_history.last_value()["units"][name] if self.state_history else ()
        units = (text.lstrip("*") for text in listed)
        return {unit: list(results.get(unit, ())) for unit in units}

    def _record(self, phase: PlayedPhase) -> None:
        for history in self._histories():
            history[phase.name] = phase

    def _histories(self) -> tuple[ByPhase, ...]:
        return self.state_history, self.order_history, self.result_history, self.message_history

    def _phase_named(self, name: str) -> GamePhaseData:
        orders = self.order_history.get(name)
        return GamePhaseData(name, self.state_history[name], orders, self.result_history.get(name))
