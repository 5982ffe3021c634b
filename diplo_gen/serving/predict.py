"""Checks a Predict request against its signature, and runs it."""

import math

from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import read_tensor
from diplo_gen.serving.runtime import DEFAULT_SIGNATURE, Arrays, Runtime
from diplo_gen.serving.status import check_deadline, failed_precondition, invalid


def signature_name_of(spec: pb.ModelSpec) -> str:
    return spec.signature_name or DEFAULT_SIGNATURE


def run_request(runtime: Runtime, request: pb.PredictRequest, deadline: float = math.inf) -> Arrays:
    signature_name = signature_name_of(request.model_spec)
    if signature_name not in runtime.signatures:
        raise failed_precondition(f'Serving signature key "{signature_name}" not found.')
    signature = runtime.signatures[signature_name]
    inputs = _read_inputs(request, signature)
    wanted: set[str] = set()
    for name in request.output_filter or signature.outputs:
        if name not in signature.outputs or name in wanted:
            raise invalid(f"the output {name} is unknown, or asked for twice")
        wanted.add(name)
    check_deadline(deadline)
    return runtime.run(signature_name, inputs, sorted(wanted), deadline)


def type_name(dtype: "pb.DataType.ValueType") -> str:
    return pb.DataType.Name(dtype) if dtype in pb.DataType.values() else str(dtype)


def _read_inputs(request: pb.PredictRequest, signature: pb.SignatureDef) -> Arrays:
    tensors = {**signature.defaults, **request.inputs}
    sent, needed = set(tensors), set(signature.inputs)
    if sent != needed:
        raise invalid(f"extra inputs: {sorted(sent - needed)}; missing: {sorted(needed - sent)}")
    arrays = {}
    for name in sorted(tensors):
        try:
            arrays[name] = read_tensor(tensors[name])
        except ValueError as error:
            raise invalid(f"cannot read the input {name}: {error}") from None
        found, expected = tensors[name].dtype, signature.inputs[name].dtype
        if found != expected:
            raise invalid(f"the input {name} is {type_name(found)}, not {type_name(expected)}")
    return arrays
