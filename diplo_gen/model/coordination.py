"""Lets each order know what the other units are likely to do.

Units draw their orders independently, so a support is only good if the supported move is likely.
A first guess at every unit's order gives each candidate a few such probabilities.
"""

from typing import Any

import tensorflow as tf

from diplo_gen.model.geography import NB_LOCS, order_facts

NB_HINTS = 4


def find_hints(first_guess: Any, ids: Any, boards: Any, views: Any, sizes: tuple[Any, Any]) -> Any:
    """[NB_HINTS, M] for M candidates, from their logits. `sizes` counts the boards and views."""
    facts = order_facts()
    nb_boards, nb_views = sizes
    first_guess = tf.stop_gradient(first_guess)
    board_rows, view_rows = NB_LOCS * boards, NB_LOCS * views
    board_actions = facts.nb_actions * boards

    units = board_rows + tf.gather(facts.origin, ids)
    best = tf.math.unsorted_segment_max(first_guess, units, NB_LOCS * nb_boards)
    weights = tf.exp(first_guess - tf.gather(best, units))
    chances = weights / _total(weights, units, units, NB_LOCS * nb_boards)

    is_help = tf.gather(facts.is_help, ids)
    helps = chances * is_help
    action = board_actions + tf.gather(facts.action, ids)
    own_action = board_actions + tf.gather(facts.own_action, ids)
    action_chance = _total(chances, own_action, action, facts.nb_actions * nb_boards)
    help_for_action = _total(helps, action, action, facts.nb_actions * nb_boards)

    end, aim = tf.gather(facts.end, ids), tf.gather(facts.aim, ids)
    my_traffic = _total(chances, view_rows + end, view_rows + aim, NB_LOCS * nb_views)
    all_traffic = _total(chances, board_rows + end, board_rows + aim, NB_LOCS * nb_boards)
    return tf.stack(
        [
            (tf.math.log(action_chance + 0.02) + 1) * is_help,
            my_traffic - action_chance,
            all_traffic - my_traffic,
            help_for_action - helps,
        ]
    )


def _total(amounts: Any, counted_at: Any, read_at: Any, nb_places: Any) -> Any:
    return tf.gather(tf.math.unsorted_segment_sum(amounts, counted_at, nb_places), read_at)
