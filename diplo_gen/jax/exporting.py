"""A JAX function's way into a SavedModel, which TensorFlow Serving and the embedded server load."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.interpreters.mlir import make_ir_context
from jaxlib.mlir import ir, passmanager
from jaxlib.mlir.dialects import stablehlo

from diplo_gen.base.errors import InputError, require_extra, unknown_name
from diplo_gen.base.files import user_path
from diplo_gen.models.inference.fixed_shapes import (
    USUAL_STEPS,
    USUAL_WIDTHS,
    board_counts,
    varying_axes,
)
from diplo_gen.models.inference.interfaces import Signature
from diplo_gen.models.inference.memory import (
    MEMORY,
    NEXT_MEMORY,
    add_memory,
    explaining_missing_memory,
)
from diplo_gen.models.inference.native_adapter import NATIVE_SIGNATURE, SAMPLE_ORDERS
from diplo_gen.models.model_folders import write_files

Apply = Callable[[Any, dict[str, jax.Array]], Mapping[str, jax.Array]]

# JAX writes for a TensorFlow of its own age. These are what TensorFlow 2.19 reads.
_STABLEHLO_VERSION = "1.8.0"
_CALLING_CONVENTION = 9

# XLA compiles each shape anew, in a second or more. So an axis is padded to the first of these
# lengths that holds it, or else to a multiple of the last. They are those of `fixed_shapes`.
_LENGTHS = {"B": board_counts(64), "N": USUAL_WIDTHS, "R": (1, 16), "S": (USUAL_STEPS,)}


def export_program(
    apply: Apply, params: Any, signature: str = "sample_orders", *, memory_size: int = 0
) -> "Program":
    """Traces a network once, for requests of any size. Then `save` each version of its weights.

    Args:
      apply: Takes the weights and a dict with that signature's inputs, and returns a dict of its
        outputs, each with a row for each board. It is traced with symbolic sizes, as by
        `jax.export`. A board's outputs must not depend on the other boards.
      params: The weights, as a tree of arrays.
      signature: `sample_orders` or `serving_default`.
      memory_size: H, if the network is recurrent. It then also takes `memory` and returns
        `next_memory`, both float32 [B, 7, H].

    Returns:
      The program, which is lowered for CPUs and for CUDA.

    Raises:
      InputError: The signature is unknown, an output is missing or of another type,
        `next_memory` does not fit `memory_size`, or TensorFlow, which writes the files, is not
        installed.
    """
    signatures = {known.name: known for known in (SAMPLE_ORDERS, NATIVE_SIGNATURE)}
    if signature not in signatures:
        raise unknown_name("signature", signature, signatures)
    require_extra("jax", "tensorflow", "export_program")
    return Program(apply, params, add_memory(signatures[signature], memory_size))


class Program:
    """A network as a TensorFlow graph, with its weights in variables. `export_program` makes it.

    Args:
        apply: As for `export_program`.
        params: As for `export_program`.
        signature: The tensors to trace it with.
    """

    def __init__(self, apply: Apply, params: Any, signature: Signature) -> None:
        import tensorflow as tf

        self._signature = signature
        weights, self._tree = jax.tree.flatten(params)
        self._weights = [jax.numpy.asarray(array) for array in weights]
        self._exported = _trace(apply, self._tree.unflatten(self._weights), signature)
        self._module = tf.Module()
        self._module.weights = [tf.Variable(np.asarray(array)) for array in self._weights]
        self._graph_files: dict[Path, bytes] = {}

    def save(self, folder: str | os.PathLike[str], params: Any) -> None:
        """Writes a SavedModel. All that one program writes share a graph, and so load quickly.

        Args:
          folder: A version's, such as `publish_version` gives.
          params: The weights to serve. JAX's arrays never change, so give the latest.

        Raises:
          InputError: Their tree, shapes or types are not those that the program was traced with.
        """
        import tensorflow as tf

        weights, tree = jax.tree.flatten(params)
        weights = [jax.numpy.asarray(array) for array in weights]
        if tree != self._tree or _kinds(weights) != _kinds(self._weights):
            raise InputError("params has another tree, shapes or types than export_program had")
        for variable, array in zip(self._module.weights, weights, strict=True):
            variable.assign(np.asarray(array))
        target = user_path(os.fspath(folder)).absolute()
        if self._graph_files:
            write_files(target, self._graph_files)
            tf.train.Checkpoint(self._module).write(str(target / "variables/variables"))
            return
        inputs = self._signature.inputs
        specs = {name: tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in inputs.items()}
        function = tf.function(self._predict, input_signature=[specs], autograph=False)
        tf.saved_model.save(self._module, str(target), {self._signature.name: function})
        (target / "fingerprint.pb").unlink(missing_ok=True)  # It would not fit later variables.
        self._graph_files = {Path("saved_model.pb"): (target / "saved_model.pb").read_bytes()}

    def _predict(self, inputs: dict[str, Any]) -> dict[str, Any]:
        import tensorflow as tf

        lengths = {
            letter: tf.shape(tensor)[axis]
            for name, tensor in inputs.items()
            for axis, letter in varying_axes(name)
        }
        padded = {letter: _padded_length(length, letter) for letter, length in lengths.items()}
        arguments = {}
        for name, tensor in inputs.items():
            margins = [[0, 0] for _ in tensor.shape]
            for axis, letter in varying_axes(name):
                margins[axis][1] = padded[letter] - tf.shape(tensor)[axis]
            arguments[name] = tf.pad(tensor, margins)
        outputs = {}
        for name, tensor in self._call(arguments).items():
            cut = [slice(None)] * len(tensor.shape)
            for axis, letter in varying_axes(name):
                cut[axis] = slice(lengths[letter])
            outputs[name] = tensor[tuple(cut)]
        return outputs

    def _call(self, inputs: dict[str, Any]) -> dict[str, Any]:
        from tensorflow.compiler.tf2xla.python import xla

        exported = self._exported
        arguments = [*self._module.weights, *(inputs[name] for name in sorted(inputs))]
        results = xla.call_module(
            [arguments[place] for place in exported.module_kept_var_idx],
            version=_CALLING_CONVENTION,
            module=_portable_module(exported),
            Tout=[output.dtype for output in exported.out_avals],
            Sout=[
                [size if isinstance(size, int) else None for size in output.shape]
                for output in exported.out_avals
            ],
            platforms=[platform.upper() for platform in exported.platforms],
        )
        return dict(exported.out_tree.unflatten(results))


def _trace(apply: Apply, params: Any, signature: Signature) -> jax.export.Exported:
    sizes = dict(zip(_LENGTHS, jax.export.symbolic_shape(",".join(_LENGTHS)), strict=True))
    inputs = {}
    for name, spec in signature.inputs.items():
        shape = list(spec.shape)
        for axis, letter in varying_axes(name):
            shape[axis] = sizes[letter]
        inputs[name] = jax.ShapeDtypeStruct(tuple(shape), spec.dtype)
    # An input that is dropped as unused may be the only one that tells an axis's length.
    function = jax.jit(apply, keep_unused=True)
    with explaining_missing_memory():
        exported = jax.export.export(function, platforms=("cpu", "cuda"))(params, inputs)
    outputs = exported.out_tree.unflatten(exported.out_avals)
    if not isinstance(outputs, Mapping):
        raise InputError(f"the network should return a dict, not {type(outputs).__name__}")
    for name, spec in signature.outputs.items():
        output = outputs.get(name)
        if output is None or output.dtype != spec.dtype or output.ndim != len(spec.shape):
            found = "" if output is None else f", not {output.str_short()}"
            wanted = f"{name!r} as {spec.dtype} with {len(spec.shape)} axes"
            raise InputError(f"the network should return {wanted}{found}")
    memory = inputs.get(MEMORY)
    if NEXT_MEMORY in outputs and (memory is None or outputs[NEXT_MEMORY].shape != memory.shape):
        raise InputError(f"the network's {NEXT_MEMORY!r} should be [B, 7, memory_size]")
    for name, output in outputs.items():
        if getattr(output, "shape", ())[:1] != (sizes["B"],):
            raise InputError(f"the network's output {name!r} should have a row for each board")
    return exported


def _portable_module(exported: jax.export.Exported) -> bytes:
    """TensorFlow 2.19 cannot give sizes to a composite, such as erf, so each becomes a call."""
    stablehlo.register_stablehlo_passes()
    with make_ir_context():
        module = ir.Module.parse(exported.mlir_module())
        passes = "builtin.module(func.func(stablehlo-legalize-composite-to-call))"
        passmanager.PassManager.parse(passes).run(module.operation)
        # The text leaves out the paths of the user's source files.
        return bytes(stablehlo.serialize_portable_artifact_str(str(module), _STABLEHLO_VERSION))


def _padded_length(length: Any, letter: str) -> Any:
    import tensorflow as tf

    *shorter, longest = _LENGTHS[letter]
    padded = (length + longest - 1) // longest * longest
    for fixed in reversed(shorter):
        padded = tf.where(length <= fixed, fixed, padded)
    return padded


def _kinds(arrays: list[jax.Array]) -> list[tuple[Any, ...]]:
    return [(array.shape, array.dtype) for array in arrays]
