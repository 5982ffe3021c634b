"""What an adapter expects of a model, and the check that a served model fits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from diplo_gen.config.errors import InputError
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import numpy_dtype


class TensorSpec(NamedTuple):
    dtype: str
    shape: tuple[int | None, ...]  # None where the size varies


@dataclass(frozen=True)
class Signature:
    name: str
    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]  # the model may have more


def check_signature(wanted: Signature, served: Mapping[str, pb.SignatureDef], model: str) -> None:
    """Raises InputError with the first difference. `model` says which model is meant."""
    if wanted.name not in served:
        offered = ", ".join(sorted(name for name in served if not name.startswith("__"))) or "none"
        raise InputError(f"{model} has no signature {wanted.name!r}; it has {offered}")
    found = served[wanted.name]
    problem = _find_difference("input", wanted.inputs, found.inputs)
    if not problem and (extra := sorted(set(found.inputs) - {*wanted.inputs, *found.defaults})):
        problem = f"it wants the input {extra[0]!r}, which the adapter does not send"
    problem = problem or _find_difference("output", wanted.outputs, found.outputs)
    if problem:
        raise InputError(f"{model} has the wrong signature: {problem}")


def _find_difference(
    kind: str, wanted: Mapping[str, TensorSpec], found: Mapping[str, pb.TensorInfo]
) -> str | None:
    for name, spec in wanted.items():
        if name not in found:
            return f"it has no {kind} {name!r}, only {', '.join(sorted(found))}"
        info = found[name]
        if info.dtype not in pb.DataType.values() or numpy_dtype(info.dtype) != numpy_dtype(
            spec.dtype
        ):
            return f"its {kind} {name!r} is not of type {spec.dtype}"
        shape = [dim.size if dim.size >= 0 else None for dim in info.tensor_shape.dim]
        fits = len(shape) == len(spec.shape) and all(
            size in (None, needed) for size, needed in zip(shape, spec.shape, strict=True)
        )
        if not fits and not info.tensor_shape.unknown_rank:
            return f"its {kind} {name!r} has the shape {shape}, not {list(spec.shape)}"
    return None
