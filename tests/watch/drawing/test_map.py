"""The picture against the rules. Shapes are measured in the SVG, not read from their source."""

import itertools
from xml.etree import ElementTree

import numpy as np
import pytest

from diplo_gen import Game, adjacency
from diplo_gen.engine.maps import load_map, read_map_file
from diplo_gen.watch.drawing.board import draw_board
from diplo_gen.watch.drawing.geometry import load_geometry

PLACES = read_map_file("standard")["places"]
# In a picture 1,200 wide, where a unit is 26.
SHORTEST_BORDER = 14
NARROWEST_GAP = 7


@pytest.fixture(scope="module")
def field():
    return ElementTree.fromstring(draw_board(Game())).find("{*}svg")


@pytest.fixture(scope="module")
def outlines(field):
    """Closed, as complex numbers."""
    found = {}
    for shape in field.iterfind(".//*[@data-province]"):
        corners = [complex(*map(float, pair.split(","))) for pair in shape.get("points").split()]
        found[shape.get("data-province")] = np.array([*corners, corners[0]])
    return found


@pytest.fixture(scope="module")
def neighbours():
    locs = load_map().locs
    pairs = {frozenset((locs[a][:3], locs[b][:3])) for a, b in np.argwhere(adjacency())}
    return {pair for pair in pairs if len(pair) == 2}


def distances(points, outline):
    starts, sides = outline[:-1], np.diff(outline)
    offsets = np.asarray(points)[:, None] - starts
    shares = np.clip((offsets * sides.conj()).real / np.maximum(abs(sides) ** 2, 1e-9), 0, 1)
    return abs(offsets - shares * sides).min(axis=1)


def holds(outline, point):
    return abs(np.angle((outline[1:] - point) / (outline[:-1] - point)).sum()) > 3


def test_provinces_that_border_in_the_rules_share_a_border_that_can_be_seen(
    field, outlines, neighbours
):
    lengths = {}
    for a, b in map(sorted, neighbours):
        middles = (outlines[a][1:] + outlines[a][:-1]) / 2
        is_seen = (middles.real > 0) & (middles.real < float(field.get("width")))
        is_seen &= (middles.imag > 0) & (middles.imag < float(field.get("height")))
        is_shared = distances(middles, outlines[b]) < 0.2
        lengths[a, b] = abs(np.diff(outlines[a]))[is_seen & is_shared].sum()
    assert len(lengths) > 200
    assert {pair: n for pair, n in lengths.items() if n < SHORTEST_BORDER} == {}


def test_other_provinces_are_visibly_apart(outlines, neighbours):
    assert outlines.keys() == {loc[:3] for loc in PLACES}
    gaps = {
        (a, b): distances(outlines[a], outlines[b]).min()
        for a, b in itertools.permutations(outlines, 2)
        if {a, b} not in neighbours
    }
    assert {pair: gap for pair, gap in gaps.items() if gap < NARROWEST_GAP} == {}


def test_units_names_and_centres_are_in_their_own_province_and_no_other(outlines):
    spots = load_geometry().spots
    assert spots.keys() == PLACES.keys()
    for loc, spot in spots.items():
        for point in filter(None, spot):
            assert [name for name, own in outlines.items() if holds(own, point)] == [loc[:3]]


def test_a_fleet_on_a_split_coast_is_nearer_to_its_own_seas_than_on_the_other(outlines):
    spots = load_geometry().spots
    for coast, other in itertools.permutations([loc for loc in PLACES if "/" in loc], 2):
        if coast[:3] == other[:3]:
            own = set(PLACES[coast]["fleet"].split()) - set(PLACES[other]["fleet"].split())
            for sea in (name for name in own if PLACES[name]["terrain"] == "sea"):
                near, far = distances([spots[coast].unit, spots[other].unit], outlines[sea])
                assert near < far, (coast, sea)


def test_the_centres_are_those_of_the_rules(field):
    marked = [mark.get("data-center") for mark in field.iterfind(".//*[@data-center]")]
    assert sorted(marked) == sorted(read_map_file("standard")["centers"].split())
