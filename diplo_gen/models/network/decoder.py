"""Takes any network through the steps of `sample_orders`: to draw orders, or to score given ones.

A joint network has `encode` and `score`. Any other is called as `serving_default` is, and its
logits do not depend on earlier orders. Either has a variable `temperature`, which the learner
lowers on a schedule, and which comes on top of the hparam.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from diplo_gen.engine.features import order_vocabulary
from diplo_gen.models.kernel.geography import NB_LOCS

_CLOSED = -1e30


def is_joint(network: Any) -> bool:
    return hasattr(network, "encode") and hasattr(network, "score")


class Offers(NamedTuple):
    """The options of K steps, end to end."""

    logits: Any  # [M]
    steps: Any  # [M]: which of the K each belongs to
    firsts: Any  # [K]: where each step's begin
    sizes: Any  # [K]


class Decoder:
    """Making it runs the network over the boards, once for any number of sets and steps."""

    def __init__(self, network: Any, inputs: Mapping[str, Any]) -> None:
        self._network = network
        starts, sizes = (tf.cast(inputs[name], tf.int32) for name in ("step_starts", "step_sizes"))
        # A server pads with any number.
        self.sizes = sizes * tf.sequence_mask(inputs["step_counts"], tf.shape(sizes)[2], tf.int32)
        counts = tf.reduce_max(tf.where(self.sizes > 0, starts + sizes, 0), axis=[1, 2])
        self.starts = starts + tf.cumsum(counts, exclusive=True)[:, None, None]  # among all boards'
        places = tf.where(tf.sequence_mask(counts, tf.shape(inputs["options"])[1]))
        ids = tf.gather_nd(tf.cast(inputs["options"], tf.int32), places)
        provinces = tf.gather_nd(tf.cast(inputs["option_provinces"], tf.int32), places)
        boards = tf.cast(places[:, 0], tf.int32)
        # One more option, last, stands for no order.
        self._none = tf.size(ids)
        self._ids = tf.concat([ids, [0]], 0)
        self._provinces = tf.concat([provinces, [-1]], 0)
        if is_joint(network):
            self._features, self.values = network.encode(inputs, ids, boards)
        else:
            self._features, self.values = _look_up_logits(network, inputs, ids, boards)

    def offer(self, where: Any, choices: Any) -> Offers:
        """`where` has the board, set, power and step of each, [K, 4]. Later choices are unread."""
        board, _, power, step = tf.unstack(where, 4, axis=1)
        seats = tf.stack([board, power], 1)
        own_starts, by_step = tf.gather_nd(self.starts, seats), tf.stack([board, power, step], 1)
        is_earlier = tf.range(tf.shape(own_starts)[1]) < step[:, None]
        earlier = tf.where(is_earlier, own_starts + tf.gather_nd(choices, where[:, :3]), self._none)

        sizes = tf.gather_nd(self.sizes, by_step)
        firsts = tf.cumsum(sizes, exclusive=True)
        starts = tf.gather_nd(self.starts, by_step)
        # Every step has an option, so each of `firsts` is a different place.
        steps = (
            tf.cumsum(tf.scatter_nd(firsts[:, None], tf.ones_like(firsts), [tf.reduce_sum(sizes)]))
            - 1
        )
        options = tf.range(tf.size(steps)) + tf.gather(starts - firsts, steps)
        logits = tf.gather(self._features, options)
        if is_joint(self._network):
            ids = tf.gather(self._ids, options)
            logits = self._network.score(logits, ids, steps, tf.gather(self._ids, earlier))

        # In winter an option closes once its province has an order. Cell 0 is that of no province.
        rows = (NB_LOCS + 1) * tf.range(tf.size(sizes)) + 1
        ordered = tf.gather(self._provinces, earlier)
        is_taken = tf.math.unsorted_segment_sum(
            tf.cast(ordered >= 0, tf.float32),
            rows[:, None] + ordered,
            (NB_LOCS + 1) * tf.size(sizes),
        )
        is_closed = tf.gather(
            is_taken, tf.gather(rows, steps) + tf.gather(self._provinces, options)
        )
        logits = tf.where(is_closed > 0, _CLOSED, logits / self._network.temperature)
        return Offers(logits, steps, firsts, sizes)

    def orders_at(self, where: Any, choices: Any) -> Any:
        """The ids of the orders that were chosen at the steps `where`."""
        starts = tf.gather_nd(self.starts, tf.gather(where, [0, 2, 3], axis=1))
        return tf.gather(self._ids, starts + tf.gather_nd(choices, where))

    def draw(self, temperature: Any, uniforms: Any) -> tuple[Any, Any]:
        """The outputs `choices` and `log_probs`."""

        def take_step(step: Any, choices: Any, log_probs: Any) -> tuple[Any, Any, Any]:
            has_step = tf.broadcast_to(
                (self.sizes[:, :, step] > 0)[:, None], tf.shape(uniforms)[:3]
            )
            seats = tf.cast(tf.where(has_step), tf.int32)
            where = tf.pad(seats, [[0, 0], [0, 1]], constant_values=step)
            heat, points = tf.gather_nd(temperature, seats[:, :2]), tf.gather_nd(uniforms, where)
            choice, log_prob = _draw(self.offer(where, choices), heat, points)
            update = tf.tensor_scatter_nd_update
            return step + 1, update(choices, where, choice), update(log_probs, where, log_prob)

        nb_steps = tf.reduce_max(tf.reduce_sum(tf.cast(self.sizes > 0, tf.int32), axis=2))
        first = 0, tf.zeros_like(uniforms, tf.int32), tf.zeros_like(uniforms)
        _, choices, log_probs = tf.while_loop(lambda step, *_: step < nb_steps, take_step, first)
        return choices, log_probs


def _draw(offers: Offers, temperature: Any, uniforms: Any) -> tuple[Any, Any]:
    offsets = tf.range(tf.reduce_max(offers.sizes))
    places = tf.where(
        offsets < offers.sizes[:, None], offers.firsts[:, None] + offsets, tf.size(offers.logits)
    )
    logits = tf.gather(tf.concat([offers.logits, [_CLOSED]], 0), places)
    log_probs = tf.nn.log_softmax(logits / tf.maximum(temperature, 1e-6)[:, None])
    sums = tf.cumsum(tf.exp(log_probs), axis=1)
    drawn = tf.reduce_sum(tf.cast(sums <= uniforms[:, None] * sums[:, -1:], tf.int32), axis=1)
    choices = tf.where(temperature > 0, drawn, tf.argmax(logits, 1, tf.int32))
    return choices, tf.where(temperature > 0, tf.gather(log_probs, choices, batch_dims=1), 0)


def _look_up_logits(
    network: Any, inputs: Mapping[str, Any], ids: Any, boards: Any
) -> tuple[Any, Any]:
    """The options are the candidates in another order."""
    outputs, candidates, nb_ids = network(inputs), inputs["candidates"], len(order_vocabulary())
    keys = candidates + nb_ids * tf.range(tf.shape(candidates)[0])[:, None]
    by_id = tf.math.unsorted_segment_sum(outputs["logits"], keys, nb_ids * tf.shape(candidates)[0])
    return tf.gather(by_id, ids + nb_ids * boards), outputs["values"]


def answer(network: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The outputs of the network's own signature."""
    if not is_joint(network):
        outputs = network(inputs)
        return {"logits": outputs["logits"] / network.temperature, "values": outputs["values"]}
    decoder = Decoder(network, inputs)
    choices, log_probs = decoder.draw(inputs["temperature"], inputs["uniforms"])
    return {"choices": choices, "log_probs": log_probs, "values": decoder.values}
