"""Units, and the marks of orders."""

import cmath
import math
from collections.abc import Mapping

from diplo_gen.watch.analysis.orders import Ruling
from diplo_gen.watch.drawing import svg
from diplo_gen.watch.drawing.geometry import Point

FAILED = "#e0190f"
_UNIT_RADIUS = 14
_SHIP = "M-15,4H15L9,12H-10Z M-1,2V-15Q-8,-8 -12,2Z M2,2V-12Q9,-7 12,2Z"
_CANNON = "M-7.5,-0.6L7.4,-7.4L8.8,-4.2L-5.4,3.6Z M-2,3L-9,7.5L-8,8.6L0,5Z"


def draw_unit(unit: str, power: str, at: Point, is_dislodged: bool = False) -> str:
    colour = svg.POWER_COLOURS[power]
    if unit.startswith("F"):
        shapes = [
            svg.element("path", d=_SHIP, fill="#fff", stroke="#fff", stroke_width=4.5),
            svg.element("path", d=_SHIP, fill=colour, stroke=svg.INK, stroke_width=1),
        ]
    else:
        shapes = [
            svg.circle(0, 13.6, fill="#fff"),
            svg.circle(0, 12, fill=colour, stroke=svg.INK, stroke_width=1),
            svg.element("path", d=_CANNON, fill="#fff"),
            svg.circle(0.5 + 3.4j, 4, fill=colour, stroke="#fff", stroke_width=1.8),
        ]
    if is_dislodged:
        shapes.insert(0, burst(0))
    return svg.element(
        "g",
        svg.tooltip(f"{power}: {unit}{', dislodged' if is_dislodged else ''}"),
        *shapes,
        transform=f"translate({svg.coordinates([at])})",
        class_="unit dislodged" if is_dislodged else "unit",
        data_unit=unit,
        data_power=power,
    )


def draw_order(ruling: Ruling, start: Point, places: Mapping[str, Point]) -> str:
    """`places` has where to aim for each location. An order that names no such place gets none."""
    order = ruling.order
    if any(loc and loc not in places for loc in (order.target, order.destination)):
        return ""
    pen = Pen(svg.POWER_COLOURS[ruling.power], ruling.outcome == "failure")
    match order.kind:
        case "move" | "retreat":
            marks = pen.move(start, places[order.destination])
        case "support" | "convoy" if order.destination:
            from_, to = places[order.target], places[order.destination]
            marks = pen.help(start, Stroke(from_, to, 0.08)(0.55), order.kind)
        case "support":
            marks = pen.help(start, _towards(places[order.target], start, 18), order.kind)
        case "hold":
            marks = pen.hold(start)
        case "build":
            marks = pen.build(start, order.unit, ruling.power)
        case "disband":
            marks = cross(start + 8 + 8j, 7, svg.INK)
        case _:
            return ""
    note = f" ({', '.join(ruling.labels)})" if ruling.labels else ""
    return svg.element(
        "g",
        svg.tooltip(f"{ruling.power}: {ruling.text}{note}"),
        marks,
        class_=f"order {order.kind} {ruling.outcome}",
        data_order=ruling.text,
    )


class Pen:
    """What fails is hollow, and has a red cross: colour alone never says it."""

    def __init__(self, colour: str, has_failed: bool) -> None:
        self._colour, self._has_failed = colour, has_failed

    def move(self, start: Point, end: Point) -> str:
        room = min(_UNIT_RADIUS, abs(end - start) / 4)
        curve = Stroke(_towards(start, end, room), _towards(end, start, room), 0.08)
        tip = curve(1)
        back = _towards(tip, curve(0.8), 14) - tip
        corners = [tip, tip + back * (1 + 0.5j), tip + back * (1 - 0.5j), tip]
        shaft = [point for point in curve.points() if abs(point - tip) > 12] + [tip + back * 0.9]
        if self._has_failed:
            head = svg.lines([corners], fill="#fff", stroke=self._colour, stroke_width=1.6)
            return self._stroke(shaft, 2.4, "5 5") + head + cross(curve(0.45), 4.5)
        head = svg.lines([corners], fill=self._colour, stroke=svg.INK, stroke_width=0.8)
        return self._stroke(shaft, 4.2) + head

    def help(self, start: Point, end: Point, kind: str) -> str:
        """A support is dotted and ends in a disc. A convoy is wavy and ends in a diamond."""
        curve = Stroke(_towards(start, end, _UNIT_RADIUS), end, 0.16)
        fill, rim = ("#fff", self._colour) if self._has_failed else (self._colour, "#fff")
        if kind == "support":
            line = self._stroke(curve.points(), 2.8, "0.1 5")
            mark = svg.circle(end, 4.6, fill=fill, stroke=rim, stroke_width=1.4)
        else:
            line = self._stroke(curve.points(wave=2.6), 1.8)
            diamond = [end + 7 * 1j**quarter for quarter in range(5)]
            mark = svg.lines([diamond], fill=fill, stroke=rim, stroke_width=1.4)
        # At the line's end, the cross would seem to be of the order that it was to help.
        return line + mark + (cross(curve(0.3), 4.5) if self._has_failed else "")

    def hold(self, at: Point) -> str:
        corners = [at + cmath.rect(18.5, (n + 0.5) * math.pi / 4) for n in range(9)]
        return self._stroke(corners, 1.8, "4 4" if self._has_failed else "none")

    def build(self, at: Point, unit: str, power: str) -> str:
        """The unit that is to come, with a plus sign."""
        corner = at + 13 - 13j
        plus = [[corner - 3.5, corner + 3.5], [corner - 3.5j, corner + 3.5j]]
        badge = svg.circle(corner, 7, fill="#137a35", stroke="#fff", stroke_width=1.2)
        badge += svg.lines(plus, stroke="#fff", stroke_width=2)
        coming = svg.element("g", draw_unit(unit, power, at), opacity=0.7)
        return coming + (cross(corner, 5) if self._has_failed else badge)

    def _stroke(self, points: list[Point], width: float, dashes: str = "none") -> str:
        halo = svg.lines([points], stroke="#fff", stroke_width=width + 2.2, stroke_opacity=0.8)
        line = svg.lines([points], stroke=self._colour, stroke_width=width)
        return svg.element("g", halo, line, fill="none", stroke_dasharray=dashes)


def burst(at: Point) -> str:
    spikes = [at + cmath.rect(17 if n % 2 else 23, n * math.pi / 12) for n in range(25)]
    return svg.lines([spikes], fill="#ffd9a0", stroke=FAILED)


def cross(at: Point, size: float, colour: str = FAILED) -> str:
    arms = [[at - size * turn, at + size * turn] for turn in (1 + 1j, 1 - 1j)]
    halo = svg.lines(arms, stroke="#fff", stroke_width=size / 4 + 4)
    return halo + svg.lines(arms, stroke=colour, stroke_width=size / 4 + 1.6)


def _towards(start: Point, end: Point, distance: float) -> Point:
    return start + cmath.rect(distance, cmath.phase(end - start))


class Stroke:
    """Bent to its left, so that two units that go for each other's places can both be seen."""

    def __init__(self, start: Point, end: Point, bend: float) -> None:
        self._start, self._span, self._bend = start, end - start, bend

    def __call__(self, share: float) -> Point:
        return self._start + self._span * (share - 2j * self._bend * share * (1 - share))

    def points(self, wave: float = 0) -> list[Point]:
        count = max(2, round(abs(self._span) / (2 if wave else 8)))
        sideways = cmath.rect(wave, cmath.phase(self._span * 1j))
        return [self(n / count) + sideways * math.sin(n) for n in range(count + 1)]
