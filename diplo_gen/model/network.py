"""The bundled network: a small graph network over the board, in long-established ops only."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from diplo_gen.engine.features import adjacency, order_table

WIDTH = 64
NB_BLOCKS = 3
HEAD_WIDTH = 32

_NB_LOCS, _NB_POWERS, _NB_ORDER_KINDS = 81, 7, 10
_NB_FEATURES = 35 + 40
_NB_CONTEXT = 3 + 3 + 1 + _NB_POWERS


class Network(tf.Module):  # type: ignore[misc]
    """Takes the inputs of the native signature and gives its outputs."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        random = np.random.default_rng(seed)

        def weights(*shape: int, scale: float | None = None) -> Any:
            scale = shape[0] ** -0.5 if scale is None else scale
            return tf.Variable(random.normal(0, scale, shape).astype(np.float32))

        self.from_features = weights(_NB_FEATURES, WIDTH, scale=0.3)
        self.from_context = weights(_NB_CONTEXT, WIDTH, scale=0.3)
        self.loc_embedding = weights(_NB_LOCS, WIDTH, scale=0.3)
        self.blocks = [
            {
                "own": weights(WIDTH, WIDTH, scale=0.04),
                "neighbours": weights(WIDTH, WIDTH, scale=0.04),
                "board": weights(WIDTH, WIDTH, scale=0.04),
                "bias": weights(WIDTH, scale=0),
            }
            for _ in range(NB_BLOCKS)
        ]
        self.to_roles = weights(WIDTH, 3 * HEAD_WIDTH)
        self.kind_embedding = weights(2 * _NB_ORDER_KINDS, HEAD_WIDTH, scale=1)
        self.to_logit = weights(1, HEAD_WIDTH, scale=0.05)
        self.to_summary = weights(2 * WIDTH, WIDTH)
        self.to_values = weights(WIDTH, _NB_POWERS, scale=0.05)

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        nodes = self._embed(inputs)
        links = adjacency().astype(np.float32)
        mean_of_neighbours = tf.constant(links / links.sum(axis=1, keepdims=True))
        for block in self.blocks:
            neighbours = tf.matmul(mean_of_neighbours, tf.reshape(nodes, [_NB_LOCS, -1]))
            hidden = _dense(nodes, block["own"]) + _dense(neighbours, block["neighbours"])
            whole_board = tf.matmul(_mean_of_locs(nodes), block["board"]) + block["bias"]
            nodes += tf.nn.relu(_add_to_each_loc(hidden, whole_board))
        pooled = tf.concat([_mean_of_locs(nodes), tf.reduce_max(nodes, axis=0)], axis=1)
        values = tf.matmul(tf.nn.relu(tf.matmul(pooled, self.to_summary)), self.to_values)
        return {"logits": self._score_candidates(nodes, inputs), "values": values}

    def _embed(self, inputs: Mapping[str, Any]) -> Any:
        """[locations, boards, WIDTH]. With locations first, mixing neighbours is one product."""
        features = tf.concat([inputs["board_state"], inputs["prev_orders_state"]], axis=2)
        features = tf.cast(tf.transpose(features, [1, 0, 2]), tf.float32)
        season, phase_type, year = tf.unstack(inputs["phase"], 3, axis=1)
        context = [
            tf.one_hot(season, 3),
            tf.one_hot(phase_type, 3),
            tf.cast(year[:, None], tf.float32) / 35,
            tf.cast(inputs["builds_due"], tf.float32) / 3,
        ]
        nodes = _dense(features, self.from_features) + self.loc_embedding[:, None]
        return _add_to_each_loc(nodes, tf.matmul(tf.concat(context, axis=1), self.from_context))

    def _score_candidates(self, nodes: Any, inputs: Mapping[str, Any]) -> Any:
        """A small network over each order's kind, unit, target and destination. Padding gets 0."""
        candidates = inputs["candidates"]
        shape = tf.shape(candidates, tf.int64)
        places = tf.where(tf.sequence_mask(inputs["candidate_counts"], tf.shape(candidates)[1]))
        board = tf.cast(places[:, 0], tf.int32)

        table = order_table()
        kinds = 2 * np.maximum(table[:, 0], 0) + table[:, 1]
        # An order without a target or a destination looks at its own unit in that role.
        rows = np.where(table[:, 2:] < 0, np.maximum(table[:, 2:3], 0), table[:, 2:])
        ids = tf.gather_nd(candidates, places)
        roles = tf.reshape(_dense(nodes, self.to_roles), [-1, HEAD_WIDTH])
        hidden = tf.gather(self.kind_embedding, tf.gather(kinds, ids))
        for role in range(3):
            row = tf.gather(rows[:, role], ids)
            hidden += tf.gather(roles, (row * tf.shape(candidates)[0] + board) * 3 + role)
        logits = tf.reshape(tf.matmul(self.to_logit, tf.nn.relu(hidden), transpose_b=True), [-1])
        return tf.sparse.to_dense(tf.SparseTensor(places, logits, shape), validate_indices=False)


def _dense(nodes: Any, weights: Any) -> Any:
    flat = tf.matmul(tf.reshape(nodes, [-1, weights.shape[0]]), weights)
    return tf.reshape(flat, [_NB_LOCS, -1, weights.shape[1]])


# On a CPU, these two forms are several times faster than a reduction and a broadcast.


def _mean_of_locs(nodes: Any) -> Any:
    mean = tf.matmul(tf.fill([1, _NB_LOCS], 1 / _NB_LOCS), tf.reshape(nodes, [_NB_LOCS, -1]))
    return tf.reshape(mean, [-1, WIDTH])


def _add_to_each_loc(nodes: Any, by_board: Any) -> Any:
    flat = tf.nn.bias_add(tf.reshape(nodes, [_NB_LOCS, -1]), tf.reshape(by_board, [-1]))
    return tf.reshape(flat, [_NB_LOCS, -1, WIDTH])
