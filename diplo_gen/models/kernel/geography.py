"""Constant tables of the map, in the rows of the feature arrays."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from diplo_gen.engine.features import (
    CONVOY,
    MOVE,
    MOVE_VIA,
    RETREAT,
    SUPPORT_HOLD,
    SUPPORT_MOVE,
    adjacency,
    location_names,
    model_inputs,
    order_table,
)
from diplo_gen.engine.game import Game

NB_LOCS, NB_POWERS = 81, 7
NB_ORDER_KINDS = 20  # those of `order_table`, for an army and for a fleet

# Columns of board_state. The last three are the first of seven, one a power.
ARMY, FLEET, SEA, NEUTRAL_CENTER = 0, 1, 25, 34
UNIT_OWNER, DISLODGED_OWNER, CENTER_OWNER = 3, 16, 27


Floats = NDArray[np.float32]
Indices = NDArray[np.int32]


class Geography(NamedTuple):
    """A row vector times one of the matrices spreads it over the board."""

    is_province: Floats  # [81]: not a named coast
    is_center: Floats  # [81]
    homes: Floats  # [7, 81]
    neighbour_mean: Floats  # [81, 81], to multiply from the left
    army_steps: Floats
    fleet_steps: Floats
    # exp(-distance), from provinces only
    army_nearness: Floats
    fleet_nearness: Floats
    nearness: Floats


class OrderFacts(NamedTuple):
    """By order. An action is a pair of provinces: where a unit is, and where it will be."""

    kind: Indices
    # Rows. An order without a target or a destination has the one before in its place.
    unit: Indices
    target: Indices
    destination: Indices
    # Provinces.
    origin: Indices
    end: Indices  # where the unit means to be afterwards
    aim: Indices  # that of `destination`
    own_action: Indices
    action: Indices  # the one that it supports or convoys, or else its own
    is_help: Indices
    helped: Indices  # the province of `target`
    has_unit: Indices


@functools.cache
def _provinces() -> Indices:
    """For each row, the row of its province."""
    names = location_names()
    return np.array([names.index(name[:3]) for name in names], np.int32)


@functools.cache
def geography() -> Geography:
    province, table = _provinces(), order_table()
    is_province = (province == np.arange(NB_LOCS)).astype(np.float32)

    def steps(is_fleet: bool) -> Floats:
        _, _, start, _, end = table[(table[:, 0] == MOVE) & (table[:, 1] == is_fleet)].T
        links = np.zeros((NB_LOCS, NB_LOCS), np.float32)
        links[province[start], province[end]] = links[province[start], end] = 1
        return links

    def nearness(links: Floats) -> Floats:
        distance = np.where(links > 0, 1, np.inf)
        np.fill_diagonal(distance, 0)
        for via in range(NB_LOCS):
            distance = np.minimum(distance, distance[:, via, None] + distance[via])
        return np.array(np.exp(-distance[province][:, province]) * is_province[:, None], np.float32)

    opening = model_inputs([Game()])["board_state"][0].astype(np.float32)
    borders = adjacency().astype(np.float32)
    army, fleet = steps(False), steps(True)
    return Geography(
        is_province,
        opening[:, CENTER_OWNER:].sum(axis=1),
        opening[:, CENTER_OWNER : CENTER_OWNER + NB_POWERS].T,
        borders / borders.sum(axis=1, keepdims=True),
        army,
        fleet,
        nearness(army),
        nearness(fleet),
        nearness(army + fleet),
    )


@functools.cache
def order_facts() -> OrderFacts:
    """By order id."""
    province = _provinces()
    kind, is_fleet, unit, target, destination = order_table().T
    has_unit, unit = unit >= 0, np.maximum(unit, 0)
    target = np.where(target < 0, unit, target)
    destination = np.where(destination < 0, target, destination)
    origin, aim = province[unit], province[destination]
    end = np.where(np.isin(kind, (MOVE, MOVE_VIA, RETREAT)), aim, origin)
    pairs = np.concatenate([origin * NB_LOCS + end, province[target] * NB_LOCS + aim])
    own_action, action = np.unique(pairs, return_inverse=True)[1].reshape(2, -1)
    is_help = np.isin(kind, (SUPPORT_HOLD, SUPPORT_MOVE, CONVOY))
    kind = 2 * np.maximum(kind, 0) + np.maximum(is_fleet, 0)
    columns = kind, unit, target, destination, origin, end, aim, own_action, action, is_help
    return OrderFacts(*np.array([*columns, province[target], has_unit], np.int32))


def count_actions() -> int:
    facts = order_facts()
    return int(max(facts.own_action.max(), facts.action.max())) + 1
