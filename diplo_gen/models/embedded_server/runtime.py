"""What runs one version of a model, and the checks that a Predict request passes on its way."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from diplo_gen.models.embedded_server.status import check_deadline, failed_precondition, invalid
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import data_type, read_tensor

Arrays = Mapping[str, NDArray[Any]]

DEFAULT_SIGNATURE = "serving_default"


class Runtime(Protocol):
    """Any thread may run it. It is freed when the last request lets go of it."""

    @property
    def device(self) -> str: ...

    @property
    def signatures(self) -> Mapping[str, pb.SignatureDef]: ...

    def run(
        self, signature_name: str, inputs: Arrays, outputs: Sequence[str], deadline: float
    ) -> Arrays:
        """Names and types have been checked, shapes have not. Raises StatusError."""


@dataclass(frozen=True)
class RuntimeSettings:
    nb_intra_op_threads: int = 0  # 0 is one a core
    nb_inter_op_threads: int = 0  # likewise; -1 runs a request in the thread that brought it
    gpu_memory_fraction: float = 0.0  # 0 takes memory as it is needed
    tags: Sequence[str] = ("serve",)
    nb_warmup_rounds: int = 1


def signature_name_of(spec: pb.ModelSpec) -> str:
    return spec.signature_name or DEFAULT_SIGNATURE


def run_request(
    runtime: Runtime,
    request: pb.PredictRequest,
    deadline: float = math.inf,
    arrays: Arrays | None = None,
) -> Arrays:
    """`arrays` are the inputs that have been taken out of the request."""
    signature_name = signature_name_of(request.model_spec)
    if signature_name not in runtime.signatures:
        raise failed_precondition(f'Serving signature key "{signature_name}" not found.')
    signature = runtime.signatures[signature_name]
    inputs = _read_inputs(request, signature, arrays or {})
    wanted: set[str] = set()
    for name in request.output_filter or signature.outputs:
        if name not in signature.outputs or name in wanted:
            raise invalid(f"the output {name} is unknown, or asked for twice")
        wanted.add(name)
    check_deadline(deadline)
    return runtime.run(signature_name, inputs, sorted(wanted), deadline)


def type_name(dtype: "pb.DataType.ValueType") -> str:
    return pb.DataType.Name(dtype) if dtype in pb.DataType.values() else str(dtype)


def _read_inputs(request: pb.PredictRequest, signature: pb.SignatureDef, taken: Arrays) -> Arrays:
    tensors, infos = {**signature.defaults, **request.inputs}, signature.inputs
    sent, needed = {*tensors, *taken}, set(infos)
    if sent != needed:
        raise invalid(f"extra inputs: {sorted(sent - needed)}; missing: {sorted(needed - sent)}")
    arrays = {}
    for name in sorted(sent):
        try:
            arrays[name] = array = taken[name] if name in taken else read_tensor(tensors[name])
        except ValueError as error:
            raise invalid(f"cannot read the input {name}: {error}") from None
        found, expected = data_type(array.dtype), infos[name].dtype
        if found != expected:
            raise invalid(f"the input {name} is {type_name(found)}, not {type_name(expected)}")
    return arrays
