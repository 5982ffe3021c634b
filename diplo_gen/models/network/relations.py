"""How an order fits the orders that its power has already given in this phase.

Each relation is one look-up. The earlier orders of a step fill a few tables by province, and an
option reads one cell of them and compares it with a number of its own.
"""

import functools
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from diplo_gen.engine.features import BUILD, CONVOY, MOVE_VIA
from diplo_gen.models.network.geography import NB_LOCS, order_facts

# Each is by province: that of the unit, the one it ends in, or that of the unit which it helps.
_DECIDED, _GIVEN, _ENDING, _SUPPORTED, _CONVOYED, _BUILT = range(0, 6 * NB_LOCS, NB_LOCS)
_UNREAD, _ALWAYS_EMPTY, _NB_CELLS = range(_BUILT + 2, _BUILT + 5)
_ANY = 1  # What a cell holds that only says that there is such an order.

# What each relation adds to a logit before any learning, in the order of `_reads`.
FIRST_GAINS = [-7.0, 8.0, 2.0, 6.0, 8.0, -3.0, 0.0, 0.0, 0.0, 0.0, 0.0]


@functools.cache
def _writes() -> NDArray[np.int16]:
    """[orders, 2, 4]: four cells, and what the order writes in each."""
    facts, ones = order_facts(), np.ones_like(order_facts().kind)
    kind, is_fleet = np.divmod(facts.kind, 2)
    helped = np.where(kind == CONVOY, _CONVOYED, _SUPPORTED) + facts.helped
    third = np.where(facts.is_help, helped, np.where(kind == BUILD, _BUILT + is_fleet, _UNREAD))
    cells = np.stack(
        [_DECIDED + facts.origin, _GIVEN + facts.origin, _ENDING + facts.end, third], 1
    )
    cells[~facts.has_unit.astype(bool)] = _UNREAD
    return np.stack(
        [
            cells,
            np.stack(
                [ones, facts.own_action + 1, ones, np.where(facts.is_help, facts.action + 1, _ANY)],
                1,
            ),
        ],
        1,
    ).astype(np.int16)


@functools.cache
def _reads() -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """Each [orders, relations]: the cell, and what it should hold."""
    facts = order_facts()
    kind, is_fleet = np.divmod(facts.kind, 2)
    helps, own, helped = facts.is_help > 0, facts.own_action + 1, facts.action + 1
    convoys, moves = kind == CONVOY, facts.end != facts.origin
    relations: list[tuple[Any, Any, Any]] = [
        (helps, _DECIDED + facts.helped, _ANY),  # The unit that it helps has its order,
        (helps, _GIVEN + facts.helped, helped),  # which is the one that it helps with,
        (convoys, _GIVEN + facts.helped, helped),  # and here that is by convoy.
        (True, _SUPPORTED + facts.origin, own),  # It is supported in this,
        (kind == MOVE_VIA, _CONVOYED + facts.origin, own),  # or convoyed.
        (True, _ENDING + facts.end, _ANY),  # Another unit means to end in the same place.
        (moves, _DECIDED + facts.end, _ANY),  # The unit in that place has its order.
        (moves, _ENDING + facts.origin, _ANY),  # Another unit moves in behind it.
        (helps, _SUPPORTED + facts.helped, helped),  # Another unit supports the same,
        (helps, _CONVOYED + facts.helped, helped),  # or convoys it.
        (kind == BUILD, _BUILT + is_fleet, _ANY),  # A unit of this type has been built.
    ]
    cells = [
        np.where(applies & (facts.has_unit > 0), cell, _ALWAYS_EMPTY)
        for applies, cell, _ in relations
    ]
    wanted = [np.broadcast_to(number, own.shape) for _, _, number in relations]
    return np.stack(cells, 1).astype(np.int16), np.stack(wanted, 1).astype(np.int16)


def find_relations(ids: Any, steps: Any, earlier: Any) -> Any:
    """[M, relations], of 0 and 1. The option `ids[m]` comes after the orders
    `earlier[steps[m]]`."""
    places = tf.where(earlier > 0)
    written = tf.cast(tf.gather(_writes(), tf.gather_nd(earlier, places)), tf.int32)
    cells = written[:, 0] + _NB_CELLS * tf.cast(places[:, :1], tf.int32)
    tables = tf.math.unsorted_segment_max(written[:, 1], cells, _NB_CELLS * tf.shape(earlier)[0])
    read, wanted = (tf.cast(tf.gather(table, ids), tf.int32) for table in _reads())
    # On a CPU, gathering whole rows is several times faster than a broadcast.
    firsts = tf.tile(_NB_CELLS * tf.range(tf.shape(earlier)[0])[:, None], [1, len(FIRST_GAINS)])
    return tf.cast(tf.gather(tables, read + tf.gather(firsts, steps)) == wanted, tf.float32)
