"""Version folders with tiny ONNX models, which cost nothing to write or to load."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE


def write_onnx(folder, inputs, outputs, nodes, **constants):
    """Inputs and outputs map names to a dtype and a shape. The folder appears whole."""

    def infos(specs):
        return [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
            )
            for name, (dtype, shape) in specs.items()
        ]

    weights = [numpy_helper.from_array(np.asarray(it), name) for name, it in constants.items()]
    graph = helper.make_graph(nodes, "test", infos(inputs), infos(outputs), weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    staging = folder.with_name("staging")
    staging.mkdir(parents=True)
    onnx.save(model, staging / "model.onnx")
    return staging.rename(folder)


def write_scaler(base_path, version):
    """y is x times the version. `rows` tells each row how many were run together."""
    nodes = [
        helper.make_node("Mul", ["x", "scale"], ["y"]),
        helper.make_node("Shape", ["x"], ["size"], end=1),
        helper.make_node("Expand", ["size", "size"], ["rows"]),
    ]
    matrix = ("float32", (None, None))
    outputs = {"y": matrix, "rows": ("int64", (None,))}
    return write_onnx(
        base_path / str(version), {"x": matrix}, outputs, nodes, scale=np.float32(version)
    )


def write_player(folder, scale=1.0, values_from="builds_due", values_name="values"):
    """The native signature. It scores padding too, as a model that ignores the counts does.

    The other arguments spoil it: `scale` multiplies the logits.
    """
    nodes = [
        helper.make_node("Mod", ["candidates", "modulus"], ["small"]),
        helper.make_node("Cast", ["small"], ["plain"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Mul", ["plain", "scale"], ["logits"]),
        helper.make_node("Cast", [values_from], [values_name], to=onnx.TensorProto.FLOAT),
    ]
    outputs = dict.fromkeys(("logits", values_name), ("float32", (None, None)))
    constants = {"modulus": np.int32(3), "scale": np.float32(scale)}
    return write_onnx(folder, NATIVE_SIGNATURE.inputs, outputs, nodes, **constants)
