"""The network with its optimiser: one gradient step for a batch."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from diplo_gen.config.hparams import HParams
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.data.batches.batch import Batch
from diplo_gen.learning.training import losses
from diplo_gen.learning.training.networks import weights_of
from diplo_gen.learning.training.optimisers import OPTIMISERS
from diplo_gen.learning.training.returns import meaning_of, vtrace_targets
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS

Figures = dict[str, float]
_Graph = Callable[[Mapping[str, Any]], dict[str, Any]]

_SHAPES = {
    name: it.shape for name, it in {**NATIVE_SIGNATURE.inputs, **SAMPLE_ORDERS.inputs}.items()
}
_SHAPES |= dict.fromkeys(
    ("choices", "log_probs", "weights"), SAMPLE_ORDERS.outputs["choices"].shape
)


class Trainer:
    """Each step is one graph. One whose loss or gradient is not finite changes nothing, and reports
    `skipped`. `kl_coeff` pulls the policy toward that of `anchor`, another network of the kind."""

    def __init__(
        self, network: Any, settings: LearnerSettings, hparams: HParams, anchor: Any = None
    ) -> None:
        self.network, self._anchor, self._settings = network, anchor, settings
        self._hparams = hparams
        self._learning_rate = tf.Variable(settings.learning_rate)
        self._entropy_coeff = tf.Variable(settings.entropy_coeff)
        self._weights = weights_of(network)
        self._optimiser = OPTIMISERS[settings.optimizer](self._weights)
        self._graphs: dict[str, Any] = {}

    def follow_schedule(self, progress: float) -> Figures:
        """`progress` goes from 0 to 1 over the budget."""
        settings = self._settings
        values = {
            "learning_rate": settings.learning_rate * np.interp(progress, [0.5, 1], [1, 0.05]),
            "entropy_coeff": np.interp(
                progress, [0, 1], [settings.entropy_coeff, settings.final_entropy_coeff]
            ),
            "temperature": np.interp(progress, [0, 1], settings.temperatures()),
        }
        self._learning_rate.assign(values["learning_rate"])
        self._entropy_coeff.assign(values["entropy_coeff"])
        for network in filter(None, (self.network, self._anchor)):
            network.temperature.assign(values["temperature"])
        return {name: float(value) for name, value in values.items()}

    def reinforce(self, batch: Batch) -> Figures:
        if not batch.is_learner.any():
            return {}
        # The games of bots have no policy to improve, but they still teach values.
        return self._run(self._reinforce, losses.examples_of(batch, meaning_of(self._hparams)))

    def imitate(self, batch: Batch) -> Figures:
        examples = losses.imitation_examples(batch)
        return self._run(self._imitate, examples) if examples["weights"].any() else {}

    def judge_imitation(self, batch: Batch) -> Figures:
        """The `loss` and the `accuracy` on so many `orders`. Nothing is learnt."""
        examples = losses.imitation_examples(batch)
        return self._run(self._imitation_loss, examples) if examples["weights"].any() else {}

    def anchor_here(self) -> None:
        if self._anchor is not None:
            for name, own in weights_of(self._anchor).items():
                own.assign(self._weights[name])

    def state(self) -> dict[str, NDArray[np.float32]]:
        return {name: variable.numpy() for name, variable in self._variables().items()}

    def is_finite(self) -> bool:
        """A step with a finite gradient can still overflow the weights or the optimiser."""
        return all(np.isfinite(array).all() for array in self.state().values())

    def restore(self, state: Mapping[str, NDArray[np.float32]]) -> None:
        """A state that has no anchor is its own. One of another optimiser leaves this one new."""
        variables, own = self._variables(), self._optimiser.variables
        is_another = ("soap_steps" in state) != ("soap_steps" in own)
        for name in variables.keys() - (own.keys() if is_another else ()):
            variables[name].assign(state[name if name in state else name.removeprefix("anchor_")])

    def _variables(self) -> dict[str, Any]:
        anchored = weights_of(self._anchor) if self._anchor is not None else {}
        others = {f"anchor_{name}": own for name, own in anchored.items()}
        return (
            self._weights
            | self._optimiser.variables
            | others
            | {"temperature": self.network.temperature}
        )

    def _reinforce(self, examples: Mapping[str, Any]) -> dict[str, Any]:
        return self._descend(self._reinforcement_loss, examples)

    def _imitate(self, examples: Mapping[str, Any]) -> dict[str, Any]:
        return self._descend(self._imitation_loss, examples)

    def _reinforcement_loss(self, examples: Mapping[str, Any]) -> dict[str, Any]:
        settings, policy = self._settings, losses.read_policy(self.network, examples)
        values, by_step = policy.values, tf.stop_gradient(losses.log_ratios(policy, examples))
        by_seat = tf.math.unsorted_segment_sum(by_step, losses.seats_of(policy), tf.size(values))
        present = tf.ensure_shape(tf.stop_gradient(values), examples["earned"].shape)
        advantages, targets = vtrace_targets(
            examples, present, tf.reshape(by_seat, tf.shape(values)), self._hparams
        )
        # A search knows more than one game's luck does, and one game's outcome more than a search.
        targets += examples["has_search_value"] * (examples["search_values"] - targets) / 2
        stakes = losses.stakes_of(examples, settings.size_exponent)
        advantages, errors = (
            advantages / stakes,
            (values - targets) / stakes * examples["has_return"],
        )
        figures = {
            "policy_loss": losses.policy_loss(policy, examples, advantages, settings.epsilon),
            "value_loss": tf.math.divide_no_nan(
                tf.reduce_sum(errors**2), tf.reduce_sum(examples["has_return"])
            ),
            "entropy": policy.entropy(),
            "kl": policy.mean(by_step**2) / 2,
        }
        loss = figures["policy_loss"] + settings.value_coeff * figures["value_loss"]
        loss -= self._entropy_coeff * figures["entropy"]
        if self._anchor is not None and settings.kl_coeff:
            figures["kl_from_init"] = policy.divergence_from(
                losses.read_policy(self._anchor, examples)
            )
            loss += settings.kl_coeff * figures["kl_from_init"]
        return {"loss": loss} | figures

    def _imitation_loss(self, examples: Mapping[str, Any]) -> dict[str, Any]:
        policy = losses.read_policy(self.network, examples)
        return {
            "loss": -policy.mean(policy.log_probs),
            "accuracy": policy.mean(policy.is_best),
            "orders": tf.reduce_sum(policy.weights),
        }

    def _run(self, graph: _Graph, examples: Mapping[str, NDArray[Any]]) -> Figures:
        if graph.__name__ not in self._graphs:
            specs = {
                name: tf.TensorSpec(_SHAPES.get(name, (None, *array.shape[1:])), array.dtype)
                for name, array in examples.items()
            }
            self._graphs[graph.__name__] = tf.function(graph, [specs], autograph=False)
        figures = {name: float(x) for name, x in self._graphs[graph.__name__](examples).items()}
        return {"skipped": 1.0} if figures.get("skipped") else figures

    def _descend(self, loss: _Graph, examples: Mapping[str, Any]) -> dict[str, Any]:
        weights = list(self._weights.values())
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            figures = loss(examples)
        sparse = tape.gradient(figures["loss"], weights, unconnected_gradients="zero")
        gradients, norm = tf.clip_by_global_norm(
            [tf.convert_to_tensor(gradient) for gradient in sparse],
            self._settings.max_gradient_norm,
        )

        def apply() -> Any:
            self._optimiser.apply(gradients, self._learning_rate)
            return 0.0

        skipped = tf.cond(tf.math.is_finite(figures["loss"] + norm), apply, lambda: 1.0)
        return figures | {"gradient_norm": norm, "skipped": skipped}
