"""The bundled networks: a narrow graph network over each power's view of the board.

This is the graph of their SavedModels, and the oracle of the kernel, which computes the same.
It uses long-established ops only, since TensorFlow Serving trails TensorFlow.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from diplo_gen.models.kernel.geography import (
    NB_LOCS,
    NB_ORDER_KINDS,
    NB_POWERS,
    OrderFacts,
    geography,
    order_facts,
)
from diplo_gen.models.kernel.weights import Weights
from diplo_gen.models.network.coordination import NB_HINTS, find_hints
from diplo_gen.models.network.forecast import NB_LINK_KINDS, NB_USES, find_surprises, make_forecast
from diplo_gen.models.network.outlook import (
    NB_OUTLOOK_PLANES,
    NB_PROSPECT_GAINS,
    find_outlook,
    find_promises,
)
from diplo_gen.models.network.relations import (
    FIRST_CROSSING_GAINS,
    FIRST_GAINS,
    find_crossings,
    find_relations,
)
from diplo_gen.models.network.views import NB_PLANES, NB_SCALARS, Views, make_views

USUAL_WIDTH, USUAL_BLOCKS = 16, 3
_VALUE_SCALE = 3.0


class Network(tf.Module):  # type: ignore[misc]
    """The first one, whose units draw independently. A new one has seeded random weights.

    With `outlook_blocks`, it forecasts every unit's order after its `blocks`. So many more blocks,
    and the orders' logits, then read what would come of that.
    """

    def __init__(
        self,
        seed: int = 0,
        width: int = USUAL_WIDTH,
        blocks: int = USUAL_BLOCKS,
        outlook_blocks: int = 0,
    ) -> None:
        super().__init__()
        random = np.random.default_rng(seed)
        self.width, self.blocks, self.outlook_blocks = width, blocks, outlook_blocks
        self.weights: dict[str, Any] = {}

        def add(name: str, *shape: int, scale: float | None = None) -> None:
            scale = (3 * shape[0]) ** -0.5 if scale is None else scale
            self.weights[name] = tf.Variable(random.normal(0, scale, shape).astype(np.float32))

        add("planes", NB_PLANES, width)
        add("scalars", NB_SCALARS, width)
        add("locs", NB_LOCS * width, scale=0.1)
        for block in range(blocks):
            for source in ("own", "neighbours", "board"):
                add(f"{source}_{block}", width, width)
            add(f"bias_{block}", width, scale=0)
        add("roles", 3 * width, 2 * width)
        add("kinds", NB_ORDER_KINDS, 2 * width, scale=0.5)
        add("scores", 1 + NB_HINTS, 2 * width, scale=0.01)
        add("summary", 2 * width + NB_SCALARS, 4 * width)
        add("summary_bias", 4 * width, scale=0.1)
        add("value", 4 * width, 1, scale=0.007)
        # With `out` and the prospects at 0, a trained network that gains these answers as it did.
        for name in self._outlook_names():
            add(f"own_{name}", width, width, scale=0.3 * width**-0.5)
            add(f"neighbours_{name}", width, width, scale=0.3 * width**-0.5)
            # It takes the board's mean away, so that no ReLU starts out shut everywhere.
            mixed = self.weights[f"own_{name}"] + self.weights[f"neighbours_{name}"]
            self.weights[f"board_{name}"] = tf.Variable(-mixed)
            add(f"bias_{name}", width, scale=0)
            add(f"planes_{name}", NB_OUTLOOK_PLANES, width, scale=1)
            add(f"out_{name}", width, width, scale=0)
        if outlook_blocks:
            add("link_roles", 2 * width, 2 * width)
            add("link_kinds", NB_LINK_KINDS, 2 * width, scale=0.5)
            add("link_scores", 2 * width, NB_USES, scale=0.01)
            add("prospects", 2 * width, NB_PROSPECT_GAINS, scale=0)
            add("prospects_bias", NB_PROSPECT_GAINS, scale=0)
        self.temperature = tf.Variable(1.0, trainable=False)

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """As `serving_default`, before the temperature. Padding gets the logit 0."""
        candidates = inputs["candidates"]
        places = tf.where(tf.sequence_mask(inputs["candidate_counts"], tf.shape(candidates)[1]))
        ids, boards = tf.gather_nd(candidates, places), tf.cast(places[:, 0], tf.int32)
        logits, _, values = self._evaluate(make_views(inputs), _facts_of(ids), boards)
        sparse = tf.SparseTensor(places, logits, tf.shape(candidates, tf.int64))
        return {"logits": tf.sparse.to_dense(sparse, validate_indices=False), "values": values}

    def surprises(self, inputs: Mapping[str, Any], ids: Any, boards: Any) -> Any:
        """What the forecast learns from: minus the logarithm of the chance that it gives each."""
        if not self.outlook_blocks:
            return tf.zeros_like(ids, tf.float32)
        views = make_views(inputs)
        forecast = make_forecast(self.weights, self._begin(views), views)
        return find_surprises(forecast, _facts_of(ids), boards, views)

    def _evaluate(self, views: Views, facts: OrderFacts, boards: Any) -> tuple[Any, Any, Any]:
        """The logit and the hidden layer of each order, and the values."""
        weights, nodes, outlook = self.weights, self._begin(views), None
        if self.outlook_blocks:
            outlook = find_outlook(make_forecast(weights, nodes, views), views)
        for block in self._outlook_names():
            mixed = self._mix(nodes, block) + tf.matmul(outlook, weights[f"planes_{block}"])
            nodes += tf.matmul(tf.nn.relu(mixed), weights[f"out_{block}"])
        logits, hidden = self._score(nodes, outlook, views, facts, boards)
        return logits, hidden, self._value(nodes, views)

    def _outlook_names(self) -> list[str]:
        return [f"outlook_{block}" for block in range(self.outlook_blocks)]

    def _begin(self, views: Views) -> Any:
        nodes = self._embed(views)
        for block in range(self.blocks):
            nodes += tf.nn.relu(self._mix(nodes, block))
        return nodes

    def _embed(self, views: Views) -> Any:
        """[81 * views, width]. With locations first, mixing neighbours is one product."""
        weights = self.weights
        planes = tf.reshape(views.planes, [NB_PLANES, -1])
        nodes = tf.matmul(planes, weights["planes"], transpose_a=True)
        nodes = tf.nn.bias_add(tf.reshape(nodes, [-1, NB_LOCS * self.width]), weights["locs"])
        nodes = tf.transpose(tf.reshape(nodes, [-1, NB_LOCS, self.width]), [1, 0, 2])
        return _add_to_each_loc(nodes, tf.matmul(views.scalars, weights["scalars"]))

    def _mix(self, nodes: Any, block: int | str) -> Any:
        own, neighbours, board, bias = (
            self.weights[f"{name}_{block}"] for name in ("own", "neighbours", "board", "bias")
        )
        around = _mix_locs(geography().neighbour_mean, nodes)
        hidden = tf.matmul(nodes, own) + tf.matmul(around, neighbours)
        return _add_to_each_loc(hidden, tf.matmul(_mean_of_locs(nodes), board) + bias)

    def _score(self, nodes: Any, outlook: Any, views: Views, facts: OrderFacts, boards: Any) -> Any:
        """From an order's kind, unit, target and destination, in the view of its own power."""
        weights, nb_views = self.weights, tf.size(views.seats)
        view = tf.gather(views.of_row, NB_LOCS * boards + facts.unit)
        roles = (facts.unit, facts.target, facts.destination)
        rows = tf.stack([role * nb_views + view for role in roles], axis=1)
        seen = tf.reshape(tf.gather(nodes, rows), [-1, 3 * self.width])
        kinds = tf.gather(weights["kinds"], facts.kind)
        hidden = tf.nn.relu(tf.matmul(seen, weights["roles"]) + kinds)
        first_guess, *gains = tf.unstack(tf.matmul(weights["scores"], hidden, transpose_b=True))
        if self.outlook_blocks:
            first_guess += find_promises(
                self._gains("prospects", hidden), outlook, facts, boards, views
            )
        sizes = views.nb_boards, nb_views
        hints = tf.unstack(find_hints(first_guess, facts, boards, view, sizes))
        return tf.add_n([first_guess, *map(tf.multiply, gains, hints)]), hidden

    def _gains(self, name: str, hidden: Any) -> Any:
        return tf.nn.bias_add(tf.matmul(hidden, self.weights[name]), self.weights[f"{name}_bias"])

    def _value(self, nodes: Any, views: Views) -> Any:
        """0 for a power that is out of the game."""
        weights = self.weights
        by_view = tf.transpose(tf.reshape(nodes, [NB_LOCS, -1, self.width]), [1, 0, 2])
        held = tf.matmul(views.possessions[:, None] / 16, by_view)[:, 0]
        pooled = tf.concat([_mean_of_locs(nodes), held, views.scalars], axis=1)
        hidden = tf.nn.relu(tf.matmul(pooled, weights["summary"]) + weights["summary_bias"])
        values = _VALUE_SCALE * tf.matmul(hidden, weights["value"])[:, 0]
        by_seat = tf.math.unsorted_segment_sum(values, views.seats, NB_POWERS * views.nb_boards)
        return tf.reshape(by_seat, [-1, NB_POWERS])


class JointNetwork(Network):
    """The second one. Each order's logit also depends on how it fits the power's earlier orders."""

    def __init__(
        self,
        seed: int = 0,
        width: int = USUAL_WIDTH,
        blocks: int = USUAL_BLOCKS,
        outlook_blocks: int = 0,
    ) -> None:
        super().__init__(seed, width, blocks, outlook_blocks)
        self.weights["relations"] = tf.Variable(tf.zeros([2 * width, len(FIRST_GAINS)]))
        self.weights["relations_bias"] = tf.Variable(FIRST_GAINS)
        self.weights["crossings"] = tf.Variable(tf.zeros([2 * width, len(FIRST_CROSSING_GAINS)]))
        self.weights["crossings_bias"] = tf.Variable(FIRST_CROSSING_GAINS)

    def encode(self, inputs: Mapping[str, Any], ids: Any, boards: Any) -> tuple[Any, Any]:
        """An order's features are its logit alone, and what each relation would add to that."""
        views, facts = make_views(inputs), _facts_of(ids)
        logits, hidden, values = self._evaluate(views, facts, boards)
        crossings = find_crossings(facts, boards, views.of_row, views.nb_boards)
        logits += _sum_of_columns(self._gains("crossings", hidden) * crossings)
        return tf.concat([logits[:, None], self._gains("relations", hidden)], axis=1), values

    def score(self, features: Any, ids: Any, steps: Any, earlier: Any) -> Any:
        gains = features[:, 1:] * find_relations(ids, steps, earlier)
        return features[:, 0] + _sum_of_columns(gains)


def is_ours(network: Any) -> bool:
    """Whether the kernel can stand in for it. A subclass may compute something else."""
    return type(network) in (Network, JointNetwork)


def kernel_weights(network: Network) -> Weights:
    arrays = {name: variable.numpy() for name, variable in network.weights.items()}
    is_joint = isinstance(network, JointNetwork)
    sizes = network.width, network.blocks, network.outlook_blocks
    return Weights(is_joint, *sizes, arrays, float(network.temperature))


def _facts_of(ids: Any) -> OrderFacts:
    return OrderFacts(
        *(tf.cast(tf.gather(column.astype(np.int16), ids), tf.int32) for column in order_facts())
    )


# On a CPU, these forms are several times faster than reductions and broadcasts.


def _sum_of_columns(matrix: Any) -> Any:
    return tf.linalg.matvec(matrix, tf.ones(matrix.shape[1]))


def _mix_locs(matrix: Any, nodes: Any) -> Any:
    return tf.reshape(tf.matmul(matrix, tf.reshape(nodes, [NB_LOCS, -1])), [-1, nodes.shape[-1]])


def _mean_of_locs(nodes: Any) -> Any:
    return _mix_locs(tf.fill([1, NB_LOCS], 1 / NB_LOCS), nodes)


def _add_to_each_loc(nodes: Any, by_view: Any) -> Any:
    flat = tf.nn.bias_add(tf.reshape(nodes, [NB_LOCS, -1]), tf.reshape(by_view, [-1]))
    return tf.reshape(flat, [-1, nodes.shape[-1]])
