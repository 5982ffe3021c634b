"""The learner's losses, on the arrays of `examples_of`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from diplo_gen.data.batches.batch import Batch
from diplo_gen.learning.training.returns import return_arrays
from diplo_gen.models.kernel.geography import CENTER_OWNER, NB_POWERS, geography
from diplo_gen.models.network.decoder import Decoder
from diplo_gen.models.network.export import ValueMeaning

_LEAST_SEARCH_SHARE = 0.02  # A set that a search all but ruled out is not worth its cost.


def imitation_examples(batch: Batch) -> dict[str, NDArray[Any]]:
    steps = batch.steps()
    return batch.inputs | steps | {"temperature": np.ones_like(steps["temperature"])}


def examples_of(batch: Batch, meaning: ValueMeaning) -> dict[str, NDArray[Any]]:
    """Set 0 is the one played, and any others are those that searches weighed."""
    steps, arrays = batch.steps(), return_arrays(batch, meaning)
    steps["weights"] *= steps.pop("is_sampled")[..., None] * arrays["has_return"][:, None, :, None]
    if batch.has_search.any():
        searched = batch.steps(of_search=True)
        searched["weights"] *= searched["weights"] >= _LEAST_SEARCH_SHARE
        for name in ("choices", "log_probs", "weights", "temperature"):
            steps[name] = np.concatenate([steps[name], searched[name]], axis=1)
    return batch.inputs | steps | {name: it.astype(np.float32) for name, it in arrays.items()}


class Policy(NamedTuple):
    """Of the K steps that have a weight, and their M options."""

    values: Any  # [T, 7]
    where: Any  # [K, 4]: the row, set, power and step
    weights: Any  # [K]
    log_probs: Any  # [K]: of the order that was chosen
    is_best: Any  # [K]: whether no option was likelier
    option_log_probs: Any  # [M]
    option_weights: Any  # [M]: those of their steps

    def mean(self, terms: Any) -> Any:
        """Of terms that have been weighed."""
        return tf.math.divide_no_nan(tf.reduce_sum(terms), tf.reduce_sum(self.weights))

    def entropy(self) -> Any:
        return -self.mean(
            self.option_weights * tf.exp(self.option_log_probs) * self.option_log_probs
        )

    def divergence_from(self, other: "Policy") -> Any:
        gaps = self.option_log_probs - tf.stop_gradient(other.option_log_probs)
        return self.mean(self.option_weights * tf.exp(self.option_log_probs) * gaps)


def read_policy(network: Any, examples: Mapping[str, Any]) -> Policy:
    """A softmax over each step's options, at the temperature that it was drawn at."""
    decoder, where = (
        Decoder(network, examples),
        tf.cast(tf.where(examples["weights"] > 0), tf.int32),
    )
    logits, steps, firsts, _ = decoder.offer(where, examples["choices"])
    scaled = logits / tf.gather(tf.gather_nd(examples["temperature"], where[:, :2]), steps)
    scaled -= tf.gather(tf.math.segment_max(tf.stop_gradient(scaled), steps), steps)
    scaled = tf.maximum(scaled, -1e4)  # A closed option's term is then 0, and not 0 times infinity.
    options = scaled - tf.gather(tf.math.log(tf.math.segment_sum(tf.exp(scaled), steps)), steps)
    chosen, weights = (tf.gather_nd(examples[name], where) for name in ("choices", "weights"))
    is_best = tf.cast(tf.gather(scaled, firsts + chosen) == 0, tf.float32)
    log_probs = tf.gather(options, firsts + chosen)
    return Policy(
        decoder.values, where, weights, log_probs, is_best, options, tf.gather(weights, steps)
    )


def log_ratios(policy: Policy, examples: Mapping[str, Any]) -> Any:
    """By step: the present policy over the one that played. 0 in the sets of a search."""
    recorded = tf.gather_nd(examples["log_probs"], policy.where)
    return tf.where(policy.where[:, 1] == 0, policy.log_probs - recorded, 0)


def seats_of(policy: Policy) -> Any:
    return NB_POWERS * policy.where[:, 0] + policy.where[:, 2]


def stakes_of(examples: Mapping[str, Any], exponent: float) -> Any:
    """[T, 7]: what a power's errors are divided by. It is 1 for one of five centres.

    Rewards count centres, so their luck grows in step with a power's size. Left as they are, the
    advantages of the largest drown out those of the small, which then never learn to survive.
    """
    owners = tf.cast(examples["board_state"][..., CENTER_OWNER:][..., :NB_POWERS], tf.float32)
    nb_centers = tf.linalg.matvec(owners, geography().is_province, transpose_a=True)
    return ((1 + nb_centers) / 6) ** exponent


def policy_loss(
    policy: Policy, examples: Mapping[str, Any], advantages: Any, epsilon: float
) -> Any:
    """PPO's on what was sampled, and the cross-entropy with a search's whole sets.

    A power's orders share its advantage, but each is clipped alone: a product of seventeen ratios
    would leave the trust region at once.
    """
    is_sampled = tf.cast(policy.where[:, 1] == 0, tf.float32)

    def mean(terms: Any) -> Any:
        return tf.math.divide_no_nan(tf.reduce_sum(terms * is_sampled), tf.reduce_sum(is_sampled))

    advantages = tf.gather(tf.reshape(advantages, [-1]), seats_of(policy))
    advantages -= mean(advantages)
    advantages /= tf.sqrt(mean(advantages**2)) + 1e-6
    ratios = tf.exp(tf.minimum(log_ratios(policy, examples), 2.0))
    clipped = tf.clip_by_value(ratios, 1 - epsilon, 1 + epsilon)
    gains = tf.minimum(ratios * advantages, clipped * advantages)
    return -policy.mean(tf.where(is_sampled > 0, gains, policy.weights * policy.log_probs))
