"""The network with its optimiser: one gradient step for a batch."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from diplo_gen.config.hparams import HParams
from diplo_gen.config.learner import LearnerSettings
from diplo_gen.data.batches import Batch
from diplo_gen.data.targets.advantages import VTrace
from diplo_gen.learning.training import losses
from diplo_gen.learning.training.examples import Arrays, find_targets, flatten
from diplo_gen.models.network.geography import NB_POWERS
from diplo_gen.models.network.network import Network

Figures = dict[str, float]
_Loss = Callable[[Mapping[str, Any]], dict[str, Any]]


class Trainer:
    """A step whose loss or gradient is not finite changes nothing, and reports `skipped`."""

    def __init__(self, network: Network, settings: LearnerSettings, hparams: HParams) -> None:
        self.network = network
        self._settings = settings
        self._vtrace = VTrace(**{f.name: getattr(hparams, f.name) for f in fields(VTrace)})
        self._learning_rate = tf.Variable(settings.learning_rate)
        self._entropy_coeff = tf.Variable(settings.entropy_coeff)
        self._weights = list(network.weights.values())
        self._optimiser = tf.compat.v1.train.AdamOptimizer(self._learning_rate, beta2=0.99)
        # A step of zeros makes the optimiser's variables, for a checkpoint to fill.
        self._optimiser.apply_gradients([(tf.zeros_like(own), own) for own in self._weights])
        self._steps: dict[str, Any] = {}
        self._batch: Batch | None = None

    def follow_schedule(self, progress: float, gamma: float) -> Figures:
        """`progress` goes from 0 to 1 over the budget. `gamma` is that of the server."""
        self._vtrace = replace(self._vtrace, gamma=gamma)
        settings = self._settings
        values = {
            "learning_rate": settings.learning_rate * np.interp(progress, [0.5, 1], [1, 0.05]),
            "entropy_coeff": np.interp(
                progress, [0, 1], [settings.entropy_coeff, settings.final_entropy_coeff]
            ),
            "temperature": np.interp(progress, [0, 1], [1, settings.final_temperature]),
        }
        self._learning_rate.assign(values["learning_rate"])
        self._entropy_coeff.assign(values["entropy_coeff"])
        self.network.temperature.assign(values["temperature"])
        return {name: float(value) for name, value in values.items()}

    def reinforce(self, batch: Batch) -> Figures:
        self._batch = batch
        is_learner = batch.is_learner.astype(np.float32)
        return self._step(self._reinforcement_loss, flatten(batch) | {"is_learner": is_learner})

    def imitate(self, batch: Batch) -> Figures:
        return self._step(self._imitation_loss, flatten(batch))

    def state(self) -> dict[str, NDArray[np.float32]]:
        return {name: variable.numpy() for name, variable in self._variables().items()}

    def restore(self, state: Mapping[str, NDArray[np.float32]]) -> None:
        for name, variable in self._variables().items():
            variable.assign(state[name])

    def _variables(self) -> dict[str, Any]:
        slots = {
            f"adam_{slot}_{name}": self._optimiser.get_slot(weights, slot)
            for slot in self._optimiser.get_slot_names()
            for name, weights in self.network.weights.items()
        }
        scalars = [own for own in self._optimiser.variables() if own.shape.rank == 0]
        decays = {f"adam_decay_{number}": own for number, own in enumerate(scalars)}
        return self.network.variables_by_name() | slots | decays

    def _reinforcement_loss(self, examples: Mapping[str, Any]) -> dict[str, Any]:
        logits, _, values = self.network(examples)
        policy = losses.read_policy(logits, examples)
        by_choice = losses.log_ratios(policy, examples)
        by_seat = tf.math.unsorted_segment_sum(by_choice, examples["seats"], tf.size(values))
        present = [tf.stop_gradient(values), tf.stop_gradient(by_seat)]
        advantages, targets = tf.numpy_function(self._find_targets, present, [tf.float32] * 2)
        errors = (values - tf.ensure_shape(targets, [None, NB_POWERS])) * examples["is_learner"]
        value_loss = tf.reduce_sum(errors**2) / tf.reduce_sum(examples["is_learner"])
        policy_loss = losses.ppo_loss(policy, examples, advantages, self._settings.epsilon)
        policy_loss += losses.search_loss(policy, examples)
        bonus = self._entropy_coeff * policy.entropy
        return {
            "loss": policy_loss + self._settings.value_coeff * value_loss - bonus,
            "policy_loss": policy_loss,
            "value_loss": value_loss,
            "entropy": policy.entropy,
            "kl": tf.reduce_mean(by_choice**2) / 2,
        }

    def _find_targets(self, values: Any, log_ratios: Any) -> list[NDArray[np.float32]]:
        assert self._batch is not None
        with np.errstate(all="ignore"):
            ratios = log_ratios.reshape(values.shape)
            return list(find_targets(self._batch, values, ratios, self._vtrace))

    def _imitation_loss(self, examples: Mapping[str, Any]) -> dict[str, Any]:
        policy = losses.read_policy(self.network(examples).logits, examples)
        return {"loss": losses.imitation_loss(policy, examples)}

    def _step(self, loss: _Loss, examples: Arrays) -> Figures:
        if not len(examples["chosen"]):
            return {}
        if loss.__name__ not in self._steps:
            specs = {
                name: tf.TensorSpec(_varying(name, array.shape), array.dtype)
                for name, array in examples.items()
            }
            self._steps[loss.__name__] = tf.function(
                lambda tensors: self._descend(loss, tensors), [specs], autograph=False
            )
        figures = {name: float(x) for name, x in self._steps[loss.__name__](examples).items()}
        return {"skipped": 1.0} if figures["skipped"] else figures

    def _descend(self, loss: _Loss, examples: Mapping[str, Any]) -> dict[str, Any]:
        with tf.GradientTape() as tape:
            figures = loss(examples)
        sparse = tape.gradient(figures["loss"], self._weights, unconnected_gradients="zero")
        gradients, norm = tf.clip_by_global_norm(
            [tf.convert_to_tensor(gradient) for gradient in sparse],
            self._settings.max_gradient_norm,
        )

        def apply() -> Any:
            self._optimiser.apply_gradients(zip(gradients, self._weights, strict=True))
            return 0.0

        skipped = tf.cond(tf.math.is_finite(figures["loss"] + norm), apply, lambda: 1.0)
        return figures | {"gradient_norm": norm, "skipped": skipped}


def _varying(name: str, shape: tuple[int, ...]) -> tuple[int | None, ...]:
    return (None, None) if name == "candidates" else (None, *shape[1:])
