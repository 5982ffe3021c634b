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
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from grpc import StatusCode
from numpy.typing import NDArray

from diplo_gen.base.errors import InputError, require_extra
from diplo_gen.engine import _core
from diplo_gen.models.embedded_server.runtime import Arrays
from diplo_gen.models.embedded_server.status import CODES_BY_NUMBER, StatusError, invalid
from diplo_gen.protos.tensors import data_type, make_tensor_proto, numpy_dtype

_LIBRARY = "libtensorflow_cc.so.2"


class _Buffer(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("length", c_size_t), ("deallocator", c_void_p))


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
}


@functools.cache
def _library() -> ctypes.CDLL:
    require_extra("serving", "tensorflow", "a SavedModel")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    spec = importlib.util.find_spec("tensorflow")
    in_wheel = Path(spec.origin if spec and spec.origin else "").parent / _LIBRARY
    library = _open_lazily(str(in_wheel) if in_wheel.exists() else _LIBRARY)
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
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
        self._runner = _core.SessionRunner(tf._handle)
        self._outputs: dict[str, tuple[int, int]] = {}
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
        code, message, results = self._runner.run(
            self._session,
            options,
            [(self._output(name), data_type(it.dtype), _content(it)) for name, it in feeds.items()],
            list(map(self._output, fetches)),
            [self._output(name)[0] for name in targets],
        )
        if code:
            raise _refusal(code, message)
        return [_as_array(*result) for result in results]

    def device_types(self) -> set[str]:
        tf = _library()
        with _checked() as status:
            devices = tf.TF_SessionListDevices(self._session, status)
            count = tf.TF_DeviceListCount(devices)
            types = {tf.TF_DeviceListType(devices, ix, status).decode() for ix in range(count)}
            tf.TF_DeleteDeviceList(devices)
        return types

    def does_nothing(self, operation_name: str) -> bool:
        tf, operation = _library(), self._output(operation_name)[0]
        is_no_op = tf.TF_OperationOpType(operation) == b"NoOp"
        return is_no_op and not tf.TF_OperationNumControlInputs(operation)

    def _output(self, name: str) -> tuple[int, int]:
        """The operation, and which of its outputs it is."""
        if name in self._outputs:
            return self._outputs[name]
        operation_name, _, index = name.partition(":")
        operation = _library().TF_GraphOperationByName(self._graph, operation_name.encode())
        if not operation:
            raise invalid(f"the graph has no tensor {name!r}")
        return self._outputs.setdefault(name, (operation, int(index or 0)))


@contextlib.contextmanager
def _checked() -> Iterator[int]:
    tf = _library()
    status = tf.TF_NewStatus()
    try:
        yield status
        if code := tf.TF_GetCode(status):
            raise _refusal(code, tf.TF_Message(status))
    finally:
        tf.TF_DeleteStatus(status)


def _refusal(code: int, message: bytes) -> StatusError:
    return StatusError(CODES_BY_NUMBER[code], message.decode(errors="replace"))


def _delete_session(session: int, graph: int) -> None:
    with _checked() as status:
        _library().TF_DeleteSession(session, status)
    _library().TF_DeleteGraph(graph)


def _content(array: NDArray[Any]) -> NDArray[Any] | bytes:
    return make_tensor_proto(array).SerializeToString() if array.dtype.hasobject else array


def _as_array(
    type_number: int, shape: list[int], content: NDArray[np.uint8] | list[bytes]
) -> NDArray[Any]:
    try:
        dtype = numpy_dtype(type_number)
    except InputError as error:
        raise StatusError(StatusCode.UNIMPLEMENTED, str(error)) from None
    if isinstance(content, list):
        return np.array(content, dtype).reshape(shape)
    content.setflags(write=False)  # The memory may be that of one of the model's variables.
    return np.ndarray(shape, dtype, content)
