"""What would come of the forecast: a rough adjudication of chances, in each power's view.

It takes the powers to be independent, and leaves out convoys and help for another power. Nothing in
it is learnt, and no gradient passes through it.
"""

from typing import Any

import tensorflow as tf

from diplo_gen.models.kernel.geography import NB_LOCS, NB_POWERS, OrderFacts, geography
from diplo_gen.models.network.forecast import NB_VERBS, Forecast, find_intents, look_up
from diplo_gen.models.network.views import Views

NB_OUTLOOK_PLANES = 12
# An order's prospects are the first planes where it aims, and the first two where its unit is.
_NB_AT_AIM, _NB_AT_ORIGIN = 6, 2
NB_PROSPECTS = _NB_AT_AIM + _NB_AT_ORIGIN
NB_PROSPECT_GAINS = NB_VERBS * NB_PROSPECTS
_NB_BOUNCES = 2  # the longest chain of units that are followed back
_SURENESS, _LEAST_CHANCE = 0.99, 0.02  # They keep two divisors from 0.


def find_outlook(forecast: Forecast, views: Views) -> Any:
    """[81 * views, NB_OUTLOOK_PLANES], with locations first. All 0 outside movement phases."""
    boards, origins, aims, log_chances = forecast
    moves, supports = tf.unstack(tf.exp(tf.stop_gradient(log_chances)), 2, axis=1)
    seats, seats_at_aim = (
        tf.gather(views.seats, tf.gather(views.of_row, NB_LOCS * boards + rows))
        for rows in (origins, aims)
    )

    def total(by_link: Any, rows: Any) -> Any:
        """[boards, powers, 81], as are all that follow but those by link."""
        nb_cells = views.nb_boards * NB_POWERS * NB_LOCS
        sums = tf.math.unsorted_segment_sum(by_link, NB_LOCS * seats + rows, nb_cells)
        return tf.reshape(sums, [-1, NB_POWERS, NB_LOCS])

    def at(plane: Any, rows: Any) -> Any:
        return tf.gather(tf.reshape(plane, [-1]), NB_LOCS * seats + rows)

    supporting = total(supports, origins)
    heading = total(moves, aims) + supporting  # A unit that supports stays where it is.
    # An attack cuts a support, unless it comes from where the support goes.
    facing = look_up(forecast, moves, views, boards, aims, origins)
    facing *= tf.cast(seats != seats_at_aim, tf.float32)
    uncut = 1 - tf.minimum(at(_of_others(heading), origins) - facing, 1)
    backing = total(supports * uncut, aims)

    heading = tf.minimum(heading, 1)
    backed = tf.minimum(backing, heading)
    twice_backed = tf.minimum(backing - backed, heading)
    shares = backed / (heading + _LEAST_CHANCE), twice_backed / (heading + _LEAST_CHANCE)
    by_two, by_three = _by_any_other(backed), _by_any_other(twice_backed)

    def prevails(opposed: Any, with_one: Any, with_two: Any, with_three: Any) -> Any:
        """From the chances of a strength of at least 1, 2 and 3."""
        failures = (with_one - with_two) * opposed + (with_two - with_three) * by_two
        return with_one - failures - with_three * by_three

    # A unit whose move fails is still in the way where it stands.
    is_stay = tf.cast(origins == aims, tf.float32)
    leaving, head_on = moves * (1 - is_stay), facing * (1 - at(shares[0], aims))
    success = prevails(_by_any_other(heading), 1, *shares)
    for _ in range(_NB_BOUNCES):
        arrivals = leaving * at(success, aims) * (1 - head_on)
        present = tf.minimum(heading + total(leaving - arrivals, origins), 1)
        opposed = _by_any_other(present)
        success = prevails(opposed, 1, *shares)

    units, reach = total(is_stay, origins), total(tf.ones_like(moves), aims)
    dislodged = units * ((present - backed) * by_two + (backed - twice_backed) * by_three)
    my_ends = units * present - dislodged + (1 - units) * tf.minimum(total(arrivals, aims), 1)
    their_ends = _of_others(my_ends)
    planes = [
        opposed,
        by_two,
        by_three,
        prevails(opposed, *(tf.clip_by_value(reach - others, 0, 1) for others in range(3))),
        _of_others(supporting),
        success * tf.minimum(tf.reduce_sum(units, [1, 2], keepdims=True), 1),
        present,
        backed,
        my_ends,
        their_ends,
        _of_others(dislodged) - dislodged,
        my_ends * (geography().is_center - views.centers) - their_ends * views.centers,
    ]
    by_seat = tf.reshape(tf.stack(planes, axis=3), [-1, NB_LOCS, NB_OUTLOOK_PLANES])
    by_loc = tf.transpose(tf.gather(by_seat, views.seats), [1, 0, 2])
    return tf.reshape(by_loc, [-1, NB_OUTLOOK_PLANES])


def find_promises(gains: Any, outlook: Any, facts: OrderFacts, boards: Any, views: Views) -> Any:
    """What each order's prospects add to its logit, by `gains` of [M, NB_PROSPECT_GAINS]."""
    verbs, aims = find_intents(facts, boards, views)
    view = tf.gather(views.of_row, NB_LOCS * boards + facts.unit)
    at_aim, at_origin = (
        tf.gather(outlook, row * tf.size(views.seats) + view) for row in (aims, facts.origin)
    )
    prospects = tf.concat([at_aim[:, :_NB_AT_AIM], at_origin[:, :_NB_AT_ORIGIN]], axis=1)
    of_verb = tf.gather(tf.reshape(gains, [-1, NB_VERBS, NB_PROSPECTS]), verbs, batch_dims=1)
    return tf.reduce_sum(of_verb * prospects, axis=1)


def _of_others(amounts: Any) -> Any:
    return tf.reduce_sum(amounts, axis=1, keepdims=True) - amounts


def _by_any_other(chances: Any) -> Any:
    absent = 1 - _SURENESS * chances
    return 1 - tf.reduce_prod(absent, axis=1, keepdims=True) / absent
