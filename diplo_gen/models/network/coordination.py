"""Lets each order know what the other units are likely to do.

Units draw their orders independently, so a support is only good if the supported move is likely.
A first guess at every unit's order gives each candidate a few such probabilities.
"""

from typing import Any

import tensorflow as tf

from diplo_gen.models.kernel.geography import NB_LOCS, OrderFacts, count_actions

NB_HINTS = 4


def find_hints(
    first_guess: Any, facts: OrderFacts, boards: Any, views: Any, sizes: tuple[Any, Any]
) -> Any:
    """[NB_HINTS, M] for M candidates, from their logits. `sizes` counts the boards and views."""
    nb_actions = count_actions()
    nb_boards, nb_views = sizes
    first_guess = tf.stop_gradient(first_guess)
    board_rows, view_rows = NB_LOCS * boards, NB_LOCS * views
    board_actions = nb_actions * boards

    units = board_rows + facts.origin
    best = tf.math.unsorted_segment_max(first_guess, units, NB_LOCS * nb_boards)
    weights = tf.exp(first_guess - tf.gather(best, units))
    chances = weights / _total(weights, units, units, NB_LOCS * nb_boards)

    is_help = tf.cast(facts.is_help, tf.float32)
    helps = chances * is_help
    action = board_actions + facts.action
    own_action = board_actions + facts.own_action
    action_chance = _total(chances, own_action, action, nb_actions * nb_boards)
    help_for_action = _total(helps, action, action, nb_actions * nb_boards)

    end, aim = facts.end, facts.aim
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
