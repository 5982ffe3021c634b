"""The order of a state's lists. A seeded program that walks through its units depends on it.

Our engine lists by place. In MILA's, whatever stays keeps its turn, and whatever arrives goes last.
"""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from diplo_gen.mila.map import shared_map

State = dict[str, Any]


def arranged(
    state: State,
    before: State,
    orders: Mapping[str, Sequence[str]],
    results: Mapping[str, Sequence[str]],
) -> State:
    """Sorts the lists of `state`, which those orders led to from `before`."""
    # Centres that a power takes come by their last owners, and then as the map lists them.
    turns = [*itertools.chain(*before["centers"].values()), *shared_map("standard").scs]
    for power, units in state["units"].items():
        earlier, given = before["units"][power], orders.get(power, ())
        goals = {
            " ".join(words[:2]): f"{words[0]} {words[3] if len(words) > 3 else words[1]}"
            for words in map(str.split, given)
            if words[2] in ("-", "R", "B") and not any(results.get(" ".join(words[:2]), ()))
        }
        movers = [unit for unit in earlier if unit in goals]
        arrived = [goals[unit] for unit in (movers if before["name"][-1] == "M" else goals)]
        stayed = [unit for unit in earlier if unit not in goals]
        state["units"][power] = _in_turn(units, [*stayed, *arrived, *(f"*{it}" for it in earlier)])
        state["retreats"][power] = {
            unit[1:]: state["retreats"][power][unit[1:]]
            for unit in state["units"][power]
            if unit[0] == "*"
        }
        entered = [unit[2:5] for unit in arrived] if before["name"][-1] != "A" else []
        kept = [loc for loc in before["influence"][power] if loc not in entered]
        state["influence"][power] = _in_turn(state["influence"][power], [*kept, *entered])
        kept = before["centers"][power]
        state["centers"][power] = _in_turn(state["centers"][power], [*kept, *turns])
    return state


def arranged_like(state: State, model: Mapping[str, Any]) -> State:
    """Sorts the lists of `state` as they are in `model`, which it was made from."""
    for key in ("units", "centers", "influence"):
        for power, own in state[key].items():
            state[key][power] = _in_turn(own, (model.get(key) or {}).get(power) or ())
    return state


def _in_turn(names: list[str], turns: Iterable[str]) -> list[str]:
    return list(dict.fromkeys([*(name for name in turns if name in names), *names]))
