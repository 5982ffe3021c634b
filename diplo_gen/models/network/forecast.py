"""How likely each unit is to move to, or give support in, each province that it reaches.

A link is a unit and such a province, and it has two uses: a move and a support. To move to its own
province is to stay. The forecast needs no list of orders, so a board without one keeps its value.
"""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from diplo_gen.engine.features import CONVOY, HOLD, SUPPORT_HOLD, SUPPORT_MOVE
from diplo_gen.models.kernel.geography import NB_LOCS, OrderFacts, geography
from diplo_gen.models.network.views import Views

NB_USES, NB_LINK_KINDS = 2, 4
NB_VERBS = CONVOY + 1  # those of a movement phase


class Forecast(NamedTuple):
    """L links. Outside movement phases a board has none."""

    boards: Any  # [L]
    origins: Any
    aims: Any
    log_chances: Any  # [L, NB_USES]


def make_forecast(weights: Mapping[str, Any], nodes: Any, views: Views) -> Forecast:
    """Each unit's is made in the view of its own power."""
    is_fleet, origins, aims = _links()
    places = tf.where(tf.gather(views.movers, NB_LOCS * is_fleet + origins, axis=1))
    boards, links = tf.unstack(tf.cast(places, tf.int32), 2, axis=1)
    kinds = tf.gather(2 * (origins == aims).astype(np.int32) + is_fleet, links)
    origins, aims = tf.gather(origins, links), tf.gather(aims, links)
    units, nb_units = NB_LOCS * boards + origins, NB_LOCS * views.nb_boards

    view = tf.gather(views.of_row, units)
    rows = tf.stack([row * tf.size(views.seats) + view for row in (origins, aims)], axis=1)
    seen = tf.reshape(tf.gather(nodes, rows), [-1, 2 * nodes.shape[-1]])
    hidden = tf.matmul(seen, weights["link_roles"]) + tf.gather(weights["link_kinds"], kinds)
    logits = tf.matmul(tf.nn.relu(hidden), weights["link_scores"])

    best = tf.math.unsorted_segment_max(tf.reduce_max(logits, 1), units, nb_units)
    logits -= tf.stop_gradient(tf.gather(best, units))[:, None]
    totals = tf.math.unsorted_segment_sum(tf.reduce_sum(tf.exp(logits), 1), units, nb_units)
    return Forecast(boards, origins, aims, logits - tf.math.log(tf.gather(totals, units))[:, None])


def find_intents(facts: OrderFacts, boards: Any, views: Views) -> tuple[Any, Any]:
    """Each order's verb and aim. Help for another power is a hold, as is any later verb."""
    rows, verbs = NB_LOCS * boards, facts.kind // 2
    mover, helped = (tf.gather(views.of_row, rows + row) for row in (facts.origin, facts.helped))
    counts = (mover == helped) & (verbs < NB_VERBS)
    return tf.where(counts, verbs, HOLD), tf.where(counts, facts.aim, facts.origin)


def find_surprises(forecast: Forecast, facts: OrderFacts, boards: Any, views: Views) -> Any:
    """Minus the logarithm of each order's chance, or 0 if it has none, as in a long convoy."""
    verbs, aims = find_intents(facts, boards, views)
    aims = tf.where(verbs == CONVOY, facts.origin, aims)
    uses = tf.cast((verbs == SUPPORT_HOLD) | (verbs == SUPPORT_MOVE), tf.int32)
    log_chances = look_up(forecast, forecast.log_chances, views, boards, facts.origin, aims)
    return -tf.gather(log_chances, uses, batch_dims=1)


def look_up(
    forecast: Forecast, by_link: Any, views: Views, boards: Any, origins: Any, aims: Any
) -> Any:
    """What `by_link` has for each pair of provinces, or 0 where no link joins them."""
    keys = NB_LOCS * (NB_LOCS * forecast.boards + forecast.origins) + forecast.aims
    by_pair = tf.math.unsorted_segment_sum(by_link, keys, NB_LOCS * NB_LOCS * views.nb_boards)
    return tf.gather(by_pair, NB_LOCS * (NB_LOCS * boards + origins) + aims)


@functools.cache
def _links() -> NDArray[np.int32]:
    """For every link that a board can have: whether it is a fleet's, its origin and its aim."""
    land = geography()
    steps = np.stack([land.army_steps, land.fleet_steps]) + np.eye(NB_LOCS)
    return np.array(np.nonzero(steps * np.outer(land.is_province, land.is_province)), np.int32)
