"""The order of a state's lists. A seeded program that walks through its units depends on it.

Our engine lists by place. In MILA's, whatever stays keeps its turn, and whatever arrives goes last.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from diplo_gen.mila.map import Map

State = dict[str, Any]
T = TypeVar("T")


def arranged(
    board: Map,
    state: State,
    before: State,
    orders: Mapping[str, Sequence[str]],
    labels: Mapping[str, Sequence[str]],
) -> State:
    """Sorts the lists of `state`, which those orders led to from `before`."""
    phase_type = before["name"][-1]
    # Centres that a power takes come by their last owners, and then as the map lists them.
    center_turns = [*itertools.chain(*before["centers"].values()), *board.scs]
    entered = {}
    for power, units in state["units"].items():
        earlier = before["units"][power]
        goals = {
            " ".join(words[:2]): f"{words[0]} {words[3] if len(words) > 3 else words[1]}"
            for words in map(str.split, orders[power])
            if words[2] in ("-", "R", "B") and not any(labels.get(" ".join(words[:2]), ()))
        }
        movers = [unit for unit in earlier if unit in goals] if phase_type == "M" else goals
        arrived = [goals[unit] for unit in movers]
        stayed = [unit for unit in earlier if unit not in goals]
        dislodged = [f"*{unit}" for unit in earlier]
        state["units"][power] = _in_turn(units, [*stayed, *arrived, *dislodged])
        options = state["retreats"][power]
        state["retreats"][power] = {
            unit: _in_turn(options[unit], _neighbours(board, unit))
            for unit in earlier
            if unit in options
        }
        kept = before["centers"][power]
        state["centers"][power] = _in_turn(state["centers"][power], [*kept, *center_turns])
        # After a retreat, MILA's influence names the coast.
        entered[power] = [unit[2:5] if phase_type == "M" else unit[2:] for unit in arrived]
    if phase_type == "A":
        return state | {"influence": before["influence"]}
    visited = set(itertools.chain(*entered.values()))
    state["influence"] = {
        power: [*(loc for loc in locs if loc not in visited), *entered[power]]
        for power, locs in before["influence"].items()
    }
    return state


def arranged_like(state: State, model: Mapping[str, Any]) -> State:
    """Sorts the lists of `state` as they are in `model`, which it was made from."""
    for power in state["units"]:
        given = {key: (model.get(key) or {}).get(power) for key in ("units", "centers", "retreats")}
        for key in ("units", "centers"):
            state[key][power] = _in_turn(state[key][power], given[key] or ())
        options = state["retreats"][power]
        given_options = given["retreats"] or {}
        state["retreats"][power] = {
            unit: _in_turn(options[unit], given_options.get(unit, ()))
            for unit in _in_turn(list(options), given_options)
        }
        # Our engine gives an owner influence over its centres, and MILA's does not.
        influence = (model.get("influence") or {}).get(power)
        if influence is not None:
            state["influence"][power] = list(influence)
    return state


def copied(value: T) -> T:
    """Of nested dicts, and lists of texts. It is several times as fast as deepcopy."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}  # type: ignore[return-value]
    return value.copy() if isinstance(value, list) else value  # type: ignore[return-value]


def _neighbours(board: Map, unit: str) -> list[str]:
    locs = [loc.upper() for loc in board.abut_list(unit[2:])]
    return locs if unit[0] == "F" else [loc[:3] for loc in locs]


def _in_turn(names: list[str], turns: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*(name for name in turns if name in names), *names]))
