"""Runs a model.onnx. Its inputs and outputs, by their names, are the default signature."""

import os
from collections.abc import Iterable, MutableMapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError, require_extra
from diplo_gen.models.embedded_server.runtime import DEFAULT_SIGNATURE, Arrays, RuntimeSettings
from diplo_gen.models.embedded_server.status import invalid
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import data_type

_GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider")
_FATAL_ONLY = 4  # Other errors are raised, and need not be logged as well.


def choose_providers(available: Sequence[str]) -> list[str]:
    return [*(name for name in _GPU_PROVIDERS if name in available), "CPUExecutionProvider"]


class OnnxRuntime:
    def __init__(self, file: Path, settings: RuntimeSettings) -> None:
        require_extra("onnx", "onnxruntime", "an ONNX model")
        # Its official builds report their use to Microsoft otherwise.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        providers = choose_providers(onnxruntime.get_available_providers())
        if "CUDAExecutionProvider" in providers and hasattr(onnxruntime, "preload_dlls"):
            onnxruntime.preload_dlls()  # Finds the CUDA libraries that pip installed.
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        options.intra_op_num_threads = settings.nb_intra_op_threads
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # Weights in a file of their own are beside the model's name, or beside a link's target.
        named, target = file.parent.resolve() / file.name, file.resolve()
        try:
            self._session = onnxruntime.InferenceSession(str(named), options, providers)
        except Exception:
            if named == target:
                raise
            self._session = onnxruntime.InferenceSession(str(target), options, providers)

        self.device = "the CPU" if self._session.get_providers()[0].startswith("CPU") else "a GPU"

        signature = pb.SignatureDef(method_name="tensorflow/serving/predict")
        _describe(self._session.get_inputs(), signature.inputs)
        _describe(self._session.get_outputs(), signature.outputs)
        self.signatures = {DEFAULT_SIGNATURE: signature}

    def run(
        self, signature_name: str, inputs: Arrays, outputs: Sequence[str], deadline: float
    ) -> Arrays:
        try:
            feeds = {name: _with_text(array) for name, array in inputs.items()}
            results = self._session.run(list(outputs), feeds)
        except Exception as error:  # Its errors have no base class of their own.
            raise invalid(str(error)) from None
        return dict(zip(outputs, results, strict=True))


def _describe(arguments: Iterable[Any], infos: MutableMapping[str, pb.TensorInfo]) -> None:
    for argument in arguments:
        kind = argument.type.removeprefix("tensor(").removesuffix(")")
        info = infos[argument.name]
        info.name = argument.name
        try:
            info.dtype = data_type("float32" if kind == "float" else kind)
        except (TypeError, ValueError, SyntaxError):
            raise InputError(f"{argument.name} is a {argument.type}: not supported") from None
        # ONNX Runtime reports a scalar and an unknown rank alike.
        info.tensor_shape.unknown_rank = not argument.shape
        for size in argument.shape:
            info.tensor_shape.dim.add(size=size if isinstance(size, int) else -1)


def _with_text(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype != object:
        return array
    return np.array([text.decode() for text in array.ravel()], object).reshape(array.shape)
