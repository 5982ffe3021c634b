import itertools

import numpy as np
import pytest
from google.protobuf.message import DecodeError

from diplo_gen.models.inference.tensor_maps import parse_with_arrays
from diplo_gen.protos import serving_pb2 as pb
from diplo_gen.protos.tensors import read_tensor, write_tensor

FLOATS = np.arange(20_000, dtype=np.float32).reshape(4, -1)


def reply_with(array, shape=None, typed_fields=False):
    reply = pb.PredictResponse(model_spec=pb.ModelSpec(name="player"))
    write_tensor(reply.outputs["large"], array, shape, typed_fields)
    write_tensor(reply.outputs["small"], FLOATS[0, :7])
    return reply.SerializeToString()


@pytest.mark.parametrize(
    ("data", "viewed"),
    [
        (reply_with(FLOATS), ["large", "small"]),
        (reply_with(FLOATS, typed_fields=True), ["large", "small"]),
        (reply_with(FLOATS.astype(np.int32), typed_fields=True), ["small"]),
        (reply_with(FLOATS, [5, 5000]), ["small"]),
        (reply_with(FLOATS) + reply_with(FLOATS[:1, :3]), []),
    ],
    ids=["content", "packed floats", "varints", "the last value repeats", "a name comes twice"],
)
def test_raw_tensors_are_read_in_place_and_as_protobuf_reads_them(data, viewed):
    arrays = check_against_protobuf(data)
    assert sorted(arrays) == viewed
    assert not any(array.flags.writeable or array.flags.owndata for array in arrays.values())


def check_against_protobuf(data):
    reply, arrays = parse_with_arrays(pb.PredictResponse, "outputs", data)
    expected = pb.PredictResponse.FromString(data)
    assert reply.model_spec == expected.model_spec
    assert sorted([*reply.outputs, *arrays]) == sorted(expected.outputs)
    for name, tensor in expected.outputs.items():
        if name in arrays:
            np.testing.assert_array_equal(arrays[name], read_tensor(tensor), strict=True)
        else:
            assert reply.outputs[name].SerializeToString() == tensor.SerializeToString()
    return arrays


def test_a_reply_with_any_one_byte_changed_is_refused_or_read_as_protobuf_reads_it():
    sound, nb_read = reply_with(FLOATS[:2, :2], typed_fields=True), 0
    for place, byte in itertools.product(range(len(sound)), range(256)):
        data = sound[:place] + bytes([byte]) + sound[place + 1 :]
        try:
            pb.PredictResponse.FromString(data)
        except DecodeError:
            with pytest.raises(DecodeError):
                parse_with_arrays(pb.PredictResponse, "outputs", data)
        else:
            nb_read += len(check_against_protobuf(data))
    assert nb_read > len(sound)


@pytest.mark.parametrize("data", [reply_with(FLOATS)[:5000], b"\x0a\xff", b"\x0f"])
def test_bytes_that_are_no_message_are_refused(data):
    with pytest.raises(DecodeError):
        parse_with_arrays(pb.PredictResponse, "outputs", data)
