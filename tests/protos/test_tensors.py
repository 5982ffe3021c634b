import numpy as np
import pytest
import tensorflow as tf

from diplo_gen import InputError, make_ndarray, make_tensor_proto
from diplo_gen.protos.serving_pb2 import TensorProto
from diplo_gen.protos.tensors import write_tensor

DTYPES = (
    "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool S3 U3".split()
)
SHAPES = [(), (1,), (1, 1), (5,), (2, 3, 4), (0,), (1, 0)]


def example(dtype, shape):
    return np.asarray(
        np.random.default_rng(0).integers(0 if "uint" in dtype else -120, 120, shape)
    ).astype(dtype)


def check_like_tensorflow(*arguments, **options):
    ours, theirs = (
        make_tensor_proto(*arguments, **options),
        tf.make_tensor_proto(*arguments, **options),
    )
    assert ours.SerializeToString() == theirs.SerializeToString()
    np.testing.assert_array_equal(make_ndarray(ours), tf.make_ndarray(theirs), strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES)
def test_arrays_and_lists_have_tensorflows_bytes(dtype, shape):
    array = example(dtype, shape)
    check_like_tensorflow(array)
    check_like_tensorflow(array.T)
    check_like_tensorflow(array[()])
    check_like_tensorflow(array.tolist())
    if dtype[0] not in "SU":
        check_like_tensorflow(array.tolist(), dtype=array.dtype, shape=shape)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (2**40, {}),
        ([1, 2.5], {}),
        (-0.0, {}),
        ([float("nan")], {}),
        ("", {}),
        (["é", "b"], {}),
        (b"ends in zero\0", {}),
        ([b"a\0", b""], {"dtype": tf.string}),
        ([], {"dtype": tf.string}),
        ([[]], {"dtype": np.int32}),
        ([], {"dtype": np.uint8, "shape": [1, 0]}),
        ([1, 2], {"dtype": "float32"}),
        ([1, 2], {"dtype": 9}),
        (7, {"shape": [2, 3]}),
        ([1.0, 2.0], {"shape": [2, 2]}),
        ([1, 2, 3, 4], {"shape": [2, 2]}),
        (np.arange(4), {"dtype": tf.uint8}),
        (np.array(["a", b"b"], object), {}),
    ],
)
def test_other_inputs_have_tensorflows_bytes(values, options):
    check_like_tensorflow(values, **options)


@pytest.mark.parametrize("dtype", DTYPES[:-2])
def test_the_typed_form_of_tf_servings_replies_reads_back(dtype):
    proto, array = TensorProto(), example(dtype, (3, 4))
    write_tensor(proto, array, typed_fields=True)
    assert not proto.tensor_content
    np.testing.assert_array_equal(make_ndarray(proto), array, strict=True)
    theirs = type(tf.make_tensor_proto(0)).FromString(proto.SerializeToString())
    np.testing.assert_array_equal(tf.make_ndarray(theirs), array)
    np.testing.assert_array_equal(make_ndarray(theirs), array)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (None, {}),
        (1j, {}),
        ([1, 2, 3], {"shape": [2]}),
        (1.5, {"dtype": np.int32}),
        ("a", {"dtype": 1}),
    ],
)
def test_what_is_no_such_tensor_is_refused(values, options):
    with pytest.raises(InputError):
        make_tensor_proto(values, **options)


def test_content_of_the_wrong_size_is_refused():
    proto = make_tensor_proto([1, 2, 3])
    proto.tensor_shape.dim[0].size = 4
    with pytest.raises(InputError, match="12 bytes"):
        make_ndarray(proto)
