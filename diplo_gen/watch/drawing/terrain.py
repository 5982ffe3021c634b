"""The map under the units: land, sea, borders, names, and who owns each centre."""

import functools
from collections.abc import Mapping
from typing import NamedTuple

from diplo_gen.engine.maps import read_map_file
from diplo_gen.watch.drawing import svg
from diplo_gen.watch.drawing.geometry import Border, load_geometry

SEA = "#cddde8"
LAND = "#f5eedb"
_SHALLOWS = "#e0ebf2"
_CLOSED = "#d3cfc4"
_SEA_INK = "#3f6f8e"
_LAND_INK = "#4f4636"
_TINT = 0.44  # of a power's colour, in white


class _Layers(NamedTuple):
    below: str
    provinces: dict[str, str]  # the corners of each that is land
    above: str


def draw_terrain(owners: Mapping[str, str]) -> str:
    """`owners` has the power of each centre that has one."""
    layers, rules, spots = _layers(), _rules(), load_geometry().spots
    provinces = [
        svg.element(
            "polygon",
            svg.tooltip(rules.names[name] + (f" ({owners[name]})" if name in owners else "")),
            points=corners,
            fill=_tinted(svg.POWER_COLOURS[owners[name]]) if name in owners else LAND,
            data_province=name,
            data_owner=owners.get(name, ""),
        )
        for name, corners in layers.provinces.items()
    ]
    centers = [
        draw_center(spot.center, owners.get(name), data_center=name)
        for name, spot in spots.items()
        if spot.center is not None
    ]
    return "".join([layers.below, *provinces, layers.above, *centers])


def draw_center(at: complex, owner: str | None, **attributes: str) -> str:
    ring = svg.circle(at, 5.6, fill="#fff", stroke=svg.INK, stroke_width=1.2)
    dot = svg.circle(at, 3.2, fill=svg.POWER_COLOURS[owner] if owner else "#8d8572")
    return svg.element("g", ring, dot, **attributes)


def _tinted(colour: str) -> str:
    channels = bytes.fromhex(colour[1:])
    return "#" + bytes(round(_TINT * own + (1 - _TINT) * 255) for own in channels).hex()


class _Rules(NamedTuple):
    names: dict[str, str]  # of every province
    seas: set[str]


@functools.cache
def _rules() -> _Rules:
    data = read_map_file("standard")
    seas = {name for name, place in data["places"].items() if place["terrain"] == "sea"}
    return _Rules({name: names[0] for name, names in data["names"].items()}, seas)


@functools.cache
def _layers() -> _Layers:
    geometry, rules = load_geometry(), _rules()
    corners = {region: svg.coordinates(points) for region, points in geometry.outlines.items()}
    waters = rules.seas | {"caspian"}

    def kind_of(border: Border) -> str:
        if nb_wet := len(waters.intersection(border.regions)):
            return "shore" if nb_wet == 1 else "sea"
        first, second = map(geometry.countries.get, border.regions)
        return "province" if first == second else "country"

    def draw_borders(kind: str, colour: str, width: float) -> str:
        courses = (border.points for border in geometry.borders if kind_of(border) == kind)
        return svg.lines(courses, fill="none", stroke=colour, stroke_width=width)

    seas = [
        svg.element(
            "polygon", svg.tooltip(rules.names[sea]), points=corners[sea], data_province=sea
        )
        for sea in sorted(rules.seas)
    ]
    below = svg.element("g", *seas, fill=SEA) + draw_borders("shore", _SHALLOWS, 9)
    closed = [geometry.outlines[name] for name in sorted(corners.keys() - rules.names - waters)]
    above = [
        svg.lines(closed, fill=_CLOSED),
        draw_borders("sea", "#6f9cb9", 1.1),
        svg.lines(geometry.islets, fill=_CLOSED, stroke=_SEA_INK, stroke_width=0.8),
        draw_borders("province", "#7d725b", 0.8),
        draw_borders("country", _LAND_INK, 2),
        draw_borders("shore", _SEA_INK, 1.2),
        svg.lines(geometry.lakes, fill=_SHALLOWS, stroke=_SEA_INK, stroke_width=0.7),
        _draw_names(),
    ]
    land = {name: corners[name] for name in sorted(rules.names.keys() - rules.seas)}
    return _Layers(below, land, svg.element("g", *above, pointer_events="none"))


def _draw_names() -> str:
    seas, on_land, at_sea, coasts = _rules().seas, [], [], []
    for loc, spot in load_geometry().spots.items():
        if spot.label is None:
            coasts.append(svg.text(spot.unit + 4j, loc[4:].lower()))
        elif loc in seas:
            at_sea.append(svg.text(spot.label + 4j, loc))
        else:
            on_land.append(svg.text(spot.label + 4j, loc.title()))
    return svg.element(
        "g",
        svg.element("g", *on_land, fill=svg.INK, font_size=14),
        svg.element("g", *at_sea, fill=_SEA_INK, font_size=14, font_style="italic"),
        svg.element("g", *coasts, fill=_SEA_INK, font_size=12, font_style="italic"),
        text_anchor="middle",
    )
