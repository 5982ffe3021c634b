"""Positions as people write them, with the words that orders may have."""

import functools
import re
from collections.abc import Mapping
from typing import Any

from diplo_gen.engine.maps import read_map_file

_LONG_PHASE = re.compile(r"([SFW])[A-Z]+ (\d{4}) ([MRA])[A-Z]+")
_WORD = re.compile(r"[^\s.,;:()/_-]+")
_UNIT = re.compile(r"(\*?) ?(A|F|ARMY|FLEET) (?:(?:IN|AT|ON) )?(.+)")
_COAST = re.compile(r"(.+) ([NSEW])(?:C|(?:ORTH|OUTH|AST|EST) COAST)")


def short_phase(name: str) -> str:
    """S1901M for SPRING 1901 MOVEMENT. Any other name stays."""
    parts = _LONG_PHASE.fullmatch(name.upper())
    return "".join(parts.groups()) if parts else name


def respelled_state(state: Mapping[str, Any]) -> dict[str, Any]:
    """As the core reads it. What is not understood stays, for the core to name."""
    fields = {
        key: _by_power(value) if key in ("units", "centers", "retreats", "influence") else value
        for key, value in state.items()
    }
    if isinstance(name := fields.get("name"), str):
        fields["name"] = short_phase(" ".join(name.split()))
    return fields


def _by_power(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    return {power: _respelled(own) for power, own in value.items()}


def _respelled(value: Any, depth: int = 2) -> Any:
    """Each unit and place in it."""
    if isinstance(value, Mapping) and depth:
        return {_respelled(key): _respelled(it, depth - 1) for key, it in value.items()}
    if isinstance(value, list | tuple) and depth:
        return [_respelled(it, depth - 1) for it in value]
    if not isinstance(value, str):
        return value
    text, kind = _words(value), ""
    if unit := _UNIT.fullmatch(text):
        text, kind = unit[3], f"{unit[1]}{unit[2][0]} "
    coast = _COAST.fullmatch(text)
    place = _place_names().get(coast[1] if coast else text)
    return f"{kind}{place}{f'/{coast[2]}C' if coast else ''}" if place else value


def _words(text: str) -> str:
    return " ".join(word for word in _WORD.findall(text.upper()) if word != "THE")


@functools.cache
def _place_names() -> dict[str, str]:
    """By their words. An alias stays an alias, since the core knows which are ambiguous."""
    data = read_map_file("standard")
    names = (*data["places"], *(name for own in data["names"].values() for name in own))
    return {_words(name): name for name in names}
