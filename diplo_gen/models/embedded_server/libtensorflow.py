"""TensorFlow's C API, from the library in its wheel.

It has the loader and the session that TensorFlow Serving uses, and starts in a fraction of the
time and memory of `import tensorflow`.
"""

import contextlib
import ctypes
import functools
import importlib.util
import os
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
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import data_type, make_tensor_proto, numpy_dtype

_LIBRARY = "libtensorflow_cc.so.2"
_TSTRING_BYTES = 24
_WRITABLE = 0x200  # PyBUF_WRITE
_view_memory = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_ssize_t, c_int)(
    ("PyMemoryView_FromMemory", ctypes.pythonapi)
)


class _Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


_P = c_void_p
# By name: the result, then the arguments.
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "TF_NewStatus": (_P,),
    "TF_DeleteStatus": (None, _P),
    "TF_GetCode": (c_int, _P),
    "TF_Message": (c_char_p, _P),
    "TF_NewBufferFromString": (POINTER(_Buffer), c_char_p, c_size_t),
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
    "TF_SessionRun": (None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P),
    "TF_DeleteSession": (None, _P, _P),
    "TF_SessionListDevices": (_P, _P, _P),
    "TF_DeviceListCount": (c_int, _P),
    "TF_DeviceListType": (c_char_p, _P, c_int, _P),
    "TF_DeleteDeviceList": (None, _P),
    "TF_AllocateTensor": (_P, c_int, _P, c_int, c_size_t),
    "TF_TensorFromProto": (None, _P, _P, _P),
    "TF_DeleteTensor": (None, _P),
    "TF_TensorType": (c_int, _P),
    "TF_NumDims": (c_int, _P),
    "TF_Dim": (c_int64, _P, c_int),
    "TF_TensorData": (_P, _P),
    "TF_StringGetDataPointer": (_P, _P),
    "TF_StringGetSize": (c_size_t, _P),
}
# Around any other, handing the GIL to another thread would cost more than the call.
_SLOW_FUNCTIONS = {
    "TF_LoadSessionFromSavedModel",
    "TF_SessionRun",
    "TF_DeleteSession",
    "TF_DeleteGraph",
}


@functools.cache
def _library() -> ctypes.CDLL:
    require_extra("serving", "tensorflow", "a SavedModel")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    spec = importlib.util.find_spec("tensorflow")
    in_wheel = Path(spec.origin if spec and spec.origin else "").parent / _LIBRARY
    library = _open_lazily(str(in_wheel) if in_wheel.exists() else _LIBRARY)
    holding_gil = ctypes.PyDLL(None, handle=library._handle)
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(library if name in _SLOW_FUNCTIONS else holding_gil, name)
        function.restype, function.argtypes = result, arguments
        setattr(library, name, function)
    return library


def _open_lazily(name: str) -> ctypes.CDLL:
    """ctypes alone would look up every function at once, which takes a third of a second."""
    dlopen = ctypes.CDLL(None).dlopen
    dlopen.restype, dlopen.argtypes = c_void_p, (c_char_p, c_int)
    # After a failure ctypes tries for itself, and says what is wrong.
    return ctypes.CDLL(name, handle=dlopen(os.fsencode(name), os.RTLD_LAZY))


def disable_xla() -> None:
    """For the whole process, by the C++ function that TensorFlow Serving calls for it."""
    if disable := getattr(_library(), "_ZN10tensorflow21DisableXlaCompilationEv", None):
        disable()


class Session:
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
            tag_array = _array(c_char_p, [tag.encode() for tag in tags])
            with _checked() as status:
                self._session = tf.TF_LoadSessionFromSavedModel(
                    options, None, bytes(folder), *tag_array, self._graph, meta_graph, status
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
        fed, nb_fed = _array(_Output, [self._output(name) for name in feeds])
        fetched, nb_fetched = _array(_Output, [self._output(name) for name in fetches])
        operations = _array(c_void_p, [self._output(name).operation for name in targets])
        values, results = (c_void_p * nb_fed)(), (c_void_p * nb_fetched)()
        try:
            for index, array in enumerate(feeds.values()):
                values[index] = _to_tensor(array)
            inputs, outputs = (fed, values, nb_fed), (fetched, results, nb_fetched)
            with _buffer(options) as buffer, _checked() as status:
                tf.TF_SessionRun(
                    self._session, buffer, *inputs, *outputs, *operations, None, status
                )
            return [_from_tensor(tensor) for tensor in results]
        finally:
            for tensor in filter(None, (*values, *results)):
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
        tf, operation = _library(), self._output(operation_name).operation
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


def _array(kind: Any, items: Sequence[Any]) -> tuple[Any, int]:
    return (kind * len(items))(*items), len(items)


@contextlib.contextmanager
def _checked() -> Iterator[int]:
    tf = _library()
    status = tf.TF_NewStatus()
    try:
        yield status
        if code := tf.TF_GetCode(status):
            raise StatusError(CODES_BY_NUMBER[code], tf.TF_Message(status).decode(errors="replace"))
    finally:
        tf.TF_DeleteStatus(status)


@contextlib.contextmanager
def _buffer(data: bytes) -> Iterator[Any]:
    buffer = _library().TF_NewBufferFromString(data, len(data))
    try:
        yield buffer
    finally:
        _library().TF_DeleteBuffer(buffer)


def _delete_session(session: int, graph: int) -> None:
    with _checked() as status:
        _library().TF_DeleteSession(session, status)
    _library().TF_DeleteGraph(graph)


def _to_tensor(array: NDArray[Any]) -> Any:
    tf = _library()
    if array.dtype == object:
        # Made from a message, the tensor owns its strings and frees them.
        tensor = tf.TF_AllocateTensor(pb.DT_FLOAT, *_array(c_int64, [0]), 0)
        with _buffer(make_tensor_proto(array).SerializeToString()) as proto, _checked() as status:
            tf.TF_TensorFromProto(proto, tensor, status)
        return tensor
    shape = _array(c_int64, array.shape)
    tensor = tf.TF_AllocateTensor(data_type(array.dtype), *shape, array.nbytes)
    if array.size:
        _memory_of(tensor, array.nbytes)[:] = array.ravel().view(np.uint8).data
    return tensor


def _from_tensor(tensor: Any) -> NDArray[Any]:
    tf = _library()
    try:
        dtype = numpy_dtype(tf.TF_TensorType(tensor))
    except InputError as error:
        raise StatusError(StatusCode.UNIMPLEMENTED, str(error)) from None
    array = np.empty([tf.TF_Dim(tensor, axis) for axis in range(tf.TF_NumDims(tensor))], dtype)
    if array.dtype == object:
        data = tf.TF_TensorData(tensor)
        for index in range(array.size):
            text = data + index * _TSTRING_BYTES
            array.flat[index] = ctypes.string_at(
                tf.TF_StringGetDataPointer(text), tf.TF_StringGetSize(text)
            )
    elif array.size:
        array.ravel().view(np.uint8).data[:] = _memory_of(tensor, array.nbytes)
    return array


def _memory_of(tensor: Any, nb_bytes: int) -> memoryview:
    """Unlike `ctypes.memmove`, a copy through this keeps the GIL, which is slow to get back."""
    view: memoryview = _view_memory(_library().TF_TensorData(tensor), nb_bytes, _WRITABLE)
    return view
