"""A network as the learner needs it: logits and values, and the way back from their slopes.

A slope is a loss's derivative by one number. The losses and optimisers see only this, so they serve
our networks, which run in the kernel, and a user's, which run in TensorFlow.
"""

import itertools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS
from diplo_gen.models.kernel import _kernel
from diplo_gen.models.network.decoder import Decoder
from diplo_gen.models.network.network import Network, is_ours, kernel_weights

Floats = NDArray[np.float32]
Inputs = Mapping[str, NDArray[Any]]
Tensor = Any  # of NumPy or of TensorFlow

_SPECS = {**NATIVE_SIGNATURE.inputs, **SAMPLE_ORDERS.inputs, **SAMPLE_ORDERS.outputs}
_SPECS["is_scored"] = _SPECS["choices"]._replace(dtype="bool")
_INPUTS = [name for name in _SPECS if name not in ("uniforms", "log_probs", "values")]


class Offer(NamedTuple):
    logits: Floats  # of the scored steps' options, end to end, at the network's own temperature
    values: Floats  # [T, 7]
    # From the slopes of those two to the gradient, by weight. It may be called once.
    gradient: Callable[[Floats, Floats], dict[str, Tensor]]


class Trainable(Protocol):
    network: Any  # The temperature is this one's variable, and so are the weights after `flush`.
    library: ModuleType  # whose tensors the weights and their gradients are
    device: str

    def weights(self) -> Mapping[str, Tensor]:
        """By the names that they have in a checkpoint."""

    def assign(self, weights: Mapping[str, Tensor]) -> None: ...

    def flush(self) -> None: ...

    def offer(self, inputs: Inputs) -> Offer:
        """`inputs` are those of both signatures, with `choices` and `is_scored` for `uniforms`."""

    def draw(self, inputs: Inputs) -> tuple[NDArray[np.int32], Floats]:
        """The `choices` and `values` of `sample_orders`, from the inputs of both signatures."""


def trainable_of(network: Any, nb_threads: int = 1) -> Trainable:
    return InKernel(network, nb_threads) if is_ours(network) else InTensorFlow(network)


class InKernel:
    """Each thread takes an equal share of the rows."""

    library: ModuleType = np
    device = "the CPU"

    def __init__(self, network: Network, nb_threads: int = 1) -> None:
        self.network, self._nb_threads = network, nb_threads
        self._weights = kernel_weights(network)
        self._map = ThreadPoolExecutor(nb_threads).map if nb_threads > 1 else map

    def weights(self) -> Mapping[str, Tensor]:
        return self._weights.arrays

    def assign(self, weights: Mapping[str, Tensor]) -> None:
        self._weights = self._weights._replace(arrays=dict(weights))

    def flush(self) -> None:
        for name, array in self._weights.arrays.items():
            self.network.weights[name].assign(array)

    def offer(self, inputs: Inputs) -> Offer:
        kernel = self._compiled()
        bounds = np.linspace(0, len(inputs["phase"]), self._nb_threads + 1, dtype=int)
        shares = [
            {name: inputs[name][first:end] for name in _INPUTS}
            for first, end in itertools.pairwise(bounds)
        ]
        logits, values = zip(*self._map(kernel.offer, shares), strict=True)

        def gradient(logit_slopes: Floats, value_slopes: Floats) -> dict[str, Tensor]:
            of_logits = np.split(logit_slopes, np.cumsum(list(map(len, logits)))[:-1])
            of_values = np.split(value_slopes, bounds[1:-1])
            slopes = [
                {"logits": by_option, "values": by_row}
                for by_option, by_row in zip(of_logits, of_values, strict=True)
            ]
            first, *others = self._map(kernel.gradient, shares, slopes)
            return {name: sum((part[name] for part in others), first[name]) for name in first}

        return Offer(np.concatenate(logits), np.concatenate(values), gradient)

    def draw(self, inputs: Inputs) -> tuple[NDArray[np.int32], Floats]:
        choices, _, values = self._compiled().draw(inputs)
        return choices, values

    def _compiled(self) -> _kernel.Network:
        return self._weights._replace(temperature=float(self.network.temperature)).compiled()


class InTensorFlow:
    """The weights, their gradients and the optimiser's state stay on TensorFlow's device."""

    library: ModuleType = tf

    def __init__(self, network: Any) -> None:
        self.network = network
        self.device = "a GPU" if tf.config.list_logical_devices("GPU") else "the CPU"
        variables = network.trainable_variables
        self._variables = {f"weights_{number}": each for number, each in enumerate(variables)}
        if isinstance(network, Network) and len(network.weights) == len(variables):
            self._variables = dict(network.weights)
        specs = {name: tf.TensorSpec(_SPECS[name].shape, _SPECS[name].dtype) for name in _INPUTS}
        self._graph = tf.function(self._run, [specs], autograph=False)

    def weights(self) -> Mapping[str, Tensor]:
        return self._variables

    def assign(self, weights: Mapping[str, Tensor]) -> None:
        for name, variable in self._variables.items():
            variable.assign(weights[name])

    def flush(self) -> None:
        pass

    def offer(self, inputs: Inputs) -> Offer:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self._variables)
            outputs = self._graph({name: inputs[name] for name in _INPUTS})

        def gradient(logit_slopes: Floats, value_slopes: Floats) -> dict[str, Tensor]:
            slopes = tf.constant(logit_slopes), tf.constant(value_slopes)
            sparse = tape.gradient(outputs, self._variables, slopes, unconnected_gradients="zero")
            return {name: tf.convert_to_tensor(part) for name, part in sparse.items()}

        logits, values = outputs
        return Offer(logits.numpy(), values.numpy(), gradient)

    def draw(self, inputs: Inputs) -> tuple[NDArray[np.int32], Floats]:
        """It is seldom called, so it runs without a graph."""
        decoder = Decoder(self.network, tf.nest.map_structure(tf.constant, dict(inputs)))
        choices, _ = decoder.draw(inputs["temperature"], inputs["uniforms"])
        return choices.numpy(), decoder.values.numpy()

    def _run(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        decoder = Decoder(self.network, inputs)
        scored = tf.cast(tf.where(inputs["is_scored"]), tf.int32)
        return decoder.offer(scored, inputs["choices"]).logits, decoder.values
