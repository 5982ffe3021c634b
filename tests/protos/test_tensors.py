import numpy as np
import pytest
import tensorflow as tf

from diplo_gen import InputError, make_ndarray, make_tensor_proto
from diplo_gen.models.inference.tensor_maps import serialize_with_tensors
from diplo_gen.protos.serving_pb2 import ModelSpec, PredictRequest, TensorProto
from diplo_gen.protos.tensors import write_tensor

DTYPES = (
    "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool S3 U3".split()
)
SHAPES = [(), (1,), (1, 1), (5,), (2, 3, 4), (0,), (1, 0)]


def example(dtype, shape):
    """Negative numbers wrap around to the top of an unsigned type."""
    return np.asarray(np.random.default_rng(0).integers(-120, 120, shape)).astype(dtype)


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
        ours = make_tensor_proto(array.tolist(), dtype=array.dtype, shape=shape)
        assert ours.SerializeToString() == tf.make_tensor_proto(array).SerializeToString()
    if dtype[0] not in "SU" and (dtype != "uint64" or array.size < 2):
        check_like_tensorflow(array.tolist(), dtype=array.dtype, shape=shape)


@pytest.mark.parametrize("dtype", [*DTYPES, ">i4"])
def test_a_request_written_in_one_copy_reads_as_one_filled_in_by_protobuf(dtype):
    arrays = {f"é{shape}": example(dtype, shape).T for shape in [*SHAPES, (127,), (130, 130)]}
    expected = PredictRequest(model_spec=ModelSpec(name="player"))
    written = serialize_with_tensors(
        PredictRequest(model_spec=expected.model_spec), "inputs", arrays
    )
    for name, array in arrays.items():
        write_tensor(expected.inputs[name], array)
    assert PredictRequest.FromString(written) == expected
    assert all(make_ndarray(tensor).flags.writeable for tensor in expected.inputs.values())


def test_a_list_of_huge_and_small_uint64_keeps_the_values_that_tensorflow_rounds():
    values = [2**63 + 1, 1]
    assert make_ndarray(make_tensor_proto(values, np.uint64)).tolist() == values
    assert tf.make_ndarray(tf.make_tensor_proto(values, np.uint64)).tolist() == [2**63, 1]


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (2**40, {}),
        (2**64 - 1, {}),
        ([2**64 - 1, 2**63], {"dtype": np.uint64}),
        ([-1, 300], {"dtype": np.uint8}),
        ([2**31, 1], {"dtype": np.int32}),
        ([2**64, 1], {"dtype": np.float32}),
        ([2**60 + 2**36 + 1, 1], {"dtype": np.float32}),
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
        ([1, None], {"dtype": np.float32}),
        ([[1], [1, 2]], {}),
        ([2**64, 1], {"dtype": np.uint64}),
        ([2**64 - 1, -1], {"dtype": np.uint64}),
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
