"""Loads the maps from their data files."""

import functools
import tomllib
from dataclasses import dataclass
from importlib import resources
from typing import Any

from diplo_gen.base.errors import unknown_name
from diplo_gen.engine import _core

FIRST_YEAR = 1901
_FOLDER = resources.files("diplo_gen.engine") / "map_files"

# MILA's rules that the engine lacks, and what each changes. Its others are about press and servers.
OTHER_RULES = {
    "BUILD_ANY": "where a power may build",
    "HOLD_WIN": "when a power wins",
    "SHARED_VICTORY": "when a power wins",
    "DIFFERENT_ADJUDICATION": "how orders are resolved",
}


@dataclass(frozen=True)
class Map:
    name: str
    powers: tuple[str, ...]  # those that play
    slots: tuple[str, ...]  # all seven, in the order of every array's columns
    locs: tuple[str, ...]  # in the order of every array's rows
    core: _core.Variant

    @functools.cached_property
    def order_texts(self) -> tuple[str, ...]:
        """By id."""
        return tuple(self.core.order_texts)

    def mask_of(self, powers: tuple[str, ...]) -> int:
        return sum(1 << self.slots.index(power) for power in powers)

    def __reduce__(self) -> tuple[Any, ...]:
        return load_map, (self.name,)


@functools.cache
def map_names() -> tuple[str, ...]:
    return tuple(sorted(file.name.removesuffix(".toml") for file in _FOLDER.iterdir()))


def load_map(name: str = "standard") -> Map:
    """The one instance of the named map."""
    spelled = str(name).strip().lower()
    if spelled not in map_names():
        raise unknown_name("map", name, map_names())
    return _build_map(spelled)


def recorded_map(name: str) -> str:
    """The map that a saved game or a state means. DipNet leaves out the standard one's name."""
    return name or "standard"


@functools.cache
def centers_to_win() -> int:
    """The same on every map, since the variants only take powers off the standard board."""
    return load_map().core.centers_to_win


def read_map_file(name: str) -> dict[str, Any]:
    data = tomllib.loads((_FOLDER / f"{name}.toml").read_text(encoding="utf-8"))
    return read_map_file(data["base"]) | data if "base" in data else data


@functools.cache
def _build_map(name: str) -> Map:
    data = read_map_file(name)
    centers = data["centers"].split()
    playing = data.get("playing", data["powers"])
    places = [
        (
            loc,
            data["names"].get(loc, []),
            place["terrain"],
            loc in centers,
            place.get("army", "").split(),
            place.get("fleet", "").split(),
        )
        for loc, place in data["places"].items()
    ]
    powers = [
        (power, power in playing, setup["homes"].split(), setup["units"])
        for power, setup in data["powers"].items()
    ]
    core = _core.Variant(name, places, data["impassable"], powers)
    # The core's own strings: it recognises them without comparing text.
    slots = tuple(core.power_slots)
    return Map(name, tuple(p for p in slots if p in playing), slots, tuple(data["places"]), core)
