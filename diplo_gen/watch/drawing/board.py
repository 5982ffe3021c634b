"""A position and its orders as one SVG picture."""

import re
from collections.abc import Iterator

from diplo_gen.base.errors import InputError, unknown_name
from diplo_gen.base.numbers import as_plain
from diplo_gen.base.wording import counted
from diplo_gen.engine.game import Game, core_of
from diplo_gen.engine.maps import load_map, recorded_map
from diplo_gen.protos.game_pb2 import PhaseHistory, SavedGame, State
from diplo_gen.watch.analysis.orders import Ruling, rulings_at, rulings_of
from diplo_gen.watch.drawing import svg
from diplo_gen.watch.drawing.geometry import WIDTH, Point, load_geometry
from diplo_gen.watch.drawing.pieces import Pen, burst, cross, draw_order, draw_unit
from diplo_gen.watch.drawing.terrain import SEA, draw_center, draw_terrain

_STRIP = 38  # the height of the heading, and of the key
_ASIDE = 19 + 19j  # where a dislodged unit waits, beside the one that took its place
_SEASONS = {"S": "Spring", "F": "Fall", "W": "Winter"}
_STEPS = {"M": "", "R": " retreats", "A": " builds"}


class Svg(str):
    """An SVG document. A notebook shows it as a picture."""

    def _repr_svg_(self) -> str:
        return str(self)


def draw_board(source: Game | SavedGame | PhaseHistory, phase: int | str | None = None) -> Svg:
    """Draws a position and its orders.

    Args:
        source: A `Game`, with the orders set so far; or a `SavedGame` or one of its phases, with
            the orders' results.
        phase: Of a `SavedGame`, an index or a name such as "F1901M". The default is the last.

    Returns:
        The SVG, as a string that a notebook shows as a picture.

    Raises:
        InputError: The source is of another type, or has no such phase.
    """
    if isinstance(source, SavedGame):
        return draw_saved_phase(source, -1 if phase is None else phase)
    if not isinstance(source, Game | PhaseHistory):
        given = type(source).__name__
        raise InputError(f"draw_board takes a Game, a SavedGame or a PhaseHistory, not {given}")
    if phase is not None:
        raise InputError("only a SavedGame has phases to choose from")
    if isinstance(source, PhaseHistory):
        return _draw(source.state, source.state.map, rulings_of(source, source.state.map))
    shown = PhaseHistory(state=State.FromString(core_of(source).state_bytes(True)))
    for power in source.powers:
        shown.orders[power].value.extend(source.get_orders(power))
    return _draw(shown.state, source.map_name, rulings_of(shown, source.map_name, is_played=False))


def draw_saved_phase(game: SavedGame, phase: int | str) -> Svg:
    phase_ix = _find_phase(game, phase)
    return _draw(game.phases[phase_ix].state, game.map, rulings_at(game, phase_ix))


def _find_phase(game: SavedGame, wanted: int | str) -> int:
    names = [phase.name for phase in game.phases]
    if isinstance(wanted, str):
        if wanted.strip().upper() not in names:
            raise unknown_name("phase", wanted, names)
        return names.index(wanted.strip().upper())
    index = as_plain(wanted)
    if not isinstance(index, int) or not -len(names) <= index < len(names):
        raise InputError(f"there is no phase {wanted} in a game of {counted(len(names), 'phase')}")
    return index % len(names)


def _draw(state: State, map_name: str, rulings: list[Ruling]) -> Svg:
    height = load_geometry().height
    powers = load_map(recorded_map(map_name)).powers
    owners = {
        center: power
        for power in powers
        if power in state.centers
        for center in state.centers[power].value
    }
    field = svg.element(
        "svg",
        svg.element("rect", width=WIDTH, height=height, fill=SEA),
        draw_terrain(owners),
        *_draw_play(state, powers, [ruling for ruling in rulings if ruling.power in powers]),
        y=_STRIP,
        width=WIDTH,
        height=height,
    )
    whole_height = height + 2 * _STRIP
    document = svg.element(
        "svg",
        svg.element("rect", width=WIDTH, height=whole_height, fill="#fbf8f0"),
        field,
        *_draw_heading(state.name, powers, list(owners.values())),
        *_draw_key((whole_height - _STRIP / 2) * 1j),
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {WIDTH} {whole_height}",
        width=0.75 * WIDTH,
        height=0.75 * whole_height,
        font_family="Helvetica, Arial, 'Liberation Sans', sans-serif",
        font_size=14,
        stroke_linejoin="round",
        stroke_linecap="round",
        role="img",
        aria_label=f"The board in {state.name}",
    )
    return Svg(document)


def _draw_play(state: State, powers: tuple[str, ...], rulings: list[Ruling]) -> Iterator[str]:
    spots = {loc: spot.unit for loc, spot in load_geometry().spots.items()}
    falling = {ruling.order.unit for ruling in rulings if "dislodged" in (ruling.labels or ())}
    places: dict[tuple[str, str], Point] = {}
    units = [(unit, p) for p in powers if p in state.units for unit in state.units[p].value]
    for written, power in sorted(units):  # The dislodged come first, and so lie underneath.
        unit, is_aside = written.lstrip("*"), written.startswith("*")
        if unit[2:] in spots:
            places[power, unit] = at = spots[unit[2:]] + _ASIDE * is_aside
            yield draw_unit(unit, power, at, is_aside or unit in falling)
    # A support may name a fleet's province without its coast.
    aims = spots | {unit[2:5]: spots[unit[2:]] for _, unit in places if "/" in unit}
    for ruling in sorted(rulings, key=lambda ruling: ruling.order.kind != "move"):
        unit = ruling.order.unit
        if start := places.get((ruling.power, unit), spots.get(unit[2:])):
            yield draw_order(ruling, start, aims if ruling.order.kind == "support" else spots)


def _draw_heading(name: str, powers: tuple[str, ...], owners: list[str]) -> Iterator[str]:
    if found := re.fullmatch(r"([SFW])(\d{4})([MRA])", name):
        title = f"{_SEASONS[found[1]]} {found[2]}{_STEPS[found[3]]}"
    else:
        title = "Final position" if name == "COMPLETED" else name[:24]
    yield svg.text(14 + 26j, title, font_size=21, font_weight="bold", fill=svg.INK)
    for place, power in enumerate(powers):
        at = WIDTH - 128 * (len(powers) - place) + _STRIP / 2 * 1j
        yield svg.circle(at, 7, fill=svg.POWER_COLOURS[power])
        words = f"{power.title()} {owners.count(power)}"
        yield svg.text(at + 13 + 6j, words, font_size=17, fill=svg.INK)


def _draw_key(left: Point) -> Iterator[str]:
    pen, failing = Pen(svg.POWER_COLOURS["GERMANY"], False), Pen(svg.POWER_COLOURS["GERMANY"], True)
    samples = {
        "centre": draw_center(12, None),
        "move": pen.move(-38, 34),
        "failed": failing.move(-38, 34),
        "support": pen.help(-40, 16, "support"),
        "cut, void": failing.help(-40, 16, "support"),
        "convoy": pen.help(-40, 16, "convoy"),
        "hold": svg.element("g", pen.hold(12), transform="scale(0.7)"),
        "dislodged": svg.element("g", burst(12), transform="scale(0.65)"),
        "disband": cross(12, 7, svg.INK),
    }
    for place, (words, sample) in enumerate(samples.items()):
        at = left + 24 + 133 * place
        label = svg.text(28 + 5j, words, fill=svg.INK, font_size=15)
        yield svg.element("g", sample, label, transform=f"translate({svg.coordinates([at])})")
