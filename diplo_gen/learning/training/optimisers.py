"""Optimisers for the tensors of NumPy or of TensorFlow, whose state has fixed names."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

Tensor = Any
State = dict[str, Tensor]

_DECAYS = 0.9, 0.99


class Library(NamedTuple):
    """What the optimisers need beyond arithmetic."""

    sqrt: Callable[[Tensor], Tensor]
    transpose: Callable[[Tensor], Tensor]
    total: Callable[[Tensor], Tensor]
    compiled: Callable[[Callable[..., Any]], Callable[..., Any]]  # for a pure function of tensors


NUMPY = Library(np.sqrt, np.transpose, np.sum, lambda function: function)


class Adam:
    """`library` is that of the gradients. A step makes a new `state`, and changes no tensor."""

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], library: Library = NUMPY) -> None:
        self._library = library
        self._compiled_steps = library.compiled(self._find_steps)
        self._compiled_square = library.compiled(self._find_square)
        self.state: State = {
            f"adam_{slot}_{name}": np.zeros(shape, np.float32)
            for slot in "mv"
            for name, shape in shapes.items()
        }
        for number, decay in enumerate(_DECAYS):
            self.state[f"adam_decay_{number}"] = np.float32(decay)

    def norm(self, gradients: Mapping[str, Tensor]) -> float:
        return math.sqrt(self._compiled_square(gradients))

    def steps(
        self, gradients: Mapping[str, Tensor], learning_rate: float, scale: float = 1
    ) -> State:
        """What to take from each weight, for the gradients times `scale`."""
        factors = (np.array(factor, np.float32) for factor in (learning_rate, scale))
        steps, self.state = self._compiled_steps(self.state, gradients, *factors)
        return dict(steps)

    def _find_square(self, gradients: Mapping[str, Tensor]) -> Tensor:
        return sum(self._library.total(part * part) for part in gradients.values())

    def _find_steps(
        self, before: State, gradients: Mapping[str, Tensor], learning_rate: Tensor, scale: Tensor
    ) -> tuple[State, State]:
        state, steps = dict(before), {}
        rate = learning_rate / (1 - state["adam_decay_0"])
        for name, whole in gradients.items():
            gradient = scale * whole
            mean = _blend(state, f"adam_m_{name}", gradient, _DECAYS[0])
            steps[name] = rate * self._normalise(state, name, mean, gradient)
        for number, decay in enumerate(_DECAYS):
            state[f"adam_decay_{number}"] = state[f"adam_decay_{number}"] * np.float32(decay)
        return steps, state

    def _normalise(self, state: State, name: str, mean: Tensor, gradient: Tensor) -> Tensor:
        square = _blend(state, f"adam_v_{name}", gradient * gradient, _DECAYS[1])
        return mean / self._divisor(square / (1 - state["adam_decay_1"]))

    def _divisor(self, square: Tensor) -> Tensor:
        return self._library.sqrt(square) + 1e-8


def _blend(state: State, key: str, sample: Tensor, decay: float) -> Tensor:
    """Moves a running mean toward the sample."""
    state[key] = state[key] + (1 - decay) * (sample - state[key])
    return state[key]


class Soap(Adam):
    """Adam along the principal axes of each matrix's gradients (Vyas et al., 2024).

    A few directions carry most of a policy gradient's noise. Adam must keep all its steps small for
    their sake, and this need not. Any weights that are not a modest matrix are left to Adam.
    """

    _LONGEST_SIDE = 512
    _STEPS_BETWEEN_ROTATIONS = 20

    def __init__(self, shapes: Mapping[str, tuple[int, ...]], library: Library = NUMPY) -> None:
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

    def steps(
        self, gradients: Mapping[str, Tensor], learning_rate: float, scale: float = 1
    ) -> State:
        steps = super().steps(gradients, learning_rate, scale)
        count = self.state["soap_steps"] = np.int64(self.state["soap_steps"]) + 1
        if count % self._STEPS_BETWEEN_ROTATIONS == 0:
            for name in self._matrices:
                self._rotate(name)
        return steps

    def _normalise(self, state: State, name: str, mean: Tensor, gradient: Tensor) -> Tensor:
        if name not in self._matrices:
            return super()._normalise(state, name, mean, gradient)
        turn = self._library.transpose
        _blend(state, f"soap_covariance_0_{name}", gradient @ turn(gradient), _DECAYS[1])
        _blend(state, f"soap_covariance_1_{name}", turn(gradient) @ gradient, _DECAYS[1])
        rows, columns = state[f"soap_axes_0_{name}"], state[f"soap_axes_1_{name}"]
        rotated = (turn(rows) @ matrix @ columns for matrix in (mean, gradient))
        return rows @ super()._normalise(state, name, *rotated) @ turn(columns)

    def _rotate(self, name: str) -> None:
        overlaps = []
        for side in range(2):
            covariance = np.asarray(self.state[f"soap_covariance_{side}_{name}"], np.float64)
            if not np.isfinite(covariance).all():
                return  # The learner stops at such a state, and says why.
            axes = np.linalg.eigh(covariance)[1].astype(np.float32)
            overlaps.append((np.asarray(self.state[f"soap_axes_{side}_{name}"]).T @ axes) ** 2)
            self.state[f"soap_axes_{side}_{name}"] = axes
        # The variances follow the axes.
        square = np.asarray(self.state[f"adam_v_{name}"])
        self.state[f"adam_v_{name}"] = overlaps[0].T @ square @ overlaps[1]


class Natural(Soap):
    """SOAP that divides by each axis's variance, not by its root, as a natural gradient does.

    The roots span four powers of ten. SOAP moves the weights alike along every axis, so the policy
    jitters along the steep ones while it hardly moves along the rest. This moves the policy alike.
    """

    _USUAL_ROOT = 2e-3  # There a step is as long as SOAP's.
    _LEAST_ROOT = 3e-4  # Below it steps shrink again, so that idle weights do not wander off.

    def _divisor(self, square: Tensor) -> Tensor:
        return (square + self._LEAST_ROOT**2) / self._USUAL_ROOT


OPTIMISERS = {"adam": Adam, "soap": Soap, "natural": Natural}
