"""PPO's loss, and imitation's, on the arrays of `flatten`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf


class Policy(NamedTuple):
    option_log_probs: Any
    log_probs: Any  # by choice: of the order that was drawn
    entropy: Any  # the mean over choices


def read_policy(logits: Any, examples: Mapping[str, Any]) -> Policy:
    """A softmax over each choice's options, at the temperature that it was drawn at."""
    choices, nb_choices = examples["option_choices"], tf.size(examples["chosen"])
    temperatures = examples["temperatures"]
    scaled = tf.gather(logits, examples["option_candidates"]) / tf.gather(temperatures, choices)
    best = tf.math.unsorted_segment_max(tf.stop_gradient(scaled), choices, nb_choices)
    weights = tf.exp(scaled - tf.gather(best, choices))
    log_totals = best + tf.math.log(tf.math.unsorted_segment_sum(weights, choices, nb_choices))
    options = scaled - tf.gather(log_totals, choices)
    return Policy(
        options,
        tf.gather(logits, examples["chosen"]) / temperatures - log_totals,
        _per_choice(-tf.exp(options) * options, examples),
    )


def log_ratios(policy: Policy, examples: Mapping[str, Any]) -> Any:
    """By choice: the present policy over the one that played. 0 where that was no plain sample."""
    return (policy.log_probs - examples["log_probs"]) * examples["is_sampled"]


def ppo_loss(policy: Policy, examples: Mapping[str, Any], advantages: Any, epsilon: float) -> Any:
    """A power's orders share its advantage, but each is clipped alone: a product of seventeen
    ratios would leave the trust region at once."""
    advantages = tf.gather(tf.reshape(advantages, [-1]), examples["seats"])
    advantages -= _per_choice(advantages, examples)
    advantages /= tf.sqrt(_per_choice(advantages**2, examples)) + 1e-6
    ratios = tf.exp(tf.minimum(log_ratios(policy, examples), 2.0))
    clipped = tf.clip_by_value(ratios, 1 - epsilon, 1 + epsilon)
    gains = tf.minimum(ratios * advantages, clipped * advantages)
    return -_per_choice(gains * examples["is_sampled"], examples)


def search_loss(policy: Policy, examples: Mapping[str, Any]) -> Any:
    """The cross-entropy with the search's distribution, where a search played."""
    choices, nb_choices = examples["option_choices"], tf.size(examples["chosen"])
    target = examples["option_search_policy"] * tf.gather(examples["has_search"], choices)
    totals = tf.gather(tf.math.unsorted_segment_sum(target, choices, nb_choices), choices)
    return -_per_choice(tf.math.divide_no_nan(target, totals) * policy.option_log_probs, examples)


def imitation_loss(policy: Policy, examples: Mapping[str, Any]) -> Any:
    return -_per_choice(policy.log_probs, examples)


def _per_choice(terms: Any, examples: Mapping[str, Any]) -> Any:
    return tf.reduce_sum(terms) / tf.cast(tf.maximum(tf.size(examples["chosen"]), 1), tf.float32)
