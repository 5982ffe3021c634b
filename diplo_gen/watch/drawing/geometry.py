"""The board's shapes, in the units of the drawing: x to the right, y down."""

import functools
import itertools
import math
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from importlib import resources
from typing import Any, NamedTuple

WIDTH = 1200

# An equidistant conic projection. Its tip lies beyond the pole.
_MIDDLE_LONGITUDE = 15.0
_TIP_LATITUDE = 102.6
_CONE = 0.7
_CORNER_CUT = 0.22

Point = complex  # x + y * 1j, which makes directions and rotations plain arithmetic


class Border(NamedTuple):
    regions: tuple[str, str]
    points: list[Point]


class Spot(NamedTuple):
    unit: Point
    label: Point | None = None  # A split coast has none.
    center: Point | None = None


class Geometry(NamedTuple):
    height: int
    borders: list[Border]
    outlines: dict[str, list[Point]]  # by region
    islets: list[list[Point]]
    lakes: list[list[Point]]
    spots: dict[str, Spot]  # by location
    countries: dict[str, str]  # by province


@functools.cache
def load_geometry() -> Geometry:
    data = tomllib.loads((resources.files(__package__) / "europe.toml").read_text("utf-8"))
    projection = _Projection(data)
    borders = [
        Border((names[0], names[1]), _rounded(points))
        for names, points in projection.read_lines(data["borders"])
    ]
    courses = defaultdict(list)
    for border in borders:
        for region in set(border.regions) - {"edge"}:
            courses[region].append(border.points)
    islets, lakes = (
        [_rounded([*points, points[0]]) for _, points in projection.read_lines(data[kind])]
        for kind in ("islets", "lakes")
    )
    return Geometry(
        projection.height,
        [border for border in borders if "edge" not in border.regions],
        {region: _joined(region, courses[region]) for region in sorted(courses)},
        islets,
        lakes,
        {loc: Spot(*map(projection.place, text.split())) for loc, text in data["spots"].items()},
        {name: power for power, own in data["countries"].items() for name in own.split()},
    )


class _Projection:
    def __init__(self, data: dict[str, Any]) -> None:
        left, top, right, bottom = data["frame"]
        self._corner, self._scale = complex(left, top), WIDTH / (right - left)
        self._lenses = [
            (_on_cone(lon, lat), radius, gain) for lon, lat, radius, gain in data["lenses"]
        ]
        self.height = round((bottom - top) * self._scale)

    def place(self, text: str) -> Point:
        point = _on_cone(*map(float, text.split(",")))
        shift = sum(
            gain * (point - middle) * math.exp(-(abs(point - middle) ** 2) / (2 * radius**2))
            for middle, radius, gain in self._lenses
        )
        return complex((point + shift - self._corner) * self._scale)

    def read_lines(self, text: str) -> Iterator[tuple[list[str], list[Point]]]:
        """The names and the points of each line. An indented line goes on with the one before."""
        for words in filter(None, map(str.split, text.replace("\n ", " ").splitlines())):
            yield [w for w in words if "," not in w], [self.place(w) for w in words if "," in w]


def _on_cone(longitude: float, latitude: float) -> Point:
    angle = math.radians(_CONE * (longitude - _MIDDLE_LONGITUDE))
    return (_TIP_LATITUDE - latitude) * complex(math.sin(angle), math.cos(angle))


def _rounded(points: list[Point]) -> list[Point]:
    """Cuts every corner but the two ends."""
    cuts = [
        a + (b - a) * share
        for a, b in itertools.pairwise(points)
        for share in (_CORNER_CUT, 1 - _CORNER_CUT)
    ]
    return [points[0], *cuts[1:-1], points[-1]]


def _joined(region: str, courses: list[list[Point]]) -> list[Point]:
    outline, *rest = map(list, courses)
    while rest:
        following = next((own for own in rest if outline[-1] in (own[0], own[-1])), None)
        if following is None:
            break
        rest.remove(following)
        outline += (following if following[0] == outline[-1] else following[::-1])[1:]
    if rest or outline[0] != outline[-1]:
        raise ValueError(f"the borders of {region} do not make one closed outline")
    return outline[:-1]
