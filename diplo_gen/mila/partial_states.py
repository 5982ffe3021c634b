"""A state that leaves out keys or powers. MILA's `set_state` keeps what it had for those."""

from collections.abc import Collection, Mapping
from typing import Any

from diplo_gen.engine.spelling import respelled_state
from diplo_gen.mila.arrangement import State

_LISTS = ("units", "centers", "influence")


def is_whole(given: Mapping[str, Any], powers: Collection[str]) -> bool:
    return "name" in given and all(
        power in given.get(key, ()) for key in _LISTS for power in powers
    )


def completed(given: Mapping[str, Any], present: State) -> State:
    """What is given takes the place of whatever another power had in that province."""
    state = {"name": present["name"]} | respelled_state(given)
    lists = {
        key: {power.upper(): names or [] for power, names in state.get(key, {}).items()}
        for key in _LISTS
    }
    for power, units in lists["units"].items():
        standing = [_province(unit) for unit in units if unit[0] != "*"]
        lists["influence"].setdefault(power, standing)
    others = present["units"].keys() - lists["units"].keys() if state["name"][-1] == "R" else ()
    retreats = {power: present["retreats"][power] for power in others} | state.get("retreats", {})
    for key, by_power in lists.items():
        taken = {_province(name) for names in by_power.values() for name in names}
        for power, names in present[key].items():
            kept = [name for name in names if name[0] != "*" and _province(name) not in taken]
            by_power.setdefault(power, kept)
    return state | lists | {"retreats": retreats}  # These bring their dislodged units back.


def _province(unit_or_loc: str) -> str:
    return unit_or_loc.split()[-1][:3]
