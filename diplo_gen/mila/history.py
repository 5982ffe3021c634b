"""The phases that have been played. Each becomes Python objects only when it is looked at."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from diplo_gen.engine import _core
from diplo_gen.mila.arrangement import State, arranged

_CODES = ("no convoy", "bounce", "void", "cut", "dislodged", "disrupted", "disband", "maybe")


class Result(str):
    """A label such as "bounce", with MILA's `code` and `message`."""

    @property
    def message(self) -> str:
        return str(self)

    @property
    def code(self) -> int:
        return 10001 + _CODES.index(self) if self in _CODES else 0

    def __repr__(self) -> str:
        return f"{self.code}:{self}"


class GamePhaseData:
    def __init__(
        self,
        name: str,
        state: State,
        orders: Mapping[str, list[str] | None] | None,
        results: Mapping[str, Sequence[str]] | None,
        messages: Any = None,
    ) -> None:
        self.name, self.state, self.orders = name, state, dict(orders or {})
        self.results = _as_results(results or {})

    @property
    def messages(self) -> "ByPhase":
        return ByPhase([], "name")

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "state": copied(self.state),
            "orders": copied(self.orders),
            "results": {unit: list(map(str, own)) for unit, own in self.results.items()},
            "messages": [],
        }

    @staticmethod
    def from_dict(fields: Mapping[str, Any]) -> "GamePhaseData":
        parts = (copied(fields.get(key)) for key in ("name", "state", "orders", "results"))
        return GamePhaseData(*parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return GamePhaseData, (self.name, self.state, self.orders, self.results)


class PlayedPhase(GamePhaseData):
    """`origin` is its state if that is known already, else the phase that led to it."""

    def __init__(
        self, played: _core.ProcessedPhase, origin: "State | PlayedPhase", extras: State
    ) -> None:
        self.name, self._played, self._origin, self._extras = played.name, played, origin, extras

    @functools.cached_property
    def state(self) -> State:  # type: ignore[override]
        # Each is arranged after the one before it, and a game is too long for recursion.
        unknown = [self]
        while isinstance(origin := unknown[-1]._origin, PlayedPhase):
            unknown.append(origin)
        while len(unknown) > 1:
            before = unknown.pop()
            unknown[-1]._origin = before.lead_to(unknown[-1]._played.state)
        assert isinstance(self._origin, dict)
        return copied(self._origin | self._extras)  # type: ignore[no-any-return]

    @functools.cached_property
    def orders(self) -> dict[str, list[str] | None]:  # type: ignore[override]
        return dict(self._played.orders)

    @functools.cached_property
    def results(self) -> dict[str, list[Result]]:  # type: ignore[override]
        results, given = (
            _as_results(self._played.results),
            {it for own in self._played.orders.values() for it in own},
        )
        for fleet, _, move in (order.partition(" C ") for order in given):
            # MILA has a second label for a convoy whose army went by land.
            if move in given and "void" in results[fleet]:
                results[fleet].insert(0, Result("no convoy"))
        return results

    def lead_to(self, reached: State) -> State:
        """The next state, with its lists in MILA's order."""
        before = self._origin if isinstance(self._origin, dict) else self.state
        return arranged(reached, before, self._played.orders, self._played.results)


class ByPhase(Mapping[str, Any]):
    """One field of each phase, by the phase's name, with the methods of MILA's sorted dicts."""

    def __init__(self, phases: Sequence[GamePhaseData], field: str) -> None:
        self._phases, self._field = {phase.name: phase for phase in phases}, field

    def __getitem__(self, name: str) -> Any:
        return getattr(self._phases[str(name)], self._field)

    def __iter__(self) -> Iterator[str]:
        return iter(self._phases)

    def __len__(self) -> int:
        return len(self._phases)

    def key_from_index(self, index: int) -> str:
        return list(self._phases)[index]

    def first_key(self) -> str:
        return self.key_from_index(0)

    def last_key(self) -> str:
        return self.key_from_index(-1)

    def first_value(self) -> Any:
        return self[self.first_key()]

    def last_value(self) -> Any:
        return self[self.last_key()]

    def last_item(self) -> tuple[str, Any]:
        return self.last_key(), self.last_value()

    def reversed_items(self) -> Iterator[tuple[str, Any]]:
        return ((name, self[name]) for name in reversed(self._phases))

    def reversed_values(self) -> Iterator[Any]:
        return (value for _, value in self.reversed_items())

    def copy(self) -> Self:
        return self


def copied(value: Any) -> Any:
    """Of nested dicts, and lists of texts. It is several times as fast as deepcopy."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return list(value) if isinstance(value, list) else value


def _as_results(results: Mapping[str, Sequence[str]]) -> dict[str, list[Result]]:
    """Some files write a label as `10002:bounce`."""
    return {
        unit: [Result(str(label).rpartition(":")[2]) for label in own]
        for unit, own in results.items()
    }
