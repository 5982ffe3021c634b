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
from diplo_gen.models.kernel.geography import NB_LOCS, OrderFacts, count_actions, order_facts

# Each is by province: that of the unit, the one it ends in, or that of the unit which it helps.
_DECIDED, _GIVEN, _ENDING, _HELPED, _PLANNED, _CONVOYED, _CROSSING, _BUILT = range(
    0, 8 * NB_LOCS, NB_LOCS
)
_UNREAD, _ALWAYS_EMPTY, _NB_CELLS = range(_BUILT + 2, _BUILT + 5)
_ANY = 1  # What a cell holds that only says that there is such an order.

# What each relation adds to a logit before any learning, in the order of `_reads`. The large ones
# are as good as rules. A void support costs no more than a hold, so play would not teach them.
FIRST_GAINS = [-20.0, 21.0, -20.0, 20.0, 20.0, 16.0, -4.0, 26.0, -3.0, 0.0, 0.0]
FIRST_CROSSING_GAINS = [-24.0, 2.0]  # likewise, for `find_crossings`


@functools.cache
def _writes() -> NDArray[np.int16]:
    """[orders, 2, tables]: a cell, and what the order writes there."""
    facts = order_facts()
    kind, is_fleet = np.divmod(facts.kind, 2)
    own, helped = facts.own_action + 1, facts.action + 1
    entries: list[tuple[Any, Any, Any]] = [
        (True, _DECIDED + facts.origin, _ANY),
        (True, _GIVEN + facts.origin, own),
        (True, _ENDING + facts.end, _ANY),
        (facts.is_help, _HELPED + facts.helped, _ANY),
        (facts.is_help, _PLANNED + facts.helped, helped),
        (kind == CONVOY, _CONVOYED + facts.helped, helped),
        (kind == MOVE_VIA, _CROSSING + facts.origin, own),
        (kind == BUILD, _BUILT + is_fleet, _ANY),
    ]
    return np.stack(_tabulate(entries, _UNREAD), 1)


@functools.cache
def _reads() -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """Each [orders, relations]: the cell, and what it should hold."""
    facts = order_facts()
    kind, is_fleet = np.divmod(facts.kind, 2)
    helps, own, helped = facts.is_help > 0, facts.own_action + 1, facts.action + 1
    convoys, moves = kind == CONVOY, facts.end != facts.origin
    relations: list[tuple[Any, Any, Any]] = [
        (helps, _DECIDED + facts.helped, _ANY),  # The unit that it helps has its order,
        (helps, _GIVEN + facts.helped, helped),  # which is the one that it helps with.
        (helps, _HELPED + facts.helped, _ANY),  # Another unit helps that one,
        (helps, _PLANNED + facts.helped, helped),  # with the same.
        (True, _PLANNED + facts.origin, own),  # It is helped with this.
        (convoys, _CROSSING + facts.helped, helped),  # The army waits for this convoy,
        (convoys, _CONVOYED + facts.helped, helped),  # which another fleet gives.
        (kind == MOVE_VIA, _CONVOYED + facts.origin, own),  # It is convoyed.
        (True, _ENDING + facts.end, _ANY),  # Another unit means to end in the same place.
        (moves, _DECIDED + facts.end, _ANY),  # The unit in that place has its order.
        (kind == BUILD, _BUILT + is_fleet, _ANY),  # A unit of this type has been built.
    ]
    return _tabulate(relations, _ALWAYS_EMPTY)


def _tabulate(
    entries: list[tuple[Any, Any, Any]], idle_cell: int
) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    """Each entry has the orders that it applies to, and their cells and numbers."""
    has_unit = order_facts().has_unit > 0
    cells = [np.where(applies & has_unit, cell, idle_cell) for applies, cell, _ in entries]
    numbers = [np.broadcast_to(number, has_unit.shape) for _, _, number in entries]
    return np.stack(cells, 1).astype(np.int16), np.stack(numbers, 1).astype(np.int16)


def find_crossings(facts: OrderFacts, boards: Any, of_row: Any, nb_boards: Any) -> Any:
    """[M, 2], of 0 and 1: it is a move by convoy that no later own fleet can carry, or one can.

    Steps go by province, so this is known before any order is drawn. Without it a move that nothing
    carries is as good as a hold, and a policy never learns which convoys arrive.
    """
    kind, rows = facts.kind // 2, NB_LOCS * boards
    is_own = tf.gather(of_row, rows + facts.unit) == tf.gather(of_row, rows + facts.target)
    carries = (kind == CONVOY) & is_own & (facts.origin > facts.helped)
    actions, nb_actions = count_actions() * boards + facts.action, count_actions() * nb_boards
    carriers = tf.math.unsorted_segment_sum(tf.cast(carries, tf.float32), actions, nb_actions)
    is_crossing = tf.cast(kind == MOVE_VIA, tf.float32)
    is_carried = is_crossing * tf.minimum(tf.gather(carriers, actions), 1)
    return tf.stack([is_crossing - is_carried, is_carried], 1)


def find_relations(ids: Any, steps: Any, earlier: Any) -> Any:
    """[M, relations], of 0 and 1. The option `ids[m]` comes after the orders
    `earlier[steps[m]]`."""
    places = tf.where(earlier > 0)
    written = tf.cast(tf.gather(_writes(), tf.gather_nd(earlier, places)), tf.int32)
    cells = written[:, 0] + _NB_CELLS * tf.cast(places[:, :1], tf.int32)
    # Orders that write to one cell all but always agree, so any may win.
    tables = tf.raw_ops.SparseToDense(
        sparse_indices=tf.reshape(cells, [-1]),
        output_shape=_NB_CELLS * tf.shape(earlier)[:1],
        sparse_values=tf.reshape(written[:, 1], [-1]),
        default_value=0,
        validate_indices=False,
    )
    read, wanted = (tf.cast(tf.gather(table, ids), tf.int32) for table in _reads())
    # On a CPU, gathering whole rows is several times faster than a broadcast.
    firsts = tf.tile(_NB_CELLS * tf.range(tf.shape(earlier)[0])[:, None], [1, len(FIRST_GAINS)])
    return tf.cast(tf.gather(tables, read + tf.gather(firsts, steps)) == wanted, tf.float32)
