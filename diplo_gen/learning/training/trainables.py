"""A network as the learner needs it: logits and values, and the way back from their slopes.

A slope is a loss's derivative by one number. The losses and optimisers see only this, so they serve
our networks, which run in the kernel, and a user's, which run in TensorFlow.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from diplo_gen.learning.training.optimisers import NUMPY, Library, Tensor
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS
from diplo_gen.models.kernel import _kernel
from diplo_gen.models.network.decoder import Decoder
from diplo_gen.models.network.network import Network, is_ours, kernel_weights

Floats = NDArray[np.float32]
Inputs = Mapping[str, NDArray[Any]]
Tensors = Mapping[str, Tensor]  # by the names that they have in a checkpoint

_SPECS = {**NATIVE_SIGNATURE.inputs, **SAMPLE_ORDERS.inputs, **SAMPLE_ORDERS.outputs}
_SPECS["is_scored"] = _SPECS["choices"]._replace(dtype="bool")
_INPUTS = [name for name in _SPECS if name not in ("uniforms", "log_probs", "values")]
_ROWS_A_SHARE = 32


class Outputs(NamedTuple):
    """A network's, for given sets of orders. Their slopes have the same form."""

    logits: Floats  # of the scored steps' options, end to end, at the network's own temperature
    values: Floats
    surprises: Floats  # the forecast's, at each scored step's choice; 0 if there is no forecast


class Assessment(NamedTuple):
    """What a loss makes of a network's outputs."""

    slopes: Outputs
    figures: dict[str, float]  # `loss` among them


Loss = Callable[[Outputs], Assessment]


class Trainable(Protocol):
    network: Any  # The temperature is this one's variable, and so are the weights after `flush`.
    library: Library  # whose tensors the weights and their gradients are
    device: str

    def weights(self) -> Tensors: ...

    def state(self) -> Tensors:
        """The weights, and any variables that the network moves by itself."""

    def restore(self, state: Tensors) -> None:
        """It must have all the weights."""

    def subtract(self, steps: Tensors) -> None: ...

    def flush(self) -> None: ...

    def offer(self, inputs: Inputs) -> Outputs:
        """`inputs` are those of both signatures, with `choices` and `is_scored` for `uniforms`."""

    def gradient(self, inputs: Inputs, loss: Loss) -> tuple[Tensors, Assessment]: ...

    def draw(self, inputs: Inputs) -> tuple[NDArray[np.int32], Floats]:
        """The `choices` and `values` of `sample_orders`, from the inputs of both signatures."""


def trainable_of(network: Any, nb_threads: int = 1) -> Trainable:
    return InKernel(network, nb_threads) if is_ours(network) else InTensorFlow(network)


class InKernel:
    """Threads take shares of the rows. Their size is fixed, so no sum depends on the threads."""

    library = NUMPY
    device = "the CPU"

    def __init__(self, network: Network, nb_threads: int = 1) -> None:
        self.network = network
        self._weights = kernel_weights(network)
        self._map = ThreadPoolExecutor(nb_threads).map if nb_threads > 1 else map

    def weights(self) -> Tensors:
        return self._weights.arrays

    def state(self) -> Tensors:
        return self.weights()

    def restore(self, state: Tensors) -> None:
        self._weights = self._weights._replace(
            arrays={name: state[name] for name in self.weights()}
        )

    def subtract(self, steps: Tensors) -> None:
        self.restore({name: array - steps[name] for name, array in self.weights().items()})

    def flush(self) -> None:
        for name, array in self._weights.arrays.items():
            self.network.weights[name].assign(array)

    def offer(self, inputs: Inputs) -> Outputs:
        parts = zip(*self._map(self._compiled().offer, _shares_of(inputs)), strict=True)
        return Outputs(*map(np.concatenate, parts))

    def gradient(self, inputs: Inputs, loss: Loss) -> tuple[Tensors, Assessment]:
        kernel, shares = self._compiled(), _shares_of(inputs)
        parts = list(zip(*self._map(kernel.offer, shares), strict=True))
        assessment = loss(Outputs(*map(np.concatenate, parts)))
        by_share = zip(*map(_split_like, assessment.slopes, parts), strict=True)
        slopes = [Outputs(*of_share)._asdict() for of_share in by_share]
        first, *others = self._map(kernel.gradient, shares, slopes)
        return {
            name: sum((part[name] for part in others), first[name]) for name in first
        }, assessment

    def draw(self, inputs: Inputs) -> tuple[NDArray[np.int32], Floats]:
        choices, _, values = self._compiled().draw(inputs)
        return choices, values

    def _compiled(self) -> _kernel.Network:
        return self._weights._replace(temperature=float(self.network.temperature)).compiled()


def _shares_of(inputs: Inputs) -> list[Inputs]:
    return [
        {name: inputs[name][first : first + _ROWS_A_SHARE] for name in _INPUTS}
        for first in range(0, len(inputs["phase"]), _ROWS_A_SHARE)
    ]


def _split_like(whole: Floats, parts: Sequence[Floats]) -> list[Floats]:
    return np.split(whole, np.cumsum(list(map(len, parts)))[:-1])


class InTensorFlow:
    """The weights, their gradients and the optimiser's state stay on TensorFlow's device."""

    library = Library(
        tf.sqrt, tf.transpose, tf.reduce_sum, functools.partial(tf.function, autograph=False)
    )

    def __init__(self, network: Any) -> None:
        self.network = network
        self.device = "a GPU" if tf.config.list_logical_devices("GPU") else "the CPU"
        variables = network.trainable_variables
        self._weights = {f"weights_{number}": each for number, each in enumerate(variables)}
        if isinstance(network, Network) and len(network.weights) == len(variables):
            self._weights = dict(network.weights)
        others = [
            each for each in network.non_trainable_variables if each is not network.temperature
        ]
        self._buffers = {f"buffer_{number}": each for number, each in enumerate(others)}
        specs = {name: tf.TensorSpec(_SPECS[name].shape, _SPECS[name].dtype) for name in _INPUTS}
        self._offer = tf.function(self._run, [specs], autograph=False)
        self._differentiate = tf.function(self._run_both_ways, [specs], autograph=False)
        self._subtract = tf.function(self._subtract_each, autograph=False)
        self._slopes_of: Callable[..., Outputs]  # for the call in hand

    def weights(self) -> Tensors:
        return self._weights

    def state(self) -> Tensors:
        return self._weights | self._buffers

    def restore(self, state: Tensors) -> None:
        for name in self._weights.keys() | (self._buffers.keys() & state.keys()):
            self.state()[name].assign(state[name])

    def subtract(self, steps: Tensors) -> None:
        self._subtract(steps)

    def flush(self) -> None:
        pass

    def offer(self, inputs: Inputs) -> Outputs:
        outputs = self._offer({name: inputs[name] for name in _INPUTS})
        return Outputs(*(output.numpy() for output in outputs))

    def gradient(self, inputs: Inputs, loss: Loss) -> tuple[Tensors, Assessment]:
        """One graph calls the loss between its two passes, so the network runs once."""
        assessments = []

        def slopes_of(*outputs: Floats) -> Outputs:
            assessments.append(loss(Outputs(*outputs)))
            return assessments[0].slopes

        self._slopes_of = slopes_of
        return self._differentiate({name: inputs[name] for name in _INPUTS}), assessments[0]

    def draw(self, inputs: Inputs) -> tuple[NDArray[np.int32], Floats]:
        """It is seldom called, so it runs without a graph."""
        decoder = Decoder(self.network, tf.nest.map_structure(tf.constant, dict(inputs)))
        choices, _ = decoder.draw(inputs["temperature"], inputs["uniforms"])
        return choices.numpy(), decoder.values.numpy()

    def _run(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        decoder = Decoder(self.network, inputs)
        scored = tf.cast(tf.where(inputs["is_scored"]), tf.int32)
        chosen = decoder.orders_at(scored, inputs["choices"])
        surprises = tf.zeros_like(chosen, tf.float32)
        if isinstance(self.network, Network):
            surprises = self.network.surprises(inputs, chosen, scored[:, 0])
        return decoder.offer(scored, inputs["choices"]).logits, decoder.values, surprises

    def _run_both_ways(self, inputs: Mapping[str, Tensor]) -> Tensors:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self._weights)
            outputs = self._run(inputs)
        slopes = tf.numpy_function(
            lambda *arrays: self._slopes_of(*arrays), outputs, [tf.float32] * len(outputs)
        )
        shaped = tuple(map(tf.ensure_shape, slopes, [output.shape for output in outputs]))
        sparse = tape.gradient(outputs, self._weights, shaped, unconnected_gradients="zero")
        return {name: tf.convert_to_tensor(part) for name, part in sparse.items()}

    def _subtract_each(self, steps: Tensors) -> None:
        for name, variable in self._weights.items():
            variable.assign_sub(steps[name])
