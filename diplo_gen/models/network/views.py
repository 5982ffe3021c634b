"""The board as each living power sees it: mine and theirs, in place of seven names.

One small network then plays every power, and learns from all of them at once.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from diplo_gen.models.kernel import geography as geo
from diplo_gen.models.kernel.geography import NB_LOCS, NB_POWERS, geography

NB_PLANES, NB_SCALARS = 24, 11

# Columns of prev_orders_state.
_ISSUER, _MOVED, _SUPPORTED, _DESTINATION_HOLDER = 3, 12, 13, 24
_USUAL_YEARS = 35
_OTHERS = np.array([np.delete(np.arange(NB_POWERS), p) for p in range(NB_POWERS)], np.int32).T


class Views(NamedTuple):
    """V views of B boards."""

    planes: Any  # [NB_PLANES, V, 81]
    scalars: Any  # [V, NB_SCALARS]
    possessions: Any  # [V, 81]: the power's own units and centres
    seats: Any  # [V]: 7 * board + power
    of_row: Any  # [B * 81]: the view of the power that gives orders there
    nb_boards: Any
    centers: Any  # [B, 7, 81]
    movers: Any  # [B, 2 * 81]: the armies and then the fleets, in a movement phase


def make_views(inputs: Mapping[str, Any]) -> Views:
    land = geography()
    board, previous = _by_column(inputs["board_state"]), _by_column(inputs["prev_orders_state"])
    units, dislodged, centers = (
        tf.cast(_rows(board[:, first : first + NB_POWERS]), tf.float32)
        for first in (geo.UNIT_OWNER, geo.DISLODGED_OWNER, geo.CENTER_OWNER)
    )
    nb_units, nb_centers = (tf.linalg.matvec(part, land.is_province) for part in (units, centers))
    is_alive = nb_units + nb_centers + tf.linalg.matvec(dislodged, land.is_province) > 0
    seats = tf.cast(tf.where(is_alive)[:, 0], tf.int32)
    boards, powers = seats // NB_POWERS, seats % NB_POWERS
    rivals = tf.gather(_OTHERS, powers, axis=1) + NB_POWERS * boards  # [6, V]
    view_of_seat = tf.maximum(tf.cumsum(tf.cast(is_alive, tf.int32)) - 1, 0)

    def column(array: Any, index: Any) -> Any:
        return tf.cast(tf.gather(_rows(array), boards * array.shape[1] + index), tf.float32)

    def of_rivals(by_view: Any) -> Any:
        alive = tf.gather(tf.cast(is_alive, tf.float32), rivals)[:, :, None]
        return tf.gather(by_view, tf.gather(view_of_seat, rivals)) * alive

    def closeness(plane: Any, nearness: Any) -> Any:
        return 0.5 * tf.math.log(tf.matmul(plane, nearness) + 0.01)

    army, fleet = column(board, geo.ARMY), column(board, geo.FLEET)
    my_units, my_centers = tf.gather(units, seats), tf.gather(centers, seats)
    my_armies, my_fleets = my_units * army, my_units * fleet
    their_units = army + fleet - my_units
    neutral = column(board, geo.NEUTRAL_CENTER)
    wanted = land.is_center - my_centers
    my_reach = 0.5 * (
        tf.matmul(my_armies, land.army_steps) + tf.matmul(my_fleets, land.fleet_steps)
    )
    their_reach = tf.unstack(of_rivals(my_reach), NB_POWERS - 1)
    my_last, moved = column(previous, _ISSUER + powers), column(previous, _MOVED)
    planes = [
        my_armies,
        my_fleets,
        army - my_armies,
        fleet - my_fleets,
        my_centers,
        wanted - neutral,
        neutral,
        tf.gather(land.homes, powers),
        tf.gather(dislodged, seats),
        column(board, geo.SEA),
        my_reach,
        tf.add_n(their_reach),
        tf.reduce_max(their_reach, axis=0),
        closeness(wanted, land.army_nearness),
        closeness(wanted, land.fleet_nearness),
        closeness(my_units, land.nearness),
        closeness(their_units, land.nearness),
        my_units * my_centers,
        my_units * wanted,
        their_units * my_centers,
        column(previous, _DESTINATION_HOLDER + powers) * (1 - my_last),
        my_last * moved,
        moved,
        column(previous, _SUPPORTED),
    ]

    season, phase_type, year = tf.unstack(tf.gather(inputs["phase"], boards), 3, axis=1)
    counts = [
        # The end matters only when it is near.
        tf.minimum(tf.cast(year, tf.float32) / _USUAL_YEARS, 1) ** 4,
        tf.gather(nb_centers, seats) / 9,
        tf.gather(nb_units, seats) / 9,
        tf.reduce_max(tf.gather(nb_centers, rivals), axis=0) / 9,
        tf.cast(tf.gather(tf.reshape(inputs["builds_due"], [-1]), seats), tf.float32) / 3,
    ]
    scalars = tf.concat([tf.one_hot(season, 3), tf.one_hot(phase_type, 3), tf.stack(counts, 1)], 1)

    # A dislodged unit is ordered before a standing one, and a build where there is neither.
    # WAIVE has row 0, which may be nobody's. Such a row goes to the board's first living power.
    living = tf.cast(is_alive, tf.float32)[:, None]
    claims = tf.reshape(8 * dislodged + 4 * units + 2 * centers + living, [-1, NB_POWERS, NB_LOCS])
    first_seats = NB_POWERS * tf.range(tf.shape(claims)[0])[:, None]
    ordering = tf.reshape(tf.argmax(claims, 1, tf.int32) + first_seats, [-1])
    of_row = tf.gather(view_of_seat, ordering)
    nb_boards = tf.shape(inputs["phase"])[0]
    by_type = tf.reshape(board[:, geo.ARMY : geo.FLEET + 1], [-1, 2 * NB_LOCS])
    movers = (tf.cast(by_type, tf.int32) > 0) & (inputs["phase"][:, 1:2] == 0)
    centers = tf.reshape(centers, [-1, NB_POWERS, NB_LOCS])
    possessions = my_units + my_centers
    return Views(tf.stack(planes), scalars, possessions, seats, of_row, nb_boards, centers, movers)


def _by_column(array: Any) -> Any:
    return tf.transpose(array, [0, 2, 1])


def _rows(array: Any) -> Any:
    return tf.reshape(array, [-1, NB_LOCS])
