"""TensorFlow's C API, from the library in its wheel.

It has the loader and the session that TensorFlow Serving uses, and starts in a fraction of the
time and memory of `import tensorflow`.
"""

import contextlib
import ctypes
import functools
import importlib.util
import math
import os
import sys
import weakref
from collections.abc import Iterator, Sequence
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from grpc import StatusCode
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError, require_extra
from diplo_gen.models.embedded_server.runtime import Arrays
from diplo_gen.models.embedded_server.status import CODES_BY_NUMBER, StatusError, invalid
from diplo_gen.protos.tensors import data_type, make_tensor_proto, numpy_dtype

_LIBRARY = "libtensorflow_cc.2.dylib" if sys.platform == "darwin" else "libtensorflow_cc.so.2"


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


class _Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


_P = c_void_p
# By name: the result, then the arguments.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "TF_NewStatus": (_P,),
    "TF_DeleteStatus": (None, _P),
    "TF_GetCode": (c_int, _P),
    "TF_Message": (c_char_p, _P),
    "TF_NewBuffer": (POINTER(_Buffer),),
    "TF_DeleteBuffer": (None, _P),
    "TF_NewSessionOptions": (_P,),
    "TF_SetConfig": (None, _P, c_char_p, c_size_t, _P),
    "TF_DeleteSessionOptions": (None, _P),
    "TF_NewGraph": (_P,),
    "TF_DeleteGraph": (None, _P),
    "TF_GraphOperationByName": (_P, _P, c_char_p),
    "TF_OperationOpType": (c_char_p, _P),
    "TF_OperationNumControlInputs": (c_int, _P),
    "TF_LoadSessionFromSavedModel": (_P, _P, _P, c_char_p, _P, c_int, _P, _P, _P),
    "TF_DeleteSession": (None, _P, _P),
    "TF_SessionListDevices": (_P, _P, _P),
    "TF_DeviceListCount": (c_int, _P),
    "TF_DeviceListType": (c_char_p, _P, c_int, _P),
    "TF_DeleteDeviceList": (None, _P),
    "TF_SessionRun": (None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P),
    "TF_AllocateTensor": (_P, c_int, _P, c_int, c_size_t),
    "TF_TensorFromProto": (None, _P, _P, _P),
    "TF_DeleteTensor": (None, _P),
    "TF_TensorType": (c_int, _P),
    "TF_NumDims": (c_int, _P),
    "TF_Dim": (c_int64, _P, c_int),
    "TF_TensorByteSize": (c_size_t, _P),
    "TF_TensorData": (_P, _P),
    "TF_StringGetDataPointer": (_P, _P),
    "TF_StringGetSize": (c_size_t, _P),
}
# Only these release the GIL. A run makes dozens of the others, and would queue for it after each.
_BLOCKING = ("TF_LoadSessionFromSavedModel", "TF_SessionRun", "TF_DeleteSession", "TF_DeleteGraph")


@functools.cache
def _library() -> ctypes.CDLL:
    require_extra("serving", "tensorflow", "a SavedModel")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    spec = importlib.util.find_spec("tensorflow")
    in_wheel = Path(spec.origin if spec and spec.origin else "").parent / _LIBRARY
    library = _open_lazily(str(in_wheel) if in_wheel.exists() else _LIBRARY)
    for name, (result, *arguments) in _FUNCTIONS.items():
        prototype = ctypes.CFUNCTYPE if name in _BLOCKING else ctypes.PYFUNCTYPE
        setattr(library, name, prototype(result, *arguments)((name, library)))
    return library


def _open_lazily(name: str) -> ctypes.CDLL:
    """ctypes alone would look up every function at once, which takes a third of a second."""
    dlopen = ctypes.CDLL(None).dlopen
    dlopen.restype, dlopen.argtypes = c_void_p, (c_char_p, c_int)
    # After a failure ctypes tries for itself, and says what is wrong.
    return ctypes.CDLL(name, handle=dlopen(os.fsencode(name), os.RTLD_LAZY))


class GraphSession:
    """A loaded SavedModel. Any thread may run it, and runs release the GIL."""

    def __init__(self, folder: Path, tags: Sequence[str], config: bytes) -> None:
        tf = _library()
        self._graph = tf.TF_NewGraph()
        self._outputs: dict[str, _Output] = {}
        with contextlib.ExitStack() as temporary, contextlib.ExitStack() as on_failure:
            on_failure.callback(tf.TF_DeleteGraph, self._graph)
            options, meta_graph = tf.TF_NewSessionOptions(), tf.TF_NewBuffer()
            temporary.callback(tf.TF_DeleteSessionOptions, options)
            temporary.callback(tf.TF_DeleteBuffer, meta_graph)
            with _checked() as status:
                tf.TF_SetConfig(options, config, len(config), status)
            names = (c_char_p * len(tags))(*map(str.encode, tags))
            with _checked() as status:
                self._session = tf.TF_LoadSessionFromSavedModel(
                    options, None, bytes(folder), names, len(tags), self._graph, meta_graph, status
                )
            on_failure.pop_all()
            self.meta_graph = ctypes.string_at(meta_graph.contents.data, meta_graph.contents.length)
        weakref.finalize(self, _delete_session, self._session, self._graph).atexit = False

    def run(
        self,
        feeds: Arrays,
        fetches: Sequence[str],
        targets: Sequence[str] = (),
        options: bytes = b"",
    ) -> list[NDArray[Any]]:
        """Feeds and fetches are tensors' names, and targets are operations'."""
        tf = _library()
        fed = (_Output * len(feeds))(*map(self._output, feeds))
        fetched = (_Output * len(fetches))(*map(self._output, fetches))
        operations = (_P * len(targets))(*(self._output(name).operation for name in targets))
        inputs = (_P * len(feeds))()
        outputs = (_P * len(fetches))()
        try:
            for ix, array in enumerate(feeds.values()):
                inputs[ix] = _new_tensor(array)
            with _checked() as status:
                tf.TF_SessionRun(
                    self._session,
                    _view(options),
                    *(fed, inputs, len(fed)),
                    *(fetched, outputs, len(fetched)),
                    *(operations, len(operations)),
                    None,
                    status,
                )
            return list(map(_to_array, outputs))
        finally:
            for tensor in filter(None, (*inputs, *outputs)):
                tf.TF_DeleteTensor(tensor)

    def device_types(self) -> set[str]:
        tf = _library()
        with _checked() as status:
            devices = tf.TF_SessionListDevices(self._session, status)
            count = tf.TF_DeviceListCount(devices)
            types = {tf.TF_DeviceListType(devices, ix, status).decode() for ix in range(count)}
            tf.TF_DeleteDeviceList(devices)
        return types

    def does_nothing(self, operation_name: str) -> bool:
        tf = _library()
        operation = self._output(operation_name).operation
        is_no_op = tf.TF_OperationOpType(operation) == b"NoOp"
        return is_no_op and not tf.TF_OperationNumControlInputs(operation)

    def _output(self, name: str) -> _Output:
        if name in self._outputs:
            return self._outputs[name]
        operation_name, _, index = name.partition(":")
        operation = _library().TF_GraphOperationByName(self._graph, operation_name.encode())
        if not operation:
            raise invalid(f"the graph has no tensor {name!r}")
        return self._outputs.setdefault(name, _Output(operation, int(index or 0)))


@contextlib.contextmanager
def _checked() -> Iterator[int]:
    tf = _library()
    status = tf.TF_NewStatus()
    try:
        yield status
        if code := tf.TF_GetCode(status):
            message = tf.TF_Message(status).decode(errors="replace")
            raise StatusError(CODES_BY_NUMBER[code], message)
    finally:
        tf.TF_DeleteStatus(status)


def _delete_session(session: int, graph: int) -> None:
    with _checked() as status:
        _library().TF_DeleteSession(session, status)
    _library().TF_DeleteGraph(graph)


def _view(data: bytes) -> object:
    """A pointer to a TF_Buffer, which lasts only as long as `data`."""
    return ctypes.byref(_Buffer(ctypes.cast(c_char_p(data), c_void_p), len(data)))


def _new_tensor(array: NDArray[Any]) -> int:
    tf = _library()
    if array.dtype.hasobject:
        # Only a tensor that is made from a proto owns its strings, and so frees them.
        proto = make_tensor_proto(array).SerializeToString()
        strings = _new_tensor(np.empty(0, np.float32))
        with _checked() as status:
            tf.TF_TensorFromProto(_view(proto), strings, status)
        return strings
    content = np.ascontiguousarray(array)
    shape = (c_int64 * array.ndim)(*array.shape)
    tensor: int = tf.TF_AllocateTensor(data_type(array.dtype), shape, array.ndim, array.nbytes)
    if array.size:
        ctypes.memmove(tf.TF_TensorData(tensor), content.ctypes.data, array.nbytes)
    return tensor


def _to_array(tensor: int) -> NDArray[Any]:
    """A copy."""
    tf = _library()
    try:
        dtype = numpy_dtype(tf.TF_TensorType(tensor))
    except InputError as error:
        raise StatusError(StatusCode.UNIMPLEMENTED, str(error)) from None
    shape = [tf.TF_Dim(tensor, axis) for axis in range(tf.TF_NumDims(tensor))]
    if not math.prod(shape):
        return np.empty(shape, dtype)
    start = tf.TF_TensorData(tensor)
    nb_bytes = tf.TF_TensorByteSize(tensor)
    if not dtype.hasobject:
        return np.ndarray(shape, dtype, ctypes.string_at(start, nb_bytes))
    texts = [
        ctypes.string_at(tf.TF_StringGetDataPointer(address), tf.TF_StringGetSize(address))
        for address in range(start, start + nb_bytes, nb_bytes // math.prod(shape))
    ]
    return np.array(texts, dtype).reshape(shape)
