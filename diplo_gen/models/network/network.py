"""The bundled network: a narrow graph network over each power's view of the board.

It uses long-established ops only, since TensorFlow Serving trails TensorFlow.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from diplo_gen.models.network.coordination import NB_HINTS, find_hints
from diplo_gen.models.network.geography import (
    NB_LOCS,
    NB_ORDER_KINDS,
    NB_POWERS,
    OrderFacts,
    geography,
    order_facts,
)
from diplo_gen.models.network.views import NB_PLANES, NB_SCALARS, Views, make_views

WIDTH = 16
NB_BLOCKS = 3
ORDER_WIDTH = 32
VALUE_WIDTH = 64

_VALUE_SCALE = 3.0


class Outputs(NamedTuple):
    logits: Any  # [M]: of the real candidates, board after board
    places: Any  # [M, 2]: where those are in the input `candidates`
    values: Any  # [B, 7]


class Network(tf.Module):  # type: ignore[misc]
    """Takes the inputs of the native signature. A new one has seeded random weights."""

    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        random = np.random.default_rng(seed)
        self.weights: dict[str, Any] = {}

        def add(name: str, *shape: int, scale: float | None = None) -> None:
            scale = (3 * shape[0]) ** -0.5 if scale is None else scale
            self.weights[name] = tf.Variable(random.normal(0, scale, shape).astype(np.float32))

        add("planes", NB_PLANES, WIDTH)
        add("scalars", NB_SCALARS, WIDTH)
        add("locs", NB_LOCS * WIDTH, scale=0.1)
        for block in range(NB_BLOCKS):
            for source in ("own", "neighbours", "board"):
                add(f"{source}_{block}", WIDTH, WIDTH)
            add(f"bias_{block}", WIDTH, scale=0)
        add("roles", 3 * WIDTH, ORDER_WIDTH)
        add("kinds", NB_ORDER_KINDS, ORDER_WIDTH, scale=0.5)
        add("scores", 1 + NB_HINTS, ORDER_WIDTH, scale=0.01)
        add("summary", 2 * WIDTH + NB_SCALARS, VALUE_WIDTH)
        add("summary_bias", VALUE_WIDTH, scale=0.1)
        add("value", VALUE_WIDTH, 1, scale=0.007)
        # The learner lowers it on a schedule. It comes on top of the hparam.
        self.temperature = tf.Variable(1.0, trainable=False)

    def variables_by_name(self) -> dict[str, Any]:
        return {**self.weights, "temperature": self.temperature}

    def __call__(self, inputs: Mapping[str, Any]) -> Outputs:
        views = make_views(inputs)
        nodes = self._embed(views)
        for block in range(NB_BLOCKS):
            nodes += self._block(nodes, block)
        candidates = inputs["candidates"]
        places = tf.where(tf.sequence_mask(inputs["candidate_counts"], tf.shape(candidates)[1]))
        nb_boards = tf.shape(candidates)[0]
        ids, boards = tf.gather_nd(candidates, places), tf.cast(places[:, 0], tf.int32)
        logits = self._score(nodes, views, ids, boards, nb_boards) / self.temperature
        return Outputs(logits, places, self._value(nodes, views, nb_boards))

    def serve(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The outputs of the native signature. Padding gets the logit 0."""
        logits, places, values = self(inputs)
        sparse = tf.SparseTensor(places, logits, tf.shape(inputs["candidates"], tf.int64))
        return {"logits": tf.sparse.to_dense(sparse, validate_indices=False), "values": values}

    def _embed(self, views: Views) -> Any:
        """[81 * views, WIDTH]. With locations first, mixing neighbours is one product."""
        weights = self.weights
        planes = tf.reshape(views.planes, [NB_PLANES, -1])
        nodes = tf.matmul(planes, weights["planes"], transpose_a=True)
        nodes = tf.nn.bias_add(tf.reshape(nodes, [-1, NB_LOCS * WIDTH]), weights["locs"])
        nodes = tf.transpose(tf.reshape(nodes, [-1, NB_LOCS, WIDTH]), [1, 0, 2])
        return _add_to_each_loc(nodes, tf.matmul(views.scalars, weights["scalars"]))

    def _block(self, nodes: Any, block: int) -> Any:
        own, neighbours, board, bias = (
            self.weights[f"{name}_{block}"] for name in ("own", "neighbours", "board", "bias")
        )
        around = _mix_locs(geography().neighbour_mean, nodes)
        hidden = tf.matmul(nodes, own) + tf.matmul(around, neighbours)
        return tf.nn.relu(_add_to_each_loc(hidden, tf.matmul(_mean_of_locs(nodes), board) + bias))

    def _score(self, nodes: Any, views: Views, ids: Any, boards: Any, nb_boards: Any) -> Any:
        """From an order's kind, unit, target and destination, in the view of its own power."""
        weights, nb_views = self.weights, tf.size(views.seats)
        facts = OrderFacts(*tf.unstack(tf.gather(np.stack(order_facts(), 1), ids), axis=1))
        view = tf.gather(views.of_row, NB_LOCS * boards + facts.unit)
        roles = (facts.unit, facts.target, facts.destination)
        rows = tf.stack([role * nb_views + view for role in roles], axis=1)
        seen = tf.reshape(tf.gather(nodes, rows), [-1, 3 * WIDTH])
        kinds = tf.gather(weights["kinds"], facts.kind)
        hidden = tf.nn.relu(tf.matmul(seen, weights["roles"]) + kinds)
        first_guess, *gains = tf.unstack(tf.matmul(weights["scores"], hidden, transpose_b=True))
        hints = tf.unstack(find_hints(first_guess, facts, boards, view, (nb_boards, nb_views)))
        return tf.add_n([first_guess, *map(tf.multiply, gains, hints)])

    def _value(self, nodes: Any, views: Views, nb_boards: Any) -> Any:
        """0 for a power that is out of the game."""
        weights = self.weights
        by_view = tf.transpose(tf.reshape(nodes, [NB_LOCS, -1, WIDTH]), [1, 0, 2])
        held = tf.matmul(views.possessions[:, None] / 16, by_view)[:, 0]
        pooled = tf.concat([_mean_of_locs(nodes), held, views.scalars], axis=1)
        hidden = tf.nn.relu(tf.matmul(pooled, weights["summary"]) + weights["summary_bias"])
        values = _VALUE_SCALE * tf.matmul(hidden, weights["value"])[:, 0]
        by_seat = tf.math.unsorted_segment_sum(values, views.seats, NB_POWERS * nb_boards)
        return tf.reshape(by_seat, [-1, NB_POWERS])


# On a CPU, these forms are several times faster than reductions and broadcasts.


def _mix_locs(matrix: Any, nodes: Any) -> Any:
    return tf.reshape(tf.matmul(matrix, tf.reshape(nodes, [NB_LOCS, -1])), [-1, WIDTH])


def _mean_of_locs(nodes: Any) -> Any:
    return _mix_locs(tf.fill([1, NB_LOCS], 1 / NB_LOCS), nodes)


def _add_to_each_loc(nodes: Any, by_view: Any) -> Any:
    flat = tf.nn.bias_add(tf.reshape(nodes, [NB_LOCS, -1]), tf.reshape(by_view, [-1]))
    return tf.reshape(flat, [-1, WIDTH])
