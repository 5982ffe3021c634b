"""The learner's loss as one expression, for TensorFlow to differentiate."""

import tensorflow as tf

from diplo_gen import location_names
from diplo_gen.models.network.decoder import Decoder


def log_softmax(network, examples):
    """A row of log-probabilities for each scored step, with -1e4 after its options."""
    where = tf.cast(tf.where(examples["is_scored"]), tf.int32)
    decoder = Decoder(network, examples)
    offers = decoder.offer(where, examples["choices"])
    temperatures = tf.gather_nd(examples["temperature"], where[:, :2])
    rows = tf.RaggedTensor.from_row_lengths(offers.logits, offers.sizes).to_tensor(-1e30)
    return tf.maximum(tf.nn.log_softmax(rows / temperatures[:, None]), -1e4), decoder.values


def reinforcement_loss(network, anchor, examples, advantages, targets, settings):
    is_scored, has_return = examples["is_scored"], examples["has_return"]
    rows, sets, powers, _ = is_scored.nonzero()
    weights, is_played = examples["weights"][is_scored], sets == 0
    options, values = log_softmax(network, examples)
    log_probs = tf.gather(options, examples["choices"][is_scored], batch_dims=1)

    owners = examples["board_state"][:, :, 27:34].astype("float32")
    counts = owners[:, ["/" not in name for name in location_names()]].sum(axis=1)
    stakes = ((1 + counts) / 6) ** settings.size_exponent
    advantages = (advantages / stakes)[rows, powers]
    advantages = (advantages - advantages[is_played].mean()) / advantages[is_played].std()
    ratios = tf.exp(tf.minimum(log_probs - examples["log_probs"][is_scored], 2))
    clipped = tf.clip_by_value(ratios, 1 - settings.epsilon, 1 + settings.epsilon)
    ppo = tf.minimum(ratios * advantages, clipped * advantages)
    gains = tf.where(is_played, ppo, weights * log_probs)
    entropies = -tf.reduce_sum(tf.exp(options) * options, axis=1)
    gaps = options - tf.stop_gradient(log_softmax(anchor, examples)[0])
    divergences = tf.reduce_sum(tf.exp(options) * gaps, axis=1)
    spreads = tf.reduce_mean(tf.ragged.boolean_mask(options, options > -12), axis=1)
    seasons, _, years = examples["phase"][rows].T
    emphasis = 1 + (settings.opening_exploration - 1) / 4.0**years / (1 + seasons.clip(max=1))
    bonuses = settings.entropy_coeff * entropies + settings.spread_coeff * spreads
    costs = settings.kl_coeff * divergences - emphasis * bonuses
    errors = tf.boolean_mask((values - targets) / stakes, has_return)
    starts = examples["step_starts"][rows, powers, is_scored.nonzero()[3]]
    chosen = examples["options"][rows, starts + examples["choices"][is_scored]].astype("int32")
    costs += 0.1 * network.surprises(examples, chosen, rows.astype("int32"))
    of_policy = tf.reduce_sum(weights * costs - gains) / weights.sum()
    return of_policy + settings.value_coeff * tf.reduce_mean(errors**2)
