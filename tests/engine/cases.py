"""Reads and plays the adjudication cases in *.cases. datc.cases explains the form."""

import re
from pathlib import Path

from diplo_gen import Game
from tests.engine.reference.geography import HOMES, POWERS

_POWER = {power[:3]: power for power in POWERS}


def read_cases(name):
    """By title, the lines of each case."""
    text = (Path(__file__).parent / name).read_text()
    blocks = (block.strip().splitlines() for block in re.split(r"^== ", text, flags=re.M)[1:])
    return {title: [line for line in lines if line and line[0] != "#"] for title, *lines in blocks}


def _entries(lines, keyword=""):
    """(power, entry) from lines like `ENG a; b`, or `keyword ENG a; b`."""
    for line in lines:
        if match := re.fullmatch(rf"{keyword} ?({'|'.join(_POWER)}) (.*)", line):
            yield from ((_POWER[match[1]], entry.strip()) for entry in match[2].split(";"))


def _split(entry):
    order, marks = re.fullmatch(r"(.*?)((?: [+!x?]| => \S+)*)", entry).groups()
    return order, marks.split()


def _unit_of(order):
    return " ".join(order.split()[:2])


def _units(game, prefix=""):
    units = game.get_state()["units"].items()
    found = {(power, unit) for power, own in units for unit in own}
    return {(p, u.lstrip("*")) for p, u in found if u.startswith("*") == bool(prefix)}


def play_case(lines):
    split = lines.index("retreats") if "retreats" in lines else len(lines)
    first, then = lines[:split], lines[split + 1 :]
    is_winter = "winter" in first
    placed = set(_entries(first, "units"))
    if not is_winter:
        taken = {unit[2:5] for _, unit in placed}
        placed |= {(p, _unit_of(entry)) for p, entry in _entries(first) if entry[2:5] not in taken}
    owned = list(_entries(first, "owns"))
    centers = {p: [c for owner, c in owned if owner == p] for p in POWERS} if is_winter else HOMES
    units = {power: [unit for owner, unit in placed if owner == power] for power in POWERS}
    game = Game()
    game.set_state(
        {"name": "W1901A" if is_winter else "S1901M", "units": units, "centers": centers}
    )

    _play_phase(game, first)
    if then:
        assert game.get_current_phase() == "S1901R"
        _play_phase(game, then)


def _play_phase(game, lines):
    kind = game.get_current_phase()[-1]
    expected, dislodged, trapped = _units(game), set(), set()
    before = _units(game, "*") if kind == "R" else set(expected)
    for power, entry in _entries(lines):
        order, marks = _split(entry)
        # A build in a later call would replace an earlier one, and the DATC's orders are one list.
        builds = [
            it for it in game.get_orders(power) if it.endswith(" B") and it[2:5] == order[2:5]
        ]
        assert game.set_orders(power, [*builds, order]) == ([order] if "?" in marks else []), entry
        unit = next((u for u in before if u[0] == power and u[1][2:5] == order[2:5]), None)
        if "+" in marks or "=>" in marks:
            expected.discard(unit)
            if order.endswith(" B"):
                expected.add((power, _unit_of(order)))
            elif not order.endswith(" D"):
                to = marks[-1] if "=>" in marks else order.removesuffix(" VIA").split()[-1]
                expected.add((power, ("moved", f"{unit[1][0]} {to}")))
        elif "!" in marks or "x" in marks:
            expected.discard(unit)
            (dislodged if "!" in marks else trapped).add(unit)
    expected -= set(_entries(lines, "removed"))

    results = game.process().results
    assert _units(game) == {(p, u[1] if isinstance(u, tuple) else u) for p, u in expected}
    assert _units(game, "*") == dislodged
    assert all("dislodged" in results[unit] for _, unit in dislodged | trapped)
    retreats = {u: to for own in game.get_state()["retreats"].values() for u, to in own.items()}
    for line in lines:
        if match := re.fullmatch(r"options (.*): (.*)", line):
            assert retreats[match[1]] == match[2].split()
        if match := re.fullmatch(r"label (.*?):(.*)", line):
            assert ", ".join(results[match[1]]) == match[2].strip()
