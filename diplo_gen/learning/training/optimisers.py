"""Optimisers for the tensors of NumPy or of TensorFlow, whose state has fixed names."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

Tensor = Any

_DECAYS = 0.9, 0.99


class Adam:
    """`library` is that of the gradients. A step replaces the entries of `state` by new tensors."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], library: ModuleType = np) -> None:
        self._library = library
        self.state: dict[str, Tensor] = {
            f"adam_{slot}_{name}": np.zeros(shape, np.float32)
            for slot in "mv"
            for name, shape in shapes.items()
        }
        for number, decay in enumerate(_DECAYS):
            self.state[f"adam_decay_{number}"] = np.float32(decay)

    def steps(self, gradients: Mapping[str, Tensor], learning_rate: float) -> dict[str, Tensor]:
        """What to take from each weight."""
        mean_bias, square_bias = (float(self.state[f"adam_decay_{number}"]) for number in (0, 1))
        rate = learning_rate * (1 - square_bias) ** 0.5 / (1 - mean_bias)
        self.state["adam_decay_0"] = np.float32(mean_bias * _DECAYS[0])
        self.state["adam_decay_1"] = np.float32(square_bias * _DECAYS[1])
        steps = {}
        for name, gradient in gradients.items():
            mean = self._blend(f"adam_m_{name}", gradient, _DECAYS[0])
            steps[name] = rate * self._normalise(name, mean, gradient)
        return steps

    def _normalise(self, name: str, mean: Tensor, gradient: Tensor) -> Tensor:
        square = self._blend(f"adam_v_{name}", gradient * gradient, _DECAYS[1])
        return mean / (self._library.sqrt(square) + 1e-8)

    def _blend(self, key: str, sample: Tensor, decay: float) -> Tensor:
        """Moves a running mean toward the sample."""
        self.state[key] = (1 - decay) * (sample - self.state[key]) + self.state[key]
        return self.state[key]


class Soap(Adam):
    """Adam along the principal axes of each matrix's gradients (Vyas et al., 2024).

    A few directions carry most of a policy gradient's noise. Adam must keep all its steps small for
    their sake, and this need not. Any weights that are not a modest matrix are left to Adam.
    """

    _LONGEST_SIDE = 512
    _STEPS_BETWEEN_ROTATIONS = 20

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], library: ModuleType = np) -> None:
        super().__init__(shapes, library)
        self.state["soap_steps"] = np.int64(0)
        self._matrices = [
            name
            for name, shape in shapes.items()
            if len(shape) == 2 and max(shape) <= self._LONGEST_SIDE
        ]
        for name in self._matrices:
            for side, size in enumerate(shapes[name]):
                self.state[f"soap_covariance_{side}_{name}"] = np.zeros((size, size), np.float32)
                self.state[f"soap_axes_{side}_{name}"] = np.eye(size, dtype=np.float32)

    def steps(self, gradients: Mapping[str, Tensor], learning_rate: float) -> dict[str, Tensor]:
        steps = super().steps(gradients, learning_rate)
        self.state["soap_steps"] = self.state["soap_steps"] + 1
        if self.state["soap_steps"] % self._STEPS_BETWEEN_ROTATIONS == 0:
            for name in self._matrices:
                self._rotate(name)
        return steps

    def _normalise(self, name: str, mean: Tensor, gradient: Tensor) -> Tensor:
        if name not in self._matrices:
            return super()._normalise(name, mean, gradient)
        turned = self._library.transpose(gradient)
        self._blend(f"soap_covariance_0_{name}", gradient @ turned, _DECAYS[1])
        self._blend(f"soap_covariance_1_{name}", turned @ gradient, _DECAYS[1])
        rows, columns = self.state[f"soap_axes_0_{name}"], self.state[f"soap_axes_1_{name}"]
        along_axes = super()._normalise(name, rows.T @ mean @ columns, rows.T @ gradient @ columns)
        return rows @ along_axes @ columns.T

    def _rotate(self, name: str) -> None:
        overlaps = []
        for side in range(2):
            covariance = np.asarray(self.state[f"soap_covariance_{side}_{name}"], np.float64)
            if not np.isfinite(covariance).all():
                return  # The learner stops at such a state, and says why.
            axes = np.linalg.eigh(covariance)[1].astype(np.float32)
            overlaps.append((self.state[f"soap_axes_{side}_{name}"].T @ axes) ** 2)
            self.state[f"soap_axes_{side}_{name}"] = axes
        # The variances follow the axes.
        self.state[f"adam_v_{name}"] = overlaps[0].T @ self.state[f"adam_v_{name}"] @ overlaps[1]


OPTIMISERS = {"adam": Adam, "soap": Soap}
