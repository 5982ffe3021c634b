"""The board for the reference solver, read straight from the map's data file."""

import tomllib
from importlib import resources

_DATA = tomllib.loads((resources.files("diplo_gen.engine") / "map_files/standard.toml").read_text())
PLACES = _DATA["places"]
POWERS = list(_DATA["powers"])
HOMES = {power: setup["homes"].split() for power, setup in _DATA["powers"].items()}
SEAS = {name for name, place in PLACES.items() if place["terrain"] == "sea"}

# By unit, such as "F SPA/NC": where it can move.
MOVES = {
    f"{letter} {name}": place[kind].split()
    for name, place in PLACES.items()
    for letter, kind in (("A", "army"), ("F", "fleet"))
    if kind in place
}


def province(place_or_unit):
    return place_or_unit.split()[-1][:3]


UNITS_IN, BORDERS = {}, {}
for _unit, _places in MOVES.items():
    UNITS_IN.setdefault(province(_unit), []).append(_unit)
    BORDERS.setdefault(province(_unit), set()).update(map(province, _places))


def has_route(start, end, seas):
    reached, frontier = set(), BORDERS[start] & set(seas)
    while frontier:
        reached |= frontier
        frontier = {other for sea in frontier for other in BORDERS[sea] & set(seas)} - reached
    return bool(reached & BORDERS[end])
