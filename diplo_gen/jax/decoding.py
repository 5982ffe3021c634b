"""The loop of a decoder for `sample_orders`."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

_CLOSED = -1e30  # Minus infinity would give a step without options NaN.
# XLA's shapes are fixed, so a step runs at the first of these widths that holds its options, or
# else at that of all the board's.
_WIDTHS = (48, 192)


class _Step(NamedTuple):
    starts: Array  # [B, 7]
    sizes: Array  # [B, 7]
    given: Array  # [B, R, 7]: the uniforms, or the choices to follow


class _Drawn(NamedTuple):
    """Each is [B, R, 7]."""

    choices: Array
    log_probs: Array
    entropies: Array


def decode_orders(
    inputs: Mapping[str, Any],
    options: Array,
    state: Array,
    score: Callable[[Array, Array], Array],
    advance: Callable[[Array, Array], Array],
) -> dict[str, Array]:
    """Goes through the steps of all the powers and all the sets side by side.

    It can be jitted, differentiated in reverse, and exported.

    Args:
      inputs: Those of `sample_orders`. It draws from `uniforms`, unless there are `choices` to
        follow, as in `Batch.steps()`.
      options: Your features of each option, [B, N, D].
      state: Each power's before its first step, [B, 7, H].
      score: Takes the state, [B, R, 7, H], and the features of a step's options, [B, 1, 7, W, D].
        Returns their logits, [B, R, 7, W], with minus infinity for an order that you forbid. W
        includes padding, so an option's logit must not depend on the other options.
      advance: Takes the state, and the features of the option that was chosen, [B, R, 7, D].
        Returns the next state.

    Returns:
      int32 `choices`, and float32 `log_probs` and `entropies`. Each is [B, R, 7, S], and 0 where
      there is no step.
    """
    options = jnp.asarray(options)
    provinces = jnp.asarray(inputs["option_provinces"], jnp.int32)
    temperature = jnp.asarray(inputs["temperature"], jnp.float32)[:, :, None]
    is_forced = "choices" in inputs
    given = jnp.asarray(inputs["choices" if is_forced else "uniforms"])
    nb_boards, nb_sets, nb_powers, nb_steps = given.shape
    # A server may pad with any number.
    is_step = jnp.arange(nb_steps) < jnp.asarray(inputs["step_counts"])[..., None]
    starts = jnp.where(is_step, jnp.asarray(inputs["step_starts"], jnp.int32), 0)
    sizes = jnp.where(is_step, jnp.asarray(inputs["step_sizes"], jnp.int32), 0)
    boards = jnp.arange(nb_boards)[:, None, None]

    def draw(width: int, step: _Step, state: Array, ordered: Array) -> _Drawn:
        offsets = jnp.arange(width)
        is_offered = offsets < step.sizes[..., None]
        places = jnp.where(is_offered, step.starts[..., None] + offsets, 0)
        is_taken = (provinces[boards, places][:, None, ..., None] == ordered[..., None, :]).any(-1)
        scores = score(state, options[boards, places][:, None]).astype(jnp.float32)
        is_open = is_offered[:, None] & ~is_taken & (scores != -jnp.inf)
        logits = jnp.where(is_open, scores, 0) / jnp.maximum(temperature, 1e-6)[..., None]
        log_probs = jax.nn.log_softmax(jnp.where(is_open, logits, _CLOSED))
        choices = step.given if is_forced else _pick(log_probs, is_open, step.given, temperature)
        has_step = step.sizes[:, None] > 0
        choices = jnp.where(has_step, choices, 0).astype(jnp.int32)
        of_choices = jnp.take_along_axis(log_probs, choices[..., None], -1)[..., 0]
        entropies = -jnp.where(is_open, jnp.exp(log_probs) * log_probs, 0).sum(-1)
        is_drawn = has_step & (temperature > 0)
        return _Drawn(
            choices, jnp.where(is_drawn, of_choices, 0), jnp.where(is_drawn, entropies, 0)
        )

    def skip(step: _Step, state: Array, ordered: Array) -> _Drawn:
        zeros = jnp.zeros(step.given.shape, jnp.float32)
        return _Drawn(zeros.astype(jnp.int32), zeros, zeros)

    # Without checkpoints, a gradient would keep what every width needs, for every step.
    widths = (*_WIDTHS, options.shape[1])
    branches = [skip, *(jax.checkpoint(functools.partial(draw, width)) for width in widths)]

    def take_step(carried: tuple[Array, Array], step: _Step) -> tuple[tuple[Array, Array], _Drawn]:
        state, ordered = carried
        branch = (step.sizes.max(initial=0) > jnp.array([0, *_WIDTHS])).sum()
        drawn = jax.lax.switch(branch, branches, step, state, ordered)
        chosen = step.starts[:, None] + drawn.choices
        # A province is closed once it has an order. WAIVE has the province -1, and never closes.
        province = provinces[boards, chosen][..., None]
        ordered = jnp.concatenate([jnp.where(province >= 0, province, -2), ordered[..., :-1]], -1)
        return (advance(state, options[boards, chosen]), ordered), drawn

    state = jnp.broadcast_to(state[:, None], (nb_boards, nb_sets, nb_powers, state.shape[2]))
    steps = _Step(*(jnp.moveaxis(array, -1, 0) for array in (starts, sizes, given)))
    _, drawn = jax.lax.scan(take_step, (state, jnp.full(given.shape, -2, jnp.int32)), steps)
    return {name: jnp.moveaxis(array, 0, -1) for name, array in drawn._asdict().items()}


def _pick(log_probs: Array, is_open: Array, uniforms: Array, temperature: Array) -> Array:
    """The first open option at which the summed probabilities pass the uniform number."""
    sums = jnp.cumsum(jnp.exp(log_probs), -1)
    # XLA sums in a tree, so rounding can make the sums rise at a closed option, or never pass.
    has_passed = is_open & (sums > uniforms[..., None] * sums[..., -1:])
    return jnp.where(
        has_passed.any(-1) & (temperature > 0), has_passed.argmax(-1), log_probs.argmax(-1)
    )
