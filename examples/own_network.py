"""The smallest joint network for `train`. From the repository's root:

diplo-gen train --network examples.own_network:Pairs --out runs/pairs --minutes 5
"""

import tensorflow as tf

from diplo_gen import order_vocabulary


class Pairs(tf.Module):
    """An order is scored by how it fits the board and the power's earlier orders."""

    def __init__(self, seed, width=8):
        def weights(number, *shape):
            return tf.Variable(0.1 * tf.random.stateless_normal(shape, [seed, number]))

        self.board = weights(0, 81 * 35, width)
        self.orders = weights(1, len(order_vocabulary()), width)
        self.as_earlier = weights(2, len(order_vocabulary()), width)
        self.value = weights(3, width, 7)

    def encode(self, inputs, ids, boards):
        """For the M options of all the boards: their features, [M, D]. And the values, [B, 7]."""
        flat = tf.reshape(tf.cast(inputs["board_state"], tf.float32), [-1, 81 * 35])
        summary = tf.tanh(flat @ self.board)
        return tf.gather(summary, boards), summary @ self.value

    def score(self, features, ids, steps, earlier):
        """Logits for the options of K steps. `earlier` is [K, S] ids, with 0 for no order."""
        is_order = tf.cast(earlier > 0, tf.float32)[..., None]
        context = tf.reduce_sum(tf.gather(self.as_earlier, earlier) * is_order, axis=1)
        wish = features + tf.gather(context, steps)
        return tf.reduce_sum(wish * tf.gather(self.orders, ids), axis=1)
