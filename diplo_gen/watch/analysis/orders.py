"""The orders of a recorded phase, each with its outcome and its probability."""

import functools
import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from diplo_gen.base.errors import InputError
from diplo_gen.engine.game import Game, core_of
from diplo_gen.engine.maps import recorded_map
from diplo_gen.protos.game_pb2 import PhaseHistory, SavedGame

_LOC = r"[A-Z]{3}(?:/[NSEW]C)?"
_NOTATION = re.compile(
    rf"([AF] {_LOC}) (?:([HBD])|([-R]) ({_LOC})(?: VIA)?|([SC]) (?:[AF] )?({_LOC})(?: - ({_LOC}))?)"
)
_KINDS = {
    "H": "hold",
    "-": "move",
    "S": "support",
    "C": "convoy",
    "R": "retreat",
    "D": "disband",
    "B": "build",
}


class Order(NamedTuple):
    kind: str  # one of _KINDS, or "other" for WAIVE and for text that is in no notation of ours
    unit: str = ""
    target: str = ""  # where the unit that is supported or convoyed stands
    destination: str = ""


class Ruling(NamedTuple):
    power: str
    text: str
    order: Order
    labels: tuple[str, ...] | None  # None if the phase has not been played

    @property
    def outcome(self) -> str:
        if self.labels is None:
            return "pending"
        has_failed = "void" in self.labels if self.order.kind == "disband" else self.labels
        return "failure" if has_failed else "success"


@functools.lru_cache(1 << 15)
def parse_order(text: str) -> Order:
    if not (found := _NOTATION.fullmatch(text)):
        return Order("other")
    unit, alone, going, goal, helping, target, targets_goal = found.groups("")
    return Order(_KINDS[alone or going or helping], unit, target, goal or targets_goal)


def rulings_of(phase: PhaseHistory, map_name: str, is_played: bool = True) -> list[Ruling]:
    """Where a file records no result for an order, the engine plays the phase to find it."""
    given = [
        (power, text, parse_order(text))
        for power in sorted(phase.orders)
        for text in phase.orders[power].value
    ]
    if not is_played:
        return [Ruling(*entry, None) for entry in given]
    results = {unit: tuple(filter(None, own.value)) for unit, own in phase.results.items()}
    if any(order.unit and order.unit not in results for _, _, order in given):
        replayed = _replay(phase, map_name)
        if replayed is None:
            return [Ruling(*entry, results.get(entry[2].unit)) for entry in given]
        results = {**replayed, **results}
    return [Ruling(*entry, results.get(entry[2].unit, ())) for entry in given]


def rulings_at(game: SavedGame, phase_ix: int) -> list[Ruling]:
    """Some files end with orders that were never played."""
    phase = game.phases[phase_ix]
    return rulings_of(phase, game.map, phase_ix < len(game.phases) - 1 or bool(phase.results))


def _replay(phase: PhaseHistory, map_name: str) -> Mapping[str, tuple[str, ...]] | None:
    try:
        game = Game(recorded_map(map_name))
        core_of(game).set_phase_bytes(phase.SerializeToString())
        dropped = [
            parse_order(text).unit
            for power, own in phase.orders.items()
            if own.value
            for text in game.set_orders(power, list(own.value))
        ]
        results = {unit: tuple(filter(None, own)) for unit, own in game.process().results.items()}
    except InputError:
        return None
    return results | {unit: ("void", *results.get(unit, ())) for unit in dropped if unit}


def probability_of(phase: PhaseHistory, ruling: Ruling) -> float | None:
    """With which the player chose its order for that unit. None if that was not recorded."""
    if ruling.power not in phase.policy or not ruling.order.unit:
        return None
    policy = phase.policy[ruling.power]
    for loc, log_prob in zip(policy.locs, policy.log_probs, strict=False):
        if loc[:3] == ruling.order.unit[2:5]:
            return math.exp(min(log_prob, 0))
    return None
