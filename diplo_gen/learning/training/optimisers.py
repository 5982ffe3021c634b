"""Optimisers whose state has fixed names. Keras's would change theirs with its version."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

_DECAYS = 0.9, 0.99


class Adam:
    def __init__(self, weights: Mapping[str, Any]) -> None:
        self._weights = weights
        self.variables = {
            f"adam_{slot}_{name}": tf.Variable(tf.zeros_like(own))
            for slot in "mv"
            for name, own in weights.items()
        } | {f"adam_decay_{number}": tf.Variable(it) for number, it in enumerate(_DECAYS)}

    def apply(self, gradients: list[Any], learning_rate: Any) -> None:
        own = self.variables
        rate = learning_rate * tf.sqrt(1 - own["adam_decay_1"]) / (1 - own["adam_decay_0"])
        for (name, weights), gradient in zip(self._weights.items(), gradients, strict=True):
            mean = own[f"adam_m_{name}"]
            mean.assign_add((1 - _DECAYS[0]) * (gradient - mean))
            weights.assign_sub(rate * self._normalise(name, mean, gradient))
        for number, decay in enumerate(_DECAYS):
            own[f"adam_decay_{number}"].assign(own[f"adam_decay_{number}"] * decay)

    def _normalise(self, name: str, mean: Any, gradient: Any) -> Any:
        square = self.variables[f"adam_v_{name}"]
        square.assign_add((1 - _DECAYS[1]) * (gradient**2 - square))
        return mean / (tf.sqrt(square) + 1e-8)


class Soap(Adam):
    """Adam along the principal axes of each matrix's gradients (Vyas et al., 2024).

    A few directions carry most of a policy gradient's noise. Adam must keep all its steps small for
    their sake, and this need not. Any weights that are not a modest matrix are left to Adam.
    """

    _LONGEST_SIDE = 512
    _STEPS_BETWEEN_ROTATIONS = 20

    def __init__(self, weights: Mapping[str, Any]) -> None:
        super().__init__(weights)
        self._nb_steps = self.variables["soap_steps"] = tf.Variable(0, dtype=tf.int64)
        # By matrix, for its rows and for its columns.
        self._covariances: dict[str, list[Any]] = {}
        self._axes: dict[str, list[Any]] = {}
        for name, own in weights.items():
            if len(own.shape) == 2 and max(own.shape) <= self._LONGEST_SIDE:
                self._covariances[name] = [tf.Variable(tf.zeros([it, it])) for it in own.shape]
                self._axes[name] = [tf.Variable(tf.eye(it)) for it in own.shape]
                for side in range(2):
                    self.variables[f"soap_covariance_{side}_{name}"] = self._covariances[name][side]
                    self.variables[f"soap_axes_{side}_{name}"] = self._axes[name][side]

    def apply(self, gradients: list[Any], learning_rate: Any) -> None:
        super().apply(gradients, learning_rate)
        is_due = self._nb_steps.assign_add(1) % self._STEPS_BETWEEN_ROTATIONS == 0
        tf.cond(is_due, self._rotate, lambda: None)

    def _normalise(self, name: str, mean: Any, gradient: Any) -> Any:
        if name not in self._axes:
            return super()._normalise(name, mean, gradient)
        for own, side in zip(self._covariances[name], (gradient, _t(gradient)), strict=True):
            own.assign_add((1 - _DECAYS[1]) * (side @ _t(side) - own))
        rows, columns = self._axes[name]
        rotated = (_t(rows) @ it @ columns for it in (mean, gradient))
        return rows @ super()._normalise(name, *rotated) @ _t(columns)

    def _rotate(self) -> None:
        for name, axes in self._axes.items():
            overlaps = []
            for old, covariance in zip(axes, self._covariances[name], strict=True):
                new = tf.cast(tf.linalg.eigh(tf.cast(covariance, tf.float64))[1], tf.float32)
                overlaps.append((_t(old) @ new) ** 2)
                old.assign(new)
            # The variances follow the axes.
            square = self.variables[f"adam_v_{name}"]
            square.assign(_t(overlaps[0]) @ square @ overlaps[1])


def _t(matrix: Any) -> Any:
    return tf.transpose(matrix)


OPTIMISERS = {"adam": Adam, "soap": Soap}
