"""Writing SVG. It uses no ids and no style sheet, so any number of boards can share a page."""

import html
import re
from collections.abc import Iterable

from diplo_gen.watch.drawing.geometry import Point

POWER_COLOURS = {
    "AUSTRIA": "#d0382f",
    "ENGLAND": "#2438b8",
    "FRANCE": "#0b9fc9",
    "GERMANY": "#4b4640",
    "ITALY": "#2e9447",
    "RUSSIA": "#a84aa8",
    "TURKEY": "#dfa408",
}
INK = "#23211d"

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def escape(text: str) -> str:
    return html.escape(_NOT_IN_XML.sub("\ufffd", text))


def element(name: str, /, *children: str, **attributes: str | float) -> str:
    """Children are markup. In an attribute's name an underscore is a dash, or nothing if last."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_value(value)}"'
        for key, value in attributes.items()
    )
    return f"<{name}{written}>{''.join(children)}</{name}>" if children else f"<{name}{written}/>"


def _value(value: str | float) -> str:
    return escape(value) if isinstance(value, str) else f"{round(value, 2):g}"


def tooltip(words: str) -> str:
    return element("title", escape(words))


def text(at: Point, words: str, **attributes: str | float) -> str:
    return element("text", escape(words), x=at.real, y=at.imag, **attributes)


def circle(at: Point, radius: float, **attributes: str | float) -> str:
    return element("circle", cx=at.real, cy=at.imag, r=radius, **attributes)


def coordinates(points: Iterable[Point]) -> str:
    return " ".join(f"{round(point.real, 1):g},{round(point.imag, 1):g}" for point in points)


def lines(courses: Iterable[Iterable[Point]], **attributes: str | float) -> str:
    return element("path", d="".join(f"M{coordinates(own)}" for own in courses), **attributes)
