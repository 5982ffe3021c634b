"""Runs a version of our own networks in the caller's process, with no server."""

import functools
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from diplo_gen.models.inference.backend import LoadState, Prediction, RequestRefusedError
from diplo_gen.models.inference.interfaces import Tensors, TensorSpec, declare_signature
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS
from diplo_gen.models.kernel import _kernel
from diplo_gen.models.kernel.weights import StoredWeights, read_weights
from diplo_gen.models.model_folders import KERNEL_FILE, stamp_of, weights_digest
from diplo_gen.protos.serving_pb2 import SignatureDef

# As the version's SavedModel gives them, so that a record is the same on either.
_DECLARED_TYPES = {
    "gamma": "float32",
    "reward_id": "int32",
    "penalty_per_phase": "float32",
    "digest": "int64",
}


class KernelAddress(str):
    """It carries the weights, so a worker needs no folder, which may be pruned or far away."""

    stored: StoredWeights
    files_digest: str


def find_kernel_address(folder: Path) -> KernelAddress | None:
    """None unless the version is one of ours, and its graph and variables are as they were written.

    Raises InputError if its weights are damaged, and OSError if it goes while it is read.
    """
    if not (folder / KERNEL_FILE).exists():
        return None
    stored = read_weights(folder / KERNEL_FILE)
    if stored.stamp != stamp_of(folder):
        return None
    address = KernelAddress(f"kernel:{stored.stamp}")
    address.stored = stored
    address.files_digest = weights_digest(folder)
    return address


class KernelBackend:
    """A request keeps the event loop for as long as it takes, which is a few milliseconds."""

    problem = ""

    def __init__(self, address: KernelAddress, version: int) -> None:
        self._stored = address.stored
        self._files_digest = address.files_digest
        self._version = version
        self._signature = SAMPLE_ORDERS if self._stored.weights.is_joint else NATIVE_SIGNATURE

    async def get_versions(self, watched: Collection[int], in_full: bool) -> dict[int, LoadState]:
        return {self._version: LoadState(is_ready=True)}

    async def get_signatures(self) -> Mapping[str, SignatureDef]:
        declared = {name: TensorSpec(dtype, (None,)) for name, dtype in _DECLARED_TYPES.items()}
        inputs, outputs = self._signature.inputs, {**self._signature.outputs, **declared}
        return {self._signature.name: declare_signature(inputs, outputs)}

    async def predict(self, signature_name: str, inputs: Tensors) -> Prediction:
        run = self._network.draw if self._stored.weights.is_joint else self._network.score
        try:
            outputs = dict(zip(self._signature.outputs, run(inputs), strict=True))
        except ValueError as error:
            raise RequestRefusedError(f"the kernel refused the request: {error}") from None
        nb_boards = len(outputs["values"])
        for name, number in self._stored.declared._asdict().items():
            outputs[name] = np.full(nb_boards, number, _DECLARED_TYPES[name])
        return Prediction(outputs, self._version, self._files_digest)

    async def close(self) -> None:
        pass

    @functools.cached_property
    def _network(self) -> _kernel.Network:
        return self._stored.weights.compiled()
