"""Runs a program that `torch.export.save` wrote. Its tensors, by their names, are a signature."""

import gc
import inspect
import linecache
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.export.passes import move_to_device_pass
from torch.fx import graph_module
from torch.utils import _pytree as pytree

from diplo_gen.base.errors import InputError
from diplo_gen.models.embedded_server.runtime import DEFAULT_SIGNATURE, Arrays, RuntimeSettings
from diplo_gen.models.embedded_server.status import invalid
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import data_type


class TorchRuntime:
    """The program takes tensors as arguments or in one dict, and returns a dict of them."""

    def __init__(self, file: Path, settings: RuntimeSettings) -> None:
        _free_earlier_programs()
        self._device = "cuda:0" if torch.cuda.is_available() else "cpu"
        self.device = "the CPU" if self._device == "cpu" else "a GPU"
        if settings.nb_intra_op_threads:
            torch.set_num_threads(settings.nb_intra_op_threads)
        with warnings.catch_warnings(action="ignore"):
            program = move_to_device_pass(torch.export.load(file), self._device)
            self._module = program.module()
        self._input_tree = program.call_spec.in_spec
        values = {node.name: node.meta.get("val") for node in program.graph.nodes}
        inputs, outputs = program.graph_signature.user_inputs, program.graph_signature.user_outputs

        arguments, keywords = pytree.tree_unflatten(inputs, self._input_tree)
        places = _by_name(arguments, keywords, inspect.signature(self._module.forward).parameters)
        names = {place: name for name, place in places.items()}
        self._input_names = [names[place] for place in inputs]
        results = pytree.tree_unflatten(outputs, program.call_spec.out_spec)
        if not isinstance(results, dict):
            raise InputError(f"the program should return a dict, not {type(results).__name__}")
        signature = pb.SignatureDef(method_name="tensorflow/serving/predict")
        for own, infos in ((places, signature.inputs), (results, signature.outputs)):
            for name, place in own.items():
                _describe(name, values.get(str(place)), infos[name])
        self.signatures = {DEFAULT_SIGNATURE: signature}

    def run(
        self, signature_name: str, inputs: Arrays, outputs: Sequence[str], deadline: float
    ) -> Arrays:
        tensors = [torch.tensor(inputs[name], device=self._device) for name in self._input_names]
        arguments, keywords = pytree.tree_unflatten(tensors, self._input_tree)
        try:
            with torch.no_grad():
                results = self._module(*arguments, **keywords)
        except Exception as error:  # Its errors have no base class of their own.
            raise invalid(" ".join(str(error).split())[:500]) from None
        return {name: results[name].detach().cpu().numpy() for name in outputs}


def _free_earlier_programs() -> None:
    # A program is full of cycles, and Python does not count its weights toward a collection.
    gc.collect()
    # PyTorch keeps for good the source that it generates for each, only to quote it in tracebacks.
    graph_module._loader.eval_cache.clear()
    linecache.clearcache()


def _by_name(
    arguments: Sequence[Any], keywords: Mapping[str, Any], parameters: Mapping[str, Any]
) -> dict[str, Any]:
    places: dict[str, Any] = {}
    for name, given in [*zip(parameters, arguments, strict=False), *keywords.items()]:
        places |= given if isinstance(given, dict) else {name: given}
    if not all(isinstance(place, str) for place in places.values()):
        raise InputError("the program should take tensors, as its arguments or in one dict")
    return places


def _describe(name: str, value: Any, info: pb.TensorInfo) -> None:
    try:
        info.name, info.dtype = name, data_type(str(value.dtype).removeprefix("torch."))
    except (AttributeError, TypeError, ValueError):
        raise InputError(f"{name} is not a tensor of a type that can be served") from None
    info.tensor_shape.SetInParent()
    for size in value.shape:
        info.tensor_shape.dim.add(size=size if isinstance(size, int) else -1)
